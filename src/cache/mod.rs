//! Shared caches: artifacts and step outputs under signed keys, inputs under their pins, and
//! thin artifacts in a signed index.

mod address;
mod backend;
mod entry;
mod error;
mod folder;
mod index;
mod keys;
mod oci;
mod pull;
mod push;
pub mod registry;
mod s3;
mod thin;
mod web;

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock};
use std::{fmt, io};

pub use address::Address;
use backend::Backend;
pub use entry::{Blob, CacheEntry};
pub use error::Error;
use error::Unusable;
pub use index::{Indexer, Lookup, Passed, Row, Wanted};
pub use keys::{KeyFiles, SecretKey, TrustedKey, generate_keys};
pub use push::{Content, Publisher, Pushed};
use registry::Access;
pub use thin::{Published, Split};

use crate::http::Attempts;
use crate::recipe::list;
use crate::store::Digest;
use crate::threads::locked;

/// The caches of one command, in the order in which they are asked.
#[derive(Default)]
pub struct Caches {
    members: Vec<Cache>,
    trusted: Vec<TrustedKey>,
    /// Every warning so far.
    faults: Mutex<Vec<String>>,
}

impl Caches {
    /// Touches neither the disk nor the network.
    pub fn new(addresses: Vec<Address>, trusted: Vec<TrustedKey>, offline: bool) -> Self {
        let members = addresses.into_iter().map(|address| Cache::new(address, offline)).collect();
        Self { members, trusted, faults: Mutex::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// For `--require-cache`, after a lookup that gave nothing.
    pub fn missed(&self, what: String) -> Error {
        let faults = locked(&self.faults).join("; ");
        let cause = if faults.is_empty() { "no cache has an entry for it" } else { &faults };
        Error::Missed { what, cause: cause.to_owned() }
    }
}

impl fmt::Display for Caches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        list(self.members.iter().map(|cache| &cache.address)).fmt(f)
    }
}

struct Cache {
    address: Address,
    offline: bool,
    /// Made on first use, since a build that the store answers must not pay for a client.
    backend: OnceLock<io::Result<Box<dyn Backend>>>,
    /// Set before the first request, if there will be a push.
    access: OnceLock<Access>,
    /// Set when it could not be reached, so that it costs one wait and one warning.
    is_down: OnceLock<()>,
    /// Blobs that arrived wrong, which a push replaces.
    damaged: Mutex<BTreeSet<Digest>>,
}

impl Cache {
    fn new(address: Address, offline: bool) -> Self {
        let (backend, access, is_down, damaged) = Default::default();
        Self { address, offline, backend, access, is_down, damaged }
    }

    /// Repeats a request whose failure is retryable.
    fn request<T, E: Into<Unusable>>(
        &self,
        mut attempt: impl FnMut(&dyn Backend) -> Result<T, E>,
    ) -> Result<T, Unusable> {
        let is_remote = !matches!(self.address, Address::Folder(_));
        if self.offline && is_remote {
            return Err(io::Error::other("--offline forbids reaching it").into());
        }
        let connect = || self.address.connect(*self.access.get_or_init(|| Access::Pull));
        let backend = self.backend.get_or_init(connect).as_ref();
        let backend = backend.map_err(|error| io::Error::other(error.to_string()))?;
        let mut attempts = Attempts::new();
        loop {
            match attempt(backend.as_ref()).map_err(Into::into) {
                Err(Unusable::Unreachable(error)) => attempts.failed(&self.address, error)?,
                Err(Unusable::Interrupted(error)) => {
                    attempts.failed(&self.address, error).map_err(Unusable::Interrupted)?;
                }
                outcome => return outcome,
            }
        }
    }
}
