//! Each runner on each GPU family that the driver can pose as, and oneDNN by value.

use crate::harness::{Workspace, driver};
use crate::simulation::{check, log};

#[test]
#[ignore = "slow suite"]
fn every_runner_launches_on_every_family() {
    for runner in [
        "ollama-sycl",
        "--with=gemm=onemkl",
        "--with=sycl=llama-cpp",
        "--with=ollama=0.33.3",
        "--with=ollama=0.40.18",
        "llama-cpp-sycl",
    ] {
        for family in ["bmg", "dg2", "lnl", "mtl", "ptl", "tgllp"] {
            let report = check(&[runner], family, &driver::testing()).succeeds();
            println!("{}", report.stdout.split_once("bug report:").unwrap().1);
        }
    }
}

#[test]
#[ignore = "slow suite"]
fn onednn_agrees_with_the_cpu_in_f32() {
    let report = Workspace::shared().bundle(["check", "--json", "--with=precision=f32"]).succeeds();
    let log = log(&report, "onednn");
    assert!(log.contains("primitive,exec,cpu") && log.contains(" 0 failed"), "{log}");
}
