//! The Intel GPUs on the PCI bus, as sysfs shows them.

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Serialize;

use super::family::Family;
use super::{System, children, file_name, read_text};

const INTEL: u64 = 0x8086;
const DISPLAY_CLASS: u64 = 0x03;
/// The rest of a device's resources are its ROM and its virtual functions' windows.
const BAR_COUNT: usize = 6;

#[derive(Clone, Debug, Serialize)]
pub struct Gpu {
    pub address: String,
    /// As `lspci -n` prints it.
    pub id: String,
    pub discrete: bool,
    pub kernel_driver: Option<String>,
    pub render_node: Option<String>,
    /// The largest window that the CPU has into the GPU's memory.
    pub bar_bytes: u64,
    /// The largest that the card offers, which holds all of its memory. Older kernels do not say.
    #[serde(skip)]
    pub whole_bar_bytes: Option<u64>,
    #[serde(skip)]
    pub family: Option<&'static Family>,
}

impl Gpu {
    /// In order of PCI address.
    pub fn all(system: &System) -> Vec<Self> {
        children(&system.path("sys/bus/pci/devices"))
            .iter()
            .filter_map(|at| Self::read(at))
            .collect()
    }

    fn read(folder: &Path) -> Option<Self> {
        let number = |file: &str| hexadecimal(&read_text(&folder.join(file)));
        if number("vendor")? != INTEL || number("class")? >> 16 != DISPLAY_CLASS {
            return None;
        }
        let (address, id) = (file_name(folder), u16::try_from(number("device")?).ok()?);
        let family = Family::of(id);
        let mut nodes = children(&folder.join("drm")).into_iter().map(|node| file_name(&node));
        Some(Self {
            id: format!("{INTEL:x}:{id:04x}"),
            // An integrated GPU is always device 2 of bus 0.
            discrete: family.map_or(!address.contains(":00:02."), |family| family.discrete),
            kernel_driver: fs_err::read_link(folder.join("driver")).ok().map(|to| file_name(&to)),
            render_node: nodes
                .find(|node| node.starts_with("renderD"))
                .map(|node| format!("/dev/dri/{node}")),
            bar_bytes: largest_bar(&read_text(&folder.join("resource"))),
            // Bit N stands for 2^N MiB.
            whole_bar_bytes: number("resource2_resize")
                .and_then(|sizes| 1_u64.checked_shl(sizes.checked_ilog2()? + 20)),
            address,
            family,
        })
    }

    /// The kernel module that has it, or else the one that would.
    pub fn module(&self) -> Option<&str> {
        self.kernel_driver.as_deref().or(self.family.map(|family| family.kernel.0))
    }

    /// The group that owns its render node.
    pub fn group(&self, system: &System) -> Option<u32> {
        Some(fs_err::metadata(system.path(self.render_node.as_ref()?)).ok()?.gid())
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.family.map_or("Intel GPU", |family| family.name);
        let kind = if self.discrete { "discrete" } else { "integrated" };
        write!(f, "{} {name} [{}], {kind}", self.address, self.id)
    }
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// Each line is a region's first address, its last, and its flags.
fn largest_bar(resources: &str) -> u64 {
    let size = |line: &str| {
        let mut addresses = line.split_whitespace().map(hexadecimal);
        let (first, last) = (addresses.next()??, addresses.next()??);
        last.checked_sub(first).filter(|span| *span > 0)?.checked_add(1)
    };
    resources.lines().take(BAR_COUNT).filter_map(size).max().unwrap_or_default()
}
