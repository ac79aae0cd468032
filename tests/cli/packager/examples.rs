//! The shipped recipes of real projects, one for each usual build system.

use crate::harness::{Runs, Workspace};

const PLACE: &str = "/moved here";

/// The artifact of a build that gave the same bytes twice, unpacked.
fn built_twice(workspace: &Workspace, recipe: &str) -> std::path::PathBuf {
    let build = workspace.bundle(["build", recipe, "--rebuild"]).succeeds();
    let build = build.says("the same bytes").never_says("warning");
    workspace.unpack(build.last_line().as_ref(), &format!("trees/{recipe}"))
}

#[test]
#[ignore = "slow: examples"]
fn jq_by_autotools_runs_moved_on_oniguruma_by_cmake() {
    let workspace = Workspace::shared();
    let tree = built_twice(&workspace, "jq");
    let mut root = workspace.bare_root(&tree, PLACE);
    root.args([&format!("{PLACE}/bin/jq"), "-rn", r#""a1b22" | gsub("\\d+"; "-")"#]);
    assert_eq!(root.run().succeeds().stdout, "a-b-\n");
    workspace.command(["why", "--json"]).arg(&tree).arg("libonig.so.5").run().succeeds();
    assert!(workspace.read("trees/jq/licenses/onig_sys/oniguruma/COPYING").contains("Kosako"));
    assert!(workspace.read("trees/jq/.bundle/sbom.cdx.json").contains("onig_sys"));
    workspace.bundle(["check", "jq"]).succeeds().says("ok      regex: true");
}

#[test]
#[ignore = "slow: examples"]
fn pkgconf_by_meson_runs_moved_and_finds_oniguruma_where_that_has_moved_to() {
    let workspace = Workspace::shared();
    let (tree, library) =
        (built_twice(&workspace, "pkgconf"), built_twice(&workspace, "oniguruma"));
    let mut root = workspace.bare_root(&tree, PLACE);
    root.arg("--ro-bind").arg(library).args(["/elsewhere", &format!("{PLACE}/bin/pkgconf")]);
    let flags = root.args(["--cflags", "/elsewhere/lib/pkgconfig/oniguruma.pc"]).run().succeeds();
    assert_eq!(flags.stdout.trim(), "-I/elsewhere/lib/pkgconfig/../../include");
}

#[test]
fn init_copies_a_recipe_with_those_that_it_is_built_on() {
    let workspace = Workspace::new();
    let shipped = workspace.bundle(["key", "jq"]).succeeds().stdout;
    workspace.bundle(["init", "jq"]).succeeds().says("recipes/oniguruma/compile.sh");
    assert_eq!(workspace.bundle(["key", "./recipes/jq"]).succeeds().stdout, shipped);
}
