//! `--source NAME=PIN`.

use super::{HELLO, commit, greeting, key, program_printing};
use crate::harness::Workspace;

#[test]
fn a_folder_enters_the_key_by_its_content_alone() {
    let workspace = Workspace::with_hello();
    for folder in ["mine", "a copy #2"] {
        workspace.write(&format!("{folder}/hello.c"), program_printing("from a folder"));
    }
    assert_eq!(greeting(&workspace, &["--source", "code=mine"]), "from a folder");
    let first = key(&workspace, &["hello", "--source", "code=mine"]);
    assert_ne!(first, key(&workspace, &["hello"]));
    assert_eq!(first, key(&workspace, &["hello", "--source", "code=a copy #2"]));

    workspace.write("mine/hello.c", program_printing("edited"));
    assert_ne!(first, key(&workspace, &["hello", "--source", "code=mine"]));
    assert_eq!(greeting(&workspace, &["--source", "code=mine"]), "edited");
}

#[test]
fn a_tag_is_pinned_on_first_use() {
    let workspace = Workspace::with_hello();
    let lockfile = workspace.read("lockfile.toml");
    workspace.write("repository/deep/hello.c", program_printing("first"));
    let url = commit(&workspace, "repository", "v1");
    let at = |rev: &str| format!("--source=code=git+{url}@{rev}#subdir=deep");
    assert_eq!(greeting(&workspace, &[&at("v1")]), "first");
    let first = key(&workspace, &["hello", &at("v1")]);
    assert_ne!(first, key(&workspace, &["hello"]));

    workspace.write("repository/deep/hello.c", program_printing("second"));
    commit(&workspace, "repository", "v1");
    assert_eq!(greeting(&workspace, &[&at("v1")]), "first");
    assert_eq!(first, key(&workspace, &["hello", &at("v1")]));

    let head = workspace.shell("git -C repository rev-parse HEAD").last_line().to_owned();
    assert_eq!(greeting(&workspace, &[&at(&head)]), "second");
    assert_ne!(first, key(&workspace, &["hello", &at(&head)]));
    assert_eq!(lockfile, workspace.read("lockfile.toml"));
    workspace.bundle(["build", "hello", &at("v9")]).exits(1).says("v9");
}

#[test]
fn a_url_must_have_its_hash() {
    let workspace = Workspace::with_hello();
    workspace.write("code-1.0/hello.c", program_printing("from an archive"));
    let hash = workspace.shell("tar -czf code.tar.gz code-1.0; sha256sum code.tar.gz").stdout;
    let file = workspace.path("code.tar.gz");
    let with = |hash: &str| format!("--source=code=file://{}#sha256={hash}", file.display());

    let wrong = "0".repeat(64);
    workspace.bundle(["build", "hello", &with(&wrong)]).exits(1).says(&hash[..64]);
    assert_eq!(greeting(&workspace, &[&with(&hash[..64])]), "from an archive");
    assert_ne!(key(&workspace, &["hello", &with(&hash[..64])]), key(&workspace, &["hello"]));
}

#[test]
fn the_recipes_patches_apply_unless_they_are_turned_off() {
    let workspace = Workspace::with_hello();
    let patch = "--- a/hello.c\n+++ b/hello.c\n@@ -2,3 +2,3 @@\n int main(void) {\n\
                 -    puts(\"stock\");\n+    puts(\"patched\");\n }\n";
    workspace.write("recipes/hello/word.patch", patch);
    workspace.edit(HELLO, "[source.code]", "[source.code]\npatches = ['word.patch']");
    workspace.write("stock/hello.c", program_printing("stock"));
    workspace.write("fork/hello.c", program_printing("fork"));

    assert_eq!(greeting(&workspace, &["--source", "code=stock"]), "patched");
    let refused = workspace.bundle(["build", "hello", "--source", "code=fork"]).exits(1);
    refused.says("word.patch does not apply").never_says("Building");
    assert_eq!(greeting(&workspace, &["--source", "code=fork#patches=none"]), "fork");
}

#[test]
fn a_bad_replacement_says_what_to_write() {
    let workspace = Workspace::new();
    let cases = [
        ("code", "NAME=FOLDER"),
        ("code=", "NAME=FOLDER"),
        ("cod=.", "the sources are: code, gcc, zlib"),
        ("code=absent", "absent"),
        ("code=/dev/null", "not a folder"),
        ("code=git+file:///repository", "git+URL@REV"),
        ("code=git+file:///repository@", "git+URL@REV"),
        ("code=git+ssh://git@localhost/repository", "git+URL@REV"),
        ("code=git+file:///repository@v1#sha256=00", "pinned by its commit"),
        ("code=file:///code.tar.gz", "URL#sha256=HASH"),
        ("code=.#subdir=../up", "../up"),
        ("code=.#patch=none", "patches=none"),
    ];
    for (source, remedy) in cases {
        workspace.bundle(["key", "hello", "--source", source]).exits(2).says(remedy);
    }
    let unused = ["key", "--source", "sycl-checks-source=."];
    workspace.bundle(unused).exits(2).says("does not use source `sycl-checks-source`");
}
