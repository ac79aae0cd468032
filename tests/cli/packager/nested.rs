//! A recipe's output as another recipe's source.

use crate::harness::{Runs, Workspace, checkout, sha256};

const LIBRARY: &str = r#"
schema = 2
name = "word"
version = "1"
license = "MIT"
option.word.values = ["one", "two"]
source.gcc.conda = ["gcc_impl_linux-64=12", "sysroot_linux-64=2.28", "bash", "coreutils=9.5"]
source.code = { path = "code", embed = true }
step.compile = { env = "gcc", inputs = ["code"], script = "compile.sh", vars.WORD = "{{word}}" }
output.word.files = { "." = "compile:." }
"#;
const PROGRAM: &str = r#"
schema = 2
name = "say"
version = "1"
source.gcc.conda = ["gcc_impl_linux-64=12", "sysroot_linux-64=2.28", "bash", "coreutils=9.5"]
source.word = { recipe = "../word", with.word = "two" }
step.link = { env = "gcc", inputs = ["word"], script = "link.sh" }
output.say.files = { "bin/say" = "link:say" }
"#;

/// The lockfile is that of `hello`, which has the same compiler.
fn pair() -> Workspace {
    let workspace = Workspace::with_hello();
    workspace.write("word/recipe.toml", LIBRARY);
    workspace.write("word/code/word.h", "const char *word(void);");
    workspace.write("word/code/COPYING", "the word's terms");
    workspace.write(
        "word/compile.sh",
        r#"mkdir /out/{lib,include}; cp /in/code/word.h /out/include
        echo "const char *word(void) { return \"$WORD\"; }" |
        x86_64-conda-linux-gnu-gcc -shared -fPIC -Wl,-soname,libword.so -xc - -o /out/lib/libword.so"#,
    );
    workspace.write("say/recipe.toml", PROGRAM);
    workspace.write(
        "say/link.sh",
        r"printf '#include <stdio.h>\n#include <word.h>\nint main() { puts(word()); }' |
        x86_64-conda-linux-gnu-gcc -xc - -lword -o /out/say; /out/say",
    );
    workspace
}

#[test]
fn headers_libraries_and_licences_come_from_the_other_recipe() {
    let workspace = pair();
    workspace.bundle(["plan", "say"]).succeeds().says("recipe    word: to build");
    let artifact = workspace.build(&["say"]);
    let tree = workspace.unpack(&artifact, "tree");
    let said = workspace.bare_root(&tree, "/moved").arg("/moved/bin/say").run().succeeds();
    assert_eq!(said.stdout, "two\n");
    assert_eq!(workspace.read("tree/licenses/code/COPYING"), "the word's terms");
    let manifest = workspace.bundle(["inspect", "--json", "tree"]).succeeds().json();
    assert_eq!(manifest["files"]["lib/libword.so"]["package"], "word");
    workspace.bundle(["build", "word", "--with=word=two"]).succeeds().says("Fresh");

    let auditor = Workspace::with_hello();
    auditor.unpack(&artifact, "unpacked");
    assert_eq!(sha256(&auditor.build(&["unpacked/.bundle/recipe"])), sha256(&artifact));
}

#[test]
fn an_edit_below_builds_both_again_and_gc_keeps_both() {
    let workspace = pair();
    workspace.build(&["say"]);
    workspace.edit("word/compile.sh", "$WORD", "$WORD!");
    workspace.bundle(["plan", "say"]).succeeds().says("changed   recipe word");
    let build = workspace.bundle(["build", "say"]).succeeds();
    build.says("Building compile").says("Building link");
    workspace.bundle(["gc"]).succeeds();
    workspace.write("say/link.sh", workspace.read("say/link.sh") + "; true");
    workspace.bundle(["build", "say", "--offline"]).succeeds().never_says("Building compile");
}

