//! The recipe family: its options, replaced sources, updates, and steps that hang or fail.

mod failures;
mod forge;
mod ollama_patches;
mod options;
mod releases;
mod rows;
mod slow;
mod sources;
mod update;
mod values;
mod watchdog;

use crate::harness::{Runs, Workspace};

const HELLO: &str = "recipes/hello/recipe.toml";
const HELLO_SCRIPT: &str = "recipes/hello/compile.sh";

/// Commits all of `folder`, making it a repository first if need be, and moves `tag` there.
/// Returns the repository's URL.
fn commit(workspace: &Workspace, folder: &str, tag: &str) -> String {
    let commands: [&[&str]; 4] = [
        &["init", "--quiet"],
        &["add", "--all", "--force"],
        &["commit", "--quiet", "--allow-empty", "--message", tag],
        &["tag", "--force", tag],
    ];
    for arguments in commands {
        let mut git = workspace.program("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-C", folder]);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
        git.args(arguments).run().succeeds();
    }
    format!("file://{}", workspace.path(folder).display())
}

/// A C program that prints `text`.
fn program_printing(text: &str) -> String {
    format!("#include <stdio.h>\nint main(void) {{\n    puts(\"{text}\");\n}}\n")
}

/// Builds `hello`, and returns what it prints.
#[track_caller]
fn greeting(workspace: &Workspace, arguments: &[&str]) -> String {
    let artifact = workspace.build(&[&["hello"], arguments].concat());
    let folder = tempfile::tempdir_in(workspace.path("")).unwrap();
    let tree = workspace.unpack(&artifact, folder.path().to_str().unwrap());
    workspace.program(tree.join("bin/hello")).run().succeeds().last_line().to_owned()
}

#[track_caller]
fn key(workspace: &Workspace, arguments: &[&str]) -> String {
    workspace.command(["key"]).args(arguments).run().succeeds().last_line().to_owned()
}
