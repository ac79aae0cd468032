//! What an image gains for Ollama and for a GPU: its layers, its variables and the driver.

mod driver;
mod root;

pub use driver::{DriverPackage, driver_urls, pinned_driver};
pub use root::driver_root;
use serde_json::json;

use super::host::{LEVEL_ZERO_DRIVER, Runner, Settings};
use super::{Error, Fault, ollama};
use crate::artifact::Manifest;
use crate::fetch::Fetcher;
use crate::image::{Draft, Program};
use crate::store::RelativePath;

/// Docker and Podman each give a name with no host a different one, and both keep this.
pub const NAME: &str = "localhost/ollama-sycl:latest";
pub const KERNEL_CACHE: &str = "var/cache/gpu-kernels";
/// Ollama's key and models. It is the same for every `--user`, so one volume keeps them.
pub const DATA: &str = "root/.ollama";
const PREFIX: &str = "opt/ollama";
const NANOSECONDS: u64 = 1_000_000_000;

/// `ollama serve`, with the layers that change most often last.
pub fn server(manifest: &Manifest) -> Result<Program, Fault> {
    if !ollama::brings_ollama(manifest) {
        return Err(Fault::new(
            format!("the artifact has no {}", ollama::PROGRAM),
            "name its program with --entrypoint; for Ollama, give what `bundle build --output full` makes, or no artifact at all",
        ));
    }
    let mut variables = Settings::for_image(manifest).variables;
    variables.insert("OLLAMA_HOST".into(), "0.0.0.0:11434".into());
    variables.insert("HOME".into(), "/root".into());
    // The driver's cache, since SYCL's own can crash. It keeps none unless the folder is there.
    variables.insert("NEO_CACHE_DIR".into(), format!("/{KERNEL_CACHE}"));
    let home = &manifest.identity.home;
    Ok(Program {
        prefix: PREFIX,
        process: json!({
            "Entrypoint": [format!("/{PREFIX}/bin/ollama")],
            "Cmd": ["serve"],
            "ExposedPorts": { "11434/tcp": {} },
            "Healthcheck": {
                "Test": ["CMD", "ollama", "ps"],
                "Interval": 30 * NANOSECONDS,
                "Timeout": 10 * NANOSECONDS,
                "StartPeriod": 60 * NANOSECONDS,
            },
        }),
        variables,
        // The manifest and the licences change with any part, so they go with the backend.
        layers: vec![
            ("runtime", home.join(&RelativePath::fixed("lib"))),
            ("ollama", RelativePath::root()),
            ("backend", home.clone()),
        ],
        folders: [DATA, KERNEL_CACHE].map(RelativePath::fixed).into(),
    })
}

/// Adds the `given` packages, of which none means the pinned ones. With `None`, a base keeps the
/// driver that it has. Returns the GPU families that the driver is too old for.
pub fn add_driver(
    draft: &mut Draft<'_>,
    fetcher: &Fetcher<'_>,
    given: Option<&[DriverPackage]>,
) -> Result<Vec<&'static str>, Error> {
    let needs_opencl = Runner::of(&draft.artifact.manifest).has_flash_attention;
    if given.is_some() || draft.files().library(LEVEL_ZERO_DRIVER).is_none() {
        let layer = driver::layer(fetcher, &draft.parts, given.unwrap_or_default(), draft.files())?;
        draft.add("driver", layer.files);
        draft.check_floor("the driver's layer", "leave that library's package out of --driver")?;
    }
    Ok(driver::warn_of_age(driver::check(draft.files(), needs_opencl)?))
}
