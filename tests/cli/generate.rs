//! Generated documents, and how output looks.

use crate::harness::{Runs, Workspace, checkout, tools};

#[test]
fn the_generated_documents_are_current() {
    let workspace = Workspace::new();
    for (what, file) in [("reference", "docs/commands.md"), ("schema", "docs/recipe.schema.json")] {
        let generated = workspace.bundle(["generate", what]).succeeds().stdout;
        assert!(generated == workspace.read(checkout(file)), "run: bundle generate {what} >{file}");
    }
}

#[test]
fn the_schema_accepts_every_shipped_recipe_and_refuses_a_wrong_key() {
    let script = "
import json, jsonschema, pathlib, tomllib
validator = jsonschema.Draft202012Validator(json.load(open('docs/recipe.schema.json')))
for file in pathlib.Path('recipes').rglob('[!C]*.toml'):  # not Cargo.toml
    validator.validate(tomllib.loads(file.read_text()))
    print(file)
assert not validator.is_valid({'step': {'compile': {'scirpt': 'a.sh'}}})";
    let mut python = tools::python("python");
    python.args(["-c", script]).current_dir(checkout("")).run().succeeds().says("ollama-sycl");
}

#[test]
fn bash_completes_a_command_and_the_man_page_has_them_all() {
    let workspace = Workspace::new();
    let complete = r#"source <($BUNDLE generate completions bash)
        COMP_WORDS=(bundle ver); COMP_CWORD=1; _bundle bundle ver bundle; echo "${COMPREPLY[@]}""#;
    assert_eq!(workspace.shell(complete).stdout, "verify\n");
    workspace.bundle(["generate", "man"]).succeeds().says(".TH bundle 1").says("bundle pack");
}

#[test]
fn only_a_terminal_without_no_color_gets_colour() {
    let workspace = Workspace::new();
    workspace.write("files/a", "");
    workspace.copying_recipe("path = 'files'");
    let mut piped = workspace.command(["build", "."]);
    piped
        .env_remove("NO_COLOR")
        .run()
        .succeeds()
        .says("Packing")
        .never_says("\x1b")
        .never_says("\r");

    let mut terminal = workspace.program("script");
    terminal.args(["-qec", r#""$BUNDLE" build ."#, "/dev/null"]);
    terminal.env("BUNDLE", crate::harness::BUNDLE).env("TERM", "xterm");
    terminal.run().succeeds().says("Fresh").never_says("\x1b[32m");
    terminal.env_remove("NO_COLOR").run().succeeds().says("\x1b[32m");
}
