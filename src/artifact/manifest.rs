//! The manifest: what an artifact holds, where each file came from, and what the host must have.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::Error;
use crate::closure::{AbiVersions, Edge, Soname};
use crate::fetch::SkippedPatch;
use crate::recipe::{InputPath, Kind};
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
    /// What its package URL needs beside these, for the SBOM alone.
    #[serde(skip)]
    pub qualifiers: Vec<(&'static str, String)>,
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
