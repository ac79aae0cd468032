//! Adds to an index. Registries have no conditional write, so each row is first a signed record of
//! its own. Whoever has written the index lists those again, until it finds none that the index
//! lacks. So the last to write leaves them all in it, however many publish at once.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::{Index, Row, Wanted};
use crate::cache::backend::Record;
use crate::cache::entry::{FORMAT, parse, render};
use crate::cache::{Blob, Cache, Error, Publisher, SecretKey, Split, Unusable};
use crate::progress;
use crate::store::{self, Digest, IfPresent, Store};

/// Each round but the first answers another publisher's write.
const MAX_ROUNDS: usize = 32;
/// A schedule may run every hour, and each renewal leaves a signature behind.
const RENEW_AFTER: Duration = Duration::from_hours(24);

/// Writes the index of each cache that can be written.
pub struct Indexer<'a> {
    pub publisher: &'a Publisher<'a>,
    pub store: &'a Store,
    pub signer: &'a SecretKey,
    pub valid_for: Duration,
}

#[derive(Serialize, Deserialize)]
struct RowRecord {
    format: u32,
    row: Row,
}

impl Indexer<'_> {
    /// A row that another revision of the recipe made counts for nothing.
    pub fn lacks(&self, wanted: &Wanted, revision: Digest) -> Result<bool, Error> {
        for cache in self.publisher.targets() {
            let rows = self.read(cache)?.map(|(_, rows)| rows).unwrap_or_default();
            if wanted.choose(&rows).is_none_or(|row| row.revision != Some(revision)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Puts off the expiry, and takes in any row whose publisher was stopped half way.
    pub fn renew(&self) -> Result<(), Error> {
        self.publisher.targets().try_for_each(|cache| self.merge(cache, None))
    }

    /// The blobs, then the row, then the index that makes them count.
    pub fn add(&self, what: &str, row: &Row, split: &Split) -> Result<(), Error> {
        for cache in self.publisher.targets() {
            let failed = |cause| cache.cannot_push(what, cause);
            let (index, rows) = self.read(cache)?.unzip();
            if let Some(other) = rows.iter().flatten().find(|other| other.key == row.key)
                && other.digest != row.digest
            {
                return Err(Error::Conflict {
                    what: what.to_owned(),
                    key: row.key,
                    ours: row.digest,
                    theirs: other.digest,
                    cache: cache.address.to_string(),
                    entry: [Record::Row(&name_of(other)), Record::Index]
                        .map(|record| cache.place_of(record))
                        .join(" and "),
                });
            }
            let files = || split.blobs.iter().chain([&split.thin]);
            for (file, blob) in files() {
                if !cache.holds(*blob).map_err(failed)? {
                    self.publisher.upload(cache, *blob, file).map_err(failed)?;
                }
            }
            let serial = milliseconds().max(index.map_or(0, |index| index.reached() + 1));
            let record = RowRecord { format: FORMAT, row: Row { serial, ..row.clone() } };
            let blobs: Vec<Blob> = files().map(|(_, blob)| *blob).collect();
            let place = name_of(&record.row);
            self.sign(cache, what, Record::Row(&place), &render(&record), &blobs)?;
            self.merge(cache, Some(&record.row))?;
            progress::say("Published", format_args!("{what} in {}", cache.address));
        }
        Ok(())
    }

    /// What no trusted key has signed is never signed anew.
    fn read(&self, cache: &Cache) -> Result<Option<(Index, Vec<Row>)>, Error> {
        cache.index(self.store, self.publisher.trusted()).map_err(|cause| {
            match cache.refused(cause) {
                Error::Refused { cache: address, refusal, .. } => {
                    let remedy = format!(
                        "if an earlier key of yours signed it, add that with --trust; if it is damaged, delete {}, and it is made afresh from the signed rows",
                        cache.place_of(Record::Index)
                    );
                    Error::Refused { cache: address, refusal, remedy }
                }
                other => other,
            }
        })
    }

    fn merge(&self, cache: &Cache, own: Option<&Row>) -> Result<(), Error> {
        let failed = |cause| cache.cannot_push("the index", cause);
        for round in 0..MAX_ROUNDS {
            let (index, rows) = self.read(cache)?.unzip();
            let mut rows: BTreeMap<Digest, Row> =
                rows.into_iter().flatten().map(|row| (row.slot(), row)).collect();
            let mut names = cache.request(|backend| backend.list_rows()).map_err(failed)?;
            // A listing may lag behind a write.
            names.extend(own.map(name_of));
            let has_grown = self.take_in(cache, names, &mut rows).map_err(failed)?;
            let expires = SystemTime::now() + self.valid_for;
            let is_due = |index: &Index| {
                let is_aging = index.expires + RENEW_AFTER.min(self.valid_for / 2) < expires;
                let own_key = std::slice::from_ref(&self.signer.public);
                round == 0 && (is_aging || cache.index(self.store, own_key).is_err())
            };
            if !has_grown && !index.as_ref().is_some_and(is_due) {
                return Ok(());
            }
            let serial = rows.values().map(|row| row.serial).max().unwrap_or_default();
            let rows: Vec<Row> = rows.into_values().collect();
            let rows = self.upload_rows(cache, &rows).map_err(failed)?;
            let id = index.map_or_else(milliseconds, |index| index.id);
            let text = render(&Index { format: FORMAT, id, serial, expires, rows });
            self.sign(cache, "the index", Record::Index, &text, &[rows])?;
        }
        Err(failed(std::io::Error::other("what is written there does not stay").into()))
    }

    /// Reads the named rows that are newer than those in `rows`. Says whether there were any.
    fn take_in(
        &self,
        cache: &Cache,
        mut names: Vec<String>,
        rows: &mut BTreeMap<Digest, Row>,
    ) -> Result<bool, Unusable> {
        let mut has_grown = false;
        names.sort();
        for name in names.iter().rev() {
            let Some((slot, serial)) = parse_name(name) else { continue };
            if rows.get(&slot).is_some_and(|known| known.serial >= serial) {
                continue;
            }
            let text = cache.request(|backend| backend.read(Record::Row(name)))?;
            let text = text.unwrap_or_default();
            if let Ok(RowRecord { row, .. }) = parse(&text)
                && name_of(&row) == *name
                && cache.is_signed(&text, self.publisher.trusted())?
            {
                rows.insert(slot, row);
                has_grown = true;
            }
        }
        Ok(has_grown)
    }

    fn upload_rows(&self, cache: &Cache, rows: &[Row]) -> Result<Blob, Unusable> {
        let (text, scratch) = (render(&rows), self.store.scratch().map_err(store::Error::from)?);
        let (file, size) = (scratch.path().join("rows"), text.len() as u64);
        fs_err::write(&file, &text).map_err(store::Error::from)?;
        let blob = Blob { digest: Digest::of(&text), size };
        self.publisher.upload(cache, blob, &file).map(|()| blob)
    }

    fn sign(
        &self,
        cache: &Cache,
        what: &str,
        record: Record<'_>,
        text: &str,
        names: &[Blob],
    ) -> Result<(), Error> {
        cache.write_signed(self.signer, what, record, text, names, IfPresent::Replace)
    }
}

fn name_of(row: &Row) -> String {
    format!("{}-{}", row.slot().hex(), row.serial)
}

fn parse_name(name: &str) -> Option<(Digest, u64)> {
    let (slot, serial) = name.split_once('-')?;
    slot.parse().ok().zip(serial.parse().ok())
}

fn milliseconds() -> u64 {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    now.as_millis().try_into().unwrap_or_default()
}
