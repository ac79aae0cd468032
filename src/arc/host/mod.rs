//! What a machine has: its GPUs, their driver, and its Ollama service.

mod device;
mod driver;
mod family;
mod gpu;
mod launch;
mod manager;
mod sandbox;
mod service;
mod settings;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use device::{Choice, DEVICE, Devices, FILTERS, SELECTOR};
pub use driver::{Driver, LEVEL_ZERO_DRIVER, OPENCL_VENDORS};
pub use gpu::Gpu;
pub use launch::Launch;
pub use manager::Manager;
pub use service::{DROP_IN, PRESTART, Service, UNIT, split_words};
pub use settings::{
    FLASH_ATTENTION, FREE_MEMORY_CAPABILITY, LIBRARY, Runner, Settings, VULKAN, VULKAN_DRIVERS,
    WITHOUT, other_library,
};

pub use crate::system::{System, children, file_name, read_text};

pub type Variables = BTreeMap<String, String>;

pub const WSL_DEVICE: &str = "/dev/dxg";

impl System {
    /// Windows keeps the GPU there, and lends it through one device.
    pub fn is_wsl(&self) -> bool {
        self.path(WSL_DEVICE).exists() || self.kernel().to_ascii_lowercase().contains("microsoft")
    }
}

/// An empty one is unset.
pub fn value<'a>(variables: &'a Variables, name: &str) -> Option<&'a str> {
    variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

pub fn is_on(value: &str) -> bool {
    !["0", "f", "false"].contains(&value.to_ascii_lowercase().as_str())
}

pub fn library_path(variables: &Variables) -> Vec<PathBuf> {
    value(variables, "LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths).collect()
}
