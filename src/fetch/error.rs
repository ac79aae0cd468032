//! What can go wrong between a pin and its tree.

use miette::Diagnostic;

use crate::recipe;
use crate::store::{self, Digest, RelativePath, from_io_error};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{what} is not in the store, and --offline forbids fetching it")]
    #[diagnostic(help(
        "run `bundle fetch` for this recipe while there is a network, or name the folder that `bundle fetch --export DIR` wrote with --cache"
    ))]
    Offline { what: String },

    #[error("cannot fetch {address}: {cause}")]
    #[diagnostic(help(
        "check the network and the proxy variables; docs/recipes.md says how to name a mirror"
    ))]
    Network { address: String, cause: String },

    #[error("cannot fetch {address}: the server answered {status}")]
    #[diagnostic(help("check the address; a login goes in ~/.netrc, or in a mirror's address"))]
    Refused { address: String, status: reqwest::StatusCode },

    #[error("not pinning what {address} gave: {cause}")]
    #[diagnostic(help("check the address; if that is the file that you mean, give its sha256"))]
    Suspect { address: String, cause: String },

    #[error("{what} is not at {address}")]
    #[diagnostic(help(
        "check the name and the version; if a pinned file was withdrawn, run `bundle update`"
    ))]
    NotFound { what: String, address: String },

    #[error("{file} is not what was pinned\n  expected {expected}\n     found {found}")]
    #[diagnostic(help(
        "nothing was stored; if the new file is the right one, correct the recipe and run `bundle update`"
    ))]
    WrongHash { file: String, expected: Digest, found: Digest },

    #[error("{file} is larger than the {size} bytes that were pinned with {expected}")]
    #[diagnostic(help(
        "nothing was stored; if the new file is the right one, correct the recipe and run `bundle update`"
    ))]
    Oversized { file: String, size: u64, expected: Digest },

    #[error("no usable address for {registry}: {cause}")]
    #[diagnostic(help("set {setting} to its URL"))]
    NoAddress { registry: &'static str, setting: &'static str, cause: String },

    #[error("cannot unpack {file}: {cause}")]
    Unpack {
        file: String,
        cause: store::Error,
        #[help]
        remedy: String,
    },

    #[error("git cannot fetch `{rev}` from {url}:\n{cause}")]
    #[diagnostic(help(
        "check that git is installed, and that `git ls-remote` reaches the repository"
    ))]
    Git { url: String, rev: String, cause: String },

    #[error("{url} has no tag or branch `{rev}`")]
    #[diagnostic(help("`git ls-remote` lists those that it has; a commit must be on one of them"))]
    NoSuchRevision { url: String, rev: String },

    #[error("cannot fetch the submodule `{path}`: {cause}")]
    #[diagnostic(help(
        "name its place in BUNDLE_URL_MIRRORS, or `exclude` it if the build does not need it"
    ))]
    Submodule { path: RelativePath, cause: String },

    #[error("{0}")]
    #[diagnostic(help(
        "write PREFIX=MIRROR, as in https://github.com=https://mirror.example/github, with spaces between several"
    ))]
    BadMirrors(String),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Recipe(#[from] recipe::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);

impl Error {
    pub(super) fn unpacking(file: String, cause: store::Error) -> Self {
        const FAULTY: &str = "the file is as it was pinned, so pin a sound one in its place";
        let remedy = cause.help().map_or(FAULTY.to_owned(), |help| help.to_string());
        Self::Unpack { file, cause, remedy }
    }
}
