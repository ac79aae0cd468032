//! Where `bundle check` runs for each `--device`, and what a bug report must say of that place.

use std::path::Path;

use serde::Serialize;

use super::host::{Driver, Gpu, OPENCL_VENDORS, System, WSL_DEVICE};
use super::image::{DriverPackage, driver_root};
use super::{Error, Fault};
use crate::build::CheckRoot;
use crate::fetch::Fetcher;
use crate::recipe::{Name, list};
use crate::store::RelativePath;

/// What `--device` takes.
pub const DEVICES: [&str; 3] = [PROCESSOR, "gpu", SIMULATED];
pub const PROCESSOR: &str = "cpu";
pub const SIMULATED: &str = "sim";
/// WSL2 has only the second.
const GPU_DEVICES: [&str; 2] = ["/dev/dri", WSL_DEVICE];
/// What a GPU's user-space driver needs from the host.
const HOST_FOLDERS: [&str; 6] = ["/usr", "/lib", "/lib64", "/etc", "/opt", "/sys"];

pub struct Testbed {
    pub root: CheckRoot,
    pub facts: Facts,
}

#[derive(Default, Serialize)]
pub struct Facts {
    /// The release of the GPU driver, if one is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
}

/// Nothing here names the machine or its user.
#[derive(Serialize)]
pub struct Host {
    pub system: String,
    pub gpus: String,
}

impl Testbed {
    pub fn prepare(
        device: &Name,
        fetcher: &Fetcher<'_>,
        driver: &[DriverPackage],
    ) -> Result<Self, Error> {
        Ok(match device.as_str() {
            PROCESSOR => Self { root: CheckRoot::Bare, facts: Facts::default() },
            SIMULATED => {
                let root = driver_root(fetcher, driver)?;
                if root.folder.tree.below(&RelativePath::fixed(OPENCL_VENDORS)).next().is_none() {
                    let problem = "the driver has no OpenCL part, without which oneMKL crashes";
                    return Err(Fault::new(problem, "add intel-opencl-icd to --driver").into());
                }
                let facts = Facts { driver: Some(root.release), host: None };
                Self { root: CheckRoot::Tree(root.folder), facts }
            }
            _ if GPU_DEVICES.iter().any(|device| Path::new(device).exists()) => Self {
                root: CheckRoot::Host { folders: &HOST_FOLDERS, devices: &GPU_DEVICES },
                facts: describe(&System::at(Path::new("/"))?),
            },
            _ => {
                let problem = format!(
                    "this machine has no {}, so no GPU to check on",
                    GPU_DEVICES.join(" or ")
                );
                let remedy = "`bundle doctor` says why; without --device gpu, the checks run on the processor";
                return Err(Fault::new(problem, remedy).into());
            }
        })
    }
}

fn describe(system: &System) -> Facts {
    let build = Driver::on_host(&system.search(Vec::new())).map(|driver| driver.build);
    let driver = match build {
        Some(Some(build)) => format!("build {build}"),
        Some(None) => "of an unknown build".to_owned(),
        None => "not found".to_owned(),
    };
    let with_module = |gpu: &Gpu| format!("{gpu} under {}", gpu.module().unwrap_or("no module"));
    let host = Host {
        system: format!("{}, Linux {}", system.release("PRETTY_NAME"), system.kernel()),
        gpus: list(Gpu::all(system).iter().map(with_module)),
    };
    Facts { driver: Some(driver), host: Some(host) }
}
