//! Finds the store's entries whose bytes are not what their names say, and removes them.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::contradiction::Contradiction;
use super::soundness::download_fault;
use super::{Area, Digest, Error, Lineage, Root, Store, name_of, read_digest, read_json};

#[derive(Serialize)]
pub struct Damage {
    #[serde(skip)]
    area: Area,
    pub path: PathBuf,
    pub fault: String,
}

impl Store {
    /// How many entries were checked, and the damaged ones. What a killed process leaves, such as
    /// a listing without its tree, is never used and so is no damage. `is_readable` judges the
    /// entries of [`Area::Pins`] and [`Area::Failures`], whose formats are not the store's.
    pub fn verify(
        &self,
        is_readable: impl Fn(Area, &Path) -> bool,
    ) -> Result<(usize, Vec<Damage>), Error> {
        let mut hashed = HashSet::new();
        let (mut checked, mut damaged) = (0, Vec::new());
        for area in [Area::Trees, Area::Downloads, Area::Results, Area::Roots, Area::Failures]
            .into_iter()
            .chain(Area::LASTING)
        {
            for path in self.records(area)? {
                let unless =
                    |is_sound: bool| (!is_sound).then(|| "the record is unreadable".to_owned());
                let fault = match (area, name_of(&path).filter(|_| path.extension().is_none())) {
                    (Area::Trees, Some(name)) => self.check_tree(name, &mut hashed),
                    (Area::Downloads, Some(name)) => download_fault(
                        &path,
                        read_digest(&path.with_extension("digest")).unwrap_or(name),
                    ),
                    (Area::Results, Some(_)) => unless(read_digest(&path).is_some()),
                    (Area::Results, None) if Lineage::is_at(&path) => {
                        unless(read_json::<Lineage>(&path).is_some())
                    }
                    (Area::Roots, Some(_)) => unless(Root::read(&path).is_ok()),
                    (Area::Serials, _) => unless(read_json::<u64>(&path).is_some()),
                    (Area::Contradictions, Some(_)) => {
                        unless(read_json::<Contradiction>(&path).is_some())
                    }
                    (Area::Pins, Some(_)) | (Area::Failures, _) => unless(is_readable(area, &path)),
                    _ => continue,
                };
                checked += 1;
                // A running build may have just replaced a root.
                if let Some(fault) = fault.filter(|_| path.symlink_metadata().is_ok()) {
                    damaged.push(Damage { area, path, fault });
                }
            }
        }
        Ok((checked, damaged))
    }

    /// Removes the damaged entries, and forgets all that was made from them: no one knows since when
    /// they have been damaged. Returns how many results it forgot.
    pub fn repair(&self, damaged: &[Damage]) -> Result<usize, Error> {
        if damaged.is_empty() {
            return Ok(0);
        }
        self.take_over()?;
        let names = |area| {
            damaged.iter().filter(move |it| it.area == area).filter_map(|it| name_of(&it.path))
        };
        let trees: BTreeSet<Digest> = names(Area::Trees).collect();
        let mut results = self.entries(Area::Results)?;
        results.retain(|path| read_digest(path).is_some_and(|tree| trees.contains(&tree)));
        // One whose lineage is lost may stem from anything.
        let unknown = damaged.iter().map(|it| &it.path).filter(|path| Lineage::is_at(path));
        let keys = results.iter().chain(unknown).filter_map(|path| name_of(path));
        let forgotten = self.forget(keys.chain(names(Area::Downloads)))?;
        // The key stays contradicted.
        names(Area::Contradictions)
            .try_for_each(|key| self.set_contradiction(key, &Contradiction::default()))?;
        for Damage { path, .. } in damaged.iter().filter(|it| it.area != Area::Contradictions) {
            self.discard(path)?;
        }
        Ok(forgotten)
    }

    /// `hashed` has the inodes that were found whole, since trees share most of their files.
    fn check_tree(&self, name: Digest, hashed: &mut HashSet<u64>) -> Option<String> {
        let mut read = Vec::new();
        let fault = self.tree_fault(name, &mut |found| {
            read.push(found.ino());
            !hashed.contains(&found.ino())
        });
        if fault.is_none() {
            hashed.extend(read);
        }
        fault.or_else(|| {
            Some(format!("`{}` has changed", self.folder(name).ok()?.wrongly_executable()?))
        })
    }
}
