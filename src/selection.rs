//! From a recipe's name and options to a variant with its pins.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::build::Target;
use crate::fetch::Fetcher;
use crate::lock::releases::{find_latest, read_row};
use crate::lock::{Lockfile, Pinned};
use crate::progress;
use crate::recipe::{Family, Place, Recipe, Replacement, Request};
use crate::store::Store;
use crate::usage::Usage;

/// A store that is opened only if it is needed, and whether the network may be used.
#[derive(Clone)]
pub struct StoreAccess {
    pub folder: Option<PathBuf>,
    pub offline: bool,
}

impl StoreAccess {
    pub fn folder(&self) -> Result<PathBuf, Usage> {
        let remedy = "pass --store, or set BUNDLE_STORE";
        let problem = || Usage::new("there is no home folder to keep the store in", remedy);
        self.folder.clone().ok_or_else(problem)
    }

    pub fn open(&self) -> miette::Result<Store> {
        Ok(Store::open(&self.folder()?)?)
    }
}

/// A recipe as a command names it.
#[derive(Clone)]
pub struct Query {
    pub recipe: String,
    pub settings: Vec<String>,
    pub output: Option<String>,
    pub replacements: Vec<Replacement>,
}

/// A variant and its pins.
pub struct Selected {
    pub recipe: Recipe,
    pub lockfile: Lockfile,
    /// The requests whose pins are in the store alone.
    pub first_uses: BTreeSet<Request>,
    output: Option<String>,
}

impl Query {
    /// Whether it asks for the recipe's defaults.
    pub fn is_bare(&self) -> bool {
        self.settings.is_empty() && self.output.is_none() && self.replacements.is_empty()
    }

    /// Opens the store only to find or read a release that the recipe does not list.
    pub fn family(&self, access: &StoreAccess) -> miette::Result<Family> {
        let mut family = Family::open(Place::of_recipe(&self.recipe)?)?;
        while let Some(option) = family.options.awaiting_latest(&self.settings) {
            find_latest(&mut family, &option, &Fetcher::new(&access.open()?, access.offline))?;
        }
        while let Some(unread) = family.unread(&self.settings)? {
            let store = access.open()?;
            read_row(
                &mut family,
                unread,
                &self.replacements,
                &Fetcher::new(&store, access.offline),
            )?;
        }
        Ok(family)
    }

    pub fn load(&self, access: &StoreAccess) -> miette::Result<Selected> {
        self.pin(self.family(access)?.select(&self.settings, &self.replacements)?, access)
    }

    /// Opens the store only for a source that is pinned on first use.
    fn pin(&self, recipe: Recipe, access: &StoreAccess) -> miette::Result<Selected> {
        let mut lockfile = Lockfile::of_recipe(&recipe)?;
        let first_uses = lockfile.first_uses(&recipe, &recipe.used_for(self.output.as_deref()));
        if !first_uses.is_empty() {
            let store = access.open()?;
            lockfile.pin_first_uses(
                &recipe,
                first_uses.clone(),
                &Fetcher::new(&store, access.offline),
            )?;
        }
        Ok(Selected { recipe, lockfile, first_uses, output: self.output.clone() })
    }

    /// Every variant that is left open and has the output, the default first. One that must be pinned
    /// on first use is left out, by name, if that fails offline or, without `pins_all`, costs more
    /// than the default does.
    pub fn load_variants(
        &self,
        access: &StoreAccess,
        pins_all: bool,
    ) -> miette::Result<Vec<Selected>> {
        let family = self.family(access)?;
        let mut recipes = family.variants(&self.settings)?;
        let lacks_output = |recipe: &Recipe| recipe.choose_output(self.output.as_deref()).is_err();
        if self.output.is_some() || !recipes.iter().all(lacks_output) {
            recipes.retain(|recipe| !lacks_output(recipe));
        }
        let Some(first) = recipes.first() else {
            // Going on with the one selected gives the user the recipe's own reason.
            return Ok(vec![self.load(access)?]);
        };
        let lockfile = Lockfile::of_recipe(first)?;
        let first_uses =
            |recipe: &Recipe| lockfile.first_uses(recipe, &recipe.used_for(self.output.as_deref()));
        let asked_for = first_uses(first);
        let (mut variants, mut unpinned) = (Vec::new(), None);
        for recipe in &recipes {
            let settings = recipe.choices.iter().map(|(name, value)| format!("{name}={value}"));
            let (settings, needs) = (settings.collect::<Vec<_>>(), first_uses(recipe));
            if pins_all || needs.is_subset(&asked_for) {
                match self.pin(family.select(&settings, &self.replacements)?, access) {
                    Err(error) if pins_all && access.offline && !needs.is_empty() => {
                        unpinned.get_or_insert(error);
                    }
                    selected => {
                        variants.push(selected?);
                        continue;
                    }
                }
            }
            let variant = settings.join(" ");
            progress::warn(format_args!(
                "leaving out {variant}, whose sources are pinned on first use"
            ));
        }
        unpinned.filter(|_| variants.is_empty()).map_or(Ok(variants), Err)
    }
}

impl Selected {
    pub fn pinned(&self) -> Pinned<'_> {
        Pinned { recipe: &self.recipe, lockfile: &self.lockfile }
    }

    /// A replacement that the output does not use would be ignored in silence, so it is refused.
    pub fn target(&self) -> miette::Result<Target<'_>> {
        let target = Target::new(self.pinned(), self.output.as_deref())?;
        if let Some(unused) = self.recipe.replaced.difference(&target.needed).next() {
            let used = self.recipe.sources_among(&target.needed).map(|(name, _)| name);
            let message = format!("output `{}` does not use source `{unused}`", target.output);
            return Err(
                Usage::new(message, format!("it uses: {}", crate::recipe::list(used))).into()
            );
        }
        Ok(target)
    }
}
