//! Makes a published artifact whole again, from what is at hand, the cache's blobs and wheels.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;

use rayon::prelude::*;

use super::{FILE, MANIFEST, REFERENCES, References, Wheel, held};
use crate::artifact::{Artifact, Manifest};
use crate::cache::entry::parse;
use crate::cache::index::{Refusal, Row, Serial};
use crate::cache::{Blob, Cache, Error, Unusable};
use crate::fetch::{Fetcher, WheelMember, in_parallel};
use crate::store::{self, Area, Digest, Entry, Folder, RelativePath, Store, TreeWriter};

/// A thin artifact that a trusted index names.
pub struct Published {
    pub manifest: Manifest,
    references: References,
    cache: Cache,
    thin: Blob,
    serial: Serial,
}

/// One request, or one wheel's.
enum Download<'a> {
    Blob(Blob, &'a RelativePath, &'a Entry),
    Members(&'a Wheel, Vec<(&'a WheelMember, &'a Entry)>),
}

impl Published {
    pub(in crate::cache) fn open(
        cache: &Cache,
        store: &Store,
        row: &Row,
        serial: Serial,
    ) -> Result<Self, Unusable> {
        let folder = fetch_thin(cache, store, row.thin)?;
        let read = |name| fs_err::read(folder.root.join(name)).map_err(|_| Unusable::Malformed);
        let references = parse(&read(REFERENCES)?)?;
        let manifest = Manifest::parse("the thin artifact", &read(MANIFEST)?[..])
            .map_err(|error| Refusal::Unreadable(error.to_string()))?;
        if !row.describes(&manifest) {
            return Err(Refusal::OtherBytes("the thin artifact is another row's".into()).into());
        }
        let cache = Cache::new(cache.address.clone(), cache.offline);
        Ok(Self { manifest, references, cache, thin: row.thin, serial })
    }

    /// The cache that has it, as it may be shown.
    pub fn source(&self) -> String {
        self.cache.address.to_string()
    }

    /// The bytes that [`Self::complete`] would fetch.
    pub fn download(&self, store: &Store, earlier: Option<&Artifact>) -> u64 {
        let local = files_of(earlier);
        let is_lacking = |entry: &Entry| {
            store.result(key_of(entry)).is_none()
                && digest_of(entry).is_none_or(|digest| !local.contains_key(&digest))
        };
        let sizes = self.downloads(is_lacking).into_iter().map(|download| match download {
            Download::Blob(blob, ..) => blob.size,
            Download::Members(_, members) => members.iter().map(|(it, _)| it.length).sum(),
        });
        sizes.sum()
    }

    /// The folder in the store that holds the whole artifact, unpacked. Each file is held to the
    /// manifest, and one that the store or an `earlier` version has is not fetched again.
    pub fn complete(
        &self,
        fetcher: &Fetcher<'_>,
        earlier: Option<&Artifact>,
    ) -> Result<PathBuf, Error> {
        let store = fetcher.store;
        self.serial.note(store).map_err(|cause| self.cache.refused(cause))?;
        let local = files_of(earlier);
        self.referred().into_par_iter().for_each(|(_, entry)| {
            // A copy that has been changed or removed is merely fetched.
            if store.result(key_of(entry)).is_none()
                && let Some(file) = digest_of(entry).and_then(|digest| local.get(&digest))
                && let Ok(mut file) = fs_err::File::open(file)
            {
                let _ = keep(store, entry, &mut file);
            }
        });
        let downloads = self.downloads(|entry| store.result(key_of(entry)).is_none());
        in_parallel(downloads, |download| self.fetch(fetcher, download))?;
        let whole = self.assemble(store).map_err(|cause| self.cache.refused(cause))?;
        Ok(store.path(Area::Trees, store.commit(whole)?))
    }

    /// The files that the thin artifact lacks, each once.
    fn referred(&self) -> Vec<(&RelativePath, &Entry)> {
        let References { blobs, wheels, .. } = &self.references;
        let is_referred = |digest| {
            blobs.contains_key(&digest) || wheels.iter().any(|it| it.members.contains_key(&digest))
        };
        let (mut seen, files) = (HashSet::new(), self.manifest.files.iter());
        (files.map(|(path, record)| (path, &record.entry)))
            .filter(|(_, entry)| digest_of(entry).is_some_and(is_referred) && seen.insert(*entry))
            .collect()
    }

