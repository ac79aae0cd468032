//! Finds another release's copy of a runner's library in its process, which gives crashes, or
//! wrong text and no error.

use std::io;
use std::path::{Path, PathBuf};

use crate::arc::host::{children, file_name};
use crate::store::Digest;

/// The runner has only Intel's adapters, and another's would bring its own release's libraries.
const ADAPTERS: &str = "libur_adapter_";

/// Those of `loaded` that stand for one of the runner's libraries, and have other bytes.
pub fn copies(runner: &Path, loaded: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let own = [children(runner), children(&runner.join("lib"))].concat();
    let (runner, mut foreign) = (fs_err::canonicalize(runner)?, Vec::new());
    for file in loaded {
        let name = stem(file);
        let twin = own.iter().find(|own| own.is_file() && stem(own) == name);
        let is_foreign = match twin {
            _ if fs_err::canonicalize(file)?.starts_with(&runner) => false,
            Some(twin) => Digest::of_file(twin)? != Digest::of_file(file)?,
            None => name.starts_with(ADAPTERS),
        };
        if is_foreign && !foreign.contains(file) {
            foreign.push(file.clone());
        }
    }
    Ok(foreign)
}

/// A library's name without its version, which another release may have raised.
fn stem(file: &Path) -> String {
    let name = file_name(file);
    name.split_once(".so").map_or(name.as_str(), |(stem, _)| stem).to_owned()
}
