//! Chooses the variant of a recipe that fits an Ollama, and gets its artifact.

use std::path::PathBuf;

use crate::build::{Origin, bubblewrap};
use crate::cli::Context;
use crate::cli::caches::Trusted;
use crate::cli::selection::{Selected, Selection};
use crate::recipe::{Family, Place};

/// The option that names Ollama's release, and the output that brings Ollama.
const RELEASE: &str = "ollama";
pub const WHOLE: &str = "full";

impl Selection {
    /// The value that `--with` gives an option.
    fn given(&self, option: &str) -> Option<&str> {
        let mut pairs = self.settings.iter().filter_map(|setting| setting.split_once('='));
        Some(pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(option))?.1.trim())
    }

    fn with(&self, setting: String) -> Self {
        Self {
            recipe: self.recipe.clone(),
            settings: self.settings.iter().cloned().chain([setting]).collect(),
            output: self.output.clone(),
            replacements: self.replacements.clone(),
        }
    }

    /// The one that `--with` names, else `found`, else the newest listed. `None` for a recipe
    /// that is not for Ollama.
    pub fn release(&self, found: Option<&str>) -> miette::Result<Option<String>> {
        let family = Family::open(Place::of_recipe(&self.recipe)?)?;
        let option = family.options.0.iter().find(|(name, _)| name.as_str() == RELEASE);
        let newest = option.and_then(|(_, option)| option.values.last());
        Ok(newest.map(|newest| self.given(RELEASE).or(found).unwrap_or(newest.as_str()).to_owned()))
    }

    /// Keeps those of the `earlier` settings that still make a variant.
    pub fn load_for(
        &self,
        context: &Context,
        release: &str,
        earlier: &[String],
    ) -> miette::Result<Selected> {
        let mut selection = self.with(format!("{RELEASE}={release}"));
        let mut selected = selection.load(context)?;
        for setting in earlier {
            let wider = selection.with(setting.clone());
            // One that contradicts an earlier setting is refused like any invalid one.
            if let Ok(variant) = wider.load(context) {
                (selection, selected) = (wider, variant);
            }
        }
        Ok(selected)
    }
}

/// From the store, a trusted cache or a build.
pub fn build(context: &Context, caches: &Trusted, selected: &Selected) -> miette::Result<PathBuf> {
    let (target, opened, store) =
        (selected.target()?, caches.open(context, None)?, context.store()?);
    let builder = caches.builder(context, &store, &opened)?;
    if !builder.is_remote()
        && builder.plan(&target)?.steps.iter().any(|step| step.from == Origin::Build)
    {
        // Before the gigabytes are downloaded.
        bubblewrap::locate(&builder.fetcher)?;
    }
    Ok(builder.build(&target)?.path)
}
