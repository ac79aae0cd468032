//! Where `setup` gets its runner.

use std::path::PathBuf;

use serde::Serialize;

use super::Arguments;
use crate::arc::setup::Survey;
use crate::artifact::{Artifact, Manifest};
use crate::build::Origin;
use crate::cli::Context;
use crate::cli::deploy::fit::{self, WHOLE};
use crate::cli::report::Exit;
use crate::cli::selection::{DEFAULT_RECIPE, Selected, Selection};
use crate::usage::Usage;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum From {
    Installed,
    /// The prefix's own copy.
    Kept,
    /// A cache or a build: only the network can tell.
    Unknown,
    #[serde(untagged)]
    Recipe(Origin),
}

pub(super) enum Supply {
    /// A folder that holds it.
    AtHand(From, PathBuf, Box<Manifest>),
    Recipe(Box<Selected>),
    /// The inputs for this release are pinned on first use, which waits for the user's consent.
    Unpinned(Selection, String),
}

impl Arguments {
    /// A runner that is sound stays, wherever it came from, unless another is asked for.
    pub(super) fn supply(&self, context: &Context, survey: &Survey) -> miette::Result<Supply> {
        let Selection { recipe, settings, output, replacements } = &self.selection;
        let installed = survey.installed.clone().map(|manifest| {
            let folder = survey.kept_folder(&manifest).unwrap_or_else(|| survey.ollama.runner());
            Supply::AtHand(From::Installed, folder, manifest.into())
        });
        let kept = || {
            survey
                .kept()
                .map(|(folder, manifest)| Supply::AtHand(From::Kept, folder, manifest.into()))
        };
        let at_hand = installed.or_else(kept);
        let is_usual = recipe == DEFAULT_RECIPE
            && settings.is_empty()
            && output.is_none()
            && replacements.is_empty();
        let at_hand = match at_hand {
            Some(supply) if is_usual => return Ok(supply),
            other => other,
        };
        let selection = Selection {
            recipe: recipe.clone(),
            settings: settings.clone(),
            output: output.clone().or_else(|| survey.needs_whole().then(|| WHOLE.to_owned())),
            replacements: replacements.clone(),
        };
        let Some(release) = selection.release(survey.release.as_deref())? else {
            let remedy = "`bundle install RECIPE --prefix DIR` installs any artifact";
            return Err(Usage::new(format!("{recipe} makes no runner for Ollama"), remedy).into());
        };
        let brings_ollama = selection.output.as_deref() == Some(WHOLE);
        if let Some(found) =
            survey.release.as_ref().filter(|found| **found != release && !brings_ollama)
        {
            let message = format!("that runner is for Ollama {release}, and this one is {found}");
            let remedy = "leave out --with ollama, or name an empty folder with --prefix";
            return Err(Usage::new(message, remedy).into());
        }
        let selected = match selection.load_for(
            &context.without_network(),
            &release,
            &survey.earlier_options(),
        ) {
            Ok(selected) => selected,
            Err(error) if Exit::after(&error) == Exit::Usage => {
                return Err(error);
            }
            Err(_) => return Ok(Supply::Unpinned(selection, release)),
        };
        let key = selected.target()?.key;
        let same = |supply: &Supply| matches!(supply, Supply::AtHand(.., manifest) if manifest.identity.key == Some(key));
        Ok(at_hand.filter(same).unwrap_or(Supply::Recipe(selected.into())))
    }

    pub(super) fn obtain(
        &self,
        context: &Context,
        survey: &Survey,
        supply: Supply,
    ) -> miette::Result<(PathBuf, Manifest)> {
        let selected = match supply {
            Supply::AtHand(_, folder, manifest) => return Ok((folder, *manifest)),
            Supply::Recipe(selected) => *selected,
            Supply::Unpinned(selection, release) => {
                selection.load_for(context, &release, &survey.earlier_options())?
            }
        };
        let path = fit::build(context, &self.caches, &selected)?;
        let manifest = Artifact::open(&path)?.manifest;
        Ok((path, manifest))
    }
}
