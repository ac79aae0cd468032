//! The records of a cache. An entry is the same text whoever pushes it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Unusable;
use crate::fetch::Pin;
use crate::store::Digest;

pub const FORMAT: u32 = 1;

/// A file in a cache, named by its digest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

/// Binds a key to the content that it gave. This is the text that is signed.
#[derive(Debug, Serialize, Deserialize)]
pub struct CacheEntry {
    format: u32,
    key: Digest,
    /// The artifact itself, or a step's output as a `.tar.zst`.
    pub blob: Blob,
    /// For a step, the tree that the blob unpacks to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Digest>,
    /// Whether it holds a copy of a file that may not be redistributed.
    pub restricted: bool,
}

impl CacheEntry {
    pub(super) fn new(key: Digest, blob: Blob, tree: Option<Digest>, restricted: bool) -> Self {
        Self { format: FORMAT, key, blob, tree, restricted }
    }

    /// Reads the text that was found under `key`.
    pub(super) fn parse(text: &[u8], key: Digest) -> Result<Self, Unusable> {
        let entry: Self = parse(text)?;
        if entry.key == key { Ok(entry) } else { Err(Unusable::Replayed(entry.key)) }
    }

    pub(super) fn render(&self) -> String {
        render(self)
    }

    /// What one key must always give. A tree's compressed form is no part of that.
    pub fn result(&self) -> Digest {
        self.tree.unwrap_or(self.blob.digest)
    }
}

/// Says which pin a blob is. It needs no signature, because the lockfile has the digest.
pub fn describe_input(pin: &Pin) -> String {
    #[derive(Serialize)]
    struct Input<'a> {
        format: u32,
        file: &'a str,
        blob: Blob,
    }
    render(&Input { format: FORMAT, file: pin.file.as_str(), blob: pin.into() })
}

pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Unusable> {
    check_format(text)?;
    serde_json::from_slice(text).map_err(|_| Unusable::Malformed)
}

pub fn check_format(text: &[u8]) -> Result<(), Unusable> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let Header { format } = serde_json::from_slice(text).map_err(|_| Unusable::Malformed)?;
    if format == FORMAT { Ok(()) } else { Err(Unusable::Format(format)) }
}

pub fn render(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("a record is plain data") + "\n"
}

impl From<&Pin> for Blob {
    fn from(pin: &Pin) -> Self {
        Self { digest: pin.digest, size: pin.size }
    }
}
