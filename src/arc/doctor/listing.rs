//! Asks the installed runner which GPUs it lists, and holds them to those that were chosen.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::probe::{self, Device, Probed};
use crate::arc::host::{
    Choice, DEVICE, Devices, Driver, FILTERS, Gpu, Runner, SELECTOR, Settings, System, Variables,
    library_path, other_library, value,
};
use crate::arc::library::Library;
use crate::arc::{Error, Ollama};

/// A selector that leaves SYCL no device.
pub const NO_DEVICE: &str = "!*:*";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Chosen,
    /// Not all of them, and maybe none.
    Fewer,
    /// One that was not chosen.
    Another,
}

pub struct Listing {
    pub probed: Probed,
    pub devices: Devices,
    pub verdict: Verdict,
}

impl Listing {
    pub fn of(system: &System, ollama: &Ollama, variables: &Variables) -> Result<Self, Error> {
        let mut gpus = Gpu::all(system);
        if gpus.iter().filter(|gpu| gpu.discrete).count() > 1 {
            // The bus only hints at which card has the most memory.
            for device in run(system, ollama, &unfiltered(variables), false)?.devices() {
                let gpu = gpus.iter_mut().find(|gpu| device.address.as_ref() == Some(&gpu.address));
                if let Some(gpu) = gpu {
                    gpu.memory = device.memory;
                }
            }
        }
        let (choice, probed) =
            (Choice::among(variables, &gpus)?, run(system, ollama, variables, false)?);
        let mut devices = Devices::among(system, &choice.clone().unwrap_or_default(), &gpus)?;
        let listed = probed.devices();
        if choice.is_none() && FILTERS.iter().any(|name| value(variables, name).is_some()) {
            // The owner has chosen in Intel's words, and so whatever is listed.
            gpus.retain(|gpu| listed.iter().any(|one| one.address.as_ref() == Some(&gpu.address)));
            devices.chosen = gpus;
        }
        Ok(Self { verdict: judge(listed, &devices.chosen), probed, devices })
    }

    /// What Ollama should start with, beside the owner's variables. Unless SYCL will do the work,
    /// nothing is taken from Vulkan.
    pub fn additions(&self, system: &System, runner: Runner, own: &Variables) -> Variables {
        let driver = Driver::on_host(&system.search(library_path(own))).unwrap_or_default();
        let is_filtered = FILTERS.iter().any(|name| value(own, name).is_some());
        let does_harm = !is_filtered
            && (self.verdict == Verdict::Another
                || !driver.can_compile()
                || self.devices.displaces_a_card().is_some());
        let mut added = if does_harm {
            [(SELECTOR.to_owned(), NO_DEVICE.to_owned())].into()
        } else if self.verdict == Verdict::Chosen && other_library(own).is_none() {
            Settings::new(runner, &self.devices).with_gpu_listed(own).variables
        } else {
            Variables::new()
        };
        added.retain(|name, _| value(own, name).is_none());
        added
    }
}

/// In WSL2 and on the CPU device there is no address to compare.
fn judge(listed: &[Device], chosen: &[Gpu]) -> Verdict {
    let chosen: BTreeSet<&str> = chosen.iter().map(|gpu| gpu.address.as_str()).collect();
    let addresses: Option<BTreeSet<&str>> =
        listed.iter().map(|one| one.address.as_deref()).collect();
    let (count, has_another) = match addresses {
        Some(addresses) => (addresses.len(), !addresses.is_subset(&chosen)),
        None => (listed.len(), listed.len() > chosen.len()),
    };
    match count {
        1.. if chosen.is_empty() => Verdict::Chosen,
        _ if has_another => Verdict::Another,
        1.. if count == chosen.len() => Verdict::Chosen,
        _ => Verdict::Fewer,
    }
}

/// So that the runner lists every GPU that it can.
pub fn unfiltered(variables: &Variables) -> Variables {
    let mut variables = variables.clone();
    variables.retain(|name, _| !FILTERS.contains(&name.as_str()));
    variables.insert(DEVICE.to_owned(), Choice::All.to_string());
    variables
}

pub fn run(
    system: &System,
    ollama: &Ollama,
    variables: &Variables,
    only_load: bool,
) -> Result<Probed, Error> {
    Ok(probe::run(&ollama.prefix, variables, carried(system, ollama, variables), only_load)?)
}

/// The folder that the `full` output's launcher adds on a host with an old libstdc++.
fn carried(system: &System, ollama: &Ollama, variables: &Variables) -> Option<PathBuf> {
    let search = system.search([vec![ollama.prefix.join("lib")], library_path(variables)].concat());
    Library::open(&ollama.prefix.join("libexec/ollama"))?.unmet_need("ollama", &search)?;
    Some(ollama.prefix.join("lib/ollama/compat"))
}
