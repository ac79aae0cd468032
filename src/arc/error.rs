//! What can go wrong in delivery.

use std::io::{self, ErrorKind};

use crate::{artifact, fetch, lock, recipe, store};

/// Something wrong with the user's machine or files. `install` refuses with it, and `doctor`
/// reports it, so that both say the same.
#[derive(Clone, Debug, serde::Serialize, thiserror::Error, miette::Diagnostic)]
#[error("{problem}")]
pub struct Fault {
    pub problem: String,
    #[help]
    pub remedy: String,
}

impl Fault {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into() }
    }
}

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Fault(#[from] Fault),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Artifact(#[from] artifact::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] fetch::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Lock(#[from] lock::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Recipe(#[from] recipe::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

/// The store's remedies would mislead here, where most files are the host's.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => {
                Some("check that path's permissions; a system folder needs sudo")
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Some("free some space there"),
            _ => None,
        };
        Self::Store(store::Error::Io { error, remedy })
    }
}
