//! What can go wrong in putting an artifact on a system or in an image.

use std::io::{self, ErrorKind};

use crate::artifact::{self, Artifact, Verdict};
use crate::progress::some_of;
use crate::store::TreeWriter;
use crate::{build, fetch, lock, recipe, store};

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
    Build(#[from] build::Error),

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

/// Unpacks an artifact and judges the copy, so that what was verified is what gets used.
pub fn unpack_verified(
    artifact: &Artifact,
    earlier: Option<&Artifact>,
    writer: &mut TreeWriter,
) -> Result<(), Error> {
    artifact.unpack_beside(earlier, writer)?;
    let mut found = writer.folder().tree.clone();
    found.entries.remove(&artifact.manifest.path());
    let verdict = Verdict::between(&artifact.manifest.tree(), &found);
    if verdict.is_intact() {
        return Ok(());
    }
    let problem = format!("the artifact does not match its manifest: {}", describe(&verdict));
    Err(Fault::new(problem, "download or build it again").into())
}

pub fn describe(verdict: &Verdict) -> String {
    let Verdict { changed, missing, extra } = verdict;
    let faults = [("missing", missing), ("changed", changed), ("extra", extra)];
    let found = faults.iter().filter(|(_, paths)| !paths.is_empty());
    found.map(|(fault, paths)| format!("{fault} {}", some_of(paths))).collect::<Vec<_>>().join("; ")
}
