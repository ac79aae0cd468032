//! What the loaded files ask for that no library or symbol answers.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::process::{Process, Provider};
use super::search::Lookup;
use super::stage::{ObjectId, Staged};
use super::walk::names_of;
use super::{EdgeKind, ProcessorLevel, Rules, Soname};
use crate::store::RelativePath;

/// The shipped files at `files` in a process, each with its place there.
fn shipped<'a>(
    stage: &'a Staged,
    process: &'a Process,
    files: std::ops::Range<usize>,
) -> impl Iterator<Item = (usize, ObjectId)> {
    files.filter_map(|file| match process.loaded[file].target {
        Provider::Tree(id) if !stage.objects[id].provided => Some((file, id)),
        _ => None,
    })
}

/// The level that the tree needs, and each file that needs more. Every program counts. A plug-in
/// may be one of several builds, of which its program picks one that fits, so only the least does.
pub fn processor(
    stage: &Staged,
    processes: &[Process],
    rules: &Rules,
) -> (Option<ProcessorLevel>, BTreeMap<RelativePath, String>) {
    let is_accepted = |path: &RelativePath| rules.plugins.unused.iter().any(|it| it.is_match(path));
    let marked: HashMap<ObjectId, ProcessorLevel> = (stage.shipped())
        .filter(|(_, object)| !is_accepted(&object.path))
        .filter_map(|(id, object)| Some((id, object.elf.processor_level()?)))
        .collect();
    let level = |process: &Process| {
        shipped(stage, process, process.groups[0].members.clone())
            .filter_map(|(_, id)| marked.get(&id).copied())
            .max()
    };
    let programs = processes.iter().filter(|process| stage.objects[process.root].elf.is_program());
    let needed = programs.map(level).max().or_else(|| processes.iter().map(level).min()).flatten();
    let above = marked.iter().filter(|(_, level)| Some(**level) > needed);
    (
        needed,
        above.map(|(id, level)| (stage.objects[*id].path.clone(), level.to_string())).collect(),
    )
}

/// The files that no program starts with and that `dlopen` would refuse, each with why: first the
/// plug-ins, then those that may be for linking or preloading.
pub fn refused_plugins(
    stage: &Staged,
    processes: &[Process],
) -> [BTreeMap<RelativePath, String>; 2] {
    let root = |process: &Process| &stage.objects[process.root].elf;
    let programs = || processes.iter().filter(|process| root(process).is_program());
    let at_start = programs().flat_map(|it| shipped(stage, it, it.groups[0].members.clone()));
    let at_start: HashSet<ObjectId> = at_start.map(|(_, id)| id).collect();
    let needs_stack = |process: &Process| {
        let mut files = shipped(stage, process, process.groups[0].members.clone());
        // A static program opens nothing.
        root(process).linkage.interpreter.is_some()
            && files.any(|(_, id)| stage.objects[id].elf.has_executable_stack())
    };
    let any_has_stack = programs().any(needs_stack);
    let (mut plugins, mut others, named) =
        (BTreeMap::new(), BTreeMap::new(), LazyCell::new(|| stage.named_libraries()));
    for process in processes {
        let has_stack =
            if root(process).is_program() { needs_stack(process) } else { any_has_stack };
        let opened = process.groups.get(1).map_or(process.loaded.len(), |it| it.members.start);
        for (file, id) in shipped(stage, process, 0..process.loaded.len()) {
            let object = &stage.objects[id];
            let stack = (object.elf.has_executable_stack() && !has_stack)
                .then_some("needs an executable stack, which `dlopen` refuses from glibc 2.41");
            let reason = stack.or(object.elf.why_not_openable());
            let Some(reason) = reason.filter(|_| !at_start.contains(&id)) else { continue };
            // A library for linking has a number in its soname.
            let is_for_linking =
                root(process).soname.as_ref().is_some_and(|it| it.contains(".so."))
                    && !names_of(&stage.objects[process.root]).any(|name| named.contains(name));
            let found = if file < opened && is_for_linking { &mut others } else { &mut plugins };
            found.insert(object.path.clone(), reason.to_owned());
        }
    }
    [plugins, others]
}

/// The libraries that a file names in its own strings, and would not find. A file with a `dlopen`
/// rule has said what it opens.
pub fn unfound_libraries(
    stage: &Staged,
    processes: &[Process],
    rules: &Rules,
) -> BTreeSet<(RelativePath, Soname)> {
    let (mut unfound, mut by_file) = (BTreeSet::new(), HashMap::new());
    for process in processes {
        for (asker, id) in shipped(stage, process, 0..process.loaded.len()) {
            let object = &stage.objects[id];
            if names_of(object).any(|name| rules.dlopen.contains_key(name)) {
                continue;
            }
            let named = by_file.entry(id).or_insert_with(|| object.elf.named_libraries());
            for &(name, _) in named.iter().filter(|(_, has_folder)| !has_folder) {
                let lookup = Lookup { process, asker, name, kind: EdgeKind::Dlopen, rules };
                if !process.by_name.contains_key(name) && matches!(lookup.search(stage), Ok(None)) {
                    unfound.extend(name.parse().ok().map(|name| (object.path.clone(), name)));
                }
            }
        }
    }
    unfound
}
