//! The one table of what Ollama needs in its environment. `install`, `setup`, compose and the
//! image apply it, and `doctor` holds a host to it.

use super::Variables;
use super::device::{Devices, PCI_ORDER, SELECTOR};
use crate::arc::ollama::Abi;
use crate::artifact::Manifest;

pub const VULKAN: &str = "OLLAMA_VULKAN";
pub const FLASH_ATTENTION: &str = "OLLAMA_FLASH_ATTENTION";
/// Without it, i915 reports all of a card's memory as free.
pub const FREE_MEMORY_CAPABILITY: &str = "CAP_PERFMON";

/// What a runner's settings depend on.
#[derive(Clone, Copy, Default)]
pub struct Runner {
    /// Its Ollama runs a stock `llama-server`, and has Vulkan on by default.
    pub is_stock: bool,
    pub has_flash_attention: bool,
}

impl Runner {
    /// For a runner that is not known yet. The others ignore what only this one needs.
    pub const ANY: Self = Self { is_stock: true, has_flash_attention: true };

    pub fn of(manifest: &Manifest) -> Self {
        let labels = &manifest.identity.labels;
        // Of the runners that were built before labels, just the stock ones have flash attention.
        let is_stock = Abi::of(manifest) == Some(Abi::Stock);
        let unlabelled = Self { is_stock, has_flash_attention: is_stock };
        if labels.is_empty() { unlabelled } else { Self::labelled(labels) }
    }

    pub fn labelled(labels: &Variables) -> Self {
        let is = |label: &str, value: &str| labels.get(label).is_some_and(|found| found == value);
        Self {
            is_stock: is("ollama-abi", "stock"),
            has_flash_attention: is("flash-attention", "yes"),
        }
    }
}

pub struct Switch {
    pub name: &'static str,
    pub on: bool,
    applies: fn(Runner, &Devices) -> bool,
    /// What happens without it. `None` if `doctor` need not miss it.
    pub otherwise: Option<&'static str>,
}

pub static SWITCHES: [Switch; 6] = [
    // The default order differs between driver releases.
    Switch {
        name: PCI_ORDER,
        on: true,
        applies: |_, devices| devices.among_others,
        otherwise: None,
    },
    Switch {
        name: "UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS",
        on: true,
        applies: |_, _| true,
        otherwise: Some("a buffer of over 4 GB is refused, or read at wrong addresses"),
    },
    Switch {
        name: VULKAN,
        on: false,
        applies: |runner, _| runner.is_stock,
        otherwise: Some("Ollama also finds the GPU through Vulkan, and may use that"),
    },
    Switch {
        name: FLASH_ATTENTION,
        on: true,
        applies: |runner, _| runner.has_flash_attention,
        otherwise: Some("Ollama leaves this runner's flash attention off"),
    },
    Switch {
        name: "OLLAMA_IGPU_ENABLE",
        on: true,
        applies: |runner, devices| runner.is_stock && !devices.has_card,
        otherwise: Some("Ollama drops a GPU that it knows to be integrated"),
    },
    // To put a model on one GPU, Ollama hides the others and asks for the first. It cannot hide
    // a SYCL device, so it must not choose.
    Switch {
        name: "OLLAMA_SCHED_SPREAD",
        on: true,
        applies: |runner, devices| runner.is_stock && devices.are_several,
        otherwise: Some("a model goes to the first GPU, whichever one Ollama chose for it"),
    },
];

impl Switch {
    pub fn needed(runner: Runner, devices: &Devices) -> impl Iterator<Item = &'static Self> {
        SWITCHES.iter().filter(move |switch| (switch.applies)(runner, devices))
    }

    pub fn value(&self) -> &'static str {
        if self.on { "1" } else { "0" }
    }
}

pub struct Settings {
    pub variables: Variables,
    /// Whether Ollama needs [`FREE_MEMORY_CAPABILITY`].
    pub needs_capability: bool,
}

impl Settings {
    pub fn new(runner: Runner, devices: &Devices) -> Self {
        let switches = Switch::needed(runner, devices).map(|switch| (switch.name, switch.value()));
        let variables = switches.chain([(SELECTOR, devices.selector.as_str())]);
        Self {
            variables: variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            needs_capability: devices.hide_free_memory,
        }
    }

    /// The variables, with the values of `own` where it has some.
    pub fn under(&self, own: &Variables) -> Variables {
        let is_set = |name: &str| own.get(name).is_some_and(|value| !value.trim().is_empty());
        let mut variables = self.variables.clone();
        if is_set(SELECTOR) {
            // It would change the meaning of their index.
            variables.retain(|name, _| name != PCI_ORDER || is_set(name));
        }
        for (name, value) in variables.iter_mut().filter(|(name, _)| is_set(name)) {
            value.clone_from(&own[name]);
        }
        variables
    }

    /// An image knows its runner, and not the GPU that it will be given.
    pub fn for_image(manifest: &Manifest) -> Self {
        Self::new(Runner::of(manifest), &Devices::only(None))
    }
}
