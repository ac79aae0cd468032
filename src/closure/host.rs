//! What a tree may ask of the machine that it runs on.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::elf::LOADER;
use super::{Library, Soname, Version};

/// The libraries that come with every glibc, beside its loader.
const GLIBC: [&str; 11] = [
    "libBrokenLocale.so.1",
    "libanl.so.1",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libmvec.so.1",
    "libnsl.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libutil.so.1",
];

pub fn glibc_libraries() -> impl Iterator<Item = Soname> {
    GLIBC.into_iter().chain([LOADER]).filter_map(|name| name.parse().ok())
}

/// Where distributions keep 64-bit libraries below their root, whatever `ld.so.conf` says.
pub fn library_folders() -> impl Iterator<Item = String> {
    let folders = ["lib/x86_64-linux-gnu", "lib64", "lib"];
    folders.into_iter().flat_map(|folder| [format!("usr/{folder}"), folder.to_owned()])
}

/// Those that this machine has.
pub fn system_library_folders() -> Vec<PathBuf> {
    let mut seen = BTreeSet::new();
    library_folders()
        .filter_map(|folder| fs_err::canonicalize(format!("/{folder}")).ok())
        .filter(|folder| seen.insert(folder.clone()))
        .collect()
}

#[derive(Clone, Debug, Default)]
pub struct HostPolicy {
    /// Beside glibc's own, which are implied.
    pub libraries: BTreeSet<Soname>,
    pub ceiling: AbiVersions,
    /// Folders with copies of the host's libraries, read for their symbols and never shipped.
    pub reference: Vec<PathBuf>,
}

impl HostPolicy {
    pub(super) fn provides(&self, name: &str) -> bool {
        GLIBC.contains(&name) || name == LOADER || self.libraries.contains(name)
    }

    /// The first reference copy of `name` that the loader could use.
    pub(super) fn reference_copy(&self, name: &str) -> Option<Library> {
        Library::first_in(&self.reference, name)
    }
}

/// A symbol version for each series of the host's C and C++ libraries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AbiVersions {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glibc: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glibcxx: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cxxabi: Option<Version>,
}

impl AbiVersions {
    pub(super) fn of(&self, series: Series) -> Option<&Version> {
        match series {
            Series::Glibc => self.glibc.as_ref(),
            Series::Glibcxx => self.glibcxx.as_ref(),
            Series::Cxxabi => self.cxxabi.as_ref(),
        }
    }

    pub(super) fn raise(&mut self, series: Series, version: Version) {
        let floor = match series {
            Series::Glibc => &mut self.glibc,
            Series::Glibcxx => &mut self.glibcxx,
            Series::Cxxabi => &mut self.cxxabi,
        };
        *floor = floor.take().max(Some(version));
    }
}

/// A series of symbol versions in which each release keeps all earlier ones.
#[derive(Clone, Copy, Debug)]
pub(super) enum Series {
    Glibc,
    Glibcxx,
    Cxxabi,
}

impl Series {
    /// The release that a symbol version such as `GLIBC_2.28` stands for.
    pub fn release(symbol_version: &str) -> Option<(Self, Version)> {
        let (series, number) = match symbol_version.split_once('_')? {
            // Marks packed relocations, which older loaders cannot apply.
            ("GLIBC", "ABI_DT_RELR") => (Self::Glibc, "2.36"),
            ("GLIBC", number) => (Self::Glibc, number),
            ("GLIBCXX", number) => (Self::Glibcxx, number),
            ("CXXABI", number) => (Self::Cxxabi, number),
            _ => return None,
        };
        Some((series, number.parse().ok()?))
    }

    /// Its key in a recipe's `host` table.
    pub fn key(self) -> &'static str {
        match self {
            Self::Glibc => "glibc",
            Self::Glibcxx => "glibcxx",
            Self::Cxxabi => "cxxabi",
        }
    }
}
