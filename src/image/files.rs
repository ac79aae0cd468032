//! The files of a layer, or of several layers as a container sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::artifact::Package;
use crate::closure::library_folders;
use crate::store::{self, Digest, Entry, RelativePath, Tree, TreeWriter};
use crate::system::library::Library;

#[derive(Clone)]
enum Content {
    Disk(PathBuf),
    Made(Vec<u8>),
}

#[derive(Clone, Default)]
pub struct Files {
    pub tree: Tree,
    /// The folders in which any user may write, since a tree has no modes.
    pub shared: BTreeSet<RelativePath>,
    /// What they were taken from, for an SBOM.
    pub packages: BTreeSet<Package>,
    contents: BTreeMap<RelativePath, Content>,
}

impl Files {
    /// `source` is read only if the entry is a file.
    pub fn add(&mut self, path: RelativePath, entry: Entry, source: PathBuf) {
        self.insert(path, entry, Some(Content::Disk(source)));
    }

    pub fn add_bytes(&mut self, path: RelativePath, bytes: impl Into<Vec<u8>>) {
        let bytes = bytes.into();
        let (digest, size) = (Digest::of(&bytes), bytes.len() as u64);
        self.insert(
            path,
            Entry::File { digest, size, executable: false },
            Some(Content::Made(bytes)),
        );
    }

    pub fn add_link(&mut self, path: RelativePath, target: impl Into<String>) {
        self.insert(path, Entry::Link { target: target.into() }, None);
    }

    pub fn add_folder(&mut self, path: RelativePath) {
        self.insert(path, Entry::Directory, None);
    }

    pub fn add_shared_folder(&mut self, path: RelativePath) {
        self.shared.insert(path.clone());
        self.add_folder(path);
    }

    fn insert(&mut self, path: RelativePath, entry: Entry, content: Option<Content>) {
        if path.is_root() {
            return;
        }
        if entry != Entry::Directory {
            self.remove_below(&path);
        }
        self.contents.extend(content.map(|content| (path.clone(), content)));
        self.tree.insert(path, entry);
    }

    pub fn remove_below(&mut self, folder: &RelativePath) {
        let inside: Vec<RelativePath> =
            self.tree.below(folder).map(|(path, _)| path.clone()).collect();
        for path in inside {
            self.tree.entries.remove(&path);
        }
    }

    /// Lays `upper` on top, for looking files up. An absolute link becomes a relative one,
    /// which a tree can follow.
    pub fn stack(&mut self, upper: &Self) {
        for (path, entry) in &upper.tree.entries {
            match entry {
                Entry::Link { target } if target.starts_with('/') => {
                    let to_root = RelativePath::root().relative_to(&path.parent());
                    self.add_link(path.clone(), format!("./{to_root}{target}"));
                }
                _ => self.insert(path.clone(), entry.clone(), upper.contents.get(path).cloned()),
            }
        }
    }

    pub fn open(&self, path: &RelativePath) -> io::Result<Box<dyn Read + '_>> {
        Ok(match &self.contents[path] {
            Content::Disk(source) => Box::new(fs_err::File::open(source)?),
            Content::Made(bytes) => Box::new(&bytes[..]),
        })
    }

    /// Files on disk must be the store's, since they are shared and not copied.
    pub fn write(&self, writer: &mut TreeWriter) -> Result<(), store::Error> {
        self.tree.entries.iter().try_for_each(|(path, entry)| match self.contents.get(path) {
            Some(Content::Made(bytes)) if entry.is_file() => writer.add_bytes(path, bytes, false),
            Some(Content::Disk(source)) => writer.add_stored(path, source, entry),
            _ => writer.add_stored(path, Path::new(""), entry),
        })
    }

    /// The regular file that `path` leads to.
    pub fn real_file(&self, path: &RelativePath) -> Option<RelativePath> {
        self.tree.resolve(path).filter(|real| self.tree.get(real).is_some_and(Entry::is_file))
    }

    pub fn library_at(&self, path: &RelativePath) -> Option<Library> {
        match self.contents.get(&self.real_file(path)?)? {
            Content::Disk(source) => Library::open(source),
            Content::Made(_) => None,
        }
    }

    /// The file that the loader takes for `name`, with no help from `ld.so.cache`.
    pub fn find_library(&self, name: &str) -> Option<RelativePath> {
        let paths = library_folders().filter_map(|folder| format!("{folder}/{name}").parse().ok());
        paths.filter_map(|path| self.real_file(&path)).find(|path| self.library_at(path).is_some())
    }

    pub fn library(&self, name: &str) -> Option<Library> {
        self.library_at(&self.find_library(name)?)
    }
}
