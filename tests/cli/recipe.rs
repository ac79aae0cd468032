//! Reading recipes, and `bundle init`.

use crate::harness::{Workspace, checkout};

const RECIPE: &str = "recipes/hello/recipe.toml";

fn hello() -> Workspace {
    let workspace = Workspace::new();
    workspace.bundle(["init", "hello"]).succeeds();
    workspace
}

fn key(workspace: &Workspace, recipe: &str) -> String {
    workspace.bundle(["key", recipe]).succeeds().stdout
}

#[test]
fn an_error_underlines_the_value() {
    let workspace = hello();
    workspace.edit(RECIPE, r#"["code", "zlib"]"#, r#"["code", "zilb"]"#);
    let expected = r#"  × there is no source or step `zilb`
    ╭─[recipes/hello/recipe.toml:30:19]
 29 │ env = "gcc"
 30 │ inputs = ["code", "zilb"]
    ·                   ──────
 31 │ script = "compile.sh"
    ╰────
  help: did you mean `zlib`?
"#;
    assert_eq!(workspace.bundle(["build", "hello"]).exits(1).stderr, expected);
}

#[test]
fn each_fault_is_named_at_its_place() {
    for (old, new, message) in [
        ("script =", "scirpt =", "unknown field `scirpt`"),
        ("schema = 1", "schema = 4", "upgrade bundle"),
        (r#"name = "hello""#, r#"name = "../hello""#, "is not a name"),
        (r#""compile.sh""#, r#""gone.sh""#, "relative to the file that names it"),
        (r#""{{greeting}}""#, r#""{{greting}}""#, "there is no option `greting`"),
        ("bin/hello", "bin/{{greting}}", "there is no option `greting`"),
        (
            r#""bin/hello" ="#,
            "'bin/{{greeting}}' = 'compile:a', 'bin/hello' =",
            "keys are the same",
        ),
        (r#"path = "src""#, "path = 'src'\ncrate = 'a@1'", "exactly one kind"),
        (r#"path = "src""#, r#"path = "gone""#, "correct `path`"),
        (r#"env = "gcc""#, r#"env = "code""#, "must be a conda source"),
        (r#"["code", "zlib"]"#, "['compile']", "wait for each other"),
        (r#""bin/hello" ="#, r#""../hello" ="#, ".."),
        ("compile:hello", "hello", "write INPUT:PATH"),
        ("GREETING =", "'A B' =", "not a variable's name"),
        (r#"conda = ["zlib=1.3"]"#, "wheels = ['six']", "no exact version"),
        (r#"conda = ["zlib=1.3"]"#, "url = 'https://me:pw@example.invalid/a'", "no credentials"),
        ("schema = 1", "schema = 1\nuse = ['recipe.toml']", "use each other"),
        ("[check.runs]", "[when.'greeting=hi']\n[check.runs]", "not a value of option"),
        ("[output.hello]", "[output.hello]\nextends = 'hello'", "extend each other"),
        ("[output.hello]", "[output.hello", "unclosed table"),
    ] {
        let workspace = hello();
        workspace.edit(RECIPE, old, new);
        workspace.bundle(["key", "hello"]).exits(1).says(message).says("recipe.toml:");
    }
}

#[test]
fn files_as_editors_save_them_give_the_same_key() {
    let expected = key(&Workspace::new(), "hello");
    let savings: [fn(&str) -> String; 3] = [
        |text| text.replace('\n', "\r\n"),
        |text| format!("\u{feff}{text}"),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ];
    for save in savings {
        let workspace = hello();
        for file in [RECIPE, "lockfile.toml", "recipes/hello/compile.sh"] {
            workspace.write(file, save(&workspace.read(file)));
        }
        assert_eq!(key(&workspace, "hello"), expected);
    }
    let workspace = hello();
    workspace.shell(&format!("iconv -t UTF-16 {RECIPE} >wide; mv wide {RECIPE}"));
    assert_eq!(key(&workspace, "hello"), expected);
    workspace.shell(r"printf '# caf\xe9' >latin.toml");
    workspace.bundle(["key", "latin.toml"]).exits(1).says("save it with the UTF-8 encoding");
}

#[test]
fn a_combination_that_the_recipe_calls_invalid_is_bad_usage() {
    let workspace = hello();
    let overlay = "[when.'greeting=hej']\ninvalid = 'No Swedish yet.'\n[check.runs]";
    workspace.edit(RECIPE, "[check.runs]", overlay);
    workspace.bundle(["build", "hello", "--with", "greeting=hej"]).exits(2).says("No Swedish yet.");
    key(&workspace, "hello");
}

#[test]
fn a_copy_has_the_shipped_key_and_init_overwrites_no_edit() {
    let (empty, workspace) = (Workspace::new(), hello());
    workspace.bundle(["init"]).succeeds();
    for recipe in ["hello", "ollama-sycl"] {
        assert_eq!(key(&workspace, &format!("recipes/{recipe}")), key(&empty, recipe));
    }
    workspace.edit(RECIPE, "1.0", "2.0");
    workspace.bundle(["init", "hello"]).exits(2).says("exists already");
    assert!(workspace.read(RECIPE).contains("2.0"));
}

/// Cargo sees an edited or a deleted recipe file, but not a new one.
#[test]
fn each_recipe_of_the_checkout_is_shipped_and_copied_with_its_key() {
    let workspace = Workspace::new();
    let found = walkdir::WalkDir::new(checkout("recipes")).min_depth(3).max_depth(3);
    let mut compared = 0;
    for file in found.into_iter().flatten().filter(|found| found.file_name() == "recipe.toml") {
        let folder = file.path().parent().unwrap();
        let name = folder.file_name().unwrap().to_str().unwrap();
        let key = |recipe: &str| workspace.bundle(["key", recipe]).stdout;
        let shipped = key(name);
        assert_eq!(shipped, key(folder.to_str().unwrap()), "{name}: run `touch src/main.rs`");
        workspace.bundle(["init", name]).succeeds();
        assert_eq!(shipped, key(&format!("./recipes/{name}")), "{name}");
        compared += usize::from(!shipped.is_empty());
    }
    assert!(compared >= 6);
}

#[test]
fn an_array_is_extended_by_use_when_and_extends() {
    let workspace = Workspace::new();
    let built = workspace.build(&[checkout("tests/formats/v3/recipe").to_str().unwrap()]);
    workspace.unpack(&built, "unpacked");
    assert_eq!(workspace.read("unpacked/text/list.txt"), "zero\none\ntwo\nthree\n");
    assert_eq!(
        workspace.shell("cd unpacked; echo text/* more/*").stdout,
        "text/list.txt text/note.txt more/list.txt more/note.txt\n"
    );
}

#[test]
fn what_show_prints_is_a_recipe_with_the_same_key_and_its_checks() {
    let workspace = Workspace::new();
    for (recipe, choice) in [
        ("ollama-sycl", "--with ollama=0.24.0 --with gemm=onemkl"),
        ("ollama-sycl", "--with ollama=0.40.18"),
        ("jq", ""),
    ] {
        let merged = format!("recipes/{recipe}/merged.toml");
        workspace.shell(&format!(
            "$BUNDLE show {recipe} {choice} >shipped; $BUNDLE init {recipe}
             $BUNDLE show {recipe} {choice} >{merged}; diff shipped {merged}
             diff <($BUNDLE key {recipe} {choice}) <($BUNDLE key {merged}); rm -r recipes/{recipe}"
        ));
        let shown = workspace.read("shipped");
        assert!(shown.contains("[check.") && !shown.contains("{{"), "{shown}");
    }
    let shown = workspace.bundle(["show", "hello", "--with", "greeting=hej", "--json"]).json();
    assert_eq!(shown["step"]["compile"]["vars"]["GREETING"], "hej");
}

#[test]
fn the_further_keys_of_format_3_keep_their_meaning() {
    let sample = checkout("tests/formats/v3/keys.toml");
    let shown =
        Workspace::new().bundle(["show", sample.to_str().unwrap(), "--json"]).succeeds().json();
    let expected = serde_json::json!({
        "wheels": { "wheels": ["thing==1.0"], "python": "3.13t" },
        "whole": { "url": "https://example.org/thing.7z", "unpack": false },
        "repository": { "git": "git@example.org:team/thing.git", "rev": "v1.10" },
    });
    assert_eq!(shown["source"], expected);

    let sample = checkout("tests/formats/v3/sources.toml");
    let shown =
        Workspace::new().bundle(["show", sample.to_str().unwrap(), "--json"]).succeeds().json();
    let written: toml::Table = fs_err::read_to_string(sample).unwrap().parse().unwrap();
    for name in ["crates", "vendor"] {
        assert_eq!(shown["source"][name], serde_json::json!(written["source"][name]));
    }
    assert_eq!(shown["source"]["shipped"]["recipe"], "shipped:oniguruma");
    assert_eq!(shown["supplier"], "Example");
}
