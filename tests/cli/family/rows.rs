//! Option values that carry data, on the sample of the recipe's second format.

use crate::harness::{Runs, Workspace, checkout};

fn sample() -> Workspace {
    let workspace = Workspace::new();
    let sample = checkout("tests/formats/v2/recipe/.");
    workspace.program("cp").arg("-r").arg(sample).arg(".").run().succeeds();
    workspace
}

/// The artifact's one text, and its labels.
#[track_caller]
fn built(workspace: &Workspace, arguments: &[&str]) -> (String, String) {
    let artifact = workspace.build(&[&["."], arguments].concat());
    let mut tar = workspace.program("tar");
    let text =
        tar.args(["--wildcards", "-xOf"]).arg(&artifact).arg("text/*.txt").run().succeeds().stdout;
    let manifest = workspace.command(["inspect", "--json"]).arg(artifact).run().succeeds().json();
    (text, manifest["labels"].to_string())
}

#[test]
fn a_row_fills_in_text_and_chooses_overlays_and_the_first_written_is_the_default() {
    let workspace = sample();
    let expect = |text: &str, labels: &str| (text.to_owned(), labels.to_owned());
    assert_eq!(built(&workspace, &[]), expect("mended\n", r#"{"name":"Nine"}"#));
    assert_eq!(built(&workspace, &["--with=release=10.0"]), expect("plain\n", r#"{"name":"Ten"}"#));
    assert_eq!(
        built(&workspace, &["--with=release=11.0"]),
        expect("plain\n", r#"{"name":"Eleven"}"#)
    );
    workspace
        .bundle(["build", ".", "--with=release=10.9"])
        .exits(2)
        .says("9.0, 10.0; or any other");
}

#[test]
fn a_slip_in_a_row_or_a_condition_is_shown_at_its_place() {
    for (file, old, new, message) in [
        ("recipe.toml", "release.kind=old", "release.kind=odl", "has `kind` set to `odl`"),
        ("recipe.toml", "{{release.name}}", "{{release.nmae}}", "release.kind, release.name"),
        ("recipe.toml", "names:NAME", "nmaes:NAME", "there is no source `nmaes`"),
        ("old.toml", "[source", "[when.'release=9.0'.source", "can have no `when`"),
        ("old.toml", "{ any-of", "{ file = 'a', any-of", "either `file` or `any-of`"),
        ("recipe.toml", "exclude =", "lock = false\nexclude =", "a folder has no pin"),
    ] {
        let workspace = sample();
        workspace.edit(file, old, new);
        let release = if old.starts_with("names") { "11.0" } else { "9.0" };
        let key = workspace.bundle(["key", ".", &format!("--with=release={release}")]);
        key.exits(1).says(message).says(file);
    }
}
