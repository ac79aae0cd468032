//! Puts things into caches: the blob, then the signature, then the entry that makes them count.
//! So a push that is killed, or races another, leaves nothing that a reader would stumble over.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::Serialize;

use super::backend::Record;
use super::entry::describe_input;
use super::{
    Access, Address, Blob, Cache, CacheEntry, Caches, Error, SecretKey, TrustedKey, Unusable,
};
use crate::fetch::Pin;
use crate::progress;
use crate::store::{self, Area, Digest, IfPresent, Scratch, Store, Tree};
use crate::threads::locked;

/// What a key gave.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    File(&'a Path, Blob),
    /// A tree in the store.
    Tree(Digest),
}

impl Content<'_> {
    pub fn result(self) -> Digest {
        match self {
            Self::File(_, blob) => blob.digest,
            Self::Tree(tree) => tree,
        }
    }
}

#[derive(Default, Serialize)]
pub struct Pushed {
    /// What a cache lacked.
    pub stored: Vec<String>,
    /// What may not be redistributed.
    pub withheld: Vec<String>,
    /// The size of the content that was uploaded.
    pub bytes: u64,
}

pub struct Publisher<'a> {
    caches: &'a Caches,
    is_private: bool,
    pushed: Mutex<Pushed>,
}

impl<'a> Publisher<'a> {
    /// Pushes to each of the caches that can be written.
    pub fn new(caches: &'a Caches, is_private: bool) -> Result<Self, Error> {
        let publisher = Self { caches, is_private, pushed: Mutex::default() };
        match publisher.targets().count() {
            0 => Err(Error::usage(
                "there is no cache to write to: HTTP caches are read-only",
                "add a --cache that is a folder, s3://BUCKET/PREFIX or oci://REGISTRY/REPOSITORY",
            )),
            2.. if is_private => Err(Error::usage(
                "--private does not say which of the caches it is about",
                "push to the private cache with a command of its own",
            )),
            _ => {
                for cache in publisher.targets() {
                    cache.access.get_or_init(|| Access::Push);
                    if let Address::Folder(root) = &cache.address {
                        let made = store::create_folders(root);
                        made.map_err(|error| cache.cannot_push("anything", error.into()))?;
                    }
                }
                Ok(publisher)
            }
        }
    }

    pub(super) fn targets(&self) -> impl Iterator<Item = &'a Cache> + use<'a> {
        self.caches.members.iter().filter(|cache| cache.address.is_writable())
    }

    pub(super) fn trusted(&self) -> &[TrustedKey] {
        &self.caches.trusted
    }

    /// Whether something may be pushed. If not, it is noted as withheld.
    pub fn admits(&self, what: &str, restricted: bool) -> bool {
        let withheld = restricted && !self.is_private;
        if withheld {
            locked(&self.pushed).withheld.push(what.to_owned());
        }
        !withheld
    }

    /// `download` is called only if a cache lacks the file.
    pub fn push_input<E: From<Error>>(
        &self,
        pin: &Pin,
        download: impl Fn() -> Result<PathBuf, E>,
    ) -> Result<(), E> {
        let (what, blob, text) = (pin.label(), Blob::from(pin), describe_input(pin));
        let record = Record::Input { download_key: pin.download_key() };
        for cache in self.targets() {
            let failed = |fault| cache.cannot_push(&what, fault);
            let has_blob = cache.holds(blob).map_err(failed)?;
            if !has_blob {
                self.upload(cache, blob, &download()?).map_err(failed)?;
            }
            let found = cache.request(|backend| backend.read(record)).map_err(failed)?;
            if !has_blob || found.is_none_or(|found| found != text.as_bytes()) {
                let written = cache
                    .request(|backend| backend.write(record, &text, &[blob], IfPresent::Replace));
                written.map_err(failed)?;
                self.note(&what, cache);
            }
        }
        Ok(())
    }

    pub fn push_result(
        &self,
        store: &Store,
        signer: &SecretKey,
        what: &str,
        key: Digest,
        content: Content<'_>,
        restricted: bool,
    ) -> Result<(), Error> {
        let record = Record::Entry { key };
        for cache in self.targets() {
            let failed = |fault| cache.cannot_push(what, fault);
            let earlier = self.earlier_entry(cache, what, key, content)?;
            if let Some(text) = &earlier
                && cache.is_complete(text, key, signer).map_err(failed)?
            {
                continue;
            }
            let scratch = store.scratch()?;
            let (file, blob, tree) = match content {
                Content::File(path, blob) => (path.to_owned(), blob, None),
                Content::Tree(tree) => {
                    pack(store, tree, &scratch).map(|(file, blob)| (file, blob, Some(tree)))?
                }
            };
            if !cache.holds(blob).map_err(failed)? {
                self.upload(cache, blob, &file).map_err(failed)?;
            }
            let text = CacheEntry::new(key, blob, tree, restricted).render();
            let if_present = if earlier.is_some() { IfPresent::Replace } else { IfPresent::Keep };
            cache.write_signed(signer, what, record, &text, &[blob], if_present)?;
            // Another machine may have pushed the key meanwhile.
            self.earlier_entry(cache, what, key, content)?;
            self.note(what, cache);
        }
        Ok(())
    }

