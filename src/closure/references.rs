//! Copies of the host's files, which are read for their symbols and never shipped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::elf::Elf;
use super::{Error, Rules, Soname};

/// In every process, whether or not a plug-in asks for it.
pub const LIBC: &str = "libc.so.6";

pub type References = BTreeMap<String, (PathBuf, Elf)>;

/// The copies of the host's libraries that are needed, and of the listed ones that those need.
/// The files of the host's program are among them, under their absolute paths.
pub fn open_references(rules: &Rules, needed: &BTreeSet<Soname>) -> Result<References, Error> {
    let mut pending: Vec<_> = needed.iter().map(Soname::to_string).chain([LIBC.into()]).collect();
    let (mut references, host) = (References::new(), &rules.host);
    for path in &rules.plugins.host_program {
        let name = std::path::absolute(path)?.display().to_string();
        let elf = Elf::open(path)?.map_err(|reason| Error::NoHostProgram {
            file: name.clone(),
            reason: reason.to_string(),
        })?;
        pending.extend(elf.linkage.needed.iter().cloned());
        references.insert(name, (path.clone(), elf));
    }
    while let Some(name) = pending.pop() {
        if host.provides(&name)
            && !references.contains_key(&name)
            && let Some((path, elf)) = host.reference_copy(&name)?
        {
            pending.extend(elf.linkage.needed.iter().cloned());
            references.insert(name, (path, elf));
        }
    }
    Ok(references)
}
