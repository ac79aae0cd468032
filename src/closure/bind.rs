//! Checks that every strong symbol and symbol version is defined within its load group.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::definers::{Definers, Member, Scope};
use super::elf::{Import, Symbols};
use super::host::Series;
use super::library::Library;
use super::plugins::{LateBinding, Open, Waiting, first_unloadable};
use super::process::{Group, Process, Provider};
use super::references::{LIBC, References, open_references};
use super::stage::{ObjectId, Staged, malformed};
use super::{Error, Rules, Soname};
use crate::store::RelativePath;

const SYMBOLS_SHOWN: usize = 8;

pub struct Binder<'a> {
    stage: &'a Staged,
    rules: &'a Rules,
    references: &'a References,
    /// The stage's objects under their own numbers, then the reference copies.
    members: Vec<Member<'a>>,
    reference_members: HashMap<&'a str, usize>,
    definers: Definers<'a>,
    /// What an object's own needed libraries leave open. Most processes give it the same ones.
    open_imports: HashMap<(ObjectId, Vec<&'a Provider>), Vec<Import<'a>>>,
    trusted: Trusted,
}

/// The files that pass although not all of their symbols were seen to bind. See [`super::Proof`].
#[derive(Default)]
pub struct Trusted {
    pub unchecked: BTreeMap<RelativePath, String>,
    pub bound_late: BTreeMap<RelativePath, String>,
}

impl Binder<'_> {
    pub fn check(
        stage: &Staged,
        processes: &[Process],
        rules: &Rules,
        host_libraries: &BTreeSet<Soname>,
    ) -> Result<Trusted, Error> {
        let references = open_references(rules, host_libraries)?;
        let mut binder = Binder::new(stage, rules, &references)?;
        let mut programs: Vec<Scope> = (processes.iter())
            .filter(|process| stage.objects[process.root].elf.is_program())
            .map(|process| binder.scope(process, 0))
            .collect();
        let of_host = references.keys().filter(|name| name.starts_with('/'));
        programs.push(binder.with_host(Scope::new(), of_host.map(String::as_str).collect()));

        let (mut waiting, late) = (Vec::new(), LateBinding::new(stage));
        for process in processes {
            let root = &stage.objects[process.root];
            if !root.elf.is_program()
                && rules.plugins.unused.iter().any(|it| it.is_match(&root.path))
            {
                continue;
            }
            for group in &process.groups {
                let mut open = binder.check_group(process, group, &programs)?;
                let is_plugin = group.members.start > 0 || !binder.is_program(process);
                if !(rules.plugins.are_global && is_plugin) {
                    open.retain(|open| {
                        let definers = binder.definers.of(&open.import);
                        let found = late.definer(process, open, definers, is_plugin);
                        found
                            .inspect(|library| {
                                let file = stage.objects[open.id].path.clone();
                                binder
                                    .trusted
                                    .bound_late
                                    .entry(file)
                                    .or_insert_with(|| library.to_string());
                            })
                            .is_none()
                    });
                    binder.refuse(process, &open, is_plugin)?;
                }
                if rules.plugins.are_global {
                    let scope = binder.scope(process, group.members.start);
                    waiting.push(Waiting { process, open, scope });
                }
            }
        }
        let global = programs.into_iter().flatten().collect();
        let binds = |open: &Open<'_>, scope: &Scope| binder.binds(open.id, &open.import, scope);
        if let Some(Waiting { process, open, .. }) = first_unloadable(waiting, global, binds) {
            binder.refuse(process, &open, true)?;
        }
        Ok(binder.trusted)
    }
}

impl<'a> Binder<'a> {
    fn new(stage: &'a Staged, rules: &'a Rules, references: &'a References) -> Result<Self, Error> {
        let tree = stage.objects.iter().map(|it| (it.to_string(), &it.elf, !it.provided));
        let copies = references.values();
        let copies =
            copies.map(|Library { path, elf }| (format!("`{}`", path.display()), elf, false));
        let mut members = Vec::new();
        for (label, elf, is_shipped) in tree.chain(copies) {
            let symbols = Symbols::read(elf).map_err(|damage| malformed(&label, damage))?;
            let imports = if is_shipped { symbols.imports() } else { Ok(Vec::new()) };
            let imports = imports.map_err(|damage| malformed(&label, damage))?;
            members.push(Member { label, symbols, imports });
        }
        let definers = Definers::find(&members)?;
        let reference_members =
            references.keys().map(String::as_str).zip(stage.objects.len()..).collect();
        let (open_imports, trusted) = Default::default();
        Ok(Self {
            stage,
            rules,
            references,
            members,
            reference_members,
            definers,
            open_imports,
            trusted,
        })
    }

