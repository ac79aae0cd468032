//! Decides the least change that lets a file find its libraries wherever the tree is unpacked.

use std::collections::HashSet;
use std::path::Path;

use super::Error;
use super::elf::{Damage, INTERPRETER, Linkage, RunPath};
use super::process::Provider;
use super::search::Lookup;
use super::stage::{Object, Staged, from_origin};
use crate::store::RelativePath;

/// Fails if the file names anything by a path that does not move with the tree.
pub fn check_relocatable(object: &Object) -> Result<(), Error> {
    let Linkage { interpreter, needed, run_path } = &object.linkage;
    let entries = run_path.iter().flat_map(|run_path| &run_path.entries);
    let mut fixed = (interpreter.iter().filter(|path| *path != INTERPRETER))
        .map(|path| ("interpreter", path))
        .chain(entries.filter(|entry| from_origin(entry).is_none()).map(|path| ("run path", path)))
        .chain(needed.iter().filter(|name| is_fixed_path(name)).map(|path| ("library path", path)));
    let Some((what, value)) = fixed.next() else { return Ok(()) };
    let remedy = if object.placed.vendor {
        "a vendor's file is never edited: use a relocatable release of it, or drop `vendor`"
    } else {
        "link it for glibc's usual loader, with run paths that start with `$ORIGIN`"
    };
    Err(Error::NotRelocatable { file: object.to_string(), what, value: value.clone(), remedy })
}

fn is_fixed_path(needed: &str) -> bool {
    needed.contains('/') && from_origin(needed).is_none()
}

/// The object's linkage without the paths of the machine that built it.
pub fn without_fixed_paths(object: &Object, stage: &Staged) -> Linkage {
    let mut linkage = object.linkage.clone();
    // glibc's loader cannot stand in for another C library's.
    if let Some(interpreter) = linkage.interpreter.as_mut().filter(|path| !path.contains("ld-musl"))
    {
        INTERPRETER.clone_into(interpreter);
    }
    for name in linkage.needed.iter_mut().filter(|name| is_fixed_path(name)) {
        *name = name.rsplit('/').next().unwrap_or_default().to_owned();
    }
    if let Some(RunPath { entries, inherited }) = &mut linkage.run_path
        && entries.iter().any(|entry| from_origin(entry).is_none())
    {
        let moved = |entry: &String| match from_origin(entry) {
            Some(_) => Some(entry.clone()),
            None => counterpart(entry, stage).map(|to| entry_for(&to, &object.path.parent())),
        };
        *inherited = true;
        let mut seen = HashSet::new();
        *entries =
            entries.iter().filter_map(moved).filter(|new| seen.insert(new.clone())).collect();
        if entries.is_empty() {
            linkage.run_path = None;
        }
    }
    linkage
}

/// The folder of the tree that an absolute entry ends in: `/build/out/lib/plugins` stood for
/// `lib/plugins`. Keeping it serves `dlopen` calls that nobody declared.
fn counterpart(entry: &str, stage: &Staged) -> Option<RelativePath> {
    let tails = entry.match_indices('/').map(|(slash, _)| &entry[slash + 1..]);
    tails
        .filter_map(|tail| stage.folder(&RelativePath::root(), tail))
        .find(|folder| !folder.is_root() && can_be_named(folder))
}

/// In a run path, a colon ends an entry and a dollar starts a variable.
fn can_be_named(folder: &RelativePath) -> bool {
    !folder.as_str().contains([':', '$'])
}

fn entry_for(folder: &RelativePath, origin: &RelativePath) -> String {
    format!("$ORIGIN/{}", folder.relative_to(origin)).trim_end_matches('/').to_owned()
}

/// Puts the folder of `library` on the asker's search path, through the asker's own run path or,
/// for a vendor's file, through one that it inherits. Says whether anything changed.
pub fn reach(stage: &mut Staged, request: &Lookup, library: &RelativePath) -> Result<bool, Error> {
    let Lookup { process, asker, .. } = *request;
    let can_inherit = process.own_run_path(asker, stage, false).is_none();
    let carrier = std::iter::successors(Some(asker), |&file| {
        process.inherits_from(file, stage).filter(|_| can_inherit)
    })
    .find_map(|file| match process.loaded[file].target {
        Provider::Tree(id) if stage.objects[id].is_editable() => Some((file, id)),
        _ => None,
    });
    let Some((file, id)) = carrier else { return Err(vendor_layout(stage, request, library)) };

    let object = &mut stage.objects[id];
    let origin = process.loaded[file].opened.parent();
    let entry = entry_for(&library.parent(), &origin);
    if entry["$ORIGIN".len()..].contains([':', '$']) {
        let reason = "a run path cannot name a folder with `:` or `$` in it";
        return Err(Error::Uneditable { file: object.to_string(), reason });
    }
    let before = object.linkage.run_path.clone();
    // The inherited kind comes before the host's LD_LIBRARY_PATH, and spares the libraries below
    // this file an edit of their own.
    let new = RunPath { entries: Vec::new(), inherited: true };
    let run_path = object.linkage.run_path.get_or_insert(new);
    run_path.inherited = true;
    if !run_path.entries.contains(&entry) {
        // Whatever lies beside the unpacked tree must not win over what is in it.
        let stays =
            |old: &&String| from_origin(old).and_then(|way| spelled_out(&origin, way)).is_some();
        run_path.entries.insert(run_path.entries.iter().take_while(stays).count(), entry);
    }
    Ok(object.linkage.run_path != before)
}

fn vendor_layout(stage: &Staged, request: &Lookup, library: &RelativePath) -> Error {
    let loaded = &request.process.loaded[request.asker];
    let folders: Vec<String> = (request.folders(stage).iter())
        .filter_map(|(from, way)| spelled_out(from, way))
        .map(|folder| format!("`{folder}`"))
        .collect();
    let placement = if folders.is_empty() {
        "load it from a file of your own, whose run path it can inherit".to_owned()
    } else {
        format!("put `{}` in {} (see `libdir`)", request.name, folders.join(" or "))
    };
    let remedy = format!(
        "{placement}; or, if a launcher puts `{}` on LD_LIBRARY_PATH, list it in `library-path`",
        library.parent()
    );
    let file = loaded.object(stage).map(Object::to_string).unwrap_or_default();
    Error::VendorLayout { file, library: library.clone(), chain: request.chain(), remedy }
}

/// The folder that `way` would lead to if it existed.
fn spelled_out(from: &RelativePath, way: &str) -> Option<RelativePath> {
    way.split('/').try_fold(from.clone(), |folder, name| match name {
        ".." => (!folder.is_root()).then(|| folder.parent()),
        _ => Some(folder.join(&name.parse().ok()?)),
    })
}

/// Writes a copy of the object that has its planned linkage.
pub fn write_edited(object: &Object, destination: &Path) -> Result<(), Error> {
    let patches = (object.elf.plan_edit(&object.linkage))
        .map_err(|Damage(reason)| Error::Uneditable { file: object.to_string(), reason })?;
    let mut options = fs_err::OpenOptions::new();
    let file = options.read(true).write(true).create(true).truncate(true).open(destination)?;
    Ok(object.elf.write_patched(patches, &file)?)
}
