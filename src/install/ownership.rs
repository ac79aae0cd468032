//! Which files in a prefix are ours: those that `install` wrote and nobody has changed since.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::disk::exists;
use super::installation::Installation;
use super::placement::Placement;
use crate::artifact::{
    Artifact, MANIFEST_FILE, METADATA_FOLDER, Manifest, UNNAMED, is_runtime_cache,
};
use crate::progress::some_of;
use crate::store::{Entry, RelativePath};
use crate::system::Fault;

impl Installation {
    /// For a file outside the home. `kept` are the placements of the history.
    pub fn owns(&self, path: &RelativePath, kept: &[Placement]) -> bool {
        self.receipt.files.contains(path)
            && Entry::read(&self.prefix.join(path))
                .is_ok_and(|found| kept.iter().any(|one| one.beside.get(path) == Some(&found)))
    }

    /// Refuses if replacing `home` and the files `beside` it would lose a file of someone else's.
    pub fn require_ownership<'a>(
        &self,
        home: &RelativePath,
        beside: impl Iterator<Item = &'a RelativePath>,
    ) -> Result<(), Fault> {
        let (kept, folder) = (self.placements(), self.prefix.join(home));
        let mut foreign: Vec<PathBuf> = beside
            .filter(|path| exists(&self.prefix.join(path)) && !self.owns(path, &kept))
            .map(|path| self.prefix.join(path))
            .collect();
        let is_ours = !kept.is_empty()
            && folder.symlink_metadata().is_ok_and(|found| found.is_dir())
            && (!exists(&folder.join(MANIFEST_FILE)) || self.live().is_some());
        if is_ours {
            foreign.extend(foreign_files(&folder, &kept));
        } else if exists(&folder) {
            foreign.insert(0, folder);
        }
        if foreign.is_empty() {
            return Ok(());
        }
        let shown: Vec<_> = foreign.iter().map(|path| path.display()).collect();
        Err(Fault::new(
            format!(
                "`bundle install` did not put these here, or they have changed since: {}",
                some_of(&shown)
            ),
            "nothing was changed; move them away, and run the command again",
        ))
    }

    /// Trees that were packed with no name all have the same one, so only what they hold can tell
    /// an upgrade from other software.
    pub fn require_same_software(&self, new: &Manifest) -> Result<(), Fault> {
        let is_unnamed = new.identity.name == UNNAMED && new.identity.key.is_none();
        let last = self.receipt.versions.last().filter(|_| is_unnamed);
        let Some(old) = last.and_then(|last| Artifact::open(&self.kept(last.id)).ok()) else {
            return Ok(());
        };
        let (old, new) = (main_files(&old.manifest), main_files(new));
        if old.is_empty() || !old.is_disjoint(&new) {
            return Ok(());
        }
        Err(Fault::new(
            format!(
                "the artifact has no name, and would replace another that it has nothing in \
                 common with: {}",
                some_of(&Vec::from_iter(old))
            ),
            format!(
                "nothing was changed; pack it again with `--name NAME`, or first run \
                 `bundle uninstall {UNNAMED}`"
            ),
        ))
    }
}

/// What is in `home` that no kept version has there. What cannot be read is not known to be ours.
fn foreign_files(home: &Path, kept: &[Placement]) -> Vec<PathBuf> {
    let is_ours = |path: &Path| {
        let Ok(listed) = RelativePath::from_path(path) else { return false };
        let entries: Vec<_> = kept.iter().filter_map(|one| one.inside.get(&listed)).collect();
        listed.as_str() == MANIFEST_FILE
            || is_runtime_cache(&listed)
            || (!entries.is_empty()
                && Entry::read(&home.join(path)).is_ok_and(|found| entries.contains(&&found)))
    };
    let found: Vec<_> = walkdir::WalkDir::new(home).min_depth(1).into_iter().collect();
    let foreign = found.into_par_iter().filter_map(|found| match found {
        Ok(found) => (!is_ours(found.relative_path())).then(|| found.into_path()),
        Err(error) => Some(error.path().unwrap_or(home).to_owned()),
    });
    foreign.collect()
}

/// An artifact's programs; failing those, the libraries that nothing in it loads; else its files.
fn main_files(manifest: &Manifest) -> BTreeSet<RelativePath> {
    let files = || {
        let files = manifest.files.iter().filter(|(_, record)| record.entry != Entry::Directory);
        files.map(|(path, _)| path).filter(|path| path.components().next() != Some(METADATA_FOLDER))
    };
    let programs = files().filter(|path| matches!(path.parent().file_name(), "bin" | "sbin"));
    let kinds = [programs.cloned().collect(), manifest.roots.clone(), files().cloned().collect()];
    kinds.into_iter().find(|kind| !kind.is_empty()).unwrap_or_default()
}
