//! Input past a stated limit is refused, in 512 MB of memory.

use std::io::Read;

use crate::harness::{Run, Runs, Workspace};

fn capped(workspace: &Workspace, arguments: &[&str]) -> Run {
    let mut bash = workspace.program("bash");
    // Each thread's stack counts as data, so their number must not depend on the machine.
    bash.args(["-c", r#"ulimit -d 500000; exec "$@""#, "bash", crate::harness::BUNDLE]);
    bash.env("RAYON_NUM_THREADS", "2").args(arguments).run()
}

#[track_caller]
fn assert_over_the_limit(workspace: &Workspace, arguments: &[&str], limit: &str) {
    capped(workspace, arguments).exits(1).says("over the limit of").says(limit).says("help:");
}

/// Writes `big.tar.zst`, of files of zeros, and a locked recipe that unpacks it.
fn archive(workspace: &Workspace, files: impl IntoIterator<Item = (String, u64)>) {
    let file = fs_err::File::create(workspace.path("big.tar.zst")).unwrap();
    let mut tar = tar::Builder::new(zstd::Encoder::new(file, 1).unwrap().auto_finish());
    for (name, size) in files {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(size);
        tar.append_data(&mut header, name, std::io::repeat(0).take(size.min(1 << 30))).unwrap();
    }
    drop(tar);
    let url = url::Url::from_file_path(workspace.path("big.tar.zst")).unwrap();
    workspace.copying_recipe(&format!("url = '{url}'"));
    workspace.bundle(["lock"]).succeeds();
}

#[test]
fn an_endless_or_huge_recipe_script_or_lockfile() {
    let workspace = Workspace::new();
    for (file, limit) in [
        ("recipes/hello/recipe.toml", "1 MiB"),
        ("recipes/hello/compile.sh", "4 MiB"),
        ("lockfile.toml", "16 MiB"),
    ] {
        workspace.shell(&format!("rm -rf ./*; $BUNDLE init hello; truncate -s 100G {file}"));
        assert_over_the_limit(&workspace, &["key", "hello"], limit);
    }
}

#[test]
fn files_that_use_each_other_too_deeply_too_often_or_at_too_great_a_length() {
    let workspace = Workspace::new();
    let head = "schema = 1\nname = 'a'\nversion = '1'\n";
    for level in 0..20 {
        workspace.write(&format!("{level}.toml"), format!("use = ['{}.toml']", level + 1));
    }
    workspace.write("empty.toml", "");
    workspace.write("long.toml", "#".repeat(600_000));
    for (used, limit) in [
        ("'0.toml'".to_owned(), "8 levels"),
        ("'empty.toml',".repeat(100), "64 files"),
        ("'long.toml',".repeat(2), "1 MiB"),
    ] {
        workspace.write("recipe.toml", format!("{head}use = [{used}]"));
        assert_over_the_limit(&workspace, &["key", "."], limit);
    }
    workspace.write("recipe.toml", format!("{head}a = {}", "[".repeat(500_000)));
    capped(&workspace, &["key", "."]).exits(1).says("recipe.toml:4");

    let options = (0..40).map(|number| format!("option.o{number}.values = ['a', 'b']\n"));
    workspace.write("recipe.toml", head.to_owned() + &options.collect::<String>());
    assert_over_the_limit(&workspace, &["lock"], "1024");
}

#[test]
fn an_archive_that_declares_too_many_bytes() {
    let workspace = Workspace::new();
    archive(&workspace, [("huge".to_owned(), 65 << 30)]);
    assert_over_the_limit(&workspace, &["fetch", "."], "64 GiB");
    assert_over_the_limit(&workspace, &["inspect", "big.tar.zst"], "64 GiB");
    workspace.shell("mkdir tree; truncate -s 65G tree/holes");
    workspace.copying_recipe("path = 'tree'");
    assert_over_the_limit(&workspace, &["key", "."], "64 GiB");
}

#[test]
fn an_archive_of_too_many_entries() {
    let workspace = Workspace::new();
    archive(&workspace, (0..51_000).map(|number| (format!("{number}/{}z", "a/".repeat(8)), 0)));
    assert_over_the_limit(&workspace, &["inspect", "big.tar.zst"], "500000 entries");
}

#[test]
fn an_archive_whose_few_names_imply_many_long_ones() {
    let workspace = Workspace::new();
    let deep = "abcdefghijklmnopqrstuvwxyz/".repeat(130);
    archive(&workspace, (0..5000).map(|number| (format!("{number}/{deep}z"), 0)));
    assert_over_the_limit(&workspace, &["fetch", "."], "64 MiB");
    assert_over_the_limit(&workspace, &["verify", "big.tar.zst"], "64 MiB");
}

#[test]
fn an_archive_with_a_huge_header_or_manifest() {
    let workspace = Workspace::new();
    archive(&workspace, [("a".repeat(2 << 20), 0)]);
    assert_over_the_limit(&workspace, &["fetch", "."], "1 MiB");
    let workspace = Workspace::new();
    archive(&workspace, [(".bundle/manifest.json".to_owned(), 1 << 30)]);
    assert_over_the_limit(&workspace, &["inspect", "big.tar.zst"], "64 MiB");
}

#[test]
fn a_patch_to_a_huge_file() {
    let workspace = Workspace::new();
    workspace.shell("mkdir tree; truncate -s 65M tree/huge");
    workspace.write("fix.patch", "--- a/huge\n+++ b/huge\n@@ -1 +1 @@\n-old\n+new\n");
    workspace.copying_recipe("path = 'tree'\npatches = ['fix.patch']");
    assert_over_the_limit(&workspace, &["fetch", "."], "64 MiB");
}

#[test]
fn a_file_larger_than_the_memory_cap_is_fetched_and_packed() {
    let workspace = Workspace::new();
    archive(&workspace, [("zeros".to_owned(), 1 << 30)]);
    let built = capped(&workspace, &["build", ".", "--jobs", "64"]).succeeds();
    capped(&workspace, &["verify", built.last_line()]).succeeds();
}

#[test]
fn a_tree_to_pack_of_too_many_bytes_or_names() {
    let workspace = Workspace::new();
    let pack = ["pack", "tree", "-o", "tree.tar.zst"];
    workspace.shell("mkdir tree; truncate -s 33G tree/{a,b}");
    assert_over_the_limit(&workspace, &pack, "64 GiB");
    let deep = format!("{}/", "d".repeat(250)).repeat(14);
    workspace
        .shell(&format!("rm tree/*; mkdir -p tree/{deep}; cd tree/{deep}; touch {{1..10000}}"));
    assert_over_the_limit(&workspace, &pack, "64 MiB");
}

#[test]
fn a_log_larger_than_the_memory_cap_is_printed() {
    let workspace = Workspace::new();
    // A character of three bytes lies across each buffer's end.
    let text = "€".repeat(400_000);
    workspace.write("store/v1/logs/recipe/step/key", [text.as_bytes(), b"\xff"].concat());
    let log = workspace.bundle(["log", "--store", "store", "--json"]).succeeds().json();
    assert!(log["text"] == text + "\u{fffd}");
    let script =
        "truncate -s 120M store/v1/logs/*/*/*; ulimit -d 100000; $BUNDLE log --store store | wc -c";
    assert_eq!(workspace.shell(script).last_line(), ((120 << 20) + 2).to_string());
}
