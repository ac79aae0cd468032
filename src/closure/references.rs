//! Copies of the host's files, which are read for their symbols and never shipped.

use std::collections::{BTreeMap, BTreeSet};

use super::elf::Elf;
use super::library::{Library, load_all};
use super::{Error, Rules, Soname};

/// In every process, whether or not a plug-in asks for it.
pub const LIBC: &str = "libc.so.6";

pub type References = BTreeMap<String, Library>;

/// The copies of the host's libraries that are needed, and of the listed ones that those need.
/// The files of the host's program are among them, under their absolute paths.
pub fn open_references(rules: &Rules, needed: &BTreeSet<Soname>) -> Result<References, Error> {
    let search = |name: &str| rules.host.reference_copy(name).filter(|_| rules.host.provides(name));
    let names = needed.iter().map(Soname::as_str).chain([LIBC]);
    let mut roots: Vec<_> =
        names.filter_map(|name| Some((name.to_owned(), search(name)?))).collect();
    for path in &rules.plugins.host_program {
        let name = std::path::absolute(path)?.display().to_string();
        let elf = Elf::open(path)?.map_err(|reason| Error::NoHostProgram {
            file: name.clone(),
            reason: reason.to_string(),
        })?;
        roots.push((name, Library { path: path.clone(), elf }));
    }
    Ok(load_all(roots, &search))
}
