//! Why a tree's closure is not whole, and what to do about it.

use super::Version;
use crate::store::{self, RelativePath, from_io_error};

/// A `chain` shows how a root comes to load the file at fault.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),

    #[error("{file} is a damaged ELF file: {reason}")]
    #[diagnostic(help("build or download it again, or leave it out of the tree"))]
    Malformed { file: String, reason: &'static str },

    #[error("library `{name}` was not found\n{chain}")]
    Missing {
        name: String,
        chain: String,
        #[help]
        remedy: String,
    },

    #[error("{file} cannot be loaded as a library: {reason}\n{chain}")]
    #[diagnostic(help("put the real shared library under that name"))]
    NotALibrary { file: String, reason: String, chain: String },

    #[error("`{0}` is taken by something that the loader cannot use, so the library has no place")]
    #[diagnostic(help("remove it from the tree, or choose another `libdir`"))]
    Occupied(RelativePath),

    #[error("{file} cannot find `{library}`, and a vendor's file is never edited\n{chain}")]
    VendorLayout {
        file: String,
        library: RelativePath,
        chain: String,
        #[help]
        remedy: String,
    },

    #[error("the {what} `{value}` of {file} ties it to the machine that built it")]
    NotRelocatable {
        file: String,
        what: &'static str,
        value: String,
        #[help]
        remedy: &'static str,
    },

    #[error("{file} cannot be relocated: {reason}")]
    #[diagnostic(help("link it with a run path that starts with `$ORIGIN`, so it needs no edit"))]
    Uneditable { file: String, reason: &'static str },

    #[error("two different files are both `{name}`: {first} and {second}")]
    #[diagnostic(help("a process loads only one of them; keep one, in the tree or in the search"))]
    SameSoname { name: String, first: String, second: String },

    #[error("two releases of one library are loaded together: {first} and {second}\n{chains}")]
    #[diagnostic(help("their symbols would mix; take all their users from the same release"))]
    TwoReleases { first: String, second: String, chains: String },

    #[error("{file} cannot be the host's program: {reason}")]
    #[diagnostic(help("name the ELF program or library that defines the plug-ins' symbols"))]
    NoHostProgram { file: String, reason: String },

    #[error("`dlopen` names the caller `{0}`, which is not in the closure")]
    #[diagnostic(help("a caller is the file name, soname or path of a program or library"))]
    UnknownCaller(String),

    #[error("nothing in the tree could open `{0}`: it has no program or library")]
    #[diagnostic(help("add the program that opens it, or put the library in the tree itself"))]
    NoCaller(String),

    #[error("{file} needs symbol version {version}, which {library} does not define\n{chain}")]
    MissingVersion {
        file: String,
        version: String,
        library: String,
        chain: String,
        #[help]
        remedy: String,
    },

    #[error("{file} needs symbols that nothing loaded with it defines: {symbols}\n{chain}")]
    Unbound {
        file: String,
        symbols: String,
        chain: String,
        #[help]
        remedy: String,
    },

    #[error(
        "{file} needs {version} of the host's {library}, above the ceiling of {ceiling}\n{chain}"
    )]
    #[diagnostic(help("build it against an older {library}, or raise `host.{key}`"))]
    AboveCeiling {
        file: String,
        version: String,
        library: String,
        ceiling: Version,
        key: &'static str,
        chain: String,
    },
}

from_io_error!(Error);
