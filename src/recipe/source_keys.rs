//! The keys of a `[source]` table, as it is written, and the one kind of source that they make.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use schemars::JsonSchema;
use serde::Deserialize;

use super::address::SourceUrl;
use super::patch::Patch;
use super::source::{Source, SourceKind};
use super::spec::{CondaSpec, CrateSpec, Python, PythonSpec, Upstream};
use super::values::{Located, Name, Variables};
use crate::closure::Soname;
use crate::store::{Digest, RelativePath};

/// A tree that steps and outputs take files from. Give exactly one of `conda`, `wheels`, `debs`,
/// `sdist`, `crate`, `cargo-lock`, `url`, `git`, `path` and `recipe`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case", expecting = "a table")]
#[schemars(rename = "Source")]
#[expect(clippy::struct_excessive_bools, reason = "each is a key that users write")]
pub struct SourceKeys {
    /// Match specs for conda-forge, solved with their dependencies.
    conda: Option<BTreeSet<CondaSpec>>,
    /// With "standard", `conda` adds to the standard build environment.
    extends: Option<Located<Name>>,
    /// Python wheels as `NAME==VERSION`, without their dependencies.
    wheels: Option<BTreeSet<PythonSpec>>,
    /// The Python that `wheels` are chosen for, as in "3.12"; by default the one that `conda` names.
    python: Option<Python>,
    /// Debian packages from `suite`.
    debs: Option<BTreeSet<Name>>,
    suite: Option<Name>,
    /// Whether `debs` brings in what the packages depend on.
    depends: bool,
    /// A Python source archive as `NAME==VERSION`.
    sdist: Option<PythonSpec>,
    /// A Rust crate as `NAME@VERSION`.
    #[serde(rename = "crate")]
    krate: Option<CrateSpec>,
    /// A `Cargo.lock`, relative to this file. The tree has its crates, for an offline cargo.
    cargo_lock: Option<Located<String>>,
    /// An archive to unpack, or any other file.
    url: Option<SourceUrl>,
    /// With `false`, the file at `url` is taken as it is.
    unpack: Option<bool>,
    /// A repository, at `rev`, with its submodules.
    git: Option<SourceUrl>,
    /// A commit, tag or branch.
    rev: Option<String>,
    /// A folder, relative to the file that names it.
    path: Option<Located<String>>,
    /// Another recipe, by a path relative to this file or as `shipped:NAME`. The tree is its artifact, unpacked.
    recipe: Option<Located<String>>,
    /// Which of that recipe's outputs.
    output: Option<Name>,
    /// Values for that recipe's options.
    with: BTreeMap<Name, Name>,
    /// What the file at `url`, or the tree at `path`, must hash to.
    #[schemars(with = "Option<String>")]
    sha256: Option<Digest>,
    /// A file as `sha256sum` writes it, which has the hash of the file at `url`.
    sha256_from: Option<SourceUrl>,
    /// With `false`, it is pinned in the store when it is first needed, and not in the lockfile.
    lock: Option<bool>,
    /// What its makers call this tree. Steps get it as `NAME_VERSION`.
    version: Option<String>,
    /// The project whose code this is, for the SBOM: `pkg:github/OWNER/NAME@VERSION` or the like.
    upstream: Option<Upstream>,
    /// Whether the artifact carries a copy of `path`, so that anyone can rebuild it.
    embed: bool,
    /// The folder that becomes the source's root.
    subdir: Option<Located<RelativePath>>,
    /// Patterns for the files and folders to leave out, relative to the root after `subdir`.
    exclude: Vec<Located<String>>,
    /// Unified diffs, applied in order with one leading folder stripped.
    patches: Vec<Located<Patch>>,
    /// Each path to add to the tree, and the text file that goes there.
    add: BTreeMap<RelativePath, Located<String>>,
    /// The licence, where the package states none or the wrong one.
    license: Option<String>,
    /// Patterns for the licence texts, relative to the root before `subdir`.
    license_files: Vec<Located<String>>,
    /// Whether its files must ship byte for byte.
    vendor: bool,
    /// With `false`, no file of it may enter an artifact or a public cache.
    redistribute: Option<bool>,
    /// Variables for every step and check that uses this source.
    vars: Variables,
    /// Steps that have it as an input find its headers and libraries, and outputs search its `lib`.
    libraries: bool,
    /// For each of its libraries, those that it opens at run time. An output's own entry comes first.
    dlopen: BTreeMap<String, Vec<Soname>>,
    /// For each of its libraries, patterns for the files beside it that it reads, and that ship with it.
    reads: BTreeMap<String, Vec<Located<String>>>,
}

const ONE_KIND: &str = "a source must have exactly one kind: \
    conda, wheels, debs, sdist, crate, cargo-lock, url, git, path or recipe";

