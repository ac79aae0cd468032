//! Brings one lockfile in line with the recipes that use it: `lock` and `update`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::file::shipped_requests;
use super::resolver::Resolver;
use super::{Error, LOCKFILE, Locked, Lockfile, Pinned, users_of, wheel};
use crate::fetch::{Fetcher, Pin};
use crate::recipe::{Family, Kind, Name, Place, RECIPE_FILE, Recipe, Request, Source};
use crate::store::Area;

/// Which requests are resolved afresh although they have pins.
#[derive(Clone, Copy)]
pub enum Refresh<'a> {
    Nothing,
    Everything,
    Source(&'a Name),
}

/// A package whose pinned version or bytes differ between two lockfiles.
#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub removed: Vec<Pin>,
    pub added: Vec<Pin>,
}

pub struct Project {
    pub lockfile: PathBuf,
    /// Every variant of each recipe, by the recipe's path from the lockfile.
    recipes: BTreeMap<String, Vec<Recipe>>,
}

impl Project {
    /// Groups recipe files by the lockfile that they use. One that has none gets one beside it.
    pub fn of(recipe_files: &[PathBuf]) -> Result<Vec<Self>, Error> {
        let mut projects: BTreeMap<PathBuf, BTreeMap<String, Vec<Recipe>>> = BTreeMap::new();
        for file in recipe_files {
            let variants = Family::open(Place::Disk(file.clone()))?.variants(&[])?;
            let file = fs_err::canonicalize(file)?;
            let lockfile = Lockfile::find(&file)?.unwrap_or_else(|| file.with_file_name(LOCKFILE));
            let label = label(&file, &lockfile);
            projects.entry(lockfile).or_default().insert(label, variants);
        }
        Ok(projects.into_iter().map(|(lockfile, recipes)| Self { lockfile, recipes }).collect())
    }

    /// The sources of every variant, so a name may come more than once.
    pub fn sources(&self) -> impl Iterator<Item = (&Name, &Source)> {
        let sources = self.recipes.values().flatten().flat_map(Recipe::every_source);
        sources.map(|(name, source)| (&name.value, source))
    }

    /// The lockfile as it should be. Nothing is written.
    pub fn resolve(
        &self,
        old: &Lockfile,
        fetcher: &Fetcher<'_>,
        refresh: Refresh<'_>,
    ) -> Result<Lockfile, Error> {
        let mut new = old.clone();
        for locked in new.inputs.values_mut() {
            locked.used_by.retain(|user| {
                !self.recipes.contains_key(user) && self.lockfile.with_file_name(user).exists()
            });
        }
        let mut stale: BTreeSet<Request> = BTreeSet::new();
        for (label, variants) in &self.recipes {
            for (name, source) in variants.iter().flat_map(Recipe::every_source) {
                let Some(request) = source.request().filter(|_| source.is_locked()) else {
                    continue;
                };
                if matches!(refresh, Refresh::Everything)
                    || matches!(refresh, Refresh::Source(wanted) if *wanted == **name)
                {
                    stale.insert(request.clone());
                }
                new.inputs.entry(request).or_default().used_by.insert(label.clone());
            }
        }
        new.inputs.retain(|_, locked| !locked.used_by.is_empty());

        // Pins whose request went away were most likely edited into one of the new requests.
        let orphans = old.inputs.iter().filter(|(request, _)| !new.inputs.contains_key(request));
        let earlier: Vec<Pin> = orphans.flat_map(|(_, locked)| locked.pins.clone()).collect();
        let mut resolver = Resolver::new(fetcher);
        let (shipped, ours) =
            (Lockfile::all_shipped()?, shipped_requests(self.recipes.values().flatten()));
        // In the lockfile's order, so the wheels' Python is pinned before they are.
        for request in new.inputs.keys().cloned().collect::<Vec<_>>() {
            let users = users_of(self.recipes.values().flatten(), &request);
            let exact = new.for_python(&request, &users);
            let Locked { pins, used_by } = new.inputs.get_mut(&request).expect("it is listed");
            if stale.contains(&request) {
                *pins = resolver.resolve(&exact, &[])?;
            } else if pins.is_empty()
                && let Some(locked) =
                    shipped.inputs.get(&request).filter(|_| ours.contains(&request))
            {
                pins.clone_from(&locked.pins);
            } else if pins.is_empty() {
                // What extends a source of this program keeps its versions, and shares its downloads.
                let is_first = earlier.iter().all(|pin| pin.kind != request.terms.kind());
                let extends = is_first && ours.contains(&request);
                *pins = resolver
                    .resolve(&exact, if extends { shipped.nearest(&request) } else { &earlier })?;
            } else if !pins.iter().all(|pin| wheel::fits(pin, &exact)) {
                *pins = resolver.resolve(&exact, pins)?;
            }
            // Pins that were kept cost no download; a build says if they lack a submodule.
            let is_here =
                |pin: &Pin| fetcher.store.path(Area::Downloads, pin.download_key()).is_file();
            if request.terms.kind() == Kind::Git && !users.is_empty() && pins.iter().any(is_here) {
                let is_shared = used_by.iter().any(|user| !self.recipes.contains_key(user));
                let of_others = if is_shared { pins.clone() } else { Vec::new() };
                fetcher.pin_submodules(pins, &users)?;
                *pins = pins
                    .iter()
                    .cloned()
                    .chain(of_others)
                    .collect::<BTreeSet<_>>()
                    .into_iter()
                    .collect();
            }
        }
        Ok(new)
    }

    /// Applies every patch to its source as `lockfile` pins it, which costs no compile.
    pub fn try_patches(&self, lockfile: &Lockfile, fetcher: &Fetcher<'_>) -> Result<(), Error> {
        let variants = self.recipes.values().flatten();
        for (recipe, names) in variants.flat_map(|it| it.with_nested(&it.source_names())) {
            let patched = recipe
                .sources_among(&names)
                .filter(|(_, source)| source.is_locked() && !source.patches.is_empty());
            let names = patched.map(|(name, _)| name.value.clone()).collect();
            fetcher.sources(&Pinned { recipe, lockfile }.sources(&names)?)?;
        }
        Ok(())
    }
}

/// A recipe's folder, or its file if that has an unusual name, from the lockfile's folder.
fn label(file: &Path, lockfile: &Path) -> String {
    let named = if file.ends_with(RECIPE_FILE) { file.with_file_name("") } else { file.to_owned() };
    let relative =
        named.strip_prefix(lockfile.with_file_name("")).unwrap_or(&named).display().to_string();
    if relative.is_empty() { ".".to_owned() } else { relative }
}

pub fn changes(old: &Lockfile, new: &Lockfile) -> Vec<Change> {
    let pins = |lockfile: &Lockfile| -> BTreeSet<Pin> {
        lockfile.inputs.values().flat_map(|locked| locked.pins.clone()).collect()
    };
    let (old, new) = (pins(old), pins(new));
    let mut by_name: BTreeMap<&str, Change> = BTreeMap::new();
    for pin in old.symmetric_difference(&new) {
        let change = by_name.entry(&pin.name).or_insert_with(|| Change {
            name: pin.name.clone(),
            removed: Vec::new(),
            added: Vec::new(),
        });
        if old.contains(pin) { &mut change.removed } else { &mut change.added }.push(pin.clone());
    }
    by_name.into_values().collect()
}
