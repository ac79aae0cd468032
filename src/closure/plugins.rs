//! Symbols that come from a library which is opened with `RTLD_GLOBAL`.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::definers::Scope;
use super::elf::Import;
use super::process::Process;
use super::stage::{ObjectId, Staged};
use super::walk::{imports_dlopen, names_of};
use crate::store::RelativePath;

/// An import that nothing in its own load group defines.
#[derive(Clone, Copy)]
pub struct Open<'a> {
    /// The importer, in its process and in the stage.
    pub file: usize,
    pub id: ObjectId,
    pub import: Import<'a>,
    /// The loader looks for it only at its first call, and so may find it in a later plug-in.
    pub is_lazy: bool,
}

/// Finds the library of the tree from which an open import may yet be bound.
pub struct LateBinding<'a> {
    stage: &'a Staged,
    named: OnceCell<HashSet<&'a str>>,
    /// By root, whether its process can open a library at all.
    opens: RefCell<HashMap<ObjectId, bool>>,
}

impl<'a> LateBinding<'a> {
    pub fn new(stage: &'a Staged) -> Self {
        Self { stage, named: OnceCell::new(), opens: RefCell::default() }
    }

    /// A lazy import binds to whatever has been opened by its first call. Any other needs a
    /// library that is opened before its own file, so some file must at least name that.
    pub fn definer(
        &self,
        process: &Process,
        open: &Open<'_>,
        definers: &[usize],
        is_plugin: bool,
    ) -> Option<&'a RelativePath> {
        let others = definers.iter().filter(|id| **id != open.id);
        let mut libraries =
            others.filter_map(|id| self.stage.objects.get(*id)).filter(|it| !it.elf.is_program());
        let found = if open.is_lazy {
            libraries.next().filter(|_| is_plugin || self.can_open(process))
        } else {
            libraries.find(|it| is_plugin && names_of(it).any(|name| self.named().contains(name)))
        };
        found.map(|library| &library.path)
    }

    fn can_open(&self, process: &Process) -> bool {
        *self.opens.borrow_mut().entry(process.root).or_insert_with(|| {
            let mut files = process.loaded.iter().filter_map(|file| file.object(self.stage));
            files.any(|object| imports_dlopen(object).unwrap_or_default())
        })
    }

    fn named(&self) -> &HashSet<&'a str> {
        self.named.get_or_init(|| self.stage.named_libraries())
    }
}

pub struct Waiting<'a> {
    pub process: &'a Process,
    pub open: Vec<Open<'a>>,
    /// What it makes visible, once it is loaded.
    pub scope: Scope,
}

/// The first group that no order would load or leave whole, with only the imports that are why.
pub fn first_unloadable<'a>(
    mut waiting: Vec<Waiting<'a>>,
    mut global: Scope,
    binds: impl Fn(&Open<'a>, &Scope) -> bool,
) -> Option<Waiting<'a>> {
    let mut loaded = Vec::new();
    loop {
        let before = loaded.len();
        loaded.extend(waiting.extract_if(.., |group| {
            group.open.retain(|open| !binds(open, &global));
            let loads = group.open.iter().all(|open| open.is_lazy);
            if loads {
                global.extend(&group.scope);
            }
            loads
        }));
        if loaded.len() == before {
            break;
        }
    }
    waiting.into_iter().chain(loaded).find_map(|mut group| {
        group.open.retain(|open| !binds(open, &global));
        (!group.open.is_empty()).then_some(group)
    })
}
