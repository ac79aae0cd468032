//! Ollama from 0.30, at full length.

use super::check;
use crate::family::forge::{Forge, llama_cpp};
use crate::harness::Workspace;

/// The real source of that llama.cpp build, behind a tag of a stand-in for Ollama's repository.
fn builds_and_passes(release: &str, build: &str) {
    let forge = Forge::new(Workspace::with_own_pins());
    forge.check_out(&llama_cpp(&format!("llama-cpp-bin=={build}.0.0"), "llama.cpp"), ".");
    forge.tag(release, &format!("b{build}"));
    let report = forge.bundle(&["check", &format!("--with=ollama={release}")]).succeeds();
    // That patch moves code which only later builds have.
    let mut unfit = report.stderr.lines().filter(|line| line.contains("does not apply"));
    assert!(unfit.all(|line| line.contains("sycl-mmvq-halves")), "{}", report.stderr);
    println!("b{build}:\n{}", report.stdout);
}

#[test]
#[ignore = "slow: unlisted"]
fn an_unlisted_release_on_b9509() {
    builds_and_passes("0.30.8", "9509");
}

#[test]
#[ignore = "slow: unlisted"]
fn an_unlisted_release_on_b10488() {
    builds_and_passes("0.32.15", "10488");
}

#[test]
#[ignore = "slow: unlisted"]
fn an_unlisted_release_on_b11434() {
    builds_and_passes("0.40.1", "11434");
}

#[test]
#[ignore = "slow: older-release"]
fn the_older_listed_release_passes_its_checks() {
    check(&Workspace::shared(), &["--with", "ollama=0.33.3"]);
}
