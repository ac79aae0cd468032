//! A pin: one file, named by coordinates and fixed by its size and digest.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::recipe::Kind;
use crate::store::{Digest, RelativePath};

/// A registry's pin holds no address, so one lockfile serves every mirror.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub kind: Kind,
    pub name: String,
    /// The commit, for a repository.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The file's path in its registry, or its name.
    pub file: RelativePath,
    /// For the `url` and `git` kinds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<Url>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
    pub size: u64,
    pub digest: Digest,
}

impl Pin {
    /// The download's name in the store. A URL is part of it: when only the address is edited,
    /// the old download must not pass for the new one.
    pub fn download_key(&self) -> Digest {
        match (self.kind, &self.url) {
            (Kind::Url, Some(url)) => Digest::of_value("download 1", &(url, self.digest)),
            _ => self.digest,
        }
    }

    /// The key of the unpacked package.
    pub fn package_key(&self) -> Digest {
        Digest::of_work("package", &(self.kind, self.file.file_name(), self.download_key()))
    }

    pub fn label(&self) -> String {
        format!("{} {}", self.name, self.version).trim_end().to_owned()
    }
}
