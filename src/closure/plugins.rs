//! Plug-ins that are opened with `RTLD_GLOBAL`: is there an order in which they all load?

use super::definers::Scope;
use super::elf::Import;
use super::process::Process;
use super::stage::ObjectId;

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
