//! The key changes exactly when the artifact could.

use super::NOWHERE;
use crate::harness::{Runs, Workspace};

const RECIPE: &str = "recipes/hello/recipe.toml";

fn hello() -> Workspace {
    let workspace = Workspace::new();
    workspace.bundle(["init", "hello"]).succeeds();
    workspace
}

fn key_after(script: &str) -> String {
    let workspace = hello();
    let before = workspace.shell("find . -type f -printf '%p %m ' -exec cksum {} +").stdout;
    workspace.shell(&format!("recipe={RECIPE}; {script}"));
    let after = workspace.shell("find . -type f -printf '%p %m ' -exec cksum {} +").stdout;
    assert_ne!(before, after, "`{script}` changed nothing");
    workspace.bundle(["key", "hello"]).succeeds().stdout
}

#[test]
fn what_cannot_change_the_bytes_leaves_the_key() {
    let expected = hello().bundle(["key", "hello"]).succeeds().stdout;
    for script in [
        "echo '# A comment.' >>$recipe",
        "sed -i 's/$/\\r/' $recipe lockfile.toml",
        r#"sed -i '/^env = /d; s/^script = .*/&\nenv="gcc"/' $recipe"#,
        r#"sed -i 's/\["code", "zlib"\]/["zlib", "code"]/' $recipe"#,
        "sed -i 's/^description = .*/description = \"Other.\"/' $recipe",
        "sed -i 's/^script = .*/&\\nsilence-limit = \"1h\"/' $recipe",
        "echo 'timeout = \"1m\"' >>$recipe",
        "cd recipes/hello; mv compile.sh make.sh; sed -i s/compile.sh/make.sh/ recipe.toml",
        "mv recipes/hello hello",
        "$BUNDLE init ollama-sycl",
    ] {
        assert_eq!(key_after(script), expected, "{script}");
    }
}

#[test]
fn whatever_could_change_the_bytes_changes_the_key() {
    let mut keys = std::collections::BTreeSet::from([hello().bundle(["key", "hello"]).stdout]);
    for script in [
        "echo true >>recipes/hello/compile.sh",
        "echo >>recipes/hello/src/hello.c",
        "chmod +x recipes/hello/src/hello.c",
        "touch recipes/hello/src/new.h",
        r#"sed -i 's/\["hello", "hej"\]/["hej", "hello"]/' $recipe"#,
        "sed -i 's/GREETING = /OTHER = /' $recipe",
        "sed -i 's,\"bin/hello\" =,\"bin/hi\" =,' $recipe",
        "sed -i 's/^.output.hello.$/[output.greeter]/' $recipe",
        "sed -i 's/^version = .*/version = \"2\"/' $recipe",
        "sed -i 's/^embed = true/&\\npatches = [\"a.patch\"]/' $recipe; echo one >recipes/hello/a.patch",
        "sed -i 's/^embed = true/&\\npatches = [\"a.patch\"]/' $recipe; echo two >recipes/hello/a.patch",
        r#"sed -i -E '/name = "bash"/s/sha256:.{8}/sha256:00000000/' lockfile.toml"#,
    ] {
        assert!(keys.insert(key_after(script)), "{script}");
    }
}

#[test]
fn a_step_runs_again_when_its_script_variables_inputs_or_environment_change() {
    let workspace = Workspace::with_hello();
    workspace.edit(RECIPE, "schema = 1", "schema = 2");
    workspace.bundle(["build", "hello"]).succeeds();
    for (file, old, new) in [
        ("recipes/hello/compile.sh", "-O2", "-O1"),
        (RECIPE, "vars = {", "vars = { MORE = '1',"),
        ("recipes/hello/src/hello.c", "int main", "int more;\nint main"),
        (RECIPE, "[source.gcc]", "[source.gcc]\nexclude = ['bin/yes']"),
    ] {
        workspace.edit(file, old, new);
        workspace.bundle(["build", "hello"]).succeeds().says("Building compile");
    }
}

#[test]
fn one_store_keeps_apart_the_ways_to_cut_and_patch_a_source() {
    let workspace = Workspace::new();
    workspace.shell("mkdir -p tree/inner; echo top >tree/a; echo inner >tree/inner/a");
    workspace.write("a.patch", "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-top\n+patched\n");
    for (index, (way, expected)) in [
        ("", "top\ninner\n"),
        ("subdir = 'inner'", "inner\n"),
        ("exclude = ['inner']", "top\n"),
        ("patches = ['a.patch']", "patched\ninner\n"),
    ]
    .into_iter()
    .enumerate()
    {
        workspace.copying_recipe(&format!("path = 'tree'\n{way}"));
        workspace.edit("recipe.toml", "schema = 1", "schema = 2");
        workspace.unpack(&workspace.build(&["."]), &index.to_string());
        let texts = workspace.shell(&format!("cat $(find {index}/files -type f | sort)"));
        assert_eq!(texts.stdout, expected, "{way}");
    }
}

#[test]
fn the_key_needs_no_network_and_no_store_and_ignores_mirrors() {
    let workspace = hello();
    let mut isolated = workspace.program("unshare");
    isolated.args(["--user", "--map-root-user", "--net", crate::harness::BUNDLE, "key", "hello"]);
    let key = isolated.env("BUNDLE_CONDA_CHANNEL", NOWHERE).run().succeeds().stdout;
    assert!(!workspace.store.exists());
    assert_eq!(workspace.bundle(["key", "hello"]).stdout, key);
}
