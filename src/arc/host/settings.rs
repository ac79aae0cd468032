//! The one table of what Ollama itself needs in its environment. The runner sets what Intel's
//! libraries need. Services, compose and the image apply this, and `doctor` holds a host to it.

use super::device::{Choice, DEVICE, Devices, FILTERS};
use super::{Variables, is_on, value};
use crate::arc::ollama::Abi;
use crate::artifact::Manifest;

pub const VULKAN: &str = "OLLAMA_VULKAN";
pub const FLASH_ATTENTION: &str = "OLLAMA_FLASH_ATTENTION";
pub const LIBRARY: &str = "OLLAMA_LLM_LIBRARY";
const SPREAD: &str = "OLLAMA_SCHED_SPREAD";
const CONTEXT: &str = "OLLAMA_CONTEXT_LENGTH";
const LARGE_BUFFERS: &str = "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS";
/// The Vulkan loader skips each driver whose file has such a name.
pub const VULKAN_DRIVERS: &str = "VK_LOADER_DRIVERS_DISABLE";
/// Without it, i915 reports all of a card's memory as free.
pub const FREE_MEMORY_CAPABILITY: &str = "CAP_PERFMON";
/// From this much video memory, Ollama's default context is 32,768 tokens and not 4,096.
const LONG_CONTEXT_BYTES: u64 = 23 << 30;

/// What happens without each setting.
pub const WITHOUT: [(&str, &str); 6] = [
    (VULKAN, "Ollama also finds the GPU through Vulkan, and may use that"),
    (VULKAN_DRIVERS, "Ollama also finds Intel's GPU through Vulkan, and may use that"),
    (FLASH_ATTENTION, "Ollama leaves this runner's flash attention off"),
    (SPREAD, "a model goes to the first GPU, whichever one Ollama chose for it"),
    (CONTEXT, "Ollama sizes its context as if the machine's memory were a card's"),
    (LARGE_BUFFERS, "a buffer of over 4 GB is refused, or read at wrong addresses"),
];

/// What a runner's settings depend on.
#[derive(Clone, Copy, Default)]
pub struct Runner {
    /// Its Ollama runs a stock `llama-server`, and has Vulkan on by default.
    pub is_stock: bool,
    pub has_flash_attention: bool,
    /// It reads [`DEVICE`] and sets Intel's variables, which those of release 0.1 do not.
    pub picks_gpu: bool,
}

impl Runner {
    /// For a runner that is not known yet. The others ignore what only this one needs.
    pub const ANY: Self = Self { is_stock: true, has_flash_attention: true, picks_gpu: true };

    pub fn of(manifest: &Manifest) -> Self {
        let labels = &manifest.identity.labels;
        // Of the runners that were built before labels, just the stock ones have flash attention.
        let is_stock = Abi::of(manifest) == Some(Abi::Stock);
        let unlabelled = Self { is_stock, has_flash_attention: is_stock, picks_gpu: false };
        if labels.is_empty() { unlabelled } else { Self::labelled(labels) }
    }

    pub fn labelled(labels: &Variables) -> Self {
        let is = |label: &str, wanted: &str| value(labels, label) == Some(wanted);
        Self {
            is_stock: is("ollama-abi", "stock"),
            has_flash_attention: is("flash-attention", "yes"),
            picks_gpu: is("picks-gpu", "yes"),
        }
    }
}

pub struct Settings {
    pub variables: Variables,
    /// What keeps Vulkan off the same GPU. It is safe only while SYCL lists that GPU.
    pub once_listed: Option<(&'static str, &'static str)>,
    /// Whether Ollama needs [`FREE_MEMORY_CAPABILITY`].
    pub needs_capability: bool,
}

