//! Roots: what a build or a fetch used, which is what `gc` keeps.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Area, Digest, Error, Store, remove_all};

#[derive(Serialize, Deserialize)]
pub struct Root {
    pub format: u32,
    /// The recipe's name.
    pub recipe: String,
    /// The recipe's file, unless it is shipped. The root lasts as long as the file does.
    pub file: Option<String>,
    /// The keys of results and downloads, under a description such as `source gcc`.
    pub parts: BTreeMap<String, BTreeSet<Digest>>,
    /// The artifact's key, once it is built.
    pub artifact: Option<Digest>,
    /// A digest of each thing that the artifact's key covers, to tell later which one changed.
    pub inputs: BTreeMap<String, Digest>,
}

impl Root {
    pub const FORMAT: u32 = 1;

    pub(super) fn read(path: &Path) -> Result<Self, Error> {
        let root = serde_json::from_slice::<Self>(&fs_err::read(path)?).ok();
        root.filter(|root| root.format == Self::FORMAT)
            .ok_or_else(|| Error::Damaged(path.to_owned()))
    }

    pub(super) fn is_live(&self) -> bool {
        self.file.as_ref().is_none_or(|file| Path::new(file).try_exists().unwrap_or(true))
    }
}

impl Store {
    pub fn root(&self, name: Digest) -> Option<Root> {
        Root::read(&self.path(Area::Roots, name)).ok()
    }

    /// The artifact's key in a root, without the time that reading its parts takes.
    pub fn rooted_artifact(&self, name: Digest) -> Option<Digest> {
        #[derive(Deserialize)]
        struct Brief {
            format: u32,
            artifact: Option<Digest>,
        }
        let text = fs_err::read(self.path(Area::Roots, name)).ok()?;
        let Brief { format, artifact } = serde_json::from_slice(&text).ok()?;
        artifact.filter(|_| format == Root::FORMAT)
    }

    /// The readable roots, the one last used first.
    pub fn roots(&self) -> io::Result<impl Iterator<Item = Root>> {
        let mut paths: Vec<PathBuf> = self.entries(Area::Roots)?;
        paths.sort_by_cached_key(|path| path.metadata().and_then(|found| found.modified()).ok());
        Ok(paths.into_iter().rev().filter_map(|path| Root::read(&path).ok()))
    }

    pub fn set_root(&self, name: Digest, root: &Root) -> io::Result<()> {
        unless_read_only(
            self.write_record(&self.path(Area::Roots, name), &serde_json::to_vec(root)?),
        )
    }

    pub fn touch_root(&self, name: Digest) -> io::Result<()> {
        let record = fs_err::File::open(self.path(Area::Roots, name))?;
        unless_read_only(record.set_modified(SystemTime::now()))
    }

    pub fn remove_root(&self, name: Digest) -> io::Result<()> {
        unless_read_only(remove_all(&self.path(Area::Roots, name)))
    }
}

/// A read-only store keeps no account of its use, and still serves what it has.
pub(super) fn unless_read_only(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| match error.kind() {
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => Ok(()),
        _ => Err(error),
    })
}
