//! The closure of a staged tree: which libraries it loads, and the proof that none is missing.
//! Files are read as glibc's loader reads them, and never run.

mod bind;
mod collect;
mod conflict;
mod definers;
mod demands;
mod elf;
mod error;
mod host;
mod library;
mod loader;
mod name;
mod plugins;
mod process;
mod processor;
mod proof;
mod references;
mod relocate;
mod search;
mod stage;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use globset::GlobMatcher;
use serde::{Deserialize, Serialize};

pub use collect::collect;
pub use elf::{Elf, Symbols};
pub use error::Error;
pub use host::{AbiVersions, HostPolicy, glibc_libraries, library_folders, system_library_folders};
pub use library::{Library, Search};
pub use name::{Soname, Version};
pub use processor::ProcessorLevel;
pub use proof::{prove, resolve};

use crate::store::RelativePath;

/// A file that has a place in the staged tree.
#[derive(Clone, Debug)]
pub struct Placed {
    /// A regular file on disk, which is never written to.
    pub source: PathBuf,
    pub executable: bool,
    /// A vendor's file ships byte for byte.
    pub vendor: bool,
    /// `None` for what packing adds, such as a licence text.
    pub origin: Option<Origin>,
}

/// Where a file was taken from. Messages and the manifest show it as `INPUT:PATH`.
#[derive(Clone, Debug)]
pub struct Origin {
    pub input: String,
    pub path: RelativePath,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.input, self.path)
    }
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => origin.fmt(f),
            None => self.source.display().fmt(f),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Node {
    Directory,
    Link(String),
    File(Placed),
}

/// The staged tree. Nothing is copied or hashed, and parent folders may be left out.
pub type Layout = BTreeMap<RelativePath, Node>;

/// What the files themselves cannot say about how they will be loaded.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Where collected libraries go.
    pub libdir: RelativePath,
    /// What each caller, given by file name, soname or path, opens at run time.
    pub dlopen: BTreeMap<String, Vec<Soname>>,
    /// The callers among those that the tree need not hold.
    pub optional_callers: BTreeSet<String>,
    /// Opened at run time by an unknown caller: every file that imports `dlopen` must find them.
    pub dlopen_anywhere: Vec<Soname>,
    /// There at run time, but not shipped. What these files need is not the tree's concern.
    pub provided: Layout,
    /// What the tree's own launcher puts on `LD_LIBRARY_PATH`.
    pub library_path: Vec<RelativePath>,
    pub host: HostPolicy,
    /// A symbol that nothing defines is taken to be that of a host library with no copy here.
    pub trust_absent_host: bool,
    pub plugins: Plugins,
}

/// Where a plug-in's symbols may come from, beside what it needs and the tree's programs.
#[derive(Clone, Debug, Default)]
pub struct Plugins {
    /// Copies of the host's program that opens them, and of its libraries.
    pub host_program: Vec<PathBuf>,
    /// They are opened with `RTLD_GLOBAL`, so each sees those that were opened before it.
    pub are_global: bool,
    /// Those that nothing loads and that match one of these need not bind.
    pub unused: Vec<GlobMatcher>,
}

/// What [`prove`] established.
#[derive(Clone, Debug)]
pub struct Proof {
    /// The programs, and the shared objects that nothing else in the tree loads.
    pub roots: BTreeSet<RelativePath>,
    pub edges: BTreeSet<Edge>,
    /// What the tree's files ask of the host, glibc's libraries included.
    pub host_libraries: BTreeSet<Soname>,
    pub floor: AbiVersions,
    /// The files whose symbols were taken on trust, and the absent libraries that they need.
    pub unchecked: BTreeMap<RelativePath, String>,
    /// The files with symbols of a library that they do not load, and that library.
    pub bound_late: BTreeMap<RelativePath, String>,
    /// The plug-ins that glibc would refuse, and why.
    pub refused: BTreeMap<RelativePath, String>,
    /// The libraries that it would refuse as plug-ins, and that may well be none.
    pub start_only: BTreeMap<RelativePath, String>,
    /// Each file with a library that it names and would not find.
    pub unfound: BTreeSet<(RelativePath, Soname)>,
    pub processor: Option<ProcessorLevel>,
    /// The files that need a higher level than that, with theirs.
    pub above_processor: BTreeMap<RelativePath, String>,
}

/// `from` asks for `name` and gets `to`. Both paths are free of links.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edge {
    pub from: RelativePath,
    pub name: String,
    /// `None` for a library of the host.
    pub to: Option<RelativePath>,
    pub kind: EdgeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EdgeKind {
    Needed,
    Dlopen,
}
