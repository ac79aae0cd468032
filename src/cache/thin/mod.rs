//! Thin artifacts: a manifest and its small files, with a reference in place of each other file.
//! A vendor's file stays in its wheel. A large one is a blob, which other artifacts may share.

mod complete;
mod split;

use std::collections::BTreeMap;

pub use complete::Published;
use serde::{Deserialize, Serialize};
pub use split::Split;

use super::Blob;
use crate::fetch::{Pin, WheelMember};
use crate::store::{Digest, RelativePath};

const MANIFEST: &str = "manifest.json";
const REFERENCES: &str = "references.json";
/// The name of a file that is kept as a tree of its own.
const FILE: &str = "file";

/// Where the files are that the thin artifact lacks, by their digests.
#[derive(Serialize, Deserialize)]
struct References {
    format: u32,
    /// Each is the file, compressed by zstd.
    blobs: BTreeMap<Digest, Blob>,
    wheels: Vec<Wheel>,
}

#[derive(Serialize, Deserialize)]
struct Wheel {
    pin: Pin,
    members: BTreeMap<Digest, WheelMember>,
}

/// The place of a file that the thin artifact holds itself.
fn held(digest: Digest) -> RelativePath {
    format!("files/{}", digest.hex()).parse().expect("a digest is a plain name")
}
