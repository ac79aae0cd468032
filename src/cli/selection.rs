//! The arguments that pick a recipe, its variant and its output.

use std::collections::BTreeSet;
use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::Context;
use crate::build::Target;
use crate::lock::{Lockfile, Pinned, read_row};
use crate::progress;
use crate::recipe::{Family, Place, RECIPE_FILE, Recipe, Replacement, Request};
use crate::usage::Usage;

pub const DEFAULT_RECIPE: &str = "ollama-sycl";

#[derive(clap::Args)]
pub struct Selection {
    /// A shipped recipe's name, or a path
    #[arg(default_value = DEFAULT_RECIPE)]
    pub recipe: String,

    /// Set one of the recipe's options
    #[arg(long = "with", value_name = "OPTION=VALUE")]
    pub settings: Vec<String>,

    /// Choose among the recipe's outputs
    #[arg(long, value_name = "NAME")]
    pub output: Option<String>,

    /// Replace a source with `git+URL@REV`, `URL#sha256=HASH` or a folder
    #[arg(long = "source", value_name = "NAME=PIN")]
    pub replacements: Vec<Replacement>,
}

/// Someone who names no recipe beside their own would wait for a gigabyte of the default's.
pub fn note_passed_over(matches: &ArgMatches) {
    if let Some((command @ ("build" | "check" | "fetch" | "key" | "plan"), given)) =
        matches.subcommand()
        && given.value_source("recipe") == Some(ValueSource::DefaultValue)
        && Path::new(RECIPE_FILE).is_file()
    {
        let note = format!(
            "this is the default recipe, {DEFAULT_RECIPE}; for the {RECIPE_FILE} here, run `bundle {command} .`"
        );
        progress::say("Note", note);
    }
}

/// A variant and its pins.
pub struct Selected {
    pub recipe: Recipe,
    pub lockfile: Lockfile,
    /// The requests whose pins are in the store alone.
    pub first_uses: BTreeSet<Request>,
    output: Option<String>,
}

impl Selection {
    /// Opens the store only to read the row of a release that the recipe does not list.
    pub fn family(&self, context: &Context) -> miette::Result<Family> {
        let mut family = Family::open(Place::of_recipe(&self.recipe)?)?;
        while let Some(unread) = family.unread(&self.settings)? {
            let store = context.store()?;
            read_row(&mut family, unread, &self.replacements, &context.fetcher(&store))?;
        }
        Ok(family)
    }

    pub fn load(&self, context: &Context) -> miette::Result<Selected> {
        self.pin(self.family(context)?.select(&self.settings, &self.replacements)?, context)
    }

    /// Opens the store only for a source that is pinned on first use.
    pub(super) fn pin(&self, recipe: Recipe, context: &Context) -> miette::Result<Selected> {
        let mut lockfile = Lockfile::of_recipe(&recipe)?;
        let first_uses = lockfile.first_uses(&recipe, &recipe.used_for(self.output.as_deref()));
        if !first_uses.is_empty() {
            lockfile.pin_first_uses(first_uses.clone(), &context.fetcher(&context.store()?))?;
        }
        Ok(Selected { recipe, lockfile, first_uses, output: self.output.clone() })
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
