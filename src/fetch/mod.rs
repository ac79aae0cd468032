//! From pins to trees in the store: download, verify, unpack.

pub mod address;
mod archive;
mod assemble;
mod compression;
mod conda;
pub mod crates;
pub mod debian;
mod error;
mod git;
mod http;
mod index;
mod members;
mod mirror;
mod noarch;
mod patch;
mod patching;
mod pin;
pub mod python;
mod rewrite;
mod source;
mod submodules;
mod unverified;
mod whole;

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use bytesize::ByteSize;
pub use compression::Compression;
pub use conda::PREFIX as CONDA_PREFIX;
pub use error::Error;
pub use http::{Http, MAX_PAGE_BYTES};
pub use members::WheelMember;
pub use mirror::Mirror;
pub use patching::SkippedPatch;
pub use pin::Pin;
pub use rewrite::mirrored;
pub use source::{Package, PinnedSource};
use url::Url;

pub use crate::http::redact;
use crate::progress;
use crate::recipe::Kind;
use crate::store::{self, Area, Digest, Store, TreeWriter, remove_all};
use crate::threads::locked;

pub const PARALLEL_DOWNLOADS: usize = 8;

pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub http: Http,
    pub mirror: Option<&'a dyn Mirror>,
}

impl<'a> Fetcher<'a> {
    pub fn new(store: &'a Store, offline: bool) -> Self {
        Self { store, http: Http::new(offline), mirror: None }
    }

    /// The pinned file in the store. A copy there that is damaged is fetched again.
    pub fn download(&self, pin: &Pin) -> Result<PathBuf, Error> {
        let place = self.store.path(Area::Downloads, pin.download_key());
        if self.store.has_download(pin.download_key(), pin.digest) {
            return Ok(place);
        }
        let _lock = self.store.lock(pin.download_key())?;
        if self.store.has_download(pin.download_key(), pin.digest) {
            return Ok(place);
        }
        let partial = place.with_extension("part");
        if let Some(mirror) = self.mirror
            && mirror.provide(self.store, pin)?
        {
            remove_all(&partial)?;
            return Ok(place);
        }
        let resumed = partial.is_file();
        if resumed {
            // A kill just before its rename leaves it read-only.
            fs_err::set_permissions(&partial, Permissions::from_mode(0o644))?;
        }
        let mut arrived = self.transfer(pin, &partial)?;
        if resumed && arrived.0 != pin.digest {
            // The part that was kept may be what is wrong.
            remove_all(&partial)?;
            arrived = self.transfer(pin, &partial)?;
        }
        let (found, size) = arrived;
        if found != pin.digest {
            remove_all(&partial)?;
            let (file, expected) = (pin.file.to_string(), pin.digest);
            // An endless answer is cut off, which leaves no hash worth showing.
            return Err(if size > size_limit(pin) {
                Error::Oversized { file, size: pin.size, expected }
            } else {
                Error::WrongHash { file, expected, found }
            });
        }
        self.keep(&partial, pin)?;
        progress::say(
            "Fetched",
            format_args!("{} ({})", pin.label(), ByteSize(size).display().si()),
        );
        Ok(place)
    }

    fn transfer(&self, pin: &Pin, partial: &Path) -> Result<(Digest, u64), Error> {
        let what = pin.file.file_name();
        if let (Kind::Git, Some(url)) = (pin.kind, &pin.url) {
            return self.export(url, pin, partial).map(|(_, digest, size)| (digest, size));
        }
        let own_url = pin.url.as_ref().map(mirrored).transpose()?;
        if own_url.as_ref().is_none_or(|url| url.scheme() != "file") {
            self.http.require_network(what)?;
        }
        let url = match (pin.kind, &own_url) {
            (Kind::Url, Some(url)) => url.clone(),
            (Kind::Git | Kind::Url, _) => {
                return Err(Error::NotFound {
                    what: pin.label(),
                    address: "any URL in the lockfile".to_owned(),
                });
            }
            (Kind::Conda, _) => address::below(&address::conda_channel()?, pin.file.as_str()),
            (Kind::Deb, _) => address::below(&address::debian_mirror()?, pin.file.as_str()),
            (Kind::Wheel | Kind::Sdist, _) => python::locate(&self.http, pin)?,
            (Kind::Crate, _) => crates::locate(&self.http, &pin.name, &pin.version)?.0,
        };
        let arrived = self.http.download(what, &url, partial, Some(pin.size), size_limit(pin))?;
        Ok((arrived.digest, arrived.size))
    }

