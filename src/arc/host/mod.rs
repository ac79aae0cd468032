//! What a machine has: its GPUs, their driver, and its Ollama service.

mod device;
mod driver;
mod family;
mod gpu;
mod launch;
mod manager;
mod service;
mod settings;

use std::collections::BTreeMap;

pub use device::{Choice, Devices, PCI_ORDER, SELECTOR};
pub use driver::{Driver, LEVEL_ZERO_DRIVER, OPENCL_VENDORS};
pub use gpu::Gpu;
pub use launch::Launch;
pub use manager::Manager;
pub use service::{Service, UNIT};
pub use settings::{
    FLASH_ATTENTION, FREE_MEMORY_CAPABILITY, Runner, SWITCHES, Settings, Switch, VULKAN,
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
