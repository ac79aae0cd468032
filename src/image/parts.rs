//! The recipe that pins what an image holds beside the artifact.

use crate::build;
use crate::fetch::{Fetcher, Package};
use crate::lock::{Lockfile, Pinned};
use crate::recipe::{Family, Name, Place, Recipe, Source, SourceKind};
use crate::system::{Error, Fault};

const RECIPE: &str = "image";

pub struct Parts {
    recipe: Recipe,
    lockfile: Lockfile,
}

impl Parts {
    /// As for any recipe, a copy in `./recipes` comes before the shipped one.
    pub fn open() -> Result<Self, Error> {
        let recipe = Family::open(Place::of_recipe(RECIPE)?)?.select(&[], &[])?;
        Ok(Self { lockfile: Lockfile::of_recipe(&recipe)?, recipe })
    }

    pub fn sources(&self) -> impl Iterator<Item = (&Name, &Source)> {
        self.recipe.definition.source.iter().map(|(name, source)| (&name.value, source))
    }

    pub fn packages(&self, fetcher: &Fetcher<'_>, name: &Name) -> Result<Vec<Package<'_>>, Error> {
        let pinned = Pinned { recipe: &self.recipe, lockfile: &self.lockfile };
        let sources = pinned.sources(&[name.clone()].into())?;
        build::fetch(fetcher, &sources, build::cores())?;
        Ok(fetcher.packages(&sources[0])?)
    }

    pub fn conda(&self, fetcher: &Fetcher<'_>, wanted: &str) -> Result<Vec<Package<'_>>, Error> {
        let found = self.sources().find(|(name, source)| {
            name.as_str() == wanted && matches!(source.kind, SourceKind::Conda { .. })
        });
        let (name, _) = found.ok_or_else(|| self.lacks(&format!("`conda` source `{wanted}`")))?;
        self.packages(fetcher, name)
    }

    pub fn lacks(&self, what: &str) -> Fault {
        Fault::new(
            format!("{} has no {what}", self.recipe.place),
            format!("move it away, and start from the copy that `bundle init {RECIPE}` writes"),
        )
    }
}
