//! A recipe's sources, and the requests that the lockfile answers for them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use rattler_conda_types::{MatchSpec, PackageName, ParseStrictness};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::patch::Patch;
use super::values::{InvalidValue, Located, Name, Variables, is_default, written_as_text};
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
        fn terms<'a, T: ToString + 'a>(items: impl IntoIterator<Item = &'a T>) -> Vec<String> {
            items.into_iter().map(T::to_string).collect()
        }
        [
            (Kind::Conda, self.conda.as_ref().map(terms)),
            (Kind::Wheel, self.wheels.as_ref().map(terms)),
            (Kind::Deb, self.debs.as_ref().map(terms)),
            (Kind::Sdist, self.sdist.as_ref().map(|spec| terms([spec]))),
            (Kind::Crate, self.krate.as_ref().map(|spec| terms([spec]))),
            (Kind::Url, self.url.as_ref().map(|address| terms([address]))),
            (Kind::Git, self.git.as_ref().map(|address| terms([address]))),
        ]
        .into_iter()
        .filter_map(|(kind, terms)| {
            let at = (self.rev.clone())
                .or_else(|| self.suite.as_ref().map(Name::to_string))
                .or_else(|| self.sha256_from.as_ref().map(Address::to_string));
            let mut terms = terms?;
            terms.sort();
            Some(Request { kind, terms, at, depends: self.depends, sha256: self.sha256 })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Conda,
    Wheel,
    Deb,
    Sdist,
    Crate,
    Url,
    Git,
}

impl Kind {
    /// Whether packages of this kind are installed side by side, as opposed to being one tree.
    pub fn is_package_set(self) -> bool {
        matches!(self, Self::Conda | Self::Wheel | Self::Deb)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a source asks for. Sources that ask for the same thing share their pins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Request {
    pub kind: Kind,
    pub terms: Vec<String>,
    /// The git revision, the Debian suite, or the list of hashes that vouches for a URL.
    pub at: Option<String>,
    pub depends: bool,
    pub sha256: Option<Digest>,
}

written_as_text!(CondaSpec, PythonSpec, CrateSpec, Address);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CondaSpec(String);

impl CondaSpec {
    pub fn package(&self) -> String {
        Self::package_of(&self.0)
    }

    pub fn package_of(spec: &str) -> String {
        let without_channel = spec.rsplit("::").next().unwrap_or(spec);
        PackageName::normalized_name_from_matchspec_str(without_channel).into_owned()
    }

    pub fn match_spec(text: &str) -> Result<MatchSpec, InvalidValue> {
        MatchSpec::from_str(text, ParseStrictness::Lenient)
            .map_err(|error| InvalidValue(format!("`{text}` is not a conda match spec: {error}")))
    }
}

impl FromStr for CondaSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::match_spec(text).map(|_| Self(text.trim().to_owned()))
    }
}

impl fmt::Display for CondaSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn name_and_version(text: &str, separator: &str) -> Result<(Name, Name), InvalidValue> {
    let (name, version) = text.split_once(separator).ok_or_else(|| {
        InvalidValue(format!("`{text}` has no exact version: write NAME{separator}VERSION"))
    })?;
    Ok((name.to_ascii_lowercase().parse()?, version.parse()?))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PythonSpec {
    pub name: Name,
    pub version: Name,
}

impl PythonSpec {
    /// Python's indexes take `-`, `_` and `.` in a name for the same thing.
    pub fn normalize(name: &str) -> String {
        let words: Vec<&str> =
            name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
        words.join("-").to_ascii_lowercase()
    }
}

impl FromStr for PythonSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = name_and_version(text, "==")?;
        Ok(Self { name: Self::normalize(name.as_str()).parse()?, version })
    }
}

impl fmt::Display for PythonSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}=={}", self.name, self.version)
    }
}

#[derive(Clone, Debug)]
pub struct CrateSpec {
    pub name: Name,
    pub version: Name,
}

impl FromStr for CrateSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        name_and_version(text, "@").map(|(name, version)| Self { name, version })
    }
}

impl fmt::Display for CrateSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// A URL with no secret in it, because it is written to the lockfile and the artifact.
#[derive(Clone, Debug)]
pub struct Address(pub Url);

impl FromStr for Address {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text.trim())
            .map_err(|error| InvalidValue(format!("this is not a URL: {error}")))?;
        if !["https", "http", "file", "ssh", "git"].contains(&url.scheme()) {
            return Err(InvalidValue(format!(
                "`{}:` is not a scheme that a source can have",
                url.scheme()
            )));
        }
        if url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty()) {
            return Err(InvalidValue(
                "a source's URL is published with the artifact, so it may hold no credentials"
                    .to_owned(),
            ));
        }
        Ok(Self(url))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
