//! Garbage collection: decides what goes, and deletes it while no one else uses the store.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::inventory::{Item, Tally};
use super::{Area, Error, Store};

/// With neither limit, only what a root needs is kept.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    pub max_age: Option<Duration>,
    pub max_size: Option<u64>,
}

#[derive(Serialize)]
pub struct Collection {
    pub removed: Vec<PathBuf>,
    /// In bytes, as is `kept`.
    pub freed: u64,
    pub kept: u64,
}

impl Store {
    pub fn collect_garbage(&self, policy: Policy, dry_run: bool) -> Result<Collection, Error> {
        if !dry_run {
            self.take_over()?;
        }
        let (kept, garbage) = divide(self.inventory()?, policy, SystemTime::now());
        let mut tally = Tally::default();
        let kept = kept.iter().map(|item| tally.add(item)).sum();
        let freed = garbage.iter().map(|item| tally.add(item)).sum();
        if !dry_run {
            let members = garbage.iter().flat_map(|item| &item.members);
            let leftovers = [Area::Temporary, Area::Locks, Area::Stamps].map(|it| self.entries(it));
            let leftovers = leftovers.into_iter().collect::<Result<Vec<_>, _>>()?.concat();
            leftovers.iter().chain(members).try_for_each(|path| self.discard(path))?;
        }
        let removed = garbage.into_iter().map(|item| item.path).collect();
        Ok(Collection { removed, freed, kept })
    }
}

/// What stays, and what goes.
fn divide(mut items: Vec<Item>, policy: Policy, now: SystemTime) -> (Vec<Item>, Vec<Item>) {
    // A build that finds its artifact touches nothing else, so using a root uses all that it needs.
    let last_use = |item: &Item| {
        item.keeper.as_ref().map_or(item.last_use, |keeper| keeper.last_use.max(item.last_use))
    };
    items.sort_by_key(|item| Reverse((item.keeper.is_some(), last_use(item), item.last_use)));
    let by_roots = policy.max_age.is_none() && policy.max_size.is_none();
    let mut tally = Tally::default();
    let (mut kept, mut garbage): (Vec<_>, Vec<_>) = items.into_iter().partition(|item| {
        let age = now.duration_since(last_use(item)).unwrap_or_default();
        let stays = (item.keeper.is_some() || !by_roots)
            && policy.max_age.is_none_or(|limit| age < limit)
            && policy.max_size.is_none_or(|limit| tally.bytes + tally.cost(item) <= limit);
        if stays {
            tally.add(item);
        }
        stays
    });
    // A failed step's sandbox cannot be opened without its inputs.
    if garbage.iter().any(|item| item.area == Area::Trees) {
        garbage.extend(kept.extract_if(.., |item| item.area == Area::Failures));
    }
    (kept, garbage)
}

#[cfg(test)]
mod tests {
    use super::super::inventory::Keeper;
    use super::*;

    fn day(number: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_hours(24 * number)
    }

    fn item(name: &str, used: u64, root_used: Option<u64>, files: &[(u64, u64)]) -> Item {
        let keeper =
            |used| Keeper { last_use: day(used), recipe: String::new(), part: String::new() };
        Item {
            area: Area::Trees,
            path: name.into(),
            members: Vec::new(),
            last_use: day(used),
            keeper: root_used.map(keeper),
            files: files.to_vec(),
        }
    }

    fn garbage(policy: Policy) -> Vec<String> {
        let items = vec![
            item("toolchain", 1, Some(9), &[(1, 100)]),
            item("its-package", 0, Some(9), &[(1, 100)]),
            item("old-project", 2, Some(2), &[(2, 50)]),
            item("earlier-build", 8, None, &[(3, 50)]),
        ];
        let garbage = divide(items, policy, day(10)).1;
        garbage.iter().map(|item| item.path.display().to_string()).collect()
    }

    #[test]
    fn without_limits_only_roots_are_kept() {
        assert_eq!(garbage(Policy::default()), ["earlier-build"]);
    }

    #[test]
    fn age_counts_from_the_last_use_of_the_root() {
        let policy = Policy { max_age: Some(Duration::from_hours(24 * 5)), max_size: None };
        assert_eq!(garbage(policy), ["old-project"]);
    }

    #[test]
    fn size_counts_a_shared_file_once_and_spares_roots_longest() {
        let within = |bytes| garbage(Policy { max_age: None, max_size: Some(bytes) });
        assert!(within(200).is_empty());
        assert_eq!(within(199), ["earlier-build"]);
        assert_eq!(within(100), ["old-project", "earlier-build"]);
        assert_eq!(within(0).len(), 4);
    }
}