    fn downloads(&self, is_lacking: impl Fn(&Entry) -> bool + Sync) -> Vec<Download<'_>> {
        // The store may have to hash a file before it vouches for it.
        let lacking: Vec<_> =
            self.referred().into_par_iter().filter(|(_, it)| is_lacking(it)).collect();
        let wheels = self.references.wheels.iter().filter_map(|wheel| {
            let members = lacking.iter().map(|(_, entry)| *entry);
            let members: Vec<_> =
                members.filter_map(|it| Some((wheel.members.get(&digest_of(it)?)?, it))).collect();
            (!members.is_empty()).then_some(Download::Members(wheel, members))
        });
        let blobs = lacking.iter().filter_map(|(path, entry)| {
            Some(Download::Blob(*self.references.blobs.get(&digest_of(entry)?)?, path, entry))
        });
        blobs.chain(wheels).collect()
    }

    fn fetch(&self, fetcher: &Fetcher<'_>, download: Download<'_>) -> Result<(), Error> {
        let store = fetcher.store;
        let outcome = match download {
            Download::Blob(blob, path, entry) => {
                let name = RelativePath::fixed(FILE);
                self.cache.receive(store, path.file_name(), blob, &name).and_then(|packed| {
                    let file = fs_err::File::open(packed.folder().root.join(FILE));
                    let content = file.and_then(zstd::Decoder::new);
                    keep(store, entry, &mut content.map_err(store::Error::from)?)
                })
            }
            Download::Members(wheel, members) => {
                fetcher.fetch_members(&wheel.pin, &members, |it, content| keep(store, it, content))
            }
        };
        outcome.map_err(|cause| self.cache.refused(cause))
    }

    fn assemble(&self, store: &Store) -> Result<TreeWriter, Unusable> {
        let (thin, mut writer) = (fetch_thin(&self.cache, store, self.thin)?, store.writer()?);
        let mut copy = |path: &RelativePath, from: &RelativePath, entry: &Entry| {
            let &Entry::File { size, executable, .. } = entry else {
                return Ok(writer.add_stored(path, &thin.root, entry)?);
            };
            if let Some((file, _)) = thin.file(from) {
                let content = fs_err::File::open(file).map_err(store::Error::from)?;
                writer.add_file(path, content, size, executable)?;
            } else if let Some(tree) = store.result(key_of(entry)) {
                writer.add_stored(path, &store.path(Area::Trees, tree).join(FILE), entry)?;
            }
            require(&writer, path, entry)
        };
        let manifest = RelativePath::fixed(MANIFEST);
        let listed = thin.tree.get(&manifest).ok_or(Unusable::Malformed)?;
        copy(&self.manifest.path(), &manifest, listed)?;
        for (path, entry) in &self.manifest.tree().entries {
            copy(path, &digest_of(entry).map_or_else(RelativePath::root, held), entry)?;
        }
        Ok(writer)
    }
}

fn fetch_thin(cache: &Cache, store: &Store, thin: Blob) -> Result<Folder, Unusable> {
    let tree = store.memoize(Digest::of_work("thin artifact", &thin.digest), || {
        let packed = cache.receive(store, "the thin artifact", thin, &RelativePath::fixed(FILE))?;
        Ok::<_, Unusable>(store.decompress(&packed.folder().root.join(FILE))?)
    })?;
    Ok(store.folder(tree)?)
}

/// Each fetched file is a tree of its own, so that the next release and the next attempt have it.
fn keep(store: &Store, entry: &Entry, content: &mut dyn Read) -> Result<(), Unusable> {
    let (name, executable) =
        (RelativePath::fixed(FILE), matches!(entry, Entry::File { executable: true, .. }));
    let kept = store.memoize(key_of(entry), || {
        let mut writer = store.writer().map_err(store::Error::from)?;
        writer.write_file(&name, executable, |file| {
            file.copy_from(content.take(entry.size() + 1)).map(drop).map_err(store::Error::from)
        })?;
        require(&writer, &name, entry).map(|()| writer)
    });
    kept.map(drop)
}

fn require(writer: &TreeWriter, path: &RelativePath, expected: &Entry) -> Result<(), Unusable> {
    match (writer.folder().tree.get(path), expected) {
        (Some(&Entry::File { digest: found, .. }), &Entry::File { digest: expected, .. })
            if found != expected =>
        {
            Err(Unusable::Corrupt { expected, found })
        }
        (found, _) => found.map(drop).ok_or(Unusable::MissingContent),
    }
}

fn key_of(file: &Entry) -> Digest {
    Digest::of_value("file 1", file)
}

fn digest_of(entry: &Entry) -> Option<Digest> {
    if let Entry::File { digest, .. } = entry { Some(*digest) } else { None }
}

/// Where an unpacked artifact says that it has each content.
fn files_of(artifact: Option<&Artifact>) -> HashMap<Digest, PathBuf> {
    let files = artifact.into_iter().flat_map(|artifact| {
        let files = artifact.manifest.files.iter();
        files.filter_map(|(path, record)| digest_of(&record.entry).zip(artifact.on_disk(path)))
    });
    files.filter(|(_, file)| file.is_file()).collect()
}
