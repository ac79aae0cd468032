//! Resolving a recipe's sources into pins, and the lockfile that keeps them.

mod conda;
mod debian;
mod file;
mod first_use;
mod outdated;
mod project;
mod python;
pub mod releases;
mod resolver;
mod wheel;

use std::collections::BTreeSet;

pub use file::{LOCKFILE, Locked, Lockfile, PLATFORM};
pub use first_use::FirstUses;
pub use outdated::{Newer, Outdated};
pub use project::{Change, Project, Refresh, changes};
pub use resolver::Resolver;

use crate::fetch::{self, PinnedSource};
use crate::recipe::{self, Name, Recipe, Request};
use crate::store::{self, from_io_error};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("{file} is a version {version} lockfile for {platform}")]
    #[diagnostic(help("this release reads version 1 for {PLATFORM}; upgrade bundle"))]
    Unsupported { file: String, version: u32, platform: String },

    #[error("{file} pins {request} twice, differently")]
    #[diagnostic(help("a merge may have kept both sides; delete one of them"))]
    PinnedTwice { file: String, request: String },

    #[error("cannot resolve {request}: {cause}")]
    #[diagnostic(help("check the names and versions in the recipe; the lockfile is unchanged"))]
    Unsolvable { request: String, cause: String },

    #[error("{request} has a wheel for each of several Pythons, and the recipe names none: {tags}")]
    #[diagnostic(help("say which Python is meant: write `python = \"3.12\"` beside `wheels`"))]
    WhichPython { request: String, tags: String },

    #[error("cannot tell where the branch `{rev}` is now: {cause}")]
    #[diagnostic(help("with --offline it stays at {commit}, where it was last seen"))]
    BranchUnknown { rev: String, commit: String, cause: String },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] fetch::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Recipe(#[from] recipe::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);

/// The sources that ask for `request`, in `recipes` and those that they are built on, with no pins.
fn users_of<'a>(
    recipes: impl IntoIterator<Item = &'a Recipe>,
    request: &Request,
) -> Vec<PinnedSource<'a>> {
    let all = recipes.into_iter().flat_map(|recipe| recipe.with_nested(&recipe.source_names()));
    let sources = all.flat_map(|(recipe, names)| {
        let used = recipe.definition.source.iter().filter(move |(name, _)| names.contains(name));
        used.map(move |(name, source)| PinnedSource { recipe, name, source, pins: &[] })
    });
    sources.filter(|user| user.source.request().as_ref() == Some(request)).collect()
}

/// A recipe and the lockfile that pins it.
#[derive(Clone, Copy)]
pub struct Pinned<'a> {
    pub recipe: &'a Recipe,
    pub lockfile: &'a Lockfile,
}

impl<'a> Pinned<'a> {
    /// The sources among `names` that are fetched, not built. One that has drifted from its pins
    /// is an error.
    pub fn sources(self, names: &BTreeSet<Name>) -> Result<Vec<PinnedSource<'a>>, Error> {
        let Self { recipe, lockfile } = self;
        let wanted = (recipe.definition.source.iter())
            .filter(|(name, source)| names.contains(name) && source.recipe().is_none());
        let pinned = wanted.map(|(name, source)| {
            let pins = match source.request() {
                None => &[],
                Some(request) => {
                    match lockfile.inputs.get(&request).filter(|locked| !locked.pins.is_empty()) {
                        Some(locked) => locked.pins.as_slice(),
                        None => return Err(self.drifted(name)),
                    }
                }
            };
            let pinned = PinnedSource { recipe, name, source, pins };
            lockfile.require_python(&pinned).map(|()| pinned)
        });
        pinned.collect()
    }

    /// Those, and the ones that the recipes among `names` are built from.
    pub fn deep_sources(self, names: &BTreeSet<Name>) -> Result<Vec<PinnedSource<'a>>, Error> {
        let mut sources = Vec::new();
        for (recipe, names) in self.recipe.with_nested(names) {
            sources.extend(Self { recipe, ..self }.sources(&names)?);
        }
        Ok(sources)
    }

    /// Less those that wait to be pinned on first use.
    pub fn all_sources(self) -> Result<Vec<PinnedSource<'a>>, Error> {
        let is_pinned = |request| self.lockfile.inputs.contains_key(&request);
        let sources = (self.recipe.definition.source.iter()).filter(|(_, source)| {
            !source.is_pinned_on_first_use() || source.request().is_none_or(is_pinned)
        });
        self.deep_sources(&sources.map(|(name, _)| name.value.clone()).collect())
    }

    fn drifted(self, name: &recipe::Located<Name>) -> Error {
        let remedy = if self.recipe.replaced.contains(name) {
            "run `bundle fetch` with the same --source, which pins it".to_owned()
        } else {
            format!("run `bundle lock {}`", self.recipe.outermost())
        };
        let message =
            format!("source `{name}` is new or has changed: the lockfile has no pins for it");
        self.recipe.error(&name.span, message).with_remedy(remedy).into()
    }

    /// Only the pins of the sources among `names`.
    pub fn subset(self, names: &BTreeSet<Name>) -> Result<Lockfile, Error> {
        let inputs = self.deep_sources(names)?.into_iter().filter_map(|pinned| {
            Some((
                pinned.source.request()?,
                Locked { used_by: BTreeSet::new(), pins: pinned.pins.to_vec() },
            ))
        });
        Ok(Lockfile { inputs: inputs.collect() })
    }
}
