//! Reads an artifact's `.tar.zst` without unpacking it.

use std::io::{self, Read};
use std::path::Path;

use super::Error;
use crate::fetch::Compression;
use crate::store::{self, Digest, Entry, Member, RelativePath, Tree, read_tar};

/// Ends a walk through an archive.
enum Stop<T> {
    Found(T),
    Failed(store::Error),
}

impl<T> From<store::Error> for Stop<T> {
    fn from(error: store::Error) -> Self {
        Self::Failed(error)
    }
}

pub fn damaged(artifact: &str, cause: &store::Error) -> Error {
    Error::Damaged { artifact: artifact.to_owned(), cause: cause.to_string() }
}

pub fn decompress(archive: &Path) -> io::Result<Box<dyn Read>> {
    Compression::Zstd.decoder(fs_err::File::open(archive)?)
}

/// The first answer that `look` gives for one of the archive's regular files.
pub fn search<T>(
    archive: &Path,
    label: &str,
    mut look: impl FnMut(&RelativePath, &mut dyn Read) -> Option<T>,
) -> Result<Option<T>, Error> {
    let outcome = read_tar(decompress(archive)?, |path, member| match member {
        Member::File { content, .. } => {
            look(&path, content).map_or(Ok(()), |found| Err(Stop::Found(found)))
        }
        _ => Ok(()),
    });
    match outcome {
        Ok(()) => Ok(None),
        Err(Stop::Found(found)) => Ok(Some(found)),
        Err(Stop::Failed(error)) => Err(damaged(label, &error)),
    }
}

pub fn scan_archive(archive: &Path) -> Result<Tree, store::Error> {
    let mut tree = Tree::default();
    read_tar(decompress(archive)?, |path, member| {
        let entry = match member {
            Member::Directory => Entry::Directory,
            Member::Link { target } => Entry::Link { target },
            Member::File { content, executable, .. } => {
                let (digest, size) = Digest::of_reader(content)?;
                Entry::File { digest, size, executable }
            }
            Member::HardLink { existing } => {
                (tree.get(&existing).filter(|entry| entry.is_file()).cloned()).ok_or_else(|| {
                    store::Error::BadHardLink { path: path.clone(), target: existing }
                })?
            }
        };
        if !path.is_root() {
            tree.insert(path, entry);
        }
        Ok::<_, store::Error>(())
    })?;
    Ok(tree)
}
