//! Completes a layout: adds the libraries that it lacks, and relocates the files that need it.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::conflict::check_sonames;
use super::elf::{Elf, Unusable};
use super::relocate::{check_relocatable, reach, without_fixed_paths, write_edited};
use super::search::Lookup;
use super::stage::{ObjectId, Staged, malformed};
use super::walk::walk;
use super::{Error, Layout, Node, Placed, Rules, Soname};
use crate::store::{Digest, RelativePath};

/// Adds what is missing to `layout`, under the name that it is asked for and each file once.
/// Files that need relocating are replaced by edited copies in `scratch`; their paths are
/// returned. `search` gives every candidate of a file name, in search order.
///
/// # Errors
/// If a library is nowhere, is ambiguous, or cannot be reached without editing a vendor's file.
pub fn collect(
    layout: &mut Layout,
    rules: &Rules,
    search: &dyn Fn(&Soname) -> Vec<Placed>,
    scratch: &Path,
) -> Result<BTreeSet<RelativePath>, Error> {
    let mut stage = Staged::new(layout, &rules.provided)?;
    for id in 0..stage.objects.len() {
        drop_fixed_paths(&mut stage, id);
    }
    let mut collector = Collector { layout, search, nameless: HashMap::new(), changed: false };
    // A change can alter what an earlier root finds, so only a pass without one has the last word.
    loop {
        let outcome =
            walk(&mut stage, rules, &mut |stage, request| collector.supply(stage, request));
        if !std::mem::take(&mut collector.changed) {
            stage.shipped().try_for_each(|(_, object)| check_relocatable(object))?;
            outcome?;
            break;
        }
    }
    check_sonames(&stage, rules, Elf::is_same_library)?;

    let mut edited = BTreeSet::new();
    for object in stage.objects.iter().filter(|object| object.linkage != object.elf.linkage) {
        let source = scratch.join(format!("edited-{}", Digest::of(object.path.as_str()).hex()));
        write_edited(object, &source)?;
        layout.insert(object.path.clone(), Node::File(Placed { source, ..object.placed.clone() }));
        edited.insert(object.path.clone());
    }
    Ok(edited)
}

fn drop_fixed_paths(stage: &mut Staged, id: ObjectId) {
    if stage.objects[id].is_editable() {
        stage.objects[id].linkage = without_fixed_paths(&stage.objects[id], stage);
    }
}

struct Collector<'a> {
    layout: &'a mut Layout,
    search: &'a dyn Fn(&Soname) -> Vec<Placed>,
    /// The collected libraries that have no soname to know them by, by size and build ID.
    nameless: HashMap<(usize, Option<Vec<u8>>), Vec<ObjectId>>,
    changed: bool,
}

