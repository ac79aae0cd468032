//! Intel's user-space GPU driver, on a host or in an image.

use std::io;

use super::family::FAMILIES;
use super::{Gpu, file_name};
use crate::arc::library::{Library, Search};

pub const LEVEL_ZERO_DRIVER: &str = "libze_intel_gpu.so.1";
pub const OPENCL_VENDORS: &str = "etc/OpenCL/vendors";
const LEGACY_DRIVER: &str = "libze_intel_gpu_legacy1.so.1";
/// The driver opens its kernel compilers only when it needs them, so its package may not
/// depend on them.
const COMPILERS: [&str; 2] = ["libigc.so.", "libigdfcl.so."];

/// Release 22.43, Debian 12's, whose compiler crashes on each of a runner's kernels.
const CRASHING_BUILD: u32 = 24_595;

#[derive(Clone, Copy, Default)]
pub struct Driver {
    /// The third number of a release such as 22.43.24595, which only ever grows.
    pub build: Option<u32>,
    has_legacy: bool,
}

impl Driver {
    /// `real_name` is the file behind the soname, such as `libze_intel_gpu.so.1.3.24595`.
    pub fn named(real_name: &str) -> Self {
        let build = real_name.split('.').nth(4).and_then(|number| number.parse().ok());
        // Gentoo and Nix number no build.
        let build = build.filter(|build| *build > 0);
        Self { build, has_legacy: false }
    }

    pub fn on_host(search: &Search<'_>) -> Option<Self> {
        let legacy = search(LEGACY_DRIVER);
        let has_legacy = legacy.is_some();
        let file = fs_err::canonicalize(search(LEVEL_ZERO_DRIVER).or(legacy)?.path).ok()?;
        Some(Self { has_legacy, ..Self::named(&file_name(&file)) })
    }

    /// A driver of unknown build is taken to be current.
    fn knows(self, builds: &std::ops::RangeInclusive<u32>) -> bool {
        builds.contains(&self.build.unwrap_or(u32::MAX))
            || (self.has_legacy && *builds.end() < u32::MAX)
    }

    pub fn supports(self, gpu: &Gpu) -> bool {
        gpu.family.is_none_or(|family| self.knows(&family.driver_builds))
    }

    pub fn can_compile(self) -> bool {
        self.build.is_none_or(|build| build > CRASHING_BUILD)
    }

    /// The families that came after it.
    pub fn predates(self) -> Vec<&'static str> {
        let build = self.build.unwrap_or(u32::MAX);
        let later = FAMILIES.iter().filter(|family| build < *family.driver_builds.start());
        later.map(|family| family.name).collect()
    }

    /// The first thing that the driver, or a compiler of its, needs and would not get.
    pub fn unmet_need(search: &Search<'_>) -> io::Result<Option<String>> {
        let Some(driver) = search(LEVEL_ZERO_DRIVER) else { return Ok(None) };
        let mut compilers = driver.strings("libig")?;
        compilers.retain(|name| COMPILERS.iter().any(|stem| name.starts_with(stem)));
        let of_compiler = |name: &String| match search(name) {
            Some(compiler) => Library::unmet_need(compiler, name, search),
            None => Some(format!("{LEVEL_ZERO_DRIVER} compiles with {name}, which is missing")),
        };
        let own = driver.unmet_need(LEVEL_ZERO_DRIVER, search);
        Ok(own.or_else(|| compilers.iter().find_map(of_compiler)))
    }
}
