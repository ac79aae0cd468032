//! What each result was made from, so that whatever stems from a bad one can go with it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Area, Digest, Store, name_of, read_json, remove_all};

const EXTENSION: &str = "lineage";

#[derive(Default, Serialize, Deserialize)]
pub struct Lineage {
    /// The keys of results and downloads.
    pub inputs: BTreeSet<Digest>,
    /// Whether a build farm made it, or anything that it stems from.
    pub from_farm: bool,
}

impl Lineage {
    pub(super) fn is_at(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == EXTENSION)
    }
}

impl Store {
    /// Empty for a download, and for what came from a cache.
    pub fn lineage(&self, key: Digest) -> Lineage {
        read_json(&self.lineage_path(key)).unwrap_or_default()
    }

    pub fn set_lineage(&self, key: Digest, lineage: &Lineage) -> io::Result<()> {
        self.write_record(&self.lineage_path(key), &serde_json::to_vec(lineage)?)
    }

    /// Forgets the results of `keys`, and all that was made from them. Returns how many it forgot.
    /// Their trees stay until `gc`, since another command may be reading them.
    pub fn forget(&self, keys: impl IntoIterator<Item = Digest>) -> io::Result<usize> {
        let mut users: BTreeMap<Digest, Vec<Digest>> = BTreeMap::new();
        let records = self.entries(Area::Results)?;
        for key in
            records.iter().filter(|path| Lineage::is_at(path)).filter_map(|path| name_of(path))
        {
            self.lineage(key).inputs.iter().for_each(|it| users.entry(*it).or_default().push(key));
        }
        let (mut pending, mut stemming) = (Vec::from_iter(keys), BTreeSet::new());
        while let Some(key) = pending.pop() {
            pending.extend(users.remove(&key).unwrap_or_default());
            stemming.insert(key);
        }
        let results = stemming.iter().map(|key| self.path(Area::Results, *key));
        let results: Vec<PathBuf> = results.filter(|path| path.exists()).collect();
        results.iter().try_for_each(|path| remove_all(path))?;
        // Last, so that a kill leaves the way to all that has yet to go.
        stemming.iter().try_for_each(|key| remove_all(&self.lineage_path(*key)))?;
        super::sync_folder(&self.area(Area::Results))?;
        Ok(results.len())
    }

    fn lineage_path(&self, key: Digest) -> PathBuf {
        self.path(Area::Results, key).with_extension(EXTENSION)
    }
}
