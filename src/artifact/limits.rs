//! The limits on an artifact, counted before any of its files is read.

use super::Error;
use super::manifest::MAX_BYTES;
use crate::closure::Node;
use crate::store::{Budget, RelativePath};

/// The least that the manifest spends on a file, and on a folder or link, beside their names.
const FILE_RECORD_BYTES: usize = 170;
const OTHER_RECORD_BYTES: usize = 40;

#[derive(Default)]
pub struct SizeLimits {
    tree: Budget,
    manifest_bytes: usize,
}

impl SizeLimits {
    /// Refuses what no release could unpack or read.
    pub fn count(&mut self, path: &RelativePath, node: &Node) -> Result<(), Error> {
        self.tree.add_entry(path)?;
        self.manifest_bytes += path.as_str().len();
        self.manifest_bytes += match node {
            Node::Directory => OTHER_RECORD_BYTES,
            Node::Link(target) => OTHER_RECORD_BYTES + target.len(),
            Node::File(placed) => {
                self.tree.add_content(fs_err::metadata(&placed.source)?.len())?;
                FILE_RECORD_BYTES + placed.origin.as_ref().map_or(0, |it| it.to_string().len())
            }
        };
        if self.manifest_bytes > MAX_BYTES { Err(Error::ManifestTooLarge) } else { Ok(()) }
    }
}
