//! A recipe's sources.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::address::SourceUrl;
use super::cargo_lock::{CARGO_HOME, LockedCrate};
use super::patch::Patch;
use super::request::{Request, Terms};
use super::source_keys::SourceKeys;
use super::spec::{CondaSpec, CrateSpec, Python, PythonSpec, Upstream};
use super::values::{Located, Name, Variables, is_default};
use crate::closure::Soname;
use crate::store::{Digest, RelativePath};

/// A tree that steps and outputs take files from.
// `SourceKeys` explains each field. Their order here is that of the canonical form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "SourceKeys", rename_all = "kebab-case")]
pub struct Source {
    #[serde(flatten)]
    pub kind: SourceKind,
    pub lock: Option<bool>,
    pub version: Option<String>,
    pub upstream: Option<Upstream>,
    #[serde(skip_serializing_if = "is_default")]
    pub embed: bool,
    pub subdir: Option<Located<RelativePath>>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<Located<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: Vec<Located<Patch>>,
    #[serde(skip_serializing_if = "is_default")]
    pub add: BTreeMap<RelativePath, Located<String>>,
    pub license: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub license_files: Vec<Located<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub vendor: bool,
    pub redistribute: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Variables,
    #[serde(skip_serializing_if = "is_default")]
    pub libraries: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub dlopen: BTreeMap<String, Vec<Soname>>,
    #[serde(skip_serializing_if = "is_default")]
    pub reads: BTreeMap<String, Vec<Located<String>>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
pub enum SourceKind {
    Conda {
        conda: BTreeSet<CondaSpec>,
        extends: Option<Located<Name>>,
    },
    Wheels {
        wheels: BTreeSet<PythonSpec>,
        python: Option<Python>,
    },
    Debs {
        debs: BTreeSet<Name>,
        suite: Name,
        #[serde(skip_serializing_if = "is_default")]
        depends: bool,
    },
    Sdist {
        sdist: PythonSpec,
    },
    Crate {
        #[serde(rename = "crate")]
        krate: CrateSpec,
    },
    CargoLock {
        cargo_lock: Located<String>,
        /// What that file names, once it has been read.
        #[serde(skip)]
        crates: BTreeSet<LockedCrate>,
    },
    Url {
        url: SourceUrl,
        sha256: Option<Digest>,
        sha256_from: Option<SourceUrl>,
        unpack: Option<bool>,
    },
    Git {
        git: SourceUrl,
        rev: String,
    },
    Path {
        path: Located<String>,
        sha256: Option<Digest>,
    },
    Recipe {
        recipe: Located<String>,
        output: Option<Name>,
        #[serde(skip_serializing_if = "is_default")]
        with: BTreeMap<Name, Name>,
    },
}

impl Source {
    /// The folder of a `path` source.
    pub fn path(&self) -> Option<&Located<String>> {
        if let SourceKind::Path { path, .. } = &self.kind { Some(path) } else { None }
    }

    /// The file or folder of a `recipe` source.
    pub fn recipe(&self) -> Option<&Located<String>> {
        if let SourceKind::Recipe { recipe, .. } = &self.kind { Some(recipe) } else { None }
    }

    pub fn is_cargo_lock(&self) -> bool {
        matches!(self.kind, SourceKind::CargoLock { .. })
    }

    pub fn unpacks(&self) -> bool {
        !matches!(self.kind, SourceKind::Url { unpack: Some(false), .. })
    }

    pub fn may_redistribute(&self) -> bool {
        self.redistribute != Some(false)
    }

    pub fn is_locked(&self) -> bool {
        self.lock != Some(false)
    }

    /// Whether it can do without pins in the lockfile. A `Cargo.lock` has the hashes itself.
    pub fn is_pinned_on_first_use(&self) -> bool {
        !self.is_locked() || self.is_cargo_lock()
    }

    /// Whether it uses a key that recipes before schema 3 lack, and that merging leaves.
    pub(super) fn needs_schema_3(&self) -> bool {
        let has_tables = !(self.add.is_empty() && self.dlopen.is_empty() && self.reads.is_empty());
        has_tables
            || self.libraries
            || self.upstream.is_some()
            || matches!(
                self.kind,
                SourceKind::Wheels { python: Some(_), .. }
                    | SourceKind::Url { unpack: Some(_), .. }
                    | SourceKind::CargoLock { .. }
            )
    }

    /// The files beside the recipe that it names, but for its patches.
    pub(super) fn text_files(&self) -> impl Iterator<Item = &Located<String>> {
        let lock = match &self.kind {
            SourceKind::CargoLock { cargo_lock, .. } => Some(cargo_lock),
            _ => None,
        };
        self.add.values().chain(lock)
    }

    /// As [`Self::text_files`], each with its path among the source's own.
    pub(super) fn text_files_mut(&mut self) -> impl Iterator<Item = (&str, &mut Located<String>)> {
        let lock = match &mut self.kind {
            SourceKind::CargoLock { cargo_lock, .. } => Some(("Cargo.lock", cargo_lock)),
            _ => None,
        };
        self.add.iter_mut().map(|(path, file)| (path.as_str(), file)).chain(lock)
    }

    pub(super) fn patch_files(&self) -> impl Iterator<Item = Located<String>> {
        self.patches.iter().flat_map(Located::forms)
    }

    /// What it adds to the variables of a step or a check.
    pub(super) fn variables(&self, name: &Name) -> Variables {
        let prefix = name.as_str().to_ascii_uppercase().replace(['.', '+', '-'], "_");
        let version = format!("{prefix}_VERSION").parse().ok().zip(self.version.clone());
        let home = self.is_cargo_lock().then(|| format!("/in/{name}/{CARGO_HOME}"));
        let home = "CARGO_HOME".parse().ok().zip(home);
        version.into_iter().chain(home).chain(self.vars.clone()).collect()
    }

    /// What must be pinned. A `path` has no pin: it is hashed at every build.
    pub fn request(&self) -> Option<Request> {
        let plain = |terms| Request { terms, at: None, depends: false, sha256: None };
        Some(match self.kind.clone() {
            SourceKind::Conda { conda, .. } => plain(Terms::Conda(conda)),
            SourceKind::Wheels { wheels, python } => {
                Request { at: python.map(|it| it.to_string()), ..plain(Terms::Wheels(wheels)) }
            }
            SourceKind::Debs { debs, suite, depends } => {
                Request { at: Some(suite.to_string()), depends, ..plain(Terms::Debs(debs)) }
            }
            SourceKind::Sdist { sdist } => plain(Terms::Sdist(sdist)),
            SourceKind::Crate { krate } => plain(Terms::Crate(krate)),
            SourceKind::CargoLock { crates, .. } if crates.is_empty() => return None,
            SourceKind::CargoLock { crates, .. } => plain(Terms::Crates(crates)),
            SourceKind::Url { url, sha256, sha256_from, .. } => {
                let at = sha256_from.map(|list| list.to_string());
                Request { at, sha256, ..plain(Terms::Url(url)) }
            }
            SourceKind::Git { git, rev } => Request { at: Some(rev), ..plain(Terms::Git(git)) },
            SourceKind::Path { .. } | SourceKind::Recipe { .. } => return None,
        })
    }
}
