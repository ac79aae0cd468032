//! Ollama from 0.30, at full length.

use super::check;
use super::server::{counts_on_the_sycl_device, in_bare_root};
use crate::family::forge::{Forge, NEWEST, lay_out_release, llama_cpp};
use crate::harness::ollama::cpu_device;
use crate::harness::{Runs, Workspace};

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

#[test]
#[ignore = "slow: newest-release"]
fn a_server_of_the_newest_releases_source_loads_its_runner() {
    let forge = Forge::new(Workspace::with_own_pins());
    let workspace = &forge.workspace;
    lay_out_release(workspace, "'server:bin/llama-server', 'server:lib/lib{llama,mtmd}*'");
    forge.publish(NEWEST);
    let full = forge.bundle(&["build", &format!("--with=ollama={NEWEST}"), "--output=full"]);
    let prefix = workspace.unpack(full.succeeds().last_line().as_ref(), "prefix");

    // Ollama names the runner's folder and its backend in these two variables.
    let mut variables = cpu_device();
    let path = format!("/moved/lib/ollama:/moved/lib/ollama/sycl:{}", variables["LD_LIBRARY_PATH"]);
    variables.insert("LD_LIBRARY_PATH", path);
    variables.insert("GGML_BACKEND_PATH", "/moved/lib/ollama/sycl/libggml-sycl.so".to_owned());
    let server = || in_bare_root(workspace, &prefix, &variables, "/moved/lib/ollama/llama-server");

    server().arg("--version").run().succeeds().says("build 12651, commit f5e6915c2");
    let discovery = server().args(["--list-devices", "--offline", "--verbose"]).run();
    discovery.succeeds().says("  SYCL0: ").says("MiB free)");
    counts_on_the_sycl_device(workspace, &mut server());
}