    fn is_program(&self, process: &Process) -> bool {
        self.stage.objects[process.root].elf.is_program()
    }

    /// What stays unbound. A group whose real caller is unknown is a plug-in, and may bind in any
    /// one of `programs`.
    fn check_group(
        &mut self,
        process: &'a Process,
        group: &Group,
        programs: &[Scope],
    ) -> Result<Vec<Open<'a>>, Error> {
        let mut unbound = Vec::new();
        for file in group.members.clone() {
            let Provider::Tree(id) = process.loaded[file].target else { continue };
            let needs = process.loaded[file].needs();
            let key = (id, needs.map(|(_, answer)| &process.loaded[answer].target).collect());
            if !self.open_imports.contains_key(&key) {
                self.open_imports.insert(key.clone(), self.bind_directly(process, file, id)?);
            }
            let imports = self.open_imports[&key].iter();
            unbound.extend(imports.map(|&import| Open { file, id, import, is_lazy: false }));
        }
        if unbound.is_empty() {
            return Ok(unbound);
        }
        let left_by = |scope: &Scope, imports: &[Open<'a>]| -> Vec<_> {
            let is_open = |open: &&Open| !self.binds(open.id, &open.import, scope);
            imports.iter().filter(is_open).copied().collect()
        };
        unbound = left_by(&self.scope(process, group.members.start), &unbound);
        if group.presumed || !self.is_program(process) {
            if programs.iter().any(|scope| left_by(scope, &unbound).is_empty()) {
                return Ok(Vec::new());
            }
            // Only what even the likeliest program lacks is worth showing.
            let in_programs = programs.iter().map(|scope| left_by(scope, &unbound));
            unbound = in_programs.min_by_key(Vec::len).unwrap_or(unbound);
        }
        let mut left = Vec::new();
        for of_file in unbound.chunk_by(|first, second| first.file == second.file) {
            let Open { file, id, .. } = of_file[0];
            let absent = self.absent(process, process.loaded[file].needs().map(|(_, it)| it));
            if self.rules.trust_absent_host && !absent.is_empty() {
                self.trusted.unchecked.insert(self.stage.objects[id].path.clone(), absent);
                continue;
            }
            let Member { label, symbols, .. } = &self.members[id];
            let lazy = symbols.lazy_imports().map_err(|damage| malformed(label, damage))?;
            let marked =
                |open: &Open<'a>| Open { is_lazy: lazy.contains(open.import.name), ..*open };
            left.extend(of_file.iter().map(marked));
        }
        Ok(left)
    }

    /// Fails for the first file that has something `open`.
    fn refuse(&self, process: &Process, open: &[Open<'_>], is_plugin: bool) -> Result<(), Error> {
        let Some(&Open { file, id, .. }) = open.first() else { return Ok(()) };
        let mut remedy =
            "link it with the library that defines them, or use the release it was built for"
                .to_owned();
        let absent = self.absent(process, 0..process.loaded.len());
        if !absent.is_empty() {
            remedy = format!(
                "if they are the host's, give a reference copy of {absent} (`host.from` in a \
                 recipe, or --search); otherwise {remedy}"
            );
        }
        if is_plugin {
            remedy += "\nif it is a plug-in of a program outside the tree, name that with \
                       --host-program; if plug-ins use each other's symbols, pass --global-plugins; \
                       if it is never opened, ignore it with --accept";
        }
        Err(Error::Unbound {
            file: self.members[id].label.clone(),
            symbols: list(open.iter().filter(|open| open.file == file).map(|open| &open.import)),
            chain: process.chain(file),
            remedy,
        })
    }

    /// Checks a file's versions, and returns the imports that its own libraries do not define.
    fn bind_directly(
        &self,
        process: &Process,
        file: usize,
        id: ObjectId,
    ) -> Result<Vec<Import<'a>>, Error> {
        let needs = process.loaded[file].needs();
        let needs: HashMap<_, _> =
            needs.map(|(name, answer)| (name, &process.loaded[answer].target)).collect();
        let mut promised = HashSet::new();
        for need in self.members[id].symbols.version_needs.values() {
            let Some(&target) = needs.get(need.library) else { continue };
            let library = self.member(target).map(|member| &self.members[member]);
            if library.is_some_and(|library| library.symbols.offers_version(need.name)) {
                continue;
            }
            // The ceiling has been checked, and speaks for hosts newer than the reference copy.
            let has_ceiling = matches!(target, Provider::Host(_))
                && Series::release(need.name)
                    .is_some_and(|(series, _)| self.rules.host.ceiling.of(series).is_some());
            match library {
                Some(_) if need.weak => {}
                Some(library) if !has_ceiling => {
                    return Err(Error::MissingVersion {
                        file: self.members[id].label.clone(),
                        version: need.name.to_owned(),
                        library: library.label.clone(),
                        chain: process.chain(file),
                        remedy: match target {
                            Provider::Host(name) if self.rules.host.libraries.contains(name) => {
                                format!(
                                    "ship a newer {name}: take it out of `host.libraries` and --host, or \
                                 for one that is the host's by default pass --carry {name}"
                                )
                            }
                            _ => {
                                "use the release of that library which the file was linked against"
                                    .to_owned()
                            }
                        },
                    });
                }
                _ => drop(promised.insert((need.library, need.name))),
            }
        }
        let direct: Scope = needs.values().filter_map(|target| self.member(target)).collect();
        let is_open = |import: &&Import| {
            !import.version.is_some_and(|need| promised.contains(&(need.library, need.name)))
                && !self.binds(id, import, &direct)
        };
        Ok(self.members[id].imports.iter().filter(is_open).copied().collect())
    }

    fn binds(&self, importer: ObjectId, import: &Import, scope: &Scope) -> bool {
        self.definers.of(import).iter().any(|member| *member != importer && scope.contains(member))
    }

    fn member(&self, target: &Provider) -> Option<usize> {
        match target {
            Provider::Tree(id) => Some(*id),
            Provider::Host(name) => self.reference_members.get(name.as_str()).copied(),
        }
    }

    /// What the group that starts at `first` sees: all that it and the files that led to it need.
    fn scope(&self, process: &Process, first: usize) -> Scope {
        let parent = |file: &usize| process.loaded[*file].parent.map(|(parent, _)| parent);
        let mut files: Vec<usize> = std::iter::successors(Some(first), parent).collect();
        let (mut seen, mut scope, mut of_host) = (HashSet::new(), Scope::new(), vec![LIBC]);
        while let Some(file) = files.pop() {
            match &process.loaded[file].target {
                _ if !seen.insert(file) => continue,
                Provider::Tree(id) => scope.extend([*id]),
                Provider::Host(name) => of_host.push(name.as_str()),
            }
            files.extend(process.loaded[file].needs().map(|(_, answer)| answer));
        }
        self.with_host(scope, of_host)
    }

    /// Adds the reference copies of those names, and of what they need.
    fn with_host<'n>(&'n self, mut scope: Scope, mut of_host: Vec<&'n str>) -> Scope {
        while let Some(name) = of_host.pop() {
            if self.reference_members.get(name).is_some_and(|member| scope.insert(*member)) {
                of_host.extend(self.references[name].needed().iter().map(String::as_str));
            }
        }
        scope
    }

    /// Those of `files` that are the host's and have no reference copy, as a list.
    fn absent(&self, process: &Process, files: impl Iterator<Item = usize>) -> String {
        let files = files.map(|file| &process.loaded[file]);
        let absent = files.filter(|loaded| self.member(&loaded.target).is_none());
        absent.map(|loaded| loaded.opened.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn list<'a>(imports: impl Iterator<Item = &'a Import<'a>>) -> String {
    let mut names: Vec<String> = imports
        .map(|import| match import.version {
            Some(version) => format!("{}@{}", import.name, version.name),
            None => import.name.to_owned(),
        })
        .collect();
    names.sort();
    let hidden = names.split_off(names.len().min(SYMBOLS_SHOWN)).len();
    names.extend((hidden > 0).then(|| format!("and {hidden} more")));
    names.join(", ")
}
