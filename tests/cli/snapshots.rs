//! What users read, word for word. `UPDATE_EXPECT=1` writes the files in `tests/snapshots` afresh.

use std::fmt::Write;
use std::process::Command;

use crate::arc::machine::{A770, B580, INTEGRATED, Machine};
use crate::harness::{BUNDLE, Runs, Workspace, checkout};

/// Holds a terminal's view of each command line to the file `name`.
fn reads_as(name: &str, workspace: &Workspace, lines: &[&str], start: impl Fn(&[&str]) -> Command) {
    let mut transcript = String::new();
    for line in lines {
        let run = start(&line.split(' ').collect::<Vec<_>>()).run();
        let (stderr, stdout, code) = (run.stderr, run.stdout, run.code.unwrap());
        writeln!(transcript, "$ bundle {line}\n{stderr}{stdout}[exit {code}]\n").unwrap();
    }
    let transcript =
        transcript.replace(workspace.path("").to_str().unwrap(), "./").replace(BUNDLE, "bundle");
    let file = checkout(&format!("tests/snapshots/{name}.txt"));
    expect_test::expect_file![file].assert_eq(&transcript);
}

/// With none of this machine's settings.
fn plainly(workspace: &Workspace, arguments: &[&str]) -> Command {
    let mut command = workspace.command(arguments);
    command.env_clear().env("BUNDLE_STORE", workspace.path("store"));
    command
}

#[test]
fn help() {
    let workspace = Workspace::new();
    let lines = ["--help", "build -h", "setup -h"];
    reads_as("help", &workspace, &lines, |arguments| plainly(&workspace, arguments));
}

#[test]
fn errors() {
    let workspace = Workspace::new();
    workspace.copying_recipe("url = 'https://example.invalid/code.tar.gz'");
    let recipe = workspace.read("recipe.toml");
    workspace.write("misspelt/recipe.toml", recipe.replace("url", "ulr"));
    workspace.write("dangling/recipe.toml", recipe.replace("input:.", "inptu:."));
    workspace.write("notes.txt", "not an archive");
    let lines = [
        "biuld",
        "build olama-sycl",
        "build --with ollama=0.25.0",
        "build --with gem=onemkl",
        "build --cache ftp://cache.example",
        "build misspelt",
        "build dangling",
        "build .",
        "fetch bubblewrap --offline",
        "verify notes.txt",
    ];
    reads_as("errors", &workspace, &lines, |arguments| plainly(&workspace, arguments));
}

#[test]
fn plan() {
    let workspace = Workspace::new();
    let lines = ["plan hello"];
    reads_as("plan", &workspace, &lines, |arguments| plainly(&workspace, arguments));
    plainly(&workspace, &["plan"]).run().succeeds().says("download").never_says("Unpacking");
}

#[test]
fn doctor() {
    let machine = Machine::with(&[INTEGRATED, B580]);
    machine.set_bar(B580, 256 << 20);
    reads_as("doctor", &machine, &["doctor"], |arguments| machine.on(arguments));
}

#[test]
fn setup() {
    let machine = Machine::with(&[A770]);
    let lines = ["setup --dry-run --offline --store store"];
    reads_as("setup", &machine, &lines, |arguments| machine.as_user(arguments));
}
