//! The manifest: what an artifact holds, where each file came from, and what the host must have.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::prefix::Site;
use super::{Error, Finding};
use crate::closure::{AbiVersions, Edge, ProcessorLevel, Soname};
use crate::fetch::{Pin, SkippedPatch};
use crate::recipe::{InputPath, Kind, Upstream};
use crate::store::{Budget, Digest, Entry, RelativePath, Tree};

/// In the artifact's home: the manifest, the SBOM and the recipe.
pub const METADATA_FOLDER: &str = ".bundle";
pub const MANIFEST_FILE: &str = ".bundle/manifest.json";
pub const FORMAT: u32 = 1;
/// Room for some 200,000 files.
pub const MAX_BYTES: usize = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub platform: String,
    #[serde(flatten)]
    pub identity: Identity,
    pub host: HostNeeds,
    pub packages: Vec<Package>,
    /// The programs and libraries that nothing else in the artifact loads.
    pub roots: BTreeSet<RelativePath>,
    pub edges: BTreeSet<Edge>,
    /// What may break in a move, the worst first.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub findings: BTreeSet<Finding>,
    /// In an installed copy: the place that its files now name, and have their hashes for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewritten_for: Option<String>,
    /// Everything but the manifest itself.
    pub files: BTreeMap<RelativePath, FileRecord>,
}

/// What an artifact is. One made by `bundle pack` has no recipe, so only a name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub version: Option<String>,
    pub output: Option<String>,
    pub options: BTreeMap<String, String>,
    pub key: Option<Digest>,
    pub license: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplier: Option<String>,
    /// The folder that the artifact owns.
    pub home: RelativePath,
    /// What the recipe tells whoever installs it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The optional patches that were left out, also by the recipes that it is built on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub skipped_patches: BTreeSet<SkippedPatch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostNeeds {
    #[serde(flatten)]
    pub floor: AbiVersions,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub processor: Option<ProcessorLevel>,
    pub libraries: BTreeSet<Soname>,
    /// Files that must be there already where the artifact is unpacked.
    pub provided: BTreeSet<RelativePath>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    /// `None` for a local folder.
    pub kind: Option<Kind>,
    pub license: Option<String>,
    pub digest: Digest,
    /// What its package URL needs beside these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub qualifiers: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub supplier: Option<String>,
    /// The project whose code was taken from it, if that is not the package itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<Upstream>,
}

impl Package {
    /// One that no registry has.
    pub fn local(name: String, digest: Digest) -> Self {
        let (version, kind, license, qualifiers, supplier, upstream) = Default::default();
        Self { name, version, kind, license, digest, qualifiers, supplier, upstream }
    }

    pub fn pinned(pin: &Pin) -> Self {
        let Pin { kind, name, version, license, digest, .. } = pin.clone();
        Self { version, kind: Some(kind), license, ..Self::local(name, digest) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileRecord {
    #[serde(flatten)]
    pub entry: Entry,
    /// `INPUT:PATH`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    /// Whether its run path, its interpreter or its pkg-config prefix was rewritten.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited: bool,
    /// Where it names the artifact's root.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefix: Vec<Site>,
}

impl FileRecord {
    pub fn taken_from(&self) -> Option<InputPath> {
        self.origin.as_ref()?.parse().ok()
    }
}

impl Manifest {
    pub fn parse(artifact: &str, reader: impl Read) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = |cause: &dyn std::error::Error| Error::Damaged {
            artifact: artifact.to_owned(),
            cause: format!("its manifest: {cause}"),
        };
        let text = std::io::read_to_string(reader.take(MAX_BYTES as u64 + 1));
        let text = text.map_err(|error| damaged(&error))?;
        if text.len() > MAX_BYTES {
            return Err(Error::ManifestTooLarge);
        }
        let Header { format } = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        if format != FORMAT {
            return Err(Error::Unsupported { artifact: artifact.to_owned(), format });
        }
        let manifest: Self = serde_json::from_str(&text).map_err(|error| damaged(&error))?;
        let mut budget = Budget::default();
        manifest.files.keys().try_for_each(|path| budget.add_entry(path))?;
        Ok(manifest)
    }

    pub fn render(&self) -> Result<String, Error> {
        Some(pretty(self)).filter(|text| text.len() <= MAX_BYTES).ok_or(Error::ManifestTooLarge)
    }

    /// Where the manifest lies in its artifact.
    pub fn path(&self) -> RelativePath {
        self.identity.home.join(&RelativePath::fixed(MANIFEST_FILE))
    }

    pub fn tree(&self) -> Tree {
        let mut tree = Tree::default();
        for (path, record) in &self.files {
            tree.insert(path.clone(), record.entry.clone());
        }
        tree
    }

    pub fn unpacked_size(&self) -> u64 {
        self.files.values().fold(0, |sum, record| sum.saturating_add(record.entry.size()))
    }
}

pub(super) fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("metadata is plain data") + "\n"
}
