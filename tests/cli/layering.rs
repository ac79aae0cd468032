//! The shape of `src/`, as docs/architecture.md gives it, and of the slow groups.

use std::collections::BTreeSet;
use std::process::Command;

use crate::harness::{Runs, checkout};

/// A module may import those on later lines, and no other.
const LAYERS: &[&[&str]] = &[
    &["main", "lib"],
    &["cli"],
    &["arc"],
    &["install", "image"],
    &["selection", "system"],
    &["build"],
    &["remote", "cache"],
    &["artifact"],
    &["lock"],
    &["fetch"],
    &["process"],
    &["http"],
    &["recipe"],
    &["closure"],
    &["store"],
    &["name_service"],
    &["progress"],
    &["text", "threads", "usage", "variables"],
];

/// Each file below `folder`: its path from there, and its text.
fn files(folder: &str) -> Vec<(String, String)> {
    let root = checkout(folder);
    let found = walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap);
    let read = |file: walkdir::DirEntry| {
        let path = file.path().strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        (path, fs_err::read_to_string(file.path()).unwrap())
    };
    found.filter(|found| found.file_type().is_file()).map(read).collect()
}

fn module_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

/// The modules that `text` names after `crate::`, alone or in braces.
fn imports(text: &str) -> BTreeSet<&str> {
    let mut found = BTreeSet::new();
    for rest in text.split("crate::").skip(1) {
        match rest.strip_prefix('{') {
            Some(list) => {
                let items = list.split(';').next().unwrap().split(',');
                found.extend(items.filter_map(|item| words(item.trim()).next()));
            }
            None => found.extend(words(rest).next()),
        }
    }
    found
}

#[test]
fn imports_point_down_the_layers() {
    assert_eq!(imports("use crate::{a, b::C};\ncrate::d::e()"), BTreeSet::from(["a", "b", "d"]));
    let layer = |module: &str| LAYERS.iter().position(|layer| layer.contains(&module));
    let mut upward = Vec::new();
    for (path, text) in files("src") {
        let module = module_of(&path);
        let own = layer(module).unwrap_or_else(|| panic!("give `{module}` its place in LAYERS"));
        for import in imports(&text) {
            if import != module && layer(import).is_some_and(|other| other <= own) {
                upward.push(format!("src/{path} imports {import}"));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn the_packager_names_nothing_of_the_arc_product() {
    let mut named = Vec::new();
    for (path, text) in files("src") {
        let text = text.to_lowercase();
        for word in ["ollama", "sycl", "gpu", "oneapi", "ggml", "vulkan", "level zero"] {
            if text.contains(word) && !["arc", "cli"].contains(&module_of(&path)) {
                named.push(format!("src/{path} names {word}"));
            }
        }
    }
    assert!(named.is_empty(), "{named:#?}");
}

#[test]
fn one_file_reads_the_environment() {
    let reads = |text: &str| text.contains("env::var") || text.contains("env = \"BUNDLE");
    let readers = files("src").into_iter().filter(|(_, text)| reads(text));
    assert_eq!(readers.map(|(path, _)| path).collect::<Vec<_>>(), ["variables.rs"]);
}

#[test]
fn each_ignored_test_is_in_a_group_that_the_schedule_runs() {
    let listed = Command::new(checkout("scripts/slow")).run().succeeds().stdout;
    let groups: Vec<String> =
        listed.lines().map(|group| format!("#[ignore = \"slow: {group}\"]")).collect();
    for (path, text) in files("tests/cli").into_iter().chain(files("src")) {
        for line in text.lines().map(str::trim).filter(|line| line.starts_with("#[ignore")) {
            assert!(groups.iter().any(|group| group == line), "{path}: {line}");
        }
    }
}