#[test]
fn a_rebuild_names_the_step_below_that_differs() {
    let workspace = pair();
    workspace.edit("word/compile.sh", "$WORD", "$(date +%N)");
    let rebuild = workspace.bundle(["build", "say", "--rebuild"]).exits(1);
    rebuild.says("step `compile` differs from run to run");

    workspace.write("say/link.sh", workspace.read("say/link.sh") + "\ntrue");
    workspace.bundle(["keygen", "keys"]).succeeds();
    let signed = workspace.bundle(["build", "say", "--out", "dist", "--sign", "keys/bundle.key"]);
    signed.exits(1).says("`--rebuild` has shown that word");
}

fn copying(name: &str, sources: &str) -> String {
    let output = "output.copy.files = { files = 'input:.' }";
    format!("schema = 2\nname = '{name}'\nversion = '1'\n{sources}\n{output}")
}

#[test]
fn the_outer_lockfile_pins_both_and_an_export_holds_both() {
    let workspace = Workspace::new();
    let data = workspace.write("data", "below");
    let url = format!("source.input.url = 'file://{}'", data.display());
    workspace.write("inner/recipe.toml", copying("inner", &url));
    workspace.write("outer/recipe.toml", copying("outer", "source.input.recipe = '../inner'"));
    workspace.bundle(["build", "outer"]).exits(1).says("bundle lock outer/recipe.toml");
    workspace.bundle(["lock", "outer"]).succeeds();
    workspace.bundle(["fetch", "outer", "--export", "export"]).succeeds();
    fs_err::remove_file(data).unwrap();
    let artifact = workspace.build(&["outer", "--offline", "--cache=./export", "--store=empty"]);
    workspace.unpack(&artifact, "tree");
    assert_eq!(workspace.read("tree/files/files/data"), "below");
    assert!(!workspace.path("tree/files/.bundle").exists());
}

#[test]
fn a_cycle_is_shown_and_other_slips_are_named() {
    let workspace = Workspace::new();
    let write = |name: &str, keys: &str| {
        let source = format!("source.input = {{ {keys} }}");
        workspace.write(&format!("{name}/recipe.toml"), copying(name, &source));
    };
    write("a", "recipe = '../b'");
    write("b", "recipe = '../c/'");
    write("c", "recipe = '../b/recipe.toml'");
    let [b, c] =
        ["b", "c"].map(|name| workspace.path(name).join("recipe.toml").display().to_string());
    workspace.bundle(["key", "a"]).exits(1).says(&format!("each other: {b} -> {c} -> {b}\n"));

    write("b", "path = '.'");
    for (keys, message) in [
        ("recipe = '../nowhere'", "relative to the file that names it"),
        ("recipe = '../b', output = 'all'", "set `output` to one of: copy"),
        ("recipe = '../b', with.colour = 'red'", "there is no option `colour`"),
        ("recipe = '../b', subdir = 'files'", "is another recipe's output"),
        ("path = '.', output = 'copy'", "go with `recipe` only"),
    ] {
        write("a", keys);
        workspace.bundle(["key", "a"]).exits(1).says(message);
    }
    write("a", "recipe = '../b'");
    workspace.bundle(["key", "a", "--source=input=b"]).exits(2).says("edit ../b");
}

#[test]
fn recipes_that_multiply_or_nest_without_end_are_refused() {
    for (uses, limit) in [(&["input"][..], "16 levels"), (&["input", "other"], "64 recipes")] {
        let (workspace, last) = (Workspace::new(), 30 / uses.len());
        for level in 0..last {
            let next = |name: &&str| format!("source.{name}.recipe = '../{}'\n", level + 1);
            let sources: String = uses.iter().map(next).collect();
            workspace.write(&format!("{level}/recipe.toml"), copying("level", &sources));
        }
        workspace.write(&format!("{last}/recipe.toml"), copying("last", "source.input.path = '.'"));
        workspace.bundle(["key", "0"]).exits(1).says(limit);
    }
}

#[test]
fn the_sample_of_schema_2_still_builds() {
    let workspace = Workspace::new();
    let sample = checkout("tests/formats/v2/built-on");
    workspace.unpack(&workspace.build(&[sample.to_str().unwrap()]), "tree");
    assert_eq!(workspace.read("tree/a-3.txt"), "plain\n");
}