impl SourceKeys {
    /// Takes the first kind that is written, with the keys that go with it.
    fn take_kind(&mut self) -> Result<Option<SourceKind>, &'static str> {
        if [&self.url, &self.git, &self.sha256_from]
            .into_iter()
            .flatten()
            .any(SourceUrl::has_secret)
        {
            return Err(SourceUrl::PUBLISHED);
        }
        Ok(Some(if self.conda.is_some() || self.extends.is_some() {
            let conda = self.conda.take().unwrap_or_default();
            SourceKind::Conda { conda, extends: self.extends.take() }
        } else if let Some(wheels) = self.wheels.take() {
            SourceKind::Wheels { wheels, python: self.python.take() }
        } else if let Some(debs) = self.debs.take() {
            let suite = self.suite.take().ok_or("`debs` needs a `suite`")?;
            SourceKind::Debs { debs, suite, depends: take(&mut self.depends) }
        } else if let Some(url) = self.url.take() {
            if !["https", "http", "file"].contains(&url.0.scheme()) {
                return Err("`url` starts with https://, http:// or file://");
            }
            let sha256_from = self.sha256_from.take_if(|_| self.sha256.is_none());
            SourceKind::Url {
                url,
                sha256: self.sha256.take(),
                sha256_from,
                unpack: self.unpack.take(),
            }
        } else if let Some(git) = self.git.take() {
            SourceKind::Git { git, rev: self.rev.take().ok_or("`git` needs a `rev`")? }
        } else if let Some(cargo_lock) = self.cargo_lock.take() {
            SourceKind::CargoLock { cargo_lock, crates: BTreeSet::new() }
        } else if let Some(path) = self.path.take() {
            SourceKind::Path { path, sha256: self.sha256.take() }
        } else if let Some(recipe) = self.recipe.take() {
            SourceKind::Recipe { recipe, output: self.output.take(), with: take(&mut self.with) }
        } else {
            return Ok((self.sdist.take().map(|sdist| SourceKind::Sdist { sdist }))
                .or_else(|| self.krate.take().map(|krate| SourceKind::Crate { krate })));
        }))
    }
}

impl TryFrom<SourceKeys> for Source {
    type Error = &'static str;

    fn try_from(mut keys: SourceKeys) -> Result<Self, Self::Error> {
        let (Some(kind), Ok(None)) = (keys.take_kind()?, keys.take_kind()) else {
            return Err(ONE_KIND);
        };
        let is_folder = matches!(kind, SourceKind::Path { .. });
        let is_cut = keys.subdir.is_some() || !keys.exclude.is_empty();
        let is_altered = is_cut
            || !(keys.patches.is_empty() && keys.add.is_empty())
            || keys.upstream.is_some()
            || !(keys.license.is_none() && keys.license_files.is_empty())
            || [keys.redistribute, keys.lock].contains(&Some(false));
        let faults = [
            (
                keys.output.is_some() || !keys.with.is_empty(),
                "`output` and `with` go with `recipe` only",
            ),
            (keys.python.is_some(), "`python` goes with `wheels` only"),
            (keys.unpack.is_some(), "`unpack` goes with `url` only"),
            (keys.rev.is_some(), "`rev` goes with `git` only"),
            (keys.suite.is_some() || keys.depends, "`suite` and `depends` go with `debs` only"),
            (keys.sha256.is_some(), "`sha256` goes with `url` or `path` only"),
            (keys.sha256_from.is_some(), "`sha256-from` goes with `url`, in place of `sha256`"),
            (keys.embed && !is_folder, "`embed` goes with `path` only"),
            (keys.embed && keys.redistribute == Some(false), "`embed` would redistribute it"),
            (
                is_cut && matches!(kind, SourceKind::CargoLock { .. }),
                "cargo takes a `Cargo.lock`'s crates whole, so it has no `subdir` or `exclude`",
            ),
            (keys.lock == Some(false) && is_folder, "a folder has no pin to `lock`"),
            (
                is_altered && matches!(kind, SourceKind::Recipe { .. }),
                "it is another recipe's output, so it takes no key that changes its files or their credits",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(fault);
        }
        Ok(Self {
            kind,
            lock: keys.lock,
            version: keys.version,
            upstream: keys.upstream,
            embed: keys.embed,
            subdir: keys.subdir,
            exclude: keys.exclude,
            patches: keys.patches,
            add: keys.add,
            license: keys.license,
            license_files: keys.license_files,
            vendor: keys.vendor,
            redistribute: keys.redistribute,
            vars: keys.vars,
            libraries: keys.libraries,
            dlopen: keys.dlopen,
            reads: keys.reads,
        })
    }
}
