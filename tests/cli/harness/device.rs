//! The SYCL CPU device, as the recipes give it to their checks.

use std::process::Command;

use super::ollama::Variables;
use super::{Runs, checkout, sha256, tools};

const SCRIPT: &str = "recipes/base/sycl/cpu-device.sh";

fn read(file: &str) -> toml::Table {
    fs_err::read_to_string(checkout(file)).unwrap().parse().unwrap()
}

/// As [`cpu`], with what Ollama 0.24's runner needs too.
pub fn cpu_for_patched() -> Variables {
    let recipe = read("recipes/products/ollama-sycl/patched.toml");
    cpu().into_iter().chain(variables(&recipe)).collect()
}

fn variables(recipe: &toml::Table) -> Variables {
    let table = recipe["device"]["cpu"]["vars"].as_table().unwrap().clone().into_iter();
    table.map(|(name, value)| (&*name.leak(), value.as_str().unwrap().to_owned())).collect()
}

/// The variables that show a runner the device. Its folder holds only what the device itself
/// needs, so it cannot hide a library that the runner lacks.
pub fn cpu() -> Variables {
    let files = ["sycl", "ggml-sycl"].map(|it| read(&format!("recipes/base/{it}/devices.toml")));
    let name = format!("cpu-device-{}", &sha256(&checkout(SCRIPT))[..8]);
    let folder = tools::once(&name, |folder| {
        let mut script = fs_err::read_to_string(checkout(SCRIPT)).unwrap().replace("/out/", "./");
        for input in ["oneapi-runtime", "onemkl", "opencl"] {
            let tree = tools::source("ollama-sycl", input);
            script = script.replace(&format!("/in/{input}/"), &format!("'{}'/", tree.display()));
        }
        fs_err::create_dir_all(folder).unwrap();
        Command::new("bash").args(["-ec", &script]).current_dir(folder).run().succeeds();
    });
    let here = |value: String| value.replace("/in/cpu-device", folder.to_str().unwrap());
    let placed = files.iter().flat_map(variables).map(|(name, value)| (name, here(value)));
    // A real model runs for long enough to repay the optimiser that the checks turn off.
    placed.chain([("SYCL_PROGRAM_COMPILE_OPTIONS", String::new())]).collect()
}
