//! What can go wrong with a shared cache or a key.

use std::io;
use std::path::PathBuf;

use super::index::Refusal;
use crate::store::{self, Digest, from_io_error};
use crate::usage::Usage;
use crate::{artifact, fetch};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Usage(#[from] Usage),

    #[error("{} exists already", .0.display())]
    #[diagnostic(help("a key is never overwritten; name another folder"))]
    KeyExists(PathBuf),

    #[error("cannot make the key or its signature: {0}")]
    Minisign(#[from] minisign::PError),

    #[error("--require-cache forbids building {what}: {cause}")]
    #[diagnostic(help(
        "push it from a machine that builds it, check --cache and --trust, or leave out --require-cache"
    ))]
    Missed { what: String, cause: String },

    #[error("cannot push {what} to {cache}: {cause}")]
    #[diagnostic(help(
        "check the address and the credentials; it is still in the store, so pushing again builds nothing"
    ))]
    Push { what: String, cache: String, cause: String },

    #[error(
        "reproducibility fault: {what} has two results for the key {key}\n  this store has {ours}\n   the cache has {theirs}"
    )]
    #[diagnostic(help(
        "nothing was replaced. `bundle build --rebuild` shows whether the recipe is at fault; to replace the cache's result, delete {entry} from {cache}"
    ))]
    Conflict {
        what: String,
        key: Digest,
        ours: Digest,
        theirs: Digest,
        cache: String,
        entry: String,
    },

    #[error("{0} holds a copy of a file that may not be redistributed, so it was not pushed")]
    #[diagnostic(help(
        "leave the file out, or push to a cache that only its licensees can read, with --private"
    ))]
    Restricted(String),

    #[error("the index of {cache} is refused: {refusal}")]
    Refused {
        cache: String,
        refusal: Refusal,
        #[help]
        remedy: String,
    },

    #[error("cannot use the cache {cache}: {cause}")]
    #[diagnostic(help("check the network and the credentials; what has arrived is kept"))]
    Unreachable { cache: String, cause: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Artifact(#[from] artifact::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] fetch::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);

impl Error {
    pub(super) fn usage(message: impl Into<String>, remedy: &'static str) -> Self {
        Usage::new(message, remedy).into()
    }
}

/// Why one cache is of no use for one thing.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("{0}")]
    Unreachable(#[from] io::Error),

    #[error("the transfer broke off: {0}")]
    Interrupted(io::Error),

    #[error("its entry is not signed by a trusted key; --trust names one")]
    Untrusted,

    #[error("the signature on its entry is not valid")]
    BadSignature,

    #[error("its entry was made for another key, {0}")]
    Replayed(Digest),

    #[error("its entry is damaged")]
    Malformed,

    #[error("its entry has format {0}, which this release cannot read")]
    Format(u32),

    #[error("its entry's content is missing")]
    MissingContent,

    #[error("its content is corrupt: expected {expected}, found {found}")]
    Corrupt { expected: Digest, found: Digest },

    #[error("its content has the wrong length: {0} bytes were expected")]
    WrongLength(u64),

    #[error(transparent)]
    Index(#[from] Refusal),

    /// The fault of a wheel's server.
    #[error(transparent)]
    Fetch(#[from] fetch::Error),

    /// This machine's fault, and not the cache's.
    #[error(transparent)]
    Store(#[from] store::Error),
}
