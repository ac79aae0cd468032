//! `bundle check --device sim:FAMILY`: Intel's real driver, posing as a GPU that executes nothing.

use std::path::PathBuf;

use crate::harness::ollama::PATCHED;
use crate::harness::{Run, Runs, Workspace, driver};

pub fn check(variant: &[&str], family: &str, driver: &[PathBuf]) -> Run {
    check_in(&Workspace::shared(), variant, family, driver)
}

pub fn check_in(workspace: &Workspace, variant: &[&str], family: &str, driver: &[PathBuf]) -> Run {
    let mut check = workspace.command(["check", "--device", &format!("sim:{family}")]);
    check.args(variant).arg("--driver").args(driver).run()
}

/// The whole output of one check, from a JSON report.
pub fn log(report: &Run, name: &str) -> String {
    let report = report.json();
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    fs_err::read_to_string(check.unwrap()["log"].as_str().unwrap()).unwrap()
}

#[test]
fn the_runner_for_0_24_launches_every_kernel_through_each_adapter() {
    // With this, SYCL names its adapter.
    let (workspace, variables) = (Workspace::shared(), r#"GGML_SYCL_ENABLE_VMM = "0""#);
    workspace.bundle(["init"]).succeeds();
    workspace.edit(
        "recipes/ggml-sycl/devices.toml",
        variables,
        &format!("{variables}, SYCL_UR_TRACE = '1'"),
    );
    for (family, adapter) in [("bmg", "over Level-Zero V2\n"), ("dg2", "over Level-Zero\n")] {
        let report =
            check_in(&workspace, &["--json", PATCHED], family, &driver::testing()).succeeds();
        let (ops, models) = (log(&report, "ops"), log(&report, "models"));
        assert!(ops.contains("96 cases launched, 12 left to the CPU, 0 failed"), "{ops}");
        assert!(ops.contains("PCI address 0000:03:00.0"), "{ops}");
        assert!(ops.contains(adapter), "{ops}");
        assert!(models.contains("graph splits: transformer 2, 0 failed"), "{models}");
        let json = report.says("no value compared").never_says(" 0 kernels").json();
        assert_eq!(json["device"], format!("sim:{family}"));
        let unopened = json["never_opened"].as_array().unwrap();
        assert!(
            !unopened.iter().any(|file| file["path"].as_str().unwrap().contains(".so")),
            "{json}"
        );
    }
}

#[test]
fn the_default_runner_launches_its_ops_and_whole_models_with_flash_attention() {
    let report = check(&["--json"], "bmg", &driver::testing()).succeeds();
    let models = log(&report, "models");
    assert!(models.contains("qwen35-dense     flash attention on  2 graph splits"), "{models}");
    assert!(models.contains("PCI address 0000:03:00.0"), "{models}");
    let attention = log(&report, "attention");
    assert!(attention.contains("cases launched, 0 left to the CPU, 0 failed"), "{attention}");
    report.says("0 refused, 0 wrong; 0 lines broken").never_says(" 0 kernels");
}

#[test]
fn a_driver_whose_compiler_crashes_fails_with_the_op_the_family_and_its_release() {
    let report = check(&[PATCHED], "dg2", &driver::debian_12()).exits(1);
    let summary = report.stdout.split_once("Summary, for a bug report:").unwrap().1;
    assert!(summary.contains("sim:dg2, driver 22.43."), "{summary}");
    let ops = summary.lines().find(|line| line.trim_start().starts_with("ops ")).unwrap();
    assert!(ops.contains("FAILED") && ops.contains("GET_ROWS"), "{summary}");
}

#[test]
fn an_unknown_family_or_a_driver_that_lacks_a_part_is_named() {
    let mut packages = driver::testing();
    check(&[], "xe9", &packages)
        .exits(2)
        .says("sim:bmg, sim:dg2, sim:lnl, sim:mtl, sim:ptl, sim:tgllp");
    let workspace = Workspace::shared();
    workspace.bundle(["check", "--device", "sim"]).exits(2).says("sim:bmg");
    workspace.bundle(["check", "--device", "cpu:bmg"]).exits(2).says("no device `cpu:bmg`");
    workspace
        .command(["check", "--driver"])
        .arg(&packages[0])
        .run()
        .exits(2)
        .says("--device sim:FAMILY");
    for (part, message) in [
        ("/intel-opencl-icd_", "add intel-opencl-icd"),
        ("/libigc2_", "libigc.so.2, which is missing"),
    ] {
        packages.retain(|package| !package.to_string_lossy().contains(part));
        check(&[], "BMG", &packages).exits(1).says(message);
    }
}
