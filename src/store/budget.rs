//! The limits on a tree, counted as its entries arrive so that a huge one is refused early.

use std::collections::HashMap;
use std::hash::BuildHasher;

use super::limits::{MAX_BYTES, MAX_ENTRIES, MAX_NAME_BYTES};
use super::{Error, RelativePath};

#[derive(Default)]
pub struct Budget {
    entries: usize,
    bytes: u64,
    name_bytes: usize,
    /// The hash of each path that was counted, and whether it was only implied so far.
    counted: HashMap<u64, bool>,
}

impl Budget {
    /// Counts an entry, and the folders that it implies, in whatever order they come.
    pub fn add_entry(&mut self, path: &RelativePath) -> Result<(), Error> {
        let path = path.as_str();
        if self.counted.insert(self.counted.hasher().hash_one(path), false) != Some(true) {
            self.entries += 1;
            self.add_text(path.len())?;
        }
        for (end, _) in path.rmatch_indices('/') {
            let folder = self.counted.hasher().hash_one(&path[..end]);
            if self.counted.contains_key(&folder) {
                break;
            }
            self.counted.insert(folder, true);
            self.entries += 1;
            self.add_text(end)?;
        }
        if self.entries > MAX_ENTRIES { Err(Error::TooManyEntries) } else { Ok(()) }
    }

    /// Counts a name or a link's target.
    pub fn add_text(&mut self, length: usize) -> Result<(), Error> {
        self.name_bytes += length;
        if self.name_bytes > MAX_NAME_BYTES { Err(Error::TooMuchText) } else { Ok(()) }
    }

    pub fn add_content(&mut self, size: u64) -> Result<(), Error> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_in_no_order_count_their_folders_once() {
        let mut budget = Budget::default();
        for file in 0..260_000 {
            budget.add_entry(&format!("{}/{file}", file % 100).parse().unwrap()).unwrap();
        }
        assert_eq!(budget.entries, 260_100);
    }

    #[test]
    fn a_folder_counts_once_whether_it_is_listed_or_implied() {
        for paths in [
            &["a", "a/b", "a/b/c", "a/d", "ab"][..],
            &["a/b/c", "a/d", "ab"],
            &["a/b/c", "ab", "a/d", "a/b", "a"],
        ] {
            let mut budget = Budget::default();
            for path in paths {
                budget.add_entry(&path.parse().unwrap()).unwrap();
            }
            assert_eq!((budget.entries, budget.name_bytes), (5, 14));
        }
    }
}
