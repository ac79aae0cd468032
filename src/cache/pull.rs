//! Takes things from caches. Nothing is used before its signature and its digest have been checked.

use std::io::{Cursor, ErrorKind, Read, Write};

use bytesize::ByteSize;

use super::backend::Record;
use super::entry::check_format;
use super::{Blob, Cache, CacheEntry, Caches, TrustedKey, Unusable};
use crate::fetch::{Mirror, Pin};
use crate::progress;
use crate::store::{self, BUFFER_SIZE, Digest, RelativePath, Store, TreeWriter};
use crate::threads::locked;

/// The name of a blob in the temporary tree that receives it.
const BLOB: &str = "blob";

impl Caches {
    /// The first trusted entry for `key`. Its content is not fetched.
    pub fn find(&self, what: &str, key: Digest) -> Result<Option<CacheEntry>, store::Error> {
        self.first(what, |cache| cache.entry(key, &self.trusted))
    }

    /// A tree that holds the file for `key` as `name`.
    pub fn pull_file(
        &self,
        store: &Store,
        key: Digest,
        name: &RelativePath,
    ) -> Result<Option<TreeWriter>, store::Error> {
        self.first(name.as_str(), |cache| {
            let entry = cache.entry(key, &self.trusted)?;
            entry.map(|entry| cache.receive(store, name.as_str(), entry.blob, name)).transpose()
        })
    }

    pub fn pull_tree(
        &self,
        store: &Store,
        what: &str,
        key: Digest,
    ) -> Result<Option<TreeWriter>, store::Error> {
        self.first(what, |cache| {
            let Some(entry) = cache.entry(key, &self.trusted)? else { return Ok(None) };
            let packed = cache.receive(store, what, entry.blob, &RelativePath::fixed(BLOB))?;
            let writer = store.decompress(&packed.folder().root.join(BLOB))?;
            let (expected, found) = (entry.result(), writer.folder().tree.digest());
            if found == expected {
                Ok(Some(writer))
            } else {
                Err(Unusable::Corrupt { expected, found })
            }
        })
    }

    /// Asks each cache in turn. A cache's fault is a warning, and the next one is asked.
    pub(super) fn first<T>(
        &self,
        what: &str,
        ask: impl Fn(&Cache) -> Result<Option<T>, Unusable>,
    ) -> Result<Option<T>, store::Error> {
        for cache in self.members.iter().filter(|cache| cache.is_down.get().is_none()) {
            let warning = match ask(cache) {
                Ok(Some(found)) => return Ok(Some(found)),
                Ok(None) => continue,
                Err(Unusable::Store(error)) => return Err(error),
                Err(fault @ (Unusable::Unreachable(_) | Unusable::Interrupted(_))) => {
                    // Downloads run side by side, and another may have found this out first.
                    if cache.is_down.set(()).is_err() {
                        continue;
                    }
                    format!("cannot use the cache {}: {fault}", cache.address)
                }
                Err(fault) => format!("not taking {what} from {}: {fault}", cache.address),
            };
            let mut faults = locked(&self.faults);
            if !faults.contains(&warning) {
                progress::warn(&warning);
                faults.push(warning);
            }
        }
        Ok(None)
    }
}

impl Mirror for Caches {
    fn provide(&self, store: &Store, pin: &Pin) -> Result<bool, store::Error> {
        let (what, download_key) = (pin.label(), pin.download_key());
        let found = self.first(&what, |cache| {
            let Some(text) =
                cache.request(|backend| backend.read(Record::Input { download_key }))?
            else {
                return Ok(None);
            };
            check_format(&text)?;
            cache.receive(store, &what, pin.into(), &RelativePath::fixed(BLOB)).map(Some)
        })?;
        let Some(writer) = found else { return Ok(false) };
        store.keep_download(&writer.folder().root.join(BLOB), download_key, pin.digest)?;
        Ok(true)
    }
}

impl Cache {
    fn entry(&self, key: Digest, trusted: &[TrustedKey]) -> Result<Option<CacheEntry>, Unusable> {
        let Some(text) = self.request(|backend| backend.read(Record::Entry { key }))? else {
            return Ok(None);
        };
        let entry = CacheEntry::parse(&text, key)?;
        self.check_signature(&text, trusted)?;
        Ok(Some(entry))
    }

    pub(super) fn check_signature(
        &self,
        text: &[u8],
        trusted: &[TrustedKey],
    ) -> Result<(), Unusable> {
        let mut fault = Unusable::Untrusted;
        for key in trusted {
            let record = Record::Signature { text: Digest::of(text), signer: &key.id() };
            match self.request(|backend| backend.read(record))? {
                Some(signature) if key.has_signed_file(Cursor::new(text), &signature) => {
                    return Ok(());
                }
                Some(_) => fault = Unusable::BadSignature,
                None => {}
            }
        }
        Err(fault)
    }

    /// As [`Self::download`], and says so.
    pub(super) fn receive(
        &self,
        store: &Store,
        what: &str,
        blob: Blob,
        name: &RelativePath,
    ) -> Result<TreeWriter, Unusable> {
        let (writer, size) = (self.download(store, what, blob, name)?, ByteSize(blob.size));
        progress::say("Fetched", format!("{what} ({}) from {}", size.display().si(), self.address));
        Ok(writer)
    }

    /// Streams a blob into a new tree, which hashes it on the way.
    pub(super) fn download(
        &self,
        store: &Store,
        what: &str,
        blob: Blob,
        name: &RelativePath,
    ) -> Result<TreeWriter, Unusable> {
        let received = self.request(|backend| {
            let body = backend.open(blob.digest)?.ok_or(Unusable::MissingContent)?;
            let bar = progress::transfer(what, Some(blob.size));
            let mut writer = store.writer().map_err(store::Error::from)?;
            writer.write_file(name, false, |file| copy(bar.wrap_read(body), file, blob.size))?;
            match writer.folder().tree.get(name) {
                Some(&store::Entry::File { digest: found, .. }) if found != blob.digest => {
                    Err(Unusable::Corrupt { expected: blob.digest, found })
                }
                _ => Ok(writer),
            }
        });
        received.inspect_err(|_| locked(&self.damaged).extend([blob.digest]))
    }
}

/// Keeps the cache's faults apart from the disk's, and stops reading an endless answer.
fn copy(body: impl Read, file: &mut impl Write, size: u64) -> Result<(), Unusable> {
    let mut body = body.take(size.saturating_add(1));
    let mut buffer = vec![0; BUFFER_SIZE];
    loop {
        match body.read(&mut buffer) {
            Ok(0) if body.limit() == 1 => return Ok(()),
            Ok(0) => return Err(Unusable::WrongLength(size)),
            Ok(count) => file.write_all(&buffer[..count]).map_err(store::Error::from)?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(Unusable::Interrupted(error)),
        }
    }
}
