//! `cargo-lock`, and Rust in the standard environment.

use crate::harness::{Runs, Workspace};

const LOCK: &str = "recipes/rust-hello/code/Cargo.lock";

fn example() -> Workspace {
    let workspace = Workspace::shared();
    workspace.bundle(["init", "rust-hello"]).succeeds();
    workspace
}

#[test]
fn the_example_builds_offline_runs_moved_and_credits_its_crate() {
    let workspace = example();
    workspace.bundle(["check", "rust-hello"]).succeeds().never_says("warning");
    let artifact = workspace.build(&["rust-hello", "--offline"]);
    let tree = workspace.unpack(&artifact, "tree");
    let mut moved = workspace.bare_root(&tree, "/moved");
    assert_eq!(moved.args(["/moved/bin/rust-hello", "90"]).run().succeeds().stdout, "1m 30s\n");
    assert!(workspace.read("tree/.bundle/sbom.cdx.json").contains("pkg:cargo/humantime@2.4.0"));
    assert!(workspace.path("tree/licenses/humantime/LICENSE-MIT").exists());
    assert_eq!(workspace.build(&["tree/.bundle/recipe"]), artifact);
}

#[test]
fn crates_follow_the_cargo_lock_with_no_lock_of_ours_and_are_held_to_its_checksums() {
    let workspace = example();
    let original = workspace.read(LOCK);
    workspace.write("recipe.toml", "schema = 3\nname = 'x'\nversion = '1'\nsource.crates.cargo-lock = 'Cargo.lock'\noutput.x.files.crates = 'crates:.'");
    let build = |lock: &str| {
        workspace.write("Cargo.lock", lock);
        workspace.bundle(["build", "."])
    };
    let checksum = original.lines().find(|line| line.starts_with("checksum")).unwrap();
    let registry = original.lines().find(|line| line.starts_with("source")).unwrap();
    let plain = build(&original).succeeds();
    assert_eq!(
        build(&format!("\u{feff}{}", original.replace('\n', "\r\n"))).succeeds().stdout,
        plain.stdout
    );
    build(&original.replace(checksum, &format!("checksum = '{}'", "0".repeat(64))))
        .exits(1)
        .says("humantime-2.4.0.crate");
    build(&original.replace(checksum, "")).exits(1).says("`humantime` has no checksum");
    build(&original.replace(registry, "source = 'git+https://example.org/x#1'"))
        .exits(1)
        .says("depend on it by `path`");
    build("[package]\nname = 'a Cargo.toml'").exits(1).says("cargo generate-lockfile");
    build("[[package]]\nname = 'alone'\nversion = '1.0.0'").succeeds();
}