impl Collector<'_> {
    fn supply(&mut self, stage: &mut Staged, request: &Lookup) -> Result<RelativePath, Error> {
        let name = request.name.parse().map_err(|_| request.not_in_tree(stage))?;
        let library = match already_placed(stage, &name)? {
            Some(path) => path,
            None => self.place(stage, request, &name)?,
        };
        if let Some((_, found)) = request.search(stage)? {
            return Ok(found);
        }
        self.changed |= reach(stage, request, &library)?;
        Ok(library)
    }

    /// Gives the tree a library of this name: a link if it has the file, and otherwise the file.
    fn place(
        &mut self,
        stage: &mut Staged,
        request: &Lookup,
        name: &Soname,
    ) -> Result<RelativePath, Error> {
        let has_soname = stage.with_soname(name.as_str());
        if let Some(id) = has_soname.filter(|&id| stage.objects[id].elf.is_library()) {
            return self.link(stage, name, id);
        }
        let (placed, elf) = self.choose(request, name)?;
        let key = (elf.bytes().len(), elf.build_id().map(<[u8]>::to_vec));
        let namesake = elf.soname.as_ref().and_then(|soname| stage.with_soname(soname));
        let mut alike = self.nameless.get(&key).into_iter().flatten().copied().chain(namesake);
        if let Some(id) = alike.find(|&id| Elf::is_same_library(&stage.objects[id].elf, &elf)) {
            return self.link(stage, name, id);
        }
        let libdir = &request.rules.libdir;
        let libdir = stage.folder(&RelativePath::root(), libdir.as_str()).unwrap_or(libdir.clone());
        let id = stage.objects.len();
        let path = self.add(stage, name.inside(&libdir), Node::File(placed))?;
        if elf.soname.is_none() {
            self.nameless.entry(key).or_default().push(id);
        }
        drop_fixed_paths(stage, id);
        Ok(path)
    }

    /// The link lies beside its file, so that `$ORIGIN` is the same by either name.
    fn link(
        &mut self,
        stage: &mut Staged,
        name: &Soname,
        id: ObjectId,
    ) -> Result<RelativePath, Error> {
        let file = stage.objects[id].path.clone();
        self.add(stage, name.inside(&file.parent()), Node::Link(file.file_name().to_owned()))
    }

    fn add(
        &mut self,
        stage: &mut Staged,
        path: RelativePath,
        node: Node,
    ) -> Result<RelativePath, Error> {
        if let Some(obstacle) = stage.obstacle(&path) {
            return Err(Error::Occupied(obstacle));
        }
        stage.add(&path, &node, false)?;
        self.layout.insert(path.clone(), node);
        self.changed = true;
        Ok(path)
    }

    /// The one library that the search offers under this name, however many copies it has.
    fn choose(&self, request: &Lookup, name: &Soname) -> Result<(Placed, Elf), Error> {
        let mut chosen: Option<(Placed, Elf)> = None;
        let mut skipped = Vec::new();
        for placed in (self.search)(name) {
            let file = format!("`{placed}`");
            let reason = match (Elf::open(&placed.source)?, &chosen) {
                (Ok(elf), None) if elf.is_library() => {
                    chosen = Some((placed, elf));
                    continue;
                }
                (Ok(elf), Some((first, first_elf))) if !Elf::is_same_library(first_elf, &elf) => {
                    let (name, first) = (name.to_string(), format!("`{first}`"));
                    return Err(Error::SameSoname { name, first, second: file });
                }
                (_, Some(_)) => continue,
                (Err(foreign @ Unusable::Foreign), None) => {
                    skipped.push(format!("{file} was skipped: {foreign}\n"));
                    continue;
                }
                (Err(Unusable::Damaged(damage)), None) => return Err(malformed(file, damage)),
                (Err(unusable), None) => unusable.to_string(),
                (Ok(_), None) => "it is a program".to_owned(),
            };
            return Err(Error::NotALibrary { file, reason, chain: request.chain() });
        }
        chosen.ok_or_else(|| Error::Missing {
            name: name.to_string(),
            chain: request.chain(),
            remedy: skipped.concat()
                + "add its folder to `search` (--search), or, if every host has it, \
                   list it in `host.libraries` (--host)",
        })
    }
}

/// A library of this name that the tree has, but off the asker's search path.
fn already_placed(stage: &Staged, name: &Soname) -> Result<Option<RelativePath>, Error> {
    let mut candidates: Vec<_> = stage.libraries_named(name.as_str()).collect();
    // A link from another folder would give the library another `$ORIGIN`.
    candidates.sort_by_key(|(path, id)| path.parent() != stage.objects[*id].path.parent());
    let Some(&(path, id)) = candidates.first() else { return Ok(None) };
    let first = &stage.objects[id];
    let mut others = candidates.iter().filter(|other| other.1 != id).map(|it| &stage.objects[it.1]);
    match others.find(|other| !Elf::is_same_library(&first.elf, &other.elf)) {
        Some(second) => {
            let (first, second) = (first.to_string(), second.to_string());
            Err(Error::SameSoname { name: name.to_string(), first, second })
        }
        None => Ok(Some(path.clone())),
    }
}