    /// Downloads a file that has no pin yet, and fills in `draft`'s size and digest.
    /// For a repository, `draft.version` is the revision, and becomes the commit.
    pub fn pin(&self, mut draft: Pin, url: &Url, expected: Option<Digest>) -> Result<Pin, Error> {
        if let Some(digest) = expected {
            draft.digest = digest;
            if self.store.has_download(draft.download_key(), digest) {
                let known = self.store.path(Area::Downloads, draft.download_key());
                return Ok(Pin { size: fs_err::metadata(known)?.len(), ..draft });
            }
        }
        let scratch = self.store.scratch()?;
        let file = scratch.path().join("download");
        if draft.kind == Kind::Git {
            (draft.version, draft.digest, draft.size) = self.export(url, &draft, &file)?;
        } else {
            let url = &mirrored(url)?;
            let arrived =
                self.http.download(draft.file.as_str(), url, &file, None, store::MAX_BYTES)?;
            if expected.is_none()
                && url.scheme() != "file"
                && let Some(cause) = unverified::objection(&arrived, &draft.file, &file)?
            {
                return Err(Error::Suspect { address: redact(url), cause });
            }
            (draft.digest, draft.size) = (arrived.digest, arrived.size);
        }
        if let Some(expected) = expected.filter(|expected| *expected != draft.digest) {
            return Err(Error::WrongHash {
                file: draft.file.to_string(),
                expected,
                found: draft.digest,
            });
        }
        self.keep(&file, &draft)?;
        Ok(draft)
    }

    fn keep(&self, verified: &Path, pin: &Pin) -> Result<(), Error> {
        Ok(self.store.keep_download(verified, pin.download_key(), pin.digest)?)
    }

    pub fn unpack(&self, pin: &Pin) -> Result<Digest, Error> {
        self.store.memoize(pin.package_key(), || {
            let download = self.download(pin)?;
            let mut writer = self.store.writer()?;
            unpack_file(pin, &download, &mut writer)
                .map_err(|cause| Error::unpacking(pin.file.to_string(), cause))?;
            Ok(writer)
        })
    }
}

/// A file somewhat larger than its pin is read to the end, so that its hash can be shown.
fn size_limit(pin: &Pin) -> u64 {
    pin.size.saturating_mul(2).saturating_add(1 << 20)
}

fn unpack_file(pin: &Pin, file: &Path, writer: &mut TreeWriter) -> Result<(), store::Error> {
    match pin.kind {
        Kind::Conda => conda::unpack(file, &pin.file.base(), writer),
        Kind::Wheel => python::unpack_wheel(file, writer),
        Kind::Deb => debian::unpack(file, writer),
        Kind::Sdist | Kind::Crate | Kind::Url | Kind::Git => {
            archive::unpack_any(file, &pin.file.base(), writer)
        }
    }
}

/// Runs work that waits on the network, in order, and starts no more after a failure.
pub fn in_parallel<T: Send, R: Send, E: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    let workers = items.len().min(PARALLEL_DOWNLOADS);
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || locked(&queue).next();
    let worker = || {
        let results = std::iter::from_fn(next).map(|(index, item)| {
            (index, work(item).inspect_err(|_| drop(locked(&queue).by_ref().last())))
        });
        results.collect::<Vec<_>>()
    };
    let results: BTreeMap<usize, Result<R, E>> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..workers).map(|_| scope.spawn(worker)).collect();
        threads
            .into_iter()
            .flat_map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    results.into_values().collect()
}
