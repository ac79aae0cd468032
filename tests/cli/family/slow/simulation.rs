//! Each runner on each GPU family that the driver can pose as, and oneDNN by value.

use crate::harness::ollama::PATCHED;
use crate::harness::{Workspace, driver};
use crate::simulation::{check, log};

fn launches_on_every_family(runner: &[&str]) {
    for family in ["bmg", "dg2", "lnl", "mtl", "ptl", "tgllp"] {
        let report = check(runner, family, &driver::testing()).succeeds();
        println!("{}", report.stdout.split_once("bug report:").unwrap().1);
    }
}

#[test]
#[ignore = "slow: variants-simulated"]
fn the_runners_for_the_patched_abi_launch_on_every_family() {
    for option in ["--with=gemm=onednn", "--with=gemm=onemkl", "--with=sycl=llama-cpp"] {
        launches_on_every_family(&["--with=ollama=0.24.0", option]);
    }
}

#[test]
#[ignore = "slow: older-release"]
fn the_older_listed_release_launches_on_every_family() {
    launches_on_every_family(&["--with=ollama=0.33.3"]);
}

#[test]
#[ignore = "slow: newest-release"]
fn the_newest_release_launches_on_every_family() {
    launches_on_every_family(&["--with=ollama=0.40.18"]);
}

#[test]
#[ignore = "slow: llama-cpp"]
fn llama_cpp_launches_on_every_family() {
    launches_on_every_family(&["llama-cpp-sycl"]);
}

#[test]
#[ignore = "slow: variants"]
fn onednn_agrees_with_the_cpu_in_f32() {
    let report =
        Workspace::shared().bundle(["check", "--json", PATCHED, "--with=precision=f32"]).succeeds();
    let log = log(&report, "onednn");
    assert!(log.contains("primitive,exec,cpu") && log.contains(" 0 failed"), "{log}");
}
