//! The Intel GPUs on the PCI bus, as sysfs shows them.

use std::fmt;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::family::{CARD_MEMORY, Family};
use super::{Driver, System, children, file_name, read_text};

const INTEL: u64 = 0x8086;
/// Those whose cards Ollama can use.
const OTHER_VENDORS: [(u64, &str); 2] = [(0x1002, "AMD"), (0x10de, "NVIDIA")];
/// It holds a device for a virtual machine.
const GUEST_DRIVER: &str = "vfio-pci";
const DISPLAY_CLASS: u64 = 0x03;
/// The rest of a device's resources are its ROM and its virtual functions' windows.
const BAR_COUNT: usize = 6;

#[derive(Clone, Debug, Default, Serialize)]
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
    /// A card's memory, as far as the bus tells. A runner knows better.
    #[serde(skip)]
    pub memory: u64,
    /// It is a virtual machine's, or this is a container that was not given it.
    #[serde(skip)]
    pub is_elsewhere: bool,
    /// The installed driver is too new or too old for it, as far as the table tells.
    #[serde(skip)]
    pub lacks_driver: bool,
    #[serde(skip)]
    pub family: Option<&'static Family>,
}

impl Gpu {
    /// In order of PCI address.
    pub fn all(system: &System) -> Vec<Self> {
        let driver = Driver::on_host(&system.search(Vec::new())).unwrap_or_default();
        let gpus = displays(system, INTEL).filter_map(|folder| Self::read(system, &folder));
        gpus.map(|gpu| Self { lacks_driver: !driver.supports(&gpu), ..gpu }).collect()
    }

    /// As a message names them.
    pub fn of_other_vendors(system: &System) -> Vec<String> {
        let of_vendor = |(vendor, name)| {
            let own =
                displays(system, vendor).filter(|at| driver(at).as_deref() != Some(GUEST_DRIVER));
            own.map(move |at| format!("the {name} GPU at {}", file_name(&at)))
        };
        OTHER_VENDORS.into_iter().flat_map(of_vendor).collect()
    }

    fn read(system: &System, folder: &Path) -> Option<Self> {
        let (address, id) = (file_name(folder), u16::try_from(number(folder, "device")?).ok()?);
        let (family, kernel_driver) = (Family::of(id), driver(folder));
        let mut nodes = children(&folder.join("drm")).into_iter();
        let node = nodes.find(|node| file_name(node).starts_with("renderD"));
        let given = node.as_ref().and_then(|node| given_node(system, node));
        let bar_bytes = largest_bar(&read_text(&folder.join("resource")));
        // Bit N stands for 2^N MiB.
        let whole_bar_bytes = number(folder, "resource2_resize")
            .and_then(|sizes| 1_u64.checked_shl(sizes.checked_ilog2()? + 20));
        let known = CARD_MEMORY.iter().find(|(known, _)| *known == id).map(|(_, size)| size << 30);
        Some(Self {
            id: format!("{INTEL:x}:{id:04x}"),
            // An integrated GPU is always device 2 of bus 0.
            discrete: family.map_or(!address.contains(":00:02."), |family| family.discrete),
            memory: known.or(whole_bar_bytes).unwrap_or(bar_bytes),
            is_elsewhere: (node.is_some() && given.is_none())
                || kernel_driver.as_deref() == Some(GUEST_DRIVER),
            render_node: given.or(node).map(|node| format!("/dev/dri/{}", file_name(&node))),
            lacks_driver: false,
            kernel_driver,
            bar_bytes,
            whole_bar_bytes,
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

/// The folders of one vendor's GPUs in sysfs.
fn displays(system: &System, vendor: u64) -> impl Iterator<Item = PathBuf> + use<> {
    children(&system.path("sys/bus/pci/devices")).into_iter().filter(move |folder| {
        number(folder, "vendor") == Some(vendor)
            && number(folder, "class").is_some_and(|class| class >> 16 == DISPLAY_CLASS)
    })
}

/// The file in `/dev/dri` for a node of sysfs. A container may have it under another name.
fn given_node(system: &System, node: &Path) -> Option<PathBuf> {
    let numbers = read_text(&node.join("dev"));
    children(&system.path("dev/dri")).into_iter().find(|file| match fs_err::metadata(file) {
        Ok(found) if found.file_type().is_char_device() => {
            format!("{}:{}", rustix::fs::major(found.rdev()), rustix::fs::minor(found.rdev()))
                == numbers
        }
        _ => file.file_name() == node.file_name(),
    })
}

fn driver(folder: &Path) -> Option<String> {
    fs_err::read_link(folder.join("driver")).ok().map(|to| file_name(&to))
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    hexadecimal(&read_text(&folder.join(file)))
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