    /// The text under `key`, which may be replaced. One that stands for another result is an error.
    fn earlier_entry(
        &self,
        cache: &Cache,
        what: &str,
        key: Digest,
        ours: Content<'_>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let failed = |fault| cache.cannot_push(what, fault);
        let record = Record::Entry { key };
        let text = cache.request(|backend| backend.read(record)).map_err(failed)?;
        let entry = text.as_ref().and_then(|text| Some((text, CacheEntry::parse(text, key).ok()?)));
        let Some((signed, theirs)) = entry.filter(|(_, theirs)| theirs.result() != ours.result())
        else {
            return Ok(text);
        };
        // An entry that no one known has signed, and that has no content, is merely damaged.
        if !cache.is_signed(signed, &self.caches.trusted).map_err(failed)?
            && !cache.request(|backend| backend.has(theirs.blob)).map_err(failed)?
        {
            return Ok(text);
        }
        Err(Error::Conflict {
            what: what.to_owned(),
            key,
            ours: ours.result(),
            theirs: theirs.result(),
            cache: cache.address.to_string(),
            entry: cache.place_of(record),
        })
    }

    /// Damage in this store must not spread, so the file is checked first.
    pub(super) fn upload(&self, cache: &Cache, blob: Blob, file: &Path) -> Result<(), Unusable> {
        if Digest::of_file(file).map_err(store::Error::from)? != (blob.digest, blob.size) {
            return Err(store::Error::Damaged(file.to_owned()).into());
        }
        cache.request(|backend| backend.upload(blob, file))?;
        locked(&self.pushed).bytes += blob.size;
        Ok(())
    }

    fn note(&self, what: &str, cache: &Cache) {
        progress::say("Pushed", format_args!("{what} to {}", cache.address));
        locked(&self.pushed).stored.push(what.to_owned());
    }

    pub fn finish(self) -> Pushed {
        let mut pushed = std::mem::take(&mut *locked(&self.pushed));
        for names in [&mut pushed.stored, &mut pushed.withheld] {
            names.sort();
            names.dedup();
        }
        if !pushed.withheld.is_empty() {
            let names = pushed.withheld.join(", ");
            progress::say(
                "Withheld",
                format_args!("what only a --private cache may hold: {names}"),
            );
        }
        pushed
    }
}

impl Cache {
    /// The signature goes first, so that no reader finds the text without it.
    pub(super) fn write_signed(
        &self,
        signer: &SecretKey,
        what: &str,
        record: Record<'_>,
        text: &str,
        names: &[Blob],
        if_present: IfPresent,
    ) -> Result<(), Error> {
        let signature = signer.sign(text.as_bytes(), &format!("bundle cache {}", record.path()))?;
        let beside = Record::Signature { text: Digest::of(text), signer: &signer.public.id() };
        let written = self.request(|backend| {
            backend.write(beside, &signature, &[], IfPresent::Replace)?;
            backend.write(record, text, names, if_present)
        });
        written.map_err(|cause| self.cannot_push(what, cause))
    }

    /// As its storage shows it.
    pub(super) fn place_of(&self, record: Record<'_>) -> String {
        match self.address {
            Address::Oci(_) => format!("the tag {}", record.tag()),
            _ => record.path(),
        }
    }

    pub(super) fn holds(&self, blob: Blob) -> Result<bool, Unusable> {
        let arrived_wrong = locked(&self.damaged).contains(&blob.digest);
        Ok(!arrived_wrong && self.request(|backend| backend.has(blob))?)
    }

    pub(super) fn is_signed(&self, text: &[u8], keys: &[TrustedKey]) -> Result<bool, Unusable> {
        match self.check_signature(text, keys) {
            Err(Unusable::Untrusted | Unusable::BadSignature) => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// Whether a reader who trusts `signer` alone could use the entry.
    fn is_complete(&self, text: &[u8], key: Digest, signer: &SecretKey) -> Result<bool, Unusable> {
        let Ok(entry) = CacheEntry::parse(text, key) else { return Ok(false) };
        Ok(self.is_signed(text, std::slice::from_ref(&signer.public))? && self.holds(entry.blob)?)
    }

    pub(super) fn cannot_push(&self, what: &str, fault: Unusable) -> Error {
        match fault {
            Unusable::Store(error) => error.into(),
            fault => Error::Push {
                what: what.to_owned(),
                cache: self.address.to_string(),
                cause: fault.to_string(),
            },
        }
    }
}

fn pack(store: &Store, tree: Digest, scratch: &Scratch) -> Result<(PathBuf, Blob), store::Error> {
    let folder = store.folder(tree)?;
    if Tree::scan(&folder.root)? != folder.tree || folder.tree.digest() != tree {
        return Err(store::Error::Damaged(store.path(Area::Trees, tree)));
    }
    let path = scratch.path().join("tree.tar.zst");
    let (digest, size) = folder.compress_to(&path)?;
    Ok((path, Blob { digest, size }))
}
