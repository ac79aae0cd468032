//! Builds that are too long for CI: `scripts/slow GROUP`.

mod elsewhere;
mod llama_cpp;
mod ollama;
mod releases;
mod server;
mod simulation;

use std::path::Path;

use crate::harness::{Runs, Workspace};

/// Runs `bundle check`, which must pass, and returns all that its `ops` check printed.
#[track_caller]
fn check(workspace: &Workspace, arguments: &[&str]) -> String {
    let report = workspace.command(["check", "--json"]).args(arguments).run().succeeds().json();
    let checks = report["checks"].as_array().unwrap();
    let ops = checks.iter().find(|check| check["name"] == "ops").unwrap();
    let log = fs_err::read_to_string(ops["log"].as_str().unwrap()).unwrap();
    println!("{arguments:?}: {}", log.lines().last().unwrap());
    log
}

/// The tree of one source of a variant, copied so that it can be edited.
fn copy_source(workspace: &Workspace, variant: &[&str], name: &str, folder: &str) {
    let fetched = workspace.command(["fetch", "--json"]).args(variant).run().succeeds().json();
    let tree = fetched["sources"][name].as_str().unwrap();
    fs_err::create_dir_all(workspace.path(folder)).unwrap();
    workspace.program("cp").args(["-rT", tree, folder]).run().succeeds();
    workspace.program("chmod").args(["-R", "u+w", folder]).run().succeeds();
}

fn ships(workspace: &Workspace, artifact: &Path, name: &str) -> bool {
    workspace.program("tar").arg("-tf").arg(artifact).run().succeeds().stdout.contains(name)
}
