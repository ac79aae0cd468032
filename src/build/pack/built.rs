//! An artifact in the store, and the files beside it.

use std::path::PathBuf;

use serde::Serialize;

use super::provenance;
use crate::build::{Error, Origin, Target};
use crate::store::{self, Digest, EPOCH, Entry, Store};

#[derive(Clone, Serialize)]
pub struct Built {
    pub path: PathBuf,
    pub key: Digest,
    pub epoch: u32,
    pub digest: Digest,
    pub size: u64,
    pub from: Origin,
    /// The `.sha256` file.
    pub checksum: PathBuf,
    #[serde(skip)]
    pub checksum_digest: Digest,
    /// The in-toto statement.
    pub provenance: PathBuf,
    #[serde(skip)]
    pub provenance_digest: Digest,
}

impl Built {
    /// `tree` is the target's result.
    pub(in crate::build) fn open(
        store: &Store,
        target: &Target<'_>,
        tree: Digest,
        from: Origin,
    ) -> Result<Self, Error> {
        let (folder, key, epoch) = (store.folder(tree)?, target.key, EPOCH);
        let file = |extension: &str| {
            let name = format!("{}{extension}", target.file_name());
            let path = folder.root.join(&name);
            let has = |size| fs_err::metadata(&path).is_ok_and(|found| found.len() == size);
            match folder.tree.entries.get(name.as_str()) {
                Some(&Entry::File { digest, size, .. }) if has(size) => Ok((path, digest, size)),
                _ => Err(store::Error::Damaged(path)),
            }
        };
        let (path, digest, size) = file("")?;
        let (checksum, checksum_digest, _) = file(provenance::EXTENSIONS[0])?;
        let (provenance, provenance_digest, _) = file(provenance::EXTENSIONS[1])?;
        Ok(Self {
            path,
            key,
            epoch,
            digest,
            size,
            from,
            checksum,
            checksum_digest,
            provenance,
            provenance_digest,
        })
    }
}
