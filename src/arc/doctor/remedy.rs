//! What to install, in each distribution's words.

use crate::arc::host::System;
use crate::arc::{image, quote};

const CONTAINER: &str = "use the container that `bundle image -o ollama.tar` makes";
/// Ubuntu's own packages are too old for recent GPUs. Intel keeps this archive.
const UBUNTU_ARCHIVE: &str = "ppa:kobuk-team/intel-graphics";
const APT_PACKAGES: &str = "libze-intel-gpu1 intel-opencl-icd";

pub enum Distribution {
    /// With its release, which testing and unstable lack.
    Debian(Option<u32>),
    /// With the year of its release, which a derivative lacks.
    Ubuntu(Option<u32>),
    Fedora,
    Arch,
    Suse,
    NixOs,
    Other,
}

impl Distribution {
    /// A derivative counts as the nearest one that it says it is like.
    pub fn of(system: &System) -> Self {
        let names = format!("{} {}", system.release("ID"), system.release("ID_LIKE"));
        let year =
            system.release("VERSION_ID").split('.').next().and_then(|year| year.parse().ok());
        let known = names.to_ascii_lowercase().split_whitespace().find_map(|name| match name {
            "debian" => Some(Self::Debian(system.release("VERSION_ID").parse().ok())),
            "ubuntu" => Some(Self::Ubuntu(year.filter(|_| system.release("ID") == name))),
            "fedora" => Some(Self::Fedora),
            "arch" => Some(Self::Arch),
            "suse" | "opensuse" => Some(Self::Suse),
            "nixos" => Some(Self::NixOs),
            _ => None,
        });
        known.unwrap_or(Self::Other)
    }

    /// How to get a driver that can compile the runner's kernels.
    pub fn driver(&self) -> String {
        match self {
            Self::Debian(Some(..=12)) => {
                format!(
                    "Debian 12's driver is too old, and Intel's needs Debian 13: upgrade, or {CONTAINER}"
                )
            }
            Self::Debian(Some(13)) => {
                format!("Debian 13 has no such package: {}", intels_packages())
            }
            Self::Debian(_) => format!("`sudo apt install {APT_PACKAGES}`"),
            Self::Ubuntu(Some(..24)) => {
                format!("Intel's current driver needs Ubuntu 24.04: upgrade, or {CONTAINER}")
            }
            Self::Ubuntu(_) => format!(
                "`sudo add-apt-repository {UBUNTU_ARCHIVE} && sudo apt install {APT_PACKAGES}`"
            ),
            Self::Fedora => "`sudo dnf install intel-compute-runtime`".to_owned(),
            Self::Arch => "`sudo pacman -S intel-compute-runtime`".to_owned(),
            Self::Suse => {
                "`sudo zypper install 'libze_intel_gpu.so.1()(64bit)' intel-opencl`".to_owned()
            }
            Self::NixOs => {
                "add intel-compute-runtime to hardware.graphics.extraPackages".to_owned()
            }
            Self::Other => {
                "install your distribution's package of Intel's compute-runtime".to_owned()
            }
        }
    }

    pub fn newer_driver(&self) -> String {
        match self {
            Self::Debian(Some(13)) => intels_packages(),
            Self::Debian(_) | Self::Ubuntu(_) => self.driver(),
            Self::Fedora => format!("`sudo dnf upgrade --refresh`, or {CONTAINER}"),
            Self::Arch => "`sudo pacman -Syu`".to_owned(),
            _ => format!("update the system, or {CONTAINER}"),
        }
    }

    pub fn newer_kernel(&self) -> &'static str {
        match self {
            Self::Debian(_) => {
                "add backports to apt's sources, and run \
                 `sudo apt install -t \"$(lsb_release -cs)-backports\" linux-image-amd64 firmware-misc-nonfree`"
            }
            Self::Ubuntu(_) => "`sudo apt install linux-generic-hwe-$(lsb_release -rs)`",
            Self::Fedora => "`sudo dnf upgrade --refresh kernel intel-gpu-firmware`",
            Self::Arch => "`sudo pacman -Syu`",
            _ => "update the kernel and linux-firmware",
        }
    }

    pub fn firmware(&self) -> &'static str {
        match self {
            Self::Debian(Some(..=12)) => "firmware-misc-nonfree",
            Self::Debian(_) => "firmware-intel-graphics",
            Self::Fedora => "intel-gpu-firmware",
            Self::Suse => "kernel-firmware-i915",
            _ => "linux-firmware",
        }
    }
}

/// The release that the image has.
fn intels_packages() -> String {
    let urls = image::driver_urls().unwrap_or_default();
    let urls: Vec<String> = urls.iter().map(|url| quote(url.as_str())).collect();
    format!("`wget -P driver {} && sudo apt install ./driver/*.deb`", urls.join(" "))
}
