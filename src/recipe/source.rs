//! A recipe's sources.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::address::SourceUrl;
use super::patch::Patch;
use super::request::{Request, Terms};
use super::source_keys::SourceKeys;
use super::spec::{CondaSpec, CrateSpec, Python, PythonSpec};
use super::values::{Located, Name, Variables, is_default};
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
    #[serde(skip_serializing_if = "is_default")]
    pub embed: bool,
    pub subdir: Option<Located<RelativePath>>,
    #[serde(skip_serializing_if = "is_default")]
    pub exclude: Vec<Located<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub patches: Vec<Located<Patch>>,
    pub license: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub license_files: Vec<Located<String>>,
    #[serde(skip_serializing_if = "is_default")]
    pub vendor: bool,
    pub redistribute: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub vars: Variables,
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

    pub fn unpacks(&self) -> bool {
        !matches!(self.kind, SourceKind::Url { unpack: Some(false), .. })
    }

    pub fn may_redistribute(&self) -> bool {
        self.redistribute != Some(false)
    }

    pub fn is_locked(&self) -> bool {
        self.lock != Some(false)
    }

    pub(super) fn patch_files(&self) -> impl Iterator<Item = Located<String>> {
        self.patches.iter().flat_map(Located::forms)
    }

    /// What it adds to the variables of a step or a check.
    pub(super) fn variables(&self, name: &Name) -> Variables {
        let prefix = name.as_str().to_ascii_uppercase().replace(['.', '+', '-'], "_");
        let version = format!("{prefix}_VERSION").parse().ok().zip(self.version.clone());
        version.into_iter().chain(self.vars.clone()).collect()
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
            SourceKind::Url { url, sha256, sha256_from, .. } => {
                let at = sha256_from.map(|list| list.to_string());
                Request { at, sha256, ..plain(Terms::Url(url)) }
            }
            SourceKind::Git { git, rev } => Request { at: Some(rev), ..plain(Terms::Git(git)) },
            SourceKind::Path { .. } | SourceKind::Recipe { .. } => return None,
        })
    }
}
