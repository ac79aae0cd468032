//! The options of the SYCL recipes, as far as they show without a compile.

use std::collections::BTreeSet;

use crate::harness::{Runs, Workspace};

const RUNNERS: [&[&str]; 5] = [
    &["ollama-sycl", "--with", "ollama=0.24.0"],
    &["ollama-sycl", "--with", "ollama=0.24.0", "--with", "sycl=llama-cpp"],
    &["ollama-sycl", "--with", "ollama=0.33.3"],
    &["ollama-sycl", "--with", "ollama=0.40.18"],
    &["llama-cpp-sycl"],
];

#[test]
fn each_runner_and_option_pair_has_its_own_key_and_file_name() {
    let workspace = Workspace::new();
    let (mut keys, mut files) = (BTreeSet::new(), BTreeSet::new());
    for runner in RUNNERS {
        for pair in ["onednn-f16", "onednn-f32", "onemkl-f16", "onemkl-f32"] {
            let (gemm, precision) = pair.split_once('-').unwrap();
            let mut key = workspace.command(["key", "--json"]);
            key.args(runner).arg(format!("--with=gemm={gemm}"));
            let answer = key.arg(format!("--with=precision={precision}")).run().succeeds().json();
            let file = answer["file"].as_str().unwrap().to_owned();
            assert!(file.contains(pair), "{file}");
            files.insert(file);
            keys.insert(answer["key"].to_string());
        }
    }
    assert_eq!((keys.len(), files.len()), (20, 20));
}

#[test]
fn the_version_is_that_of_the_ollama_that_the_runner_fits_and_by_default_the_newest() {
    let workspace = Workspace::new();
    workspace.bundle(["key", "--json"]).says("ollama-sycl-0.40.18-runner-onednn-f16-");
    workspace.bundle(["key", "--json", "--with", "ollama=0.33.3"]).says("ollama-sycl-0.33.3-");
}

#[test]
fn combinations_that_cannot_work_say_why() {
    let workspace = Workspace::new();
    (workspace.bundle(["build", "--with", "sycl=llama-cpp"]).exits(2))
        .says("leave out sycl=llama-cpp, or add --with ollama=0.24.0");
    (workspace.bundle(["build", "--with", "ollama=0.29.9"]).exits(2))
        .says("0.40.18, 0.24.0, 0.33.3; or any other release from 0.30");
}
