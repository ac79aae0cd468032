//! What can go wrong with trees and the store.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::limits::{MAX_BYTES, MAX_ENTRIES, MAX_NAME_BYTES, MAX_TEXT_BYTES};
use super::{Changed, InvalidPath, RelativePath};

const REPAIR: &str = "run `bundle store verify --repair`";
const SMALLER: &str = "check that it is the right input; if it is, split it into several";

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{error}")]
    Io {
        error: io::Error,
        #[help]
        remedy: Option<&'static str>,
    },

    #[error(transparent)]
    Path(#[from] InvalidPath),

    #[error("`{0}` is a device, socket or pipe")]
    #[diagnostic(help("a tree holds only files, folders and links; leave this one out"))]
    SpecialFile(String),

    #[error("`{0}` lies behind a link that loops or leaves its tree")]
    ThroughLink(RelativePath),

    #[error("`{path}` is a hard link to `{target}`, which is not a file in the same tree")]
    BadHardLink { path: RelativePath, target: RelativePath },

    #[error("`{0}` is both a file and a folder")]
    FileAndFolder(RelativePath),

    #[error("the tree is over the limit of {MAX_ENTRIES} entries")]
    #[diagnostic(help("{SMALLER}"))]
    TooManyEntries,

    #[error("the tree's names are over the limit of {} MiB", MAX_NAME_BYTES >> 20)]
    #[diagnostic(help("{SMALLER}"))]
    TooMuchText,

    #[error("the tree is over the limit of {} GiB", MAX_BYTES >> 30)]
    #[diagnostic(help("{SMALLER}"))]
    TooLarge,

    #[error("`{0}` is over the limit of {limit} MiB for a file that is patched or parsed", limit = MAX_TEXT_BYTES >> 20)]
    #[diagnostic(help("check that it is the right file; a step can edit one of any size"))]
    TextTooLong(RelativePath),

    #[error("the store's record {} is damaged", .0.display())]
    #[diagnostic(help("{REPAIR}"))]
    Damaged(PathBuf),

    #[error("{} is in the way: bundle did not write it, or it has changed since", .0.display())]
    #[diagnostic(help("nothing was written; move it away, or choose another place"))]
    NotOurs(PathBuf),
}

/// The store of this process. A file error carries its path only as text, so that is searched.
static STORE: OnceLock<String> = OnceLock::new();

pub(super) fn note_store(layout: &Path) {
    STORE.get_or_init(|| layout.display().to_string());
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        let in_store = STORE.get().is_some_and(|store| error.to_string().contains(store));
        let has_changed =
            error.get_ref().is_some_and(<dyn std::error::Error + Send + Sync>::is::<Changed>);
        let remedy = match (error.kind(), in_store) {
            (_, true) if has_changed => Some(REPAIR),
            (_, false) if has_changed => Some("try again once nothing else writes to it"),
            (StorageFull | QuotaExceeded, true) => Some(
                "free some space (`bundle gc` trims the store), or move the store with --store or BUNDLE_STORE",
            ),
            (StorageFull | QuotaExceeded, false) => Some("free some space on that file system"),
            (PermissionDenied, true) => Some(
                "give the store back to its user with `chown -R`, or choose another with --store or BUNDLE_STORE",
            ),
            (PermissionDenied, false) => Some("check that path's permissions, and its folder's"),
            (ReadOnlyFilesystem, true) => {
                Some("choose a store that can be written, with --store or BUNDLE_STORE")
            }
            (ReadOnlyFilesystem, false) => Some("choose a place that can be written"),
            _ => None,
        };
        Self::Io { error, remedy }
    }
}

/// The walk's own message leaves out the cause.
impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        let Some((path, cause)) = error.path().zip(error.io_error()) else {
            return io::Error::from(error).into();
        };
        io::Error::new(cause.kind(), format!("failed to read `{}`: {cause}", path.display())).into()
    }
}

/// Lets `?` turn a file error into a module's `Store` variant, remedy included.
macro_rules! from_io_error {
    ($error:ty) => {
        impl From<std::io::Error> for $error {
            fn from(error: std::io::Error) -> Self {
                Self::Store(error.into())
            }
        }
    };
}
pub(crate) use from_io_error;
