//! `bundle build`, on the small example.

use std::os::unix::fs::{MetadataExt, PermissionsExt};

use crate::harness::{Runs, Workspace, sha256};

const RECIPE: &str = "recipes/hello/recipe.toml";
const SCRIPT: &str = "recipes/hello/compile.sh";

#[test]
fn the_example_runs_wherever_it_is_unpacked() {
    let workspace = Workspace::with_hello();
    let artifact = workspace.build(&["hello", "--with", " Greeting = HEJ"]);
    assert!(artifact.ends_with("hello-1.0-hej-linux-64.tar.zst"));
    let tree = workspace.unpack(&artifact, "unpacked");
    let mut root = workspace.bare_root(&tree, "/any where");
    root.arg("/any where/bin/hello").run().succeeds().says("hej");
}

/// If this fails, every user's cache is about to miss or, worse, one key is about to mean two
/// artifacts. Unless `hello` or its pins changed, raise `EPOCH` before you update the values.
#[test]
fn the_examples_key_and_bytes_are_golden() {
    let built = Workspace::with_hello().bundle(["build", "hello", "--json"]).succeeds().json();
    assert_eq!(
        [&built["key"], &built["digest"]],
        [
            "sha256:2aabad0af4133f49a3ca5dfbefb60450a651935fb277e05c4c52fed3b44b5636",
            "sha256:729fa3f3cb46aadbc202d75d67ec1438f1d9726e37c469a238fee0d13fb43550"
        ]
    );
}

