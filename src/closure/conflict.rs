//! Libraries that cannot live in one tree, or in one process.

use std::collections::{HashMap, HashSet};

use super::elf::Elf;
use super::process::Process;
use super::stage::{Object, Staged};
use super::{Error, Rules, Soname};

/// A build ID also holds after edits to a file with no section headers.
pub fn same_build(first: &Elf, second: &Elf) -> bool {
    first.build_id().is_some_and(|id| Some(id) == second.build_id())
        || first.is_same_library(second)
}

/// The loader takes whichever file of a soname it meets first, for every later user too.
/// Plug-ins that are opened by their paths, and that nothing asks for by name, may share one.
pub fn check_sonames(
    stage: &Staged,
    rules: &Rules,
    same: fn(&Elf, &Elf) -> bool,
) -> Result<(), Error> {
    let needed = stage.objects.iter().flat_map(|object| &object.linkage.needed);
    let opened = rules.dlopen.values().flatten().chain(&rules.dlopen_anywhere);
    let asked: HashSet<&str> =
        needed.map(String::as_str).chain(opened.map(Soname::as_str)).collect();
    for (id, object) in stage.objects.iter().enumerate() {
        let Some(soname) = &object.elf.soname else { continue };
        let Some(first) = stage.with_soname(soname).filter(|first| *first != id) else { continue };
        let first = &stage.objects[first];
        let is_ours = !first.provided || !object.provided;
        // What a provided file is asked by is not in the stage.
        let is_asked_for = first.provided || object.provided || asked.contains(soname.as_str());
        if is_ours && is_asked_for && !same(&first.elf, &object.elf) {
            let (first, second) = (first.to_string(), object.to_string());
            return Err(Error::SameSoname { name: soname.clone(), first, second });
        }
    }
    Ok(())
}

/// `libx.so.7` and `libx.so.8` may share a process only if symbol versions keep them apart.
pub fn check_releases(stage: &Staged, process: &Process) -> Result<(), Error> {
    let mut releases: HashMap<&str, Vec<(usize, &Object)>> = HashMap::new();
    for (index, loaded) in process.loaded.iter().enumerate() {
        let Some(object) = loaded.object(stage) else { continue };
        let name = object.elf.soname.as_deref().unwrap_or(object.path.file_name());
        let Some((stem, _)) = name.split_once(".so.") else { continue };
        let earlier = releases.entry(stem).or_default();
        for &(other_index, other) in earlier.iter() {
            if !same_build(&other.elf, &object.elf) && !versioned_apart(other, object)? {
                let chains = format!("{}\n{}", process.chain(other_index), process.chain(index));
                let (first, second) = (other.to_string(), object.to_string());
                return Err(Error::TwoReleases { first, second, chains });
            }
        }
        earlier.push((index, object));
    }
    Ok(())
}

fn versioned_apart(first: &Object, second: &Object) -> Result<bool, Error> {
    let first = first.symbols()?.version_definitions;
    let second = second.symbols()?.version_definitions;
    let share_a_version = first.values().any(|name| second.values().any(|other| other == name));
    Ok(!first.is_empty() && !second.is_empty() && !share_a_version)
}
