//! The listing of a tree: names, bytes, the executable bit and link targets, and nothing else.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{
    Budget, Digest, Error, Found, InvalidPath, MAX_TEXT_BYTES, RelativePath, follow_links,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Entry {
    Directory,
    File { digest: Digest, size: u64, executable: bool },
    Link { target: String },
}

impl Entry {
    /// Describes and hashes what is at `path`, without following a link.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let metadata = fs_err::symlink_metadata(path)?;
        if metadata.is_dir() {
            Ok(Self::Directory)
        } else if metadata.is_symlink() {
            Ok(Self::Link { target: link_text(&fs_err::read_link(path)?)? })
        } else if metadata.is_file() {
            let (digest, size) = Digest::of_file(path)?;
            let executable = is_executable(metadata.permissions().mode());
            Ok(Self::File { digest, size, executable })
        } else {
            Err(Error::SpecialFile(path.display().to_string()))
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            Self::Directory | Self::Link { .. } => 0,
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File { .. })
    }
}

/// Only the owner's bit counts, because a umask may clear the others.
pub fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

pub fn link_text(target: &Path) -> Result<String, InvalidPath> {
    let text = target.to_str().map(str::to_owned);
    text.ok_or_else(|| InvalidPath::NotText(target.display().to_string()))
}

/// Every entry but the root, in byte order, so a folder comes before what it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tree {
    pub entries: BTreeMap<RelativePath, Entry>,
}

impl Tree {
    /// Lists and hashes a folder on disk.
    pub fn scan(root: &Path) -> Result<Self, Error> {
        Self::scan_where(root, |_| true)
    }

    /// Like [`Tree::scan`], leaving out each path that `keep` refuses, with all below it.
    pub fn scan_where(root: &Path, keep: impl Fn(&Path) -> bool) -> Result<Self, Error> {
        // Names the path when it is missing or is no folder, which the walk would accept.
        fs_err::read_dir(root)?;
        let (mut paths, mut budget) = (Vec::new(), Budget::default());
        let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
        for found in walk.filter_entry(|found| keep(found.path())) {
            let found = found?;
            let path = RelativePath::from_path(found.relative_path())?;
            budget.add_entry(&path)?;
            budget.add_content(found.metadata()?.len())?;
            paths.push(path);
        }
        let entries = paths
            .into_par_iter()
            .map(|path| Entry::read(&root.join(&path)).map(|entry| (path, entry)))
            .collect::<Result<_, _>>()?;
        Ok(Self { entries })
    }

    pub fn digest(&self) -> Digest {
        Digest::of_value("tree 1", self)
    }

    pub fn get(&self, path: &RelativePath) -> Option<&Entry> {
        if path.is_root() { Some(&Entry::Directory) } else { self.entries.get(path) }
    }

    /// Adds an entry and the folders above it.
    pub fn insert(&mut self, path: RelativePath, entry: Entry) {
        let mut folder = path.parent();
        while self.get(&folder).is_none() {
            self.entries.insert(folder.clone(), Entry::Directory);
            folder = folder.parent();
        }
        self.entries.insert(path, entry);
    }

    /// Everything inside `folder`, at any depth.
    pub fn below(
        &self,
        folder: &RelativePath,
    ) -> impl Iterator<Item = (&RelativePath, &Entry)> + use<'_> {
        let prefix = if folder.is_root() { String::new() } else { format!("{folder}/") };
        let from = (Bound::Included(prefix.as_str()), Bound::Unbounded);
        self.entries
            .range::<str, _>(from)
            .take_while(move |(path, _)| path.as_str().starts_with(&prefix))
    }

    /// Follows every link in `path`. `None` if a link loops or leaves the tree.
    /// The result need not exist.
    pub fn resolve(&self, path: &RelativePath) -> Option<RelativePath> {
        follow_links(&RelativePath::root(), path.as_str(), |place| match self.get(place) {
            Some(Entry::Link { target }) => Some(Found::Link(target)),
            _ => Some(Found::Folder),
        })
    }

    /// The deepest folder on the way to `path`, and what it holds, for a message.
    pub fn list_near(&self, path: &RelativePath) -> (RelativePath, String) {
        const SHOWN: usize = 40;
        let is_folder =
            |real: &RelativePath| real.is_root() || self.get(real) == Some(&Entry::Directory);
        let mut nearest = path.clone();
        let real = loop {
            match self.resolve(&nearest).filter(is_folder) {
                Some(real) => break real,
                None => nearest = nearest.parent(),
            }
        };
        let children = self.below(&real).filter(|(path, _)| path.parent() == real);
        let slash = |entry: &Entry| if *entry == Entry::Directory { "/" } else { "" };
        let mut names: Vec<_> =
            children.map(|(path, it)| format!("{}{}", path.file_name(), slash(it))).collect();
        if names.len() > SHOWN {
            names.splice(SHOWN.., [format!("and {} more", names.len() - SHOWN)]);
        }
        (nearest, if names.is_empty() { "nothing".to_owned() } else { names.join(", ") })
    }

    pub fn size(&self) -> u64 {
        self.entries.values().map(Entry::size).sum()
    }
}

/// A listing, and the folder on disk that it describes.
#[derive(Clone, Debug)]
pub struct Folder {
    pub root: PathBuf,
    pub tree: Tree,
}

impl Folder {
    /// Where the regular file that `path` leads to is on disk. Links are followed in the
    /// listing, so one that points out of the tree never reaches a file of the host.
    pub fn file(&self, path: &RelativePath) -> Option<(PathBuf, &Entry)> {
        let real = self.tree.resolve(path)?;
        let entry = self.tree.get(&real).filter(|entry| entry.is_file())?;
        Some((self.root.join(real), entry))
    }

    /// The text of the regular file that `path` leads to, if there is one.
    pub fn text(&self, path: &RelativePath) -> Result<Option<String>, Error> {
        let Some((file, entry)) = self.file(path) else { return Ok(None) };
        if entry.size() > MAX_TEXT_BYTES {
            return Err(Error::TextTooLong(path.clone()));
        }
        Ok(Some(fs_err::read_to_string(file)?))
    }
}
