//! Takes an artifact apart into a thin one and the blobs that it refers to.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{FILE, MANIFEST, REFERENCES, References, Wheel, held};
use crate::artifact::{Artifact, Verdict};
use crate::cache::entry::{FORMAT, render};
use crate::cache::{Blob, Error};
use crate::fetch::{Fetcher, Pin};
use crate::progress::Task;
use crate::store::{self, Checked, Digest, Entry, RelativePath, Scratch, Store};

/// A smaller file is not worth a request of its own.
const MIN_BLOB_BYTES: u64 = 256 << 10;
/// A blob is compressed once, and downloaded by everyone.
const LEVEL: i32 = 19;

/// The files to upload.
pub struct Split {
    pub(in crate::cache) thin: (PathBuf, Blob),
    pub(in crate::cache) blobs: Vec<(PathBuf, Blob)>,
    /// The compressed size of what stays in wheels.
    pub in_wheels: u64,
    _scratch: Scratch,
}

impl Split {
    /// Whatever has the bytes of a file in one of `wheels` is left out, by whichever way it came.
    pub fn of(archive: &Path, wheels: &[&Pin], fetcher: &Fetcher<'_>) -> Result<Self, Error> {
        let (store, artifact) = (fetcher.store, Artifact::open(archive)?);
        let task = Task::start("Splitting", &artifact.manifest.identity.name);
        let (mut writer, manifest) = (store.writer()?, artifact.manifest.path());
        artifact.unpack(&mut writer)?;
        let (root, mut tree) = (&writer.folder().root, writer.folder().tree.clone());
        let listed = tree.entries.remove(&manifest);
        let is_intact = Verdict::between(&artifact.manifest.tree(), &tree).is_intact();
        let listed = listed.filter(|_| is_intact);
        let listed = listed.ok_or_else(|| store::Error::Damaged(archive.to_owned()))?;

        let mut files = BTreeMap::new();
        for (path, entry) in &tree.entries {
            if let Entry::File { digest, size, .. } = *entry {
                files.insert(digest, (size, root.join(path), entry));
            }
        }
        // An empty file is a copy of nothing.
        let sizes = files.iter().map(|(digest, (size, ..))| (*digest, *size));
        let wheels = refer(wheels, &sizes.filter(|(_, size)| *size > 0).collect(), fetcher)?;
        files.retain(|digest, _| !wheels.iter().any(|wheel| wheel.members.contains_key(digest)));
        let members = wheels.iter().flat_map(|wheel| wheel.members.values());
        let in_wheels = members.map(|member| member.length).sum();

        let large = files.par_iter().filter(|(_, (size, ..))| *size >= MIN_BLOB_BYTES);
        let packed = large.map(|(digest, (_, file, _))| Ok((*digest, pack(store, file, *digest)?)));
        let packed = packed.collect::<Result<BTreeMap<_, _>, store::Error>>()?;

        let mut thin = store.writer()?;
        thin.add_stored(&RelativePath::fixed(MANIFEST), &root.join(&manifest), &listed)?;
        for (digest, (_, file, entry)) in &files {
            if !packed.contains_key(digest) {
                thin.add_stored(&held(*digest), file, entry)?;
            }
        }
        let blobs = packed.iter().map(|(digest, (_, blob))| (*digest, *blob)).collect();
        let references = render(&References { format: FORMAT, blobs, wheels });
        thin.add_bytes(&RelativePath::fixed(REFERENCES), references.as_bytes(), false)?;
        let scratch = store.scratch()?;
        let path = scratch.path().join("thin.tar.zst");
        let (digest, size) = thin.folder().compress_to(&path)?;
        task.finish();
        let (thin, blobs) = ((path, Blob { digest, size }), packed.into_values().collect());
        Ok(Self { thin, blobs, in_wheels, _scratch: scratch })
    }

    pub fn thin(&self) -> Blob {
        self.thin.1
    }

    /// Of the thin artifact and its blobs.
    pub fn size(&self) -> u64 {
        self.thin().size + self.blobs.iter().map(|(_, blob)| blob.size).sum::<u64>()
    }
}

/// A file that several wheels hold, as a licence may be, is taken from the one that gives most.
fn refer(
    pins: &[&Pin],
    files: &BTreeMap<Digest, u64>,
    fetcher: &Fetcher<'_>,
) -> Result<Vec<Wheel>, Error> {
    let wheels = pins
        .par_iter()
        .map(|pin| Ok(Wheel { pin: (*pin).clone(), members: fetcher.find_members(pin, files)? }));
    let mut wheels = wheels.collect::<Result<Vec<_>, Error>>()?;
    wheels.sort_by_key(|wheel| {
        std::cmp::Reverse(wheel.members.values().map(|member| member.length).sum::<u64>())
    });
    let mut unclaimed = files.clone();
    for wheel in &mut wheels {
        wheel.members.retain(|digest, _| unclaimed.remove(digest).is_some());
    }
    wheels.retain(|wheel| !wheel.members.is_empty());
    Ok(wheels)
}

/// One thread and a pinned zstd give every publisher the same blob for the same file.
fn pack(store: &Store, file: &Path, digest: Digest) -> Result<(PathBuf, Blob), store::Error> {
    let name = RelativePath::fixed(FILE);
    let tree = store.memoize(Digest::of_work("packed file", &(digest, LEVEL)), || {
        let mut writer = store.writer()?;
        writer.write_file(&name, false, |packed| {
            let content = Checked::open(file, digest)?;
            Ok::<_, store::Error>(zstd::stream::copy_encode(content, packed, LEVEL)?)
        })?;
        Ok::<_, store::Error>(writer)
    })?;
    match store.folder(tree)?.file(&name) {
        Some((path, &Entry::File { digest, size, .. })) => Ok((path, Blob { digest, size })),
        _ => Err(io::Error::from(io::ErrorKind::NotFound).into()),
    }
}
