//! Resolving a recipe's sources into pins, and the lockfile that keeps them.

mod conda;
mod debian;
mod file;
mod first_use;
mod outdated;
mod project;
mod python;
mod resolver;

use std::collections::BTreeSet;

pub use file::{LOCKFILE, Locked, Lockfile, PLATFORM};
pub use first_use::read_row;
pub use outdated::{Newer, Outdated};
pub use project::{Change, Project, Refresh, changes};
pub use resolver::Resolver;

use crate::fetch::{self, PinnedSource};
use crate::recipe::{self, Name, Recipe};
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
            Ok(PinnedSource { recipe, name, source, pins })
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
        let sources = (self.recipe.definition.source.iter())
            .filter(|(_, source)| source.is_locked() || source.request().is_some_and(is_pinned));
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
