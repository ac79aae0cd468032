//! A recipe's sources.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::patch::Patch;
use super::request::{Request, Terms};
use super::spec::{Address, CondaSpec, CrateSpec, PythonSpec};
use super::values::{Located, Name, Variables, is_default};
use crate::store::{Digest, RelativePath};

/// A tree that steps and outputs take files from. Give exactly one of `conda`, `wheels`, `debs`,
/// `sdist`, `crate`, `url`, `git`, `path` and `recipe`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Source {
    /// Match specs for conda-forge, solved with their dependencies.
    pub conda: Option<BTreeSet<CondaSpec>>,
    /// With "standard", `conda` adds to the standard build environment.
    #[serde(skip_serializing)]
    pub extends: Option<Located<Name>>,
    /// Python wheels as `NAME==VERSION`, without their dependencies.
    pub wheels: Option<BTreeSet<PythonSpec>>,
    /// Debian packages from `suite`.
    pub debs: Option<BTreeSet<Name>>,
    pub suite: Option<Name>,
    /// Whether `debs` brings in what the packages depend on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends: bool,
    /// A Python source archive as `NAME==VERSION`.
    pub sdist: Option<PythonSpec>,
    /// A Rust crate as `NAME@VERSION`.
    #[serde(rename = "crate")]
    pub krate: Option<CrateSpec>,
    /// An archive to unpack, or any other file.
    pub url: Option<Address>,
    /// A repository, at `rev`.
    pub git: Option<Address>,
    /// A commit, tag or branch.
    pub rev: Option<String>,
    /// A folder, relative to the file that names it.
    pub path: Option<Located<String>>,
    /// Another recipe, by a path relative to this file. The tree is its artifact, unpacked.
    pub recipe: Option<Located<String>>,
    /// Which of that recipe's outputs.
    pub output: Option<Name>,
    /// Values for that recipe's options.
    #[serde(default, skip_serializing_if = "is_default")]
    pub with: BTreeMap<Name, Name>,
    /// What the file at `url`, or the tree at `path`, must hash to.
    #[schemars(with = "Option<String>")]
    pub sha256: Option<Digest>,
    /// A file as `sha256sum` writes it, which has the hash of the file at `url`.
    pub sha256_from: Option<Address>,
    /// With `false`, it is pinned in the store when it is first needed, and not in the lockfile.
    pub lock: Option<bool>,
    /// What its makers call this tree. Steps get it as `NAME_VERSION`.
    pub version: Option<String>,
    /// Whether the artifact carries a copy of `path`, so that anyone can rebuild it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub embed: bool,
    /// The folder that becomes the source's root.
    pub subdir: Option<Located<RelativePath>>,
    /// Patterns for the files and folders to leave out, relative to the root after `subdir`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclude: Vec<Located<String>>,
    /// Unified diffs, applied in order with one leading folder stripped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub patches: Vec<Located<Patch>>,
    /// The licence, where the package states none or the wrong one.
    pub license: Option<String>,
    /// Patterns for the licence texts, relative to the root before `subdir`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub license_files: Vec<Located<String>>,
    /// Whether its files must ship byte for byte.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vendor: bool,
    /// With `false`, no file of it may enter an artifact or a public cache.
    pub redistribute: Option<bool>,
    /// Variables for every step and check that uses this source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: Variables,
}

impl Source {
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
        self.requests().next()
    }

    pub(super) fn requests(&self) -> impl Iterator<Item = Request> {
        [
            self.conda.clone().map(Terms::Conda),
            self.wheels.clone().map(Terms::Wheels),
            self.debs.clone().map(Terms::Debs),
            self.sdist.clone().map(Terms::Sdist),
            self.krate.clone().map(Terms::Crate),
            self.url.clone().map(Terms::Url),
            self.git.clone().map(Terms::Git),
        ]
        .into_iter()
        .flatten()
        .map(|terms| {
            let at = (self.rev.clone())
                .or_else(|| self.suite.as_ref().map(Name::to_string))
                .or_else(|| self.sha256_from.as_ref().map(Address::to_string));
            Request { terms, at, depends: self.depends, sha256: self.sha256 }
        })
    }
}
