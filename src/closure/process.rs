//! The files that one root has loaded, and the folders that each of them searches.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::stage::{Object, ObjectId, Staged, from_origin};
use super::{EdgeKind, Soname};
use crate::store::RelativePath;

/// A folder to search, as the way to it from a folder of the tree. It need not exist.
pub type SearchFolder = (RelativePath, String);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    Tree(ObjectId),
    Host(Soname),
}

/// One file in a process. Other fields refer to it by its index in [`Process::loaded`].
pub struct Loaded {
    pub target: Provider,
    /// The path that it was opened by, whose folder is its `$ORIGIN` even if the file is a link.
    pub opened: RelativePath,
    /// Who asked for it first, and how.
    pub parent: Option<(usize, EdgeKind)>,
    /// The file that answered each needed name, and each `dlopen`.
    pub answers: Vec<(String, EdgeKind, usize)>,
    /// Its own `DT_RPATH` and those that it inherits.
    pub rpath: Vec<SearchFolder>,
}

impl Loaded {
    pub fn object<'a>(&self, stage: &'a Staged) -> Option<&'a Object> {
        match self.target {
            Provider::Tree(id) => Some(&stage.objects[id]),
            Provider::Host(_) => None,
        }
    }

    pub fn needs(&self) -> impl Iterator<Item = (&str, usize)> {
        let needed = self.answers.iter().filter(|(_, kind, _)| *kind == EdgeKind::Needed);
        needed.map(|(name, _, answer)| (name.as_str(), *answer))
    }
}

/// The files that arrive together, at the start or by one `dlopen`, and bind their symbols then.
pub struct Group {
    pub members: Range<usize>,
    /// Whether its caller is only presumed to be the one that opens it.
    pub presumed: bool,
}

pub struct Process {
    pub root: ObjectId,
    pub loaded: Vec<Loaded>,
    pub groups: Vec<Group>,
    /// The answer to each name that was asked for, or that a loaded file calls itself.
    pub by_name: HashMap<String, usize>,
    by_target: HashMap<Provider, usize>,
}

impl Process {
    /// With the root alone, and nothing that it needs.
    pub fn new(root: ObjectId, stage: &Staged) -> Self {
        let (loaded, groups, by_name, by_target) = Default::default();
        let mut process = Self { root, loaded, groups, by_name, by_target };
        process.admit(stage, Provider::Tree(root), stage.objects[root].path.clone(), None);
        process
    }

    /// A file that is already there under another name is not loaded again.
    pub fn admit(
        &mut self,
        stage: &Staged,
        target: Provider,
        opened: RelativePath,
        parent: Option<(usize, EdgeKind)>,
    ) -> usize {
        *self.by_target.entry(target.clone()).or_insert_with(|| {
            let loaded = Loaded { target, opened, parent, answers: Vec::new(), rpath: Vec::new() };
            if let Some(soname) = loaded.object(stage).and_then(|object| object.elf.soname.clone())
            {
                self.by_name.entry(soname).or_insert(self.loaded.len());
            }
            self.loaded.push(loaded);
            self.loaded.len() - 1
        })
    }

    /// Whose `DT_RPATH` a file inherits. The loader forgets who called `dlopen` once the file is
    /// found, so what arrives that way inherits from the program alone.
    pub fn inherits_from(&self, file: usize, stage: &Staged) -> Option<usize> {
        match self.loaded[file].parent? {
            (parent, EdgeKind::Needed) => Some(parent),
            (_, EdgeKind::Dlopen) => stage.objects[self.root].elf.is_program().then_some(0),
        }
    }

    /// Works out a file's [`Loaded::rpath`] from the stage as it is now.
    pub fn read_rpath(&mut self, file: usize, stage: &Staged) {
        let mut folders = self.own_run_path(file, stage, true).unwrap_or_default();
        if let Some(parent) = self.inherits_from(file, stage) {
            folders.extend(self.loaded[parent].rpath.iter().cloned());
        }
        let mut seen = HashSet::new();
        folders.retain(|folder| seen.insert(folder.clone()));
        self.loaded[file].rpath = folders;
    }

    /// A file's run path, if it is of that kind. Entries outside the tree find nothing in it.
    pub fn own_run_path(
        &self,
        file: usize,
        stage: &Staged,
        inherited: bool,
    ) -> Option<Vec<SearchFolder>> {
        let loaded = &self.loaded[file];
        let run_path = loaded.object(stage)?.linkage.run_path.as_ref()?;
        let ways = run_path.entries.iter().filter_map(|entry| from_origin(entry));
        let folders = ways.map(|way| (loaded.opened.parent(), way.to_owned()));
        (run_path.inherited == inherited).then(|| folders.collect())
    }

    /// How the root comes to load `file`.
    pub fn chain(&self, file: usize) -> String {
        let mut links = Vec::new();
        let mut next = Some(file);
        while let Some(loaded) = next.map(|file| &self.loaded[file]) {
            let arrow = loaded.parent.map_or("", |(_, kind)| arrow(kind));
            links.push(format!("{arrow}{}", loaded.opened));
            next = loaded.parent.map(|(parent, _)| parent);
        }
        links.into_iter().rev().collect()
    }
}

pub fn arrow(kind: EdgeKind) -> &'static str {
    match kind {
        EdgeKind::Needed => " -> ",
        EdgeKind::Dlopen => " -> (dlopen) ",
    }
}
