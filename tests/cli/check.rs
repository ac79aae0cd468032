//! `bundle check`

use crate::harness::Workspace;

const RECIPE: &str = "recipes/hello/recipe.toml";

/// `hello`, changed to try a library at run time and to carry on without it.
fn opening(library: &str) -> Workspace {
    let workspace = Workspace::with_hello();
    let program = format!("#include <dlfcn.h>\nint main() {{ dlopen(\"{library}\", RTLD_NOW); }}");
    workspace.write("recipes/hello/src/hello.c", program);
    workspace.edit("recipes/hello/compile.sh", " -lz ", " -ldl ");
    workspace
}

#[test]
fn a_library_that_is_opened_and_absent_fails_although_the_host_has_it() {
    let workspace = opening("libz.so.1");
    workspace.bundle(["check", "hello"]).exits(1).says("hello wanted libz.so.1, which is absent");
    workspace.edit(RECIPE, "search =", "dlopen = { hello = ['libz.so.1'] }\nsearch =");
    workspace.bundle(["check", "hello"]).succeeds().never_says("lib/libz.so.1");
}

#[test]
fn a_library_that_is_shipped_and_never_opened_is_listed_with_its_reason() {
    let workspace = opening("libplugin.so");
    workspace.edit(RECIPE, "search =", "dlopen = { hello = ['libz.so.1'] }\nsearch =");
    workspace.edit(RECIPE, "run =", "optional = ['libplugin*']\nrun =");
    let report = workspace.bundle(["check", "hello", "--json"]).succeeds().json();
    let unopened =
        serde_json::json!([{ "path": "lib/libz.so.1", "reason": "opened at run time by hello" }]);
    assert_eq!(report["never_opened"], unopened);
    let why = workspace.bundle(["why", report["artifact"].as_str().unwrap(), "libz"]).succeeds();
    assert_eq!(why.stdout, "bin/hello\n└─ dlopens lib/libz.so.1\n");
}

#[test]
fn a_check_that_fails_or_hangs_fails_the_command() {
    for (body, message) in [("return 3;", "exit status: 3"), ("for (;;) pause();", "timeout of 1s")]
    {
        let workspace = Workspace::with_hello();
        let program = format!("#include <unistd.h>\nint main() {{ {body} }}");
        workspace.write("recipes/hello/src/hello.c", program);
        if message.contains("timeout") {
            workspace.edit(RECIPE, "run =", "timeout = '1s'\nrun =");
        }
        workspace.bundle(["check", "hello"]).exits(1).says("FAILED  runs").says(message);
    }
}

#[test]
fn a_recipe_without_checks_does_not_pass() {
    let workspace = Workspace::new();
    workspace.copying_recipe("path = '.'");
    workspace.bundle(["check", "."]).exits(1).says("no check");
}