impl Settings {
    pub fn new(runner: Runner, devices: &Devices) -> Self {
        let Devices { choice, chosen, others, host_memory } = devices;
        let device = choice.to_string();
        // The rest of the machine needs the other half.
        let context = if host_memory / 2 >= LONG_CONTEXT_BYTES { "32768" } else { "4096" };
        // To put a model on one GPU, Ollama hides the others and asks for the first. It cannot
        // hide a SYCL device, so it must not choose.
        let may_be_several = chosen.is_empty() && matches!(choice, Choice::All | Choice::Cards);
        let table = [
            (DEVICE, device.as_str(), *choice != Choice::Best),
            (FLASH_ATTENTION, "1", runner.has_flash_attention),
            (SPREAD, "1", runner.is_stock && (chosen.len() > 1 || may_be_several)),
            (CONTEXT, context, devices.has_integrated()),
            (LARGE_BUFFERS, "1", !runner.picks_gpu),
        ];
        let needed = table.into_iter().filter(|(.., is_needed)| *is_needed);
        let vulkan = if others.is_empty() { (VULKAN, "0") } else { (VULKAN_DRIVERS, "*intel*") };
        Self {
            variables: needed.map(|(name, value, _)| (name.to_owned(), value.to_owned())).collect(),
            once_listed: runner.is_stock.then_some(vulkan),
            needs_capability: chosen.iter().any(|gpu| gpu.discrete && gpu.module() == Some("i915")),
        }
    }

    /// An image knows its runner, and not the GPU that it will be given.
    pub fn for_image(manifest: &Manifest) -> Self {
        let runner = Runner::of(manifest);
        let mut settings = Self::new(runner, &Devices::default());
        // It may be given several, and with one this changes nothing.
        settings.variables.extend(runner.is_stock.then(|| (SPREAD.to_owned(), "1".to_owned())));
        settings
    }

    /// For an Ollama whose runner has listed the chosen GPUs, unless its owner asks for Vulkan.
    pub fn with_gpu_listed(mut self, own: &Variables) -> Self {
        let vulkan = self.once_listed.filter(|_| !value(own, VULKAN).is_some_and(is_on));
        self.variables.extend(vulkan.map(|(name, value)| (name.to_owned(), value.to_owned())));
        self
    }

    /// The variables, with the values of `own` where it has some.
    pub fn under(&self, own: &Variables) -> Variables {
        let pairs = self.variables.iter();
        pairs
            .map(|(name, ours)| (name.clone(), value(own, name).unwrap_or(ours).to_owned()))
            .collect()
    }

    /// A line for each of the owner's settings that stands against ours, and wins.
    pub fn conflicts(&self, own: &Variables) -> Vec<String> {
        let ours = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let vulkan = self.once_listed.map(|_| (VULKAN, "0"));
        let differing = ours.chain(vulkan).filter_map(|(name, ours)| {
            let theirs = value(own, name)?;
            let is_same = if ["0", "1"].contains(&ours) {
                is_on(ours) == is_on(theirs)
            } else {
                ours == theirs
            };
            (!is_same).then(|| format!("{name}={theirs} stays, in place of {ours}"))
        });
        let filters = FILTERS.into_iter().filter_map(|name| {
            Some(format!(
                "{name}={} stays, and picks the GPU in place of --device",
                value(own, name)?
            ))
        });
        let library =
            other_library(own).map(|name| format!("{LIBRARY}={name} stays, so Ollama skips SYCL"));
        differing.chain(filters).chain(library).collect()
    }
}

/// The runner that Ollama is told to use alone, if that is not ours.
pub fn other_library(variables: &Variables) -> Option<&str> {
    value(variables, LIBRARY).filter(|name| *name != "sycl")
}

#[cfg(test)]
mod tests {
    use super::{CONTEXT, Devices, Runner, Settings};
    use crate::arc::host::Gpu;

    #[test]
    fn an_integrated_gpus_context_fits_half_of_the_machines_memory() {
        let context = |discrete, gibibytes: u64| {
            let chosen = vec![Gpu { discrete, ..Gpu::default() }];
            let devices = Devices { chosen, host_memory: gibibytes << 30, ..Devices::default() };
            Settings::new(Runner::ANY, &devices).variables.remove(CONTEXT)
        };
        assert_eq!(
            [31, 62, 250].map(|size| context(false, size).unwrap()),
            ["4096", "32768", "32768"]
        );
        assert_eq!(context(true, 62), None);
    }
}
