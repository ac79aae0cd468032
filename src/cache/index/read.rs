//! Looks an artifact up. Nothing is taken from an index that is unsigned, expired or rolled back.

use std::cell::{Cell, RefCell};
use std::time::SystemTime;

use super::{Index, Refusal, Row, Wanted};
use crate::cache::backend::Record;
use crate::cache::entry::parse;
use crate::cache::{Cache, Caches, Error, Published, TrustedKey, Unusable};
use crate::progress;
use crate::store::{self, Area, Digest, RelativePath, Store};

const ROWS: &str = "rows";

pub enum Lookup {
    Found(Box<Published>),
    /// A cache has an index without it, or could not be asked.
    NotYet,
    NoIndex,
}

/// How far one index has got.
#[derive(Clone, Copy)]
pub struct Serial {
    /// The index may be copied to another address, and an address may get another index.
    records: [Digest; 2],
    number: u64,
}

impl Serial {
    /// Refuses one that is lower than the highest that this store has seen.
    pub fn note(self, store: &Store) -> Result<(), Unusable> {
        let _lock = store.lock(Digest::of("serials")).map_err(store::Error::from)?;
        let records = self.records.map(|key| store.path(Area::Serials, key));
        let seen = |record| fs_err::read_to_string(record).ok()?.parse::<u64>().ok();
        if let Some(seen) = records.iter().filter_map(seen).find(|seen| *seen > self.number) {
            return Err(Refusal::Older { found: self.number, seen }.into());
        }
        for record in records.iter().filter(|record| seen(record) != Some(self.number)) {
            let written = store.write_record(record, self.number.to_string().as_bytes());
            written.map_err(store::Error::from)?;
        }
        Ok(())
    }
}

impl Caches {
    /// The first of `wanted` in the first index that has any. A refused index is an error, unless
    /// another serves.
    pub fn look_up(&self, store: &Store, wanted: &[Wanted]) -> Result<Lookup, Error> {
        let (refusal, without) = (RefCell::new(None), Cell::new(0));
        let found = self.first("its index", |cache| {
            let found = cache.index(store, &self.trusted).and_then(|index| {
                without.set(without.get() + usize::from(index.is_none()));
                index.map_or(Ok(None), |(index, rows)| cache.row(store, &index, rows, wanted))
            });
            found.or_else(|cause| match cause {
                Unusable::Unreachable(_) | Unusable::Interrupted(_) | Unusable::Store(_) => {
                    Err(cause)
                }
                cause => {
                    refusal.borrow_mut().get_or_insert(cache.refused(cause));
                    Ok(None)
                }
            })
        })?;
        match (found, refusal.take()) {
            (Some(published), refusal) => {
                refusal.into_iter().for_each(progress::warn);
                Ok(Lookup::Found(published.into()))
            }
            (None, Some(refusal)) => Err(refusal),
            (None, None) if without.get() == self.members.len() => Ok(Lookup::NoIndex),
            (None, None) => Ok(Lookup::NotYet),
        }
    }
}

impl Cache {
    /// Signed by a trusted key, but of any age.
    pub(super) fn index(
        &self,
        store: &Store,
        trusted: &[TrustedKey],
    ) -> Result<Option<(Index, Vec<Row>)>, Unusable> {
        let Some(text) = self.request(|backend| backend.read(Record::Index))? else {
            return Ok(None);
        };
        let index: Index = parse(&text)?;
        self.check_signature(&text, trusted)?;
        let rows = self.download(store, "the index", index.rows, &RelativePath::fixed(ROWS))?;
        let rows = fs_err::read(rows.folder().root.join(ROWS)).map_err(store::Error::from)?;
        Ok(Some((index, serde_json::from_slice(&rows).map_err(|_| Unusable::Malformed)?)))
    }

    fn row(
        &self,
        store: &Store,
        index: &Index,
        mut rows: Vec<Row>,
        wanted: &[Wanted],
    ) -> Result<Option<Published>, Unusable> {
        if index.expires <= SystemTime::now() {
            return Err(Refusal::Expired(index.expires).into());
        }
        let records = [Digest::of_value("index 1", &index.id), self.address.digest()];
        let serial = Serial { records, number: index.reached() };
        serial.note(store)?;
        rows.retain(|row| store.may_share(row.key, row.digest));
        let row = wanted.iter().find_map(|wanted| wanted.choose(&rows));
        row.map(|row| Published::open(self, store, row, serial)).transpose()
    }

    /// For what went wrong with the index, or with something that it names.
    pub(in crate::cache) fn refused(&self, cause: Unusable) -> Error {
        let cache = self.address.to_string();
        let refusal = match cause {
            Unusable::Store(error) => return error.into(),
            Unusable::Fetch(error) => return error.into(),
            Unusable::Unreachable(_) | Unusable::Interrupted(_) => {
                return Error::Unreachable { cache, cause: cause.to_string() };
            }
            Unusable::Index(refusal) => refusal,
            Unusable::Untrusted | Unusable::BadSignature => Refusal::Unsigned,
            Unusable::Malformed | Unusable::Replayed(_) => Refusal::Unreadable("damaged".into()),
            Unusable::Format(format) => Refusal::Unreadable(format!("it has format {format}")),
            Unusable::MissingContent => Refusal::OtherBytes("a file is missing".into()),
            Unusable::Corrupt { .. } | Unusable::WrongLength(_) => {
                Refusal::OtherBytes(cause.to_string())
            }
        };
        let remedy =
            format!("nothing was changed; {}; with --cache '', it is built here", refusal.remedy());
        Error::Refused { cache, refusal, remedy }
    }
}
