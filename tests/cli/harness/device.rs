//! The SYCL CPU device, as the recipes give it to their checks.

use std::process::Command;

use super::ollama::Variables;
use super::{Runs, checkout, sha256, tools};

const SCRIPT: &str = "recipes/base/sycl/steps/cpu-device.sh";

fn read(file: &str) -> toml::Table {
    fs_err::read_to_string(checkout(file)).unwrap().parse().unwrap()
}

/// The variables that show a runner the device. Its folder holds only what the device itself
/// needs, so it cannot hide a library that the runner lacks.
pub fn cpu() -> Variables {
    let recipe = read("recipes/base/sycl/devices.toml");
    let name = format!("cpu-device-{}", &sha256(&checkout(SCRIPT))[..8]);
    let folder = tools::once(&name, |folder| {
        let mut script = fs_err::read_to_string(checkout(SCRIPT)).unwrap().replace("/out/", "./");
        for input in recipe["step"]["cpu-device"]["inputs"].as_array().unwrap() {
            let input = input.as_str().unwrap();
            let tree = tools::source("ollama-sycl", input);
            script = script.replace(&format!("/in/{input}/"), &format!("'{}'/", tree.display()));
        }
        fs_err::create_dir_all(folder).unwrap();
        Command::new("bash").args(["-ec", &script]).current_dir(folder).run().succeeds();
    });
    let here = |value: &str| value.replace("/in/cpu-device", folder.to_str().unwrap());
    let variables = recipe["device"]["cpu"]["vars"].as_table().unwrap().clone().into_iter();
    variables.map(|(name, value)| (&*name.leak(), here(value.as_str().unwrap()))).collect()
}
