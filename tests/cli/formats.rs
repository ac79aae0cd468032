//! What the first release stored, in `tests/formats/v1`. Never write those samples again: a new
//! format gets a folder of its own.

use serde_json::Value;

use crate::harness::{Runs, Workspace, checkout};

fn samples() -> Workspace {
    let workspace = Workspace::new();
    let mut copy = workspace.program("cp");
    copy.arg("-r").arg(checkout("tests/formats/v1/.")).arg(".").run().succeeds();
    workspace.shell("tar -xf store.tar.zst; tar -xf prefix.tar.zst");
    workspace
}

fn build(workspace: &Workspace, store: &str, more: &[&str]) -> Value {
    let mut build = workspace.command(["build", ".", "--json", "--offline", "--store", store]);
    build.args(more).run().succeeds().never_says("warning").json()
}

const FIRST_KEY: &str = "sha256:ec3cfa0a553d68027500d2daae6a04242f9816c0bf7532ffae72ff293863b22e";
const SIGNED_CACHE: [&str; 5] = ["--cache", "cache", "--trust", "test-only.pub", "--require-cache"];

#[test]
fn an_earlier_epochs_artifact_is_never_served_and_still_verifies_and_installs_by_its_path() {
    let workspace = samples();
    let mut pull = workspace.command(["build", ".", "--offline", "--store", "a"]);
    pull.args(SIGNED_CACHE).run().exits(1).says("no cache has an entry").never_says("warning");

    let blob = workspace.shell("ls cache/v1/blobs/*");
    workspace.bundle(["verify", blob.last_line()]).succeeds();
    workspace.bundle(["install", blob.last_line(), "--prefix", "again"]).succeeds();
    let installed = workspace.bundle(["inspect", "again/lib/fixture", "--json"]).succeeds().json();
    assert_eq!(installed["key"], FIRST_KEY);
}

#[test]
fn the_recipe_lockfile_and_export_still_build_the_same_files_under_a_new_key() {
    let workspace = samples();
    let built = build(&workspace, "a", &["--cache", "export"]);
    assert_eq!(built["from"], "build");
    assert_ne!(built["key"], FIRST_KEY);
    workspace.unpack(built["path"].as_str().unwrap().as_ref(), "new");
    workspace.shell("diff -r {prefix,new}/lib/fixture/files");
}

#[test]
fn the_store_is_intact_and_its_root_holds() {
    let workspace = samples();
    workspace.bundle(["store", "verify", "--store", "store"]).succeeds();
    workspace.bundle(["gc", "--store", "store"]).succeeds();
    workspace.shell("mv store/v1/downloads aside");
    workspace.bundle(["build", ".", "--offline", "--store", "store"]).exits(1).says("--offline");
    workspace.shell("$BUNDLE verify store/v1/trees/*/*.tar.zst");

    // Its download is enough to build from, and no tree that it unpacked is taken on trust.
    workspace.shell("mv aside/* store/v1/downloads");
    let mut again = workspace.command(["build", ".", "--offline", "--store", "store"]);
    again.run().succeeds().says("Unpacking").says("Built");
}

#[test]
fn the_artifact_is_intact_and_its_receipt_uninstalls_it() {
    let workspace = samples();
    workspace.bundle(["verify", "artifact.tar.zst"]).succeeds();
    workspace.bundle(["inspect", "prefix"]).succeeds().says("dropped.txt");
    workspace.bundle(["uninstall", "--prefix", "prefix"]).succeeds();
    assert_eq!(workspace.shell("ls -A prefix").stdout, "");
}

#[test]
fn an_install_by_the_first_release_is_upgraded_rolled_back_to_and_uninstalled() {
    let workspace = samples();
    let built = build(&workspace, "store", &[]);
    let in_use = || workspace.bundle(["inspect", "prefix/lib/fixture", "--json"]).succeeds().json();
    workspace.bundle(["install", built["path"].as_str().unwrap(), "--prefix", "prefix"]).succeeds();
    assert_eq!(in_use()["key"], built["key"]);
    workspace.bundle(["rollback", "--prefix", "prefix"]).succeeds();
    assert_eq!(in_use()["key"], FIRST_KEY);
    workspace.bundle(["uninstall", "--prefix", "prefix"]).succeeds();
    assert_eq!(workspace.shell("ls -A prefix").stdout, "");
}
