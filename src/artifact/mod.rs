//! Artifacts: writing one, and reading, verifying, comparing and explaining it.

mod archive;
mod audit;
mod compare;
mod findings;
mod limits;
mod manifest;
mod mentions;
mod pack;
mod pkg_config;
mod prefix;
mod read;
pub mod sbom;
mod scan;
mod why;
mod write;

pub use audit::Audit;
pub use compare::{
    Difference, FileChange, ValueChange, Verdict, diff, is_intact, is_runtime_cache, verify,
};
pub use findings::Finding;
pub use manifest::{Identity, MANIFEST_FILE, METADATA_FOLDER, Manifest, Package};
pub use mentions::OldPlaces;
pub use pack::{Prebuilt, UNNAMED, USUAL_HOST_LIBRARIES};
pub use read::{Artifact, in_lib64};
pub use why::{Reason, Reasons};
pub use write::Staged;

use crate::closure;
use crate::store::{self, RelativePath, from_io_error};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{artifact} is damaged, or is not a .tar.zst: {cause}")]
    #[diagnostic(help("download or build it again"))]
    Damaged { artifact: String, cause: String },

    #[error("{0} has no .bundle/manifest.json")]
    #[diagnostic(help(
        "give an archive that `bundle build` or `bundle pack` made, or the folder that it was unpacked in"
    ))]
    NoManifest(String),

    #[error("{artifact} has a manifest of format {format}")]
    #[diagnostic(help("this release reads format 1; upgrade bundle"))]
    Unsupported { artifact: String, format: u32 },

    #[error("the artifact's manifest is over the limit of {} MiB", manifest::MAX_BYTES >> 20)]
    #[diagnostic(help("split its files among several artifacts"))]
    ManifestTooLarge,

    #[error("{folder} holds several artifacts")]
    #[diagnostic(help("name one of: {homes}"))]
    Several { folder: String, homes: String },

    #[error("the artifact in {artifact} belongs in a folder whose path ends in {home}")]
    #[diagnostic(help("unpack it again, and move the tree as a whole"))]
    Moved { artifact: String, home: RelativePath },

    #[error("`{0}` is where the artifact keeps its own records")]
    #[diagnostic(help("give that file another place"))]
    Reserved(RelativePath),

    #[error("{files} {verb} not work after a move\n{findings}")]
    #[diagnostic(help("fix each one, or ignore it with --accept (`accept` in a recipe)"))]
    NotRelocatable { files: String, verb: &'static str, findings: String },

    #[error("{place} cannot be written into the files that name the old prefix: {files}")]
    #[diagnostic(help(
        "nothing was changed; choose a prefix so that this path {need}. \
         Its packager can leave a file as it is with --accept (`accept` in a recipe)"
    ))]
    NoRoom { place: String, files: String, need: String },

    #[error("the artifact has no file that matches `{0}`")]
    #[diagnostic(help(
        "a pattern to accept starts at the artifact's root, and `**` crosses folders"
    ))]
    AcceptsNothing(String),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Closure(#[from] closure::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);
