//! What `bundle` writes into a `path` source stays out of it.

use crate::harness::Workspace;

#[test]
fn a_builds_own_output_never_enters_its_source() {
    for flags in [
        "--out dist",
        "--out .",
        "--out empty",
        "--out notes",
        "--store .cache/bundle --trace trace.json",
        "--cache a/cache --push --sign ../bundle.key --out a/signed",
    ] {
        let workspace = Workspace::new();
        workspace.write("project/notes/mine.tar.zst", "mine");
        workspace.copying_recipe("path = '.'");
        let script = format!(
            "$BUNDLE keygen . >/dev/null; mv recipe.toml project; cd project; mkdir empty; cp ../bundle.key .
            for time in 1 2 3; do last=$($BUNDLE build . {flags}); sha256sum <$last; done | uniq | wc -l
            tar -tf $($BUNDLE build . {flags}) | grep '^files/.*[^/]$'"
        );
        let expected = "1\nfiles/notes/mine.tar.zst\nfiles/recipe.toml\n";
        assert_eq!(workspace.shell(&script).stdout, expected, "{flags}");
    }
}

#[test]
fn another_command_sees_the_same_source_and_a_vendored_artifact_stays() {
    let workspace = Workspace::new();
    workspace.copying_recipe("path = '.'");
    let before = workspace.bundle(["key", "."]).succeeds().stdout;
    workspace.build(&[".", "--out", "vendor/dist"]);
    workspace.shell("cp vendor/dist/*.zst .");
    assert_eq!(workspace.bundle(["key", "."]).stdout, before);

    workspace.copying_recipe("path = 'vendor'");
    workspace.edit("recipe.toml", "name = 'copy'", "name = 'other'");
    workspace.shell("tar -tf $($BUNDLE build .) | grep 'files/dist/copy-1-.*tar.zst$'");
}

#[test]
fn an_input_whose_name_starts_as_the_recipes_does_stays() {
    let workspace = Workspace::new();
    workspace.write("vendor/copy-data-2-linux-64.tar.zst", "data");
    workspace.copying_recipe("path = 'vendor'");
    workspace.shell("tar -tf $($BUNDLE build .) | grep files/copy-data-2");
}