#[test]
fn a_change_to_the_packaging_compiles_nothing() {
    let workspace = Workspace::with_hello();
    workspace.bundle(["build", "hello"]).succeeds().says("Building compile");
    workspace.edit(RECIPE, r#""bin/hello" ="#, r#""bin/greet" ="#);
    workspace.bundle(["build", "hello"]).succeeds().says("Packing").never_says("Building");
}

#[test]
fn a_step_that_reruns_to_the_same_output_leaves_later_steps_cached() {
    let workspace = Workspace::with_hello();
    workspace.write("recipes/hello/copy.sh", "cp /in/compile/hello /out/");
    workspace.edit(RECIPE, "compile:hello", "copy:hello");
    let step = "[step.copy]\nenv = 'gcc'\ninputs = ['compile']\nscript = 'copy.sh'\n[output.hello]";
    workspace.edit(RECIPE, "[output.hello]", step);
    workspace.bundle(["build", "hello"]).succeeds().says("Building copy");
    workspace.write(SCRIPT, workspace.read(SCRIPT) + "true\n");
    let second = workspace.bundle(["build", "hello"]).succeeds();
    second.says("Building compile").never_says("Building copy");
}

#[test]
fn a_step_may_leave_what_its_owner_cannot_read() {
    let workspace = Workspace::with_hello();
    workspace.edit(RECIPE, "compile:hello", "compile:shut/hello");
    let shut =
        "cd /out; mkdir shut; mv hello shut; ln -s gone link; chmod 100 shut/hello; chmod 0 shut .";
    workspace.write(SCRIPT, workspace.read(SCRIPT) + shut);
    workspace.unpack(&workspace.build(&["hello"]), "unpacked");
    workspace.shell("unpacked/bin/hello").says("hello");
}

#[test]
fn a_source_folder_that_cannot_be_read_is_named_with_the_cause() {
    let workspace = Workspace::new();
    workspace.shell("mkdir -p tree/shut; chmod 0 tree/shut");
    workspace.copying_recipe("path = 'tree'");
    workspace.bundle(["build", "."]).exits(1).says("tree/shut").says("Permission denied");
}

#[test]
fn a_failed_step_shows_the_end_of_its_log_and_where_the_rest_is() {
    let workspace = Workspace::with_hello();
    workspace
        .write(SCRIPT, "for n in {1..100}; do echo line $n.; done; false | true; echo went on");
    let failed = workspace.bundle(["build", "hello", "--json"]).exits(1);
    let failed = failed.says("line 100.").never_says("line 1.").never_says("went on");
    let help = failed.json()["error"]["help"].as_str().unwrap().to_owned();
    let log = help.lines().next().unwrap().strip_prefix("the whole log is ").unwrap();
    assert!(workspace.read(log).starts_with("line 1.\n"));
}

#[test]
fn what_the_recipe_cannot_supply_is_an_error_that_names_it() {
    for (old, new, message) in [
        (r#"search = ["zlib:lib"]"#, "", "bin/hello -> libz.so.1"),
        (r#""zlib:lib""#, r#""zlib:lib32""#, "`zlib` has nothing at `lib32`"),
        (r#""bin/hello" = "compile:hello""#, r#""bin/" = "compile:*.so""#, "nothing at `*.so`"),
        (r#"glibc = "2.28""#, r#"glibc = "2.2""#, "GLIBC_2."),
        ("[source.zlib]", "[source.zlib]\nredistribute = false", "may not be redistributed"),
    ] {
        let workspace = Workspace::with_hello();
        workspace.edit(RECIPE, old, new);
        workspace.bundle(["build", "hello"]).exits(1).says(message);
    }
}

#[test]
fn the_store_is_read_only_and_shares_no_file_with_the_user() {
    let workspace = Workspace::with_hello();
    let stored = workspace.build(&["hello"]);
    for path in [&stored, stored.parent().unwrap()] {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o222, 0);
    }
    let (digest, copy) = (sha256(&stored), workspace.build(&["hello", "--out", "dist"]));
    assert_eq!(sha256(&copy), digest);
    fs_err::write(copy, "edited").unwrap();
    assert_eq!(sha256(&stored), digest);
    assert_eq!(workspace.path("recipes/hello/src/hello.c").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_rebuild_confirms_the_bytes_or_names_the_section_that_differs() {
    let workspace = Workspace::with_hello();
    workspace.bundle(["build", "hello", "--rebuild"]).succeeds().says("the same bytes");
    workspace.write(SCRIPT, format!("GREETING=$(date +%N)\n{}", workspace.read(SCRIPT)));
    let report = workspace.bundle(["build", "hello", "--rebuild", "--json"]).exits(1).json();
    let file =
        &report["rebuild"]["difference"]["files"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(file["path"], "bin/hello");
    assert!(file["sections"].as_array().unwrap().contains(&".rodata".into()), "{file}");
}

#[test]
fn an_artifact_rebuilds_itself_from_the_recipe_that_it_carries() {
    let (author, auditor) = (Workspace::with_hello(), Workspace::with_hello());
    let patch = "Says more.\n\n--- /dev/null\n+++ b/more.h\n@@ -0,0 +1 @@\n+#define MORE\n";
    author.write("recipes/hello/more.patch", patch);
    author.edit(RECIPE, "embed = true", "embed = true\npatches = ['more.patch']");
    author.edit(SCRIPT, "-O2", "-O2 -include /in/code/more.h");
    let artifact = author.build(&["hello", "--with", "greeting=hej"]);
    auditor.unpack(&artifact, "unpacked");
    assert_eq!(sha256(&auditor.build(&["unpacked/.bundle/recipe"])), sha256(&artifact));
}

#[test]
fn offline_names_what_is_missing() {
    let missing = Workspace::new().bundle(["build", "hello", "--offline"]).exits(1);
    missing.says("--offline forbids").says("bundle fetch");
}

#[test]
fn bad_usage_is_exit_2_with_the_choices() {
    let workspace = Workspace::new();
    for (arguments, message) in [
        (&["helo"][..], "hello"),
        (&["hello", "--with", "colour=red"], "the options are: greeting"),
        (&["hello", "--with", "greeting=hi"], "hello, hej"),
        (&["hello", "--output", "all"], "one of: hello"),
        (&["hello", "--source", "code=.", "--source", "code=/"], "replaced twice"),
        (&["--frobnicate"], "--frobnicate"),
    ] {
        let refused = workspace.command(["build", "--json"]).args(arguments).run().exits(2);
        assert!(refused.says(message).json()["error"]["message"].is_string());
    }
}

#[test]
fn without_any_one_library_of_the_closure_nothing_is_packed() {
    let workspace = Workspace::with_hello();
    workspace.edit(
        RECIPE,
        "search = [",
        "dlopen = { hello = ['libplug.so'] }\nsearch = ['compile:.', ",
    );
    let script = "cd /out; make() { echo \"$2\" | gcc -xc - -o $1 -L. -Wl,-rpath-link,. ${@:3}; }
        make libdeep.so 'int deep() { return 0; }' -shared; make libplug.so '' -shared
        make libnear.so 'int deep(); int near() { return deep(); }' -shared -fPIC -ldeep
        make hello 'int near(); int main() { return near(); }' -lnear";
    let script = script.replace("gcc", "x86_64-conda-linux-gnu-gcc");
    workspace.write(SCRIPT, &script);
    workspace.build(&["hello"]);
    for library in ["libdeep.so", "libnear.so", "libplug.so"] {
        workspace.write(SCRIPT, format!("{script}; rm {library}"));
        workspace.bundle(["build", "hello"]).exits(1).says("Packing").says(library);
    }
}

#[test]
fn verbose_shows_each_program_and_what_steps_print_and_no_secret() {
    let workspace = Workspace::with_hello();
    workspace.write(SCRIPT, "echo >/out/hello; echo one; printf 'tw'; sleep .1; printf o");
    let run = workspace.bundle(["build", "hello", "--verbose"]).succeeds();
    run.says("/step.sh").says("compile | one\n").says("compile | two\n");

    let server = format!("127.0.0.1:{}", crate::harness::free_port());
    workspace.copying_recipe(&format!("git = 'http://{server}/a.git'\nrev = 'main'"));
    let mut lock = workspace.command(["lock", ".", "--verbose"]);
    lock.env("BUNDLE_URL_MIRRORS", format!("http://{server}/=http://me:hush@{server}/"));
    lock.run().exits(1).says("Running git").says(" fetch ").never_says("hush");
}

#[test]
fn a_check_for_a_device_that_there_is_not_is_an_error() {
    let workspace = Workspace::with_hello();
    workspace.edit(RECIPE, "run =", "device = 'gup'\nrun =");
    workspace.bundle(["check", "hello"]).exits(1).says("no device `gup`").never_says("Building");
}

#[test]
fn what_exclude_or_subdir_leaves_out_is_in_no_artifact_and_no_key() {
    let workspace = Workspace::new();
    let secrets =
        [".env", "license.key", "other/file", "app/.env", "app/keys/a/b", "app/LICENSE.key"];
    for file in secrets {
        workspace.write(&format!("project/{file}"), "hush");
    }
    workspace.shell(
        "echo terms >project/LICENSE; echo text >project/app/readme; tar -cf project.tar project",
    );
    let cut = "subdir = 'app'\nexclude = ['.env', 'keys', '*.key']";
    let archive = format!("url = 'file://{}'", workspace.path("project.tar").display());
    for source in [&archive, "path = 'project'\nembed = true"] {
        workspace.copying_recipe(&format!("{source}\n{cut}"));
        workspace.bundle(["lock"]).succeeds();
        let artifact = workspace.build(&["."]);
        workspace.program("tar").arg("-xOf").arg(&artifact).run().says("terms").never_says("hush");
    }
    for keys in ["keys/", "./keys", "/keys/", "keys/**"] {
        let cut = cut.replace("keys", keys);
        workspace.copying_recipe(&format!("path = 'project'\nembed = true\n{cut}"));
        let artifact = workspace.build(&["."]);
        workspace.program("tar").arg("-xOf").arg(artifact).run().says("terms").never_says("hush");
    }
    let artifact = workspace.build(&["."]);
    workspace.write("project/app/.env", "changed");
    assert_eq!(workspace.build(&["."]), artifact);
    workspace.unpack(&artifact, "unpacked");
    let again = workspace.build(&["unpacked/.bundle/recipe", "--store", "other"]);
    assert_eq!(sha256(&again), sha256(&artifact));
}
