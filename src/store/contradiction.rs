//! The keys that a rebuild has shown to give other bytes than they gave before.

use std::collections::BTreeSet;
use std::io;

use serde::{Deserialize, Serialize};

use super::{Area, Digest, Store, read_json};

#[derive(Default, Serialize, Deserialize)]
pub struct Contradiction {
    /// What the key gave, and a rebuild did not.
    contradicted: BTreeSet<Digest>,
    /// What it has given twice since.
    confirmed: Option<Digest>,
}

impl Store {
    pub fn has_contradictions(&self) -> io::Result<bool> {
        Ok(!self.entries(Area::Contradictions)?.is_empty())
    }

    /// If so, its result is taken from no one else: they may have the contradicted one.
    pub fn was_contradicted(&self, key: Digest) -> bool {
        self.path(Area::Contradictions, key).exists()
    }

    /// Whether nothing speaks against passing `result` on as what `key` gives.
    pub fn may_share(&self, key: Digest, result: Digest) -> bool {
        self.contradiction(key).is_none_or(|record| record.confirmed == Some(result))
    }

    pub fn contradict(&self, key: Digest, result: Digest) -> io::Result<()> {
        let mut contradicted = self.contradiction(key).unwrap_or_default().contradicted;
        contradicted.insert(result);
        self.set_contradiction(key, &Contradiction { contradicted, confirmed: None })
    }

    /// What was contradicted stays so, however often it comes again.
    pub fn confirm(&self, key: Digest, result: Digest) -> io::Result<()> {
        let record = self.contradiction(key).filter(|it| !it.contradicted.contains(&result));
        let record = record.map(|record| Contradiction { confirmed: Some(result), ..record });
        record.map_or(Ok(()), |record| self.set_contradiction(key, &record))
    }

    pub(super) fn set_contradiction(&self, key: Digest, record: &Contradiction) -> io::Result<()> {
        self.write_record(&self.path(Area::Contradictions, key), &serde_json::to_vec(record)?)
    }

    /// A damaged record confirms nothing.
    fn contradiction(&self, key: Digest) -> Option<Contradiction> {
        let read = || read_json(&self.path(Area::Contradictions, key)).unwrap_or_default();
        self.was_contradicted(key).then(read)
    }
}
