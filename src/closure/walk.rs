//! Finds the roots of a tree, and loads each with everything that it opens at run time.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::loader::{Loader, OnMissing};
use super::process::{Loaded, Process, Provider};
use super::stage::{Object, ObjectId, Staged, malformed};
use super::{Edge, Error, Rules, Soname};

/// One process for each root. After a failure the other roots are still loaded, so that `on_missing`
/// sees all of them; the first failure is returned.
pub fn walk(
    stage: &mut Staged,
    rules: &Rules,
    on_missing: &mut OnMissing,
) -> Result<Vec<Process>, Error> {
    let mut callers = Callers::new(stage, rules)?;
    let (mut processes, mut failure) = (Vec::new(), None);
    let mut reached = HashSet::new();
    let roots = users_first(stage, rules);
    let mut loader = Loader { stage, rules, on_missing };
    for root in roots {
        if reached.contains(&Provider::Tree(root)) {
            continue;
        }
        match load(root, &mut loader, &mut callers) {
            Ok(process) => {
                reached.extend(process.loaded.iter().map(|loaded| loaded.target.clone()));
                processes.push(process);
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if let Some(error) = failure {
        Err(error)
    } else if let Some(caller) = callers.unmatched.first() {
        Err(Error::UnknownCaller((*caller).to_owned()))
    } else if let Some(name) = rules.dlopen_anywhere.first().filter(|_| processes.is_empty()) {
        Err(Error::NoCaller(name.to_string()))
    } else {
        Ok(processes)
    }
}

pub fn edges(stage: &Staged, processes: &[Process]) -> BTreeSet<Edge> {
    let mut edges = BTreeSet::new();
    for process in processes {
        let path = |loaded: &Loaded| loaded.object(stage).map(|object| object.path.clone());
        for loaded in &process.loaded {
            let Some(from) = path(loaded) else { continue };
            for (name, kind, answer) in &loaded.answers {
                let to = path(&process.loaded[*answer]);
                if to.as_ref() != Some(&from) {
                    edges.insert(Edge { from: from.clone(), name: name.clone(), to, kind: *kind });
                }
            }
        }
    }
    edges
}

pub fn load(root: ObjectId, loader: &mut Loader, callers: &mut Callers) -> Result<Process, Error> {
    let mut process = loader.start(root)?;
    let mut next = 0;
    while let Some(file) = process.loaded.get(next) {
        for opened in callers.opened_by(file, loader.stage)? {
            loader.dlopen(&mut process, next, opened)?;
        }
        next += 1;
    }
    Ok(process)
}

/// Matches the `dlopen` rules with the files that they speak of.
pub struct Callers<'a> {
    rules: &'a Rules,
    unmatched: BTreeSet<&'a str>,
    imports_dlopen: HashMap<ObjectId, bool>,
    /// With no file that imports `dlopen`, the roots stand in as the unknown callers.
    roots_stand_in: bool,
}

impl<'a> Callers<'a> {
    pub fn new(stage: &Staged, rules: &'a Rules) -> Result<Self, Error> {
        let callers =
            rules.dlopen.keys().filter(|caller| !rules.optional_callers.contains(*caller));
        let unmatched = callers.map(String::as_str).collect();
        let mut callers =
            Self { rules, unmatched, imports_dlopen: HashMap::new(), roots_stand_in: true };
        if !rules.dlopen_anywhere.is_empty() {
            for (id, object) in stage.shipped() {
                callers.roots_stand_in &= !callers.may_open_anything(id, object)?;
            }
        }
        Ok(callers)
    }

    /// Each name that a file opens, and whether that is only presumed.
    fn opened_by(
        &mut self,
        loaded: &Loaded,
        stage: &Staged,
    ) -> Result<Vec<(&'a Soname, bool)>, Error> {
        let Provider::Tree(id) = loaded.target else { return Ok(Vec::new()) };
        let object = &stage.objects[id];
        let mut opened = Vec::new();
        for name in names_of(object).chain([loaded.opened.as_str(), loaded.opened.file_name()]) {
            if let Some(names) = self.rules.dlopen.get(name) {
                self.unmatched.remove(name);
                opened.extend(names.iter().map(|name| (name, false)));
            }
        }
        let stands_in = self.roots_stand_in && loaded.parent.is_none();
        if !self.rules.dlopen_anywhere.is_empty()
            && (stands_in || self.may_open_anything(id, object)?)
        {
            opened.extend(self.rules.dlopen_anywhere.iter().map(|name| (name, true)));
        }
        Ok(opened)
    }

    fn may_open_anything(&mut self, id: ObjectId, object: &Object) -> Result<bool, Error> {
        if let Some(&known) = self.imports_dlopen.get(&id) {
            return Ok(known);
        }
        let found = imports_dlopen(object)?;
        Ok(*self.imports_dlopen.entry(id).or_insert(found && !object.provided))
    }
}

pub fn imports_dlopen(object: &Object) -> Result<bool, Error> {
    let imports = object.symbols()?.imports().map_err(|damage| malformed(object, damage))?;
    Ok(imports.iter().any(|import| matches!(import.name, "dlopen" | "dlmopen")))
}

pub fn names_of(object: &Object) -> impl Iterator<Item = &str> {
    [object.path.as_str(), object.path.file_name()].into_iter().chain(object.elf.soname.as_deref())
}

/// The shipped objects: programs, then libraries with each before those that it asks for. So a
/// library is tried as a root only after everything that might load it, even within a cycle.
fn users_first(stage: &Staged, rules: &Rules) -> Vec<ObjectId> {
    enum Step<'a> {
        Ask(&'a str),
        Enter(ObjectId),
        Leave(ObjectId),
    }
    let (mut asked, mut entered, mut order) = (HashSet::new(), HashSet::new(), Vec::new());
    // What an unknown caller opens is left first, and so is tried last.
    let mut steps: Vec<_> = stage.shipped().map(|(id, _)| Step::Enter(id)).collect();
    steps.extend(rules.dlopen_anywhere.iter().map(|name| Step::Ask(name.as_str())));
    while let Some(step) = steps.pop() {
        match step {
            Step::Ask(name) if asked.insert(name) => {
                let named = stage.libraries_named(name).map(|(_, id)| id);
                steps.extend(named.chain(stage.with_soname(name)).map(Step::Enter));
            }
            Step::Enter(id) if !stage.objects[id].provided && entered.insert(id) => {
                let object = &stage.objects[id];
                let needed =
                    object.linkage.needed.iter().filter_map(|name| name.rsplit('/').next());
                let opened = names_of(object).filter_map(|name| rules.dlopen.get(name)).flatten();
                steps.push(Step::Leave(id));
                steps.extend(needed.chain(opened.map(Soname::as_str)).map(Step::Ask));
            }
            Step::Leave(id) => order.push(id),
            Step::Ask(_) | Step::Enter(_) => {}
        }
    }
    order.reverse();
    order.sort_by_key(|&id| !stage.objects[id].elf.is_program());
    order
}
