//! Takes stock of the store: what is in it, who needs it, and how much of the disk it holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Area, Digest, Error, Root, Store, name_of, read_digest, read_json};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// Files that stay or go together.
#[derive(Clone, Debug)]
pub struct Item {
    pub area: Area,
    pub path: PathBuf,
    /// Everything to delete, in an order in which a kill leaves nothing wrong.
    pub(super) members: Vec<PathBuf>,
    pub(super) last_use: SystemTime,
    pub keeper: Option<Keeper>,
    /// The inode and the size of each file. Trees share files through hard links.
    pub(super) files: Vec<(u64, u64)>,
}

/// The root that last used an item.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Keeper {
    pub(super) last_use: SystemTime,
    pub recipe: String,
    pub part: String,
}

/// Adds up space, counting each file once.
#[derive(Default)]
pub struct Tally {
    counted: HashSet<u64>,
    pub bytes: u64,
}

impl Tally {
    /// What `item` holds beyond the items counted so far.
    pub fn cost(&self, item: &Item) -> u64 {
        let new = item.files.iter().filter(|(inode, _)| !self.counted.contains(inode));
        new.map(|(_, size)| size).sum()
    }

    /// Counts `item`, and returns its cost.
    pub fn add(&mut self, item: &Item) -> u64 {
        let cost = self.cost(item);
        self.counted.extend(item.files.iter().map(|(inode, _)| inode));
        self.bytes += cost;
        cost
    }
}

impl Item {
    fn new(area: Area, path: PathBuf, members: Vec<PathBuf>, keeper: Option<Keeper>) -> Self {
        // A running build may move a file away, and a failed step may leave one unreadable.
        let found = members.iter().flat_map(walkdir::WalkDir::new).flatten();
        let files: BTreeMap<u64, u64> = (found
            .filter_map(|file| file.path().symlink_metadata().ok()))
        .map(|file| (file.ino(), file.blocks() * BLOCK_BYTES))
        .collect();
        let last_use = members.iter().map(|member| modified(member)).max();
        let last_use = last_use.unwrap_or(SystemTime::UNIX_EPOCH);
        Self { area, path, members, last_use, keeper, files: files.into_iter().collect() }
    }

    fn single(area: Area, path: PathBuf, keeper: Option<Keeper>) -> Self {
        Self::new(area, path.clone(), vec![path], keeper)
    }
}

fn modified(path: &Path) -> SystemTime {
    path.symlink_metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}

type Keepers = HashMap<Digest, Keeper>;

impl Store {
    /// All but the locks, the stamps, the work in progress, and what could not be made again.
    pub fn inventory(&self) -> Result<Vec<Item>, Error> {
        let (mut items, keepers) = self.root_items()?;
        items.extend(self.tree_items(&keepers)?);
        let mut downloads: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for file in self.entries(Area::Downloads)? {
            downloads.entry(file.with_extension("")).or_default().push(file);
        }
        items.extend(downloads.into_iter().map(|(path, members)| {
            let keeper = keeper_of(&path, &keepers).cloned();
            Item::new(Area::Downloads, path, members, keeper)
        }));
        for area in [Area::Logs, Area::Failures] {
            items.extend(self.records(area)?.into_iter().map(|run| Item::single(area, run, None)));
        }
        Ok(items)
    }

    fn root_items(&self) -> Result<(Vec<Item>, Keepers), Error> {
        let mut paths = self.entries(Area::Roots)?;
        paths.sort_by_cached_key(|path| modified(path));
        let (mut items, mut keepers) = (Vec::new(), Keepers::new());
        for path in paths {
            let root = match Root::read(&path) {
                Ok(root) => root,
                // A build has just finished, and replaced it.
                Err(_) if !path.exists() => continue,
                // A power cut took its text, whereas a later release's is whole.
                Err(Error::Damaged(_)) if read_json::<serde_json::Value>(&path).is_none() => {
                    items.push(Item::single(Area::Roots, path, None));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let last_use = modified(&path);
            let keeper = |part: &str| Keeper {
                last_use,
                recipe: root.recipe.clone(),
                part: part.to_owned(),
            };
            let is_live = root.is_live();
            for (part, keys) in root.parts.iter().filter(|_| is_live) {
                keepers.extend(keys.iter().map(|key| (*key, keeper(part))));
            }
            items.push(Item::single(Area::Roots, path, is_live.then(|| keeper("records"))));
        }
        Ok((items, keepers))
    }

    /// Each tree with its listing and the results that name it, whichever of them are there.
    fn tree_items(&self, keepers: &Keepers) -> Result<Vec<Item>, Error> {
        let mut results: BTreeMap<Digest, Vec<PathBuf>> = BTreeMap::new();
        let mut items = Vec::new();
        for area in [Area::Trees, Area::Listings, Area::Results] {
            for path in self.entries(area)? {
                let is_result = area == Area::Results;
                // A result's lineage stays or goes with it.
                let result = path.with_extension("");
                match if is_result { read_digest(&result) } else { name_of(&path) } {
                    Some(tree) => {
                        results.entry(tree).or_default().extend(is_result.then_some(path));
                    }
                    None => items.push(Item::single(area, path, None)),
                }
            }
        }
        items.extend(results.into_iter().map(|(tree, mut members)| {
            let keeper =
                members.iter().filter_map(|result| keeper_of(result, keepers)).max().cloned();
            let path = self.path(Area::Trees, tree);
            members.extend([path.clone(), self.path(Area::Listings, tree)]);
            Item::new(Area::Trees, path, members, keeper)
        }));
        Ok(items)
    }
}

fn keeper_of<'a>(path: &Path, keepers: &'a Keepers) -> Option<&'a Keeper> {
    keepers.get(&name_of(path)?)
}
