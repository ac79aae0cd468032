//! An action's input folder as the protocol has it: a tree of blobs, each named by its hash.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use prost::Message;

use super::protocol::{BlobId, Directory, DirectoryNode, FileNode, SymlinkNode};
use crate::store::{Digest, Entry, Folder, RelativePath};

#[derive(Clone)]
pub enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl Content {
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(Cursor::new(bytes.clone())),
            Self::File(path) => Box::new(fs_err::File::open(path)?),
        })
    }
}

/// Blobs, and the one that leads to all the others.
#[derive(Default)]
pub struct Blobs {
    pub root: BlobId,
    /// What to call them while they are sent.
    pub label: String,
    pub contents: BTreeMap<BlobId, Content>,
}

impl Blobs {
    /// The listing has each file's hash, so no file is read. Times and modes are left to the
    /// worker: some servers ignore them, and some copy each file that has any.
    pub fn of_folder(folder: &Folder) -> Self {
        let mut blobs = Self::default();
        let mut open: BTreeMap<RelativePath, Directory> = BTreeMap::new();
        // Backwards, so that a folder comes after all that it holds.
        for (path, entry) in folder.tree.entries.iter().rev() {
            let name = path.file_name().to_owned();
            let inside = open.remove(path).unwrap_or_default();
            let parent = open.entry(path.parent()).or_default();
            match *entry {
                Entry::Directory => {
                    parent
                        .directories
                        .push(DirectoryNode { name, blob: blobs.add_directory(inside) });
                }
                Entry::File { digest, size, executable } => {
                    let blob = BlobId::new(digest, size);
                    blobs.contents.insert(blob.clone(), Content::File(folder.root.join(path)));
                    parent.files.push(FileNode { name, blob, is_executable: executable });
                }
                Entry::Link { ref target } => {
                    parent.symlinks.push(SymlinkNode { name, target: target.clone() });
                }
            }
        }
        blobs.root = blobs.add_directory(open.remove(&RelativePath::root()).unwrap_or_default());
        blobs
    }

    /// A folder of programs from anywhere on this machine, each under the given name.
    pub fn of_programs(programs: &BTreeMap<String, PathBuf>) -> io::Result<Self> {
        let (mut blobs, mut folder) = (Self::default(), Directory::default());
        for (name, path) in programs {
            let blob = blobs.add_file(path)?;
            folder.files.push(FileNode { name: name.clone(), blob, is_executable: true });
        }
        blobs.root = blobs.add_directory(folder);
        Ok(blobs)
    }

    fn add_file(&mut self, path: &Path) -> io::Result<BlobId> {
        let (digest, size) = Digest::of_file(path)?;
        self.contents.insert(BlobId::new(digest, size), Content::File(path.to_owned()));
        Ok(BlobId::new(digest, size))
    }

    pub fn add_bytes(&mut self, bytes: Vec<u8>) -> BlobId {
        let blob = BlobId::new(Digest::of(&bytes), bytes.len() as u64);
        self.contents.insert(blob.clone(), Content::Bytes(bytes));
        blob
    }

    fn add_directory(&mut self, mut folder: Directory) -> BlobId {
        folder.files.sort_by(|one, other| one.name.cmp(&other.name));
        folder.directories.sort_by(|one, other| one.name.cmp(&other.name));
        folder.symlinks.sort_by(|one, other| one.name.cmp(&other.name));
        self.add_bytes(folder.encode_to_vec())
    }

    /// Adds a folder that holds other sets' roots, and some files of its own.
    pub fn add_top(
        &mut self,
        folders: &BTreeMap<String, Arc<Self>>,
        files: &BTreeMap<String, Vec<u8>>,
    ) -> BlobId {
        let mut top = Directory::default();
        for (name, folder) in folders {
            top.directories.push(DirectoryNode { name: name.clone(), blob: folder.root.clone() });
        }
        for (name, bytes) in files {
            let blob = self.add_bytes(bytes.clone());
            top.files.push(FileNode { name: name.clone(), blob, ..FileNode::default() });
        }
        self.add_directory(top)
    }
}
