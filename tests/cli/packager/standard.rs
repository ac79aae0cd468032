//! The standard build environment, and what else spares a first recipe its failures.

use crate::harness::{Runs, Workspace};

const RECIPE: &str = r#"
schema = 2
name = "first"
version = "2.5"
source.code = { path = "code", embed = true }
step.compile = { env = "standard", inputs = ["code"], script = "compile.sh", vars.V = "v{{version}}" }
output.first.files = { "bin/first-{{version}}" = "compile:first" }
"#;

fn project(file: &str, code: &str, script: &str) -> Workspace {
    let workspace = Workspace::shared();
    workspace.write("recipe.toml", RECIPE);
    workspace.write(&format!("code/{file}"), code);
    workspace.write("compile.sh", script);
    workspace
}

#[test]
fn a_cpp_program_builds_with_no_lock_and_its_check_has_a_shell_and_a_user() {
    let code = r#"#include <iostream>
        #include <pwd.h>
        #include <unistd.h>
        int main() { std::cout << getpwuid(getuid())->pw_name << " " V "\n"; }"#;
    let script = r#"sh -c 'make -f /dev/null VPATH=/in/code CPPFLAGS="-DV=\\\"$V\\\"" first'; cp first /out"#;
    let workspace = project("first.cpp", code, script);
    workspace
        .write_program("code/ask", "#!/bin/sh\n/artifact/bin/first-* | tr a-z A-Z; ! ls /env 2>&-");
    let check = "check.ask = { inputs = ['code'], run = ['/in/code/ask'] }";
    workspace.write("recipe.toml", format!("{RECIPE}{check}"));
    workspace.bundle(["check", "."]).succeeds().says("ok      ask: BUILDER V2.5");
    assert!(!workspace.path("lockfile.toml").exists());

    let artifact = workspace.build(&["."]);
    workspace.unpack(&artifact, "tree");
    assert!(workspace.path("tree/bin/first-2.5").exists());
    assert_eq!(workspace.build(&["tree/.bundle/recipe"]), artifact);
}

#[test]
fn cmake_and_meson_install_to_lib() {
    let script = "cmake -S /in/code -B by-cmake; make -C by-cmake install
        meson setup --prefix=/out by-meson /in/code; meson install -C by-meson; cd /out; echo */* >first";
    let workspace = project("first.c", "int first;", script);
    workspace.write(
        "code/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(a C)\ninclude(GNUInstallDirs)\nadd_library(a first.c)\ninstall(TARGETS a)",
    );
    workspace.write(
        "code/meson.build",
        "project('b', 'c')\nstatic_library('b', 'first.c', install: true)",
    );
    let tree = workspace.unpack(&workspace.build(&["."]), "tree");
    assert_eq!(workspace.read(tree.join("bin/first-2.5")), "lib/liba.a lib/libb.a\n");
}

#[test]
fn an_added_library_is_found_and_shipped_and_the_other_pins_stay() {
    let code =
        "#include <stdio.h>\n#include <yaml.h>\nint main() { puts(yaml_get_version_string()); }";
    let script = "$CC /in/code/first.c $(pkg-config --cflags --libs yaml-0.1) -o /out/first";
    let workspace = project("first.c", code, script);
    workspace.bundle(["lock", "--offline"]).succeeds();
    let plain = workspace.read("lockfile.toml");
    fs_err::remove_file(workspace.path("lockfile.toml")).unwrap();

    let added = "source.standard = { extends = 'standard', conda = ['yaml=0.2.5'] }";
    workspace.write("recipe.toml", format!("{RECIPE}{added}"));
    workspace.bundle(["lock"]).succeeds();
    let extended = workspace.read("lockfile.toml");
    let pins: Vec<&str> = plain.lines().filter(|line| line.contains("digest")).collect();
    assert!(pins.len() > 60 && pins.iter().all(|pin| extended.contains(pin)));
    let tree = workspace.unpack(&workspace.build(&["."]), "tree");
    let run = workspace.bare_root(&tree, "/moved").arg("/moved/bin/first-2.5").run();
    assert_eq!(run.succeeds().stdout, "0.2.5\n");

    workspace.edit("recipe.toml", "extends = 'standard'", "extends = 'code'");
    workspace.bundle(["key", "."]).exits(1).says("cannot extend `code`");
}

/// If this fails, a recipe that names `standard` and has no lockfile gets other tools than before.
#[test]
fn the_standard_environment_never_changes() {
    let workspace = Workspace::new();
    workspace.bundle(["init", "standard"]).succeeds();
    let digest = workspace.shell("grep -hv '^ *#' recipes/standard/* lockfile.toml | sha256sum");
    assert_eq!(
        &digest.stdout[..64],
        "58eae1cbce91699e774f0e63a088799749136070ff0a4aa55975f54fe6158faf"
    );
}

#[test]
fn a_bare_command_beside_a_recipe_says_how_to_choose_that_one() {
    let workspace = Workspace::new();
    workspace.bundle(["build", "--offline"]).exits(1).never_says("bundle build .");
    workspace.write("recipe.toml", RECIPE);
    let bare = workspace.bundle(["build", "--offline"]).exits(1);
    assert!(
        bare.stderr.lines().next().unwrap().contains("run `bundle build .`"),
        "{}",
        bare.stderr
    );
    workspace.bundle(["key", "ollama-sycl"]).succeeds().never_says("bundle key .");
}

#[test]
fn a_subdir_that_is_not_there_lists_those_that_are() {
    let workspace = Workspace::new();
    workspace.shell("mkdir -p tree/{docs,vendor/{one,two/deep}}");
    for (subdir, near) in
        [("src", "docs, vendor\n"), ("vendor/three/x", "vendor/one, vendor/two\n")]
    {
        workspace.copying_recipe(&format!("path = 'tree'\nsubdir = '{subdir}'"));
        workspace.bundle(["build", "."]).exits(1).says(&format!("folders there are: {near}"));
    }
}
