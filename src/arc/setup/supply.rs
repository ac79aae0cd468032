//! Where `setup` gets its runner.

use std::path::PathBuf;

use serde::Serialize;

use super::{Setup, Survey};
use crate::arc::ollama::{RECIPE, WHOLE};
use crate::arc::supplier;
use crate::artifact::{Artifact, Manifest};
use crate::build::Origin;
use crate::selection::{Query, Selected, StoreAccess};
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
    Unpinned(Query, String),
}

impl Setup {
    /// A runner that is sound stays, wherever it came from, unless another is asked for.
    pub(super) fn supply(&self, access: &StoreAccess, survey: &Survey) -> miette::Result<Supply> {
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
        let is_usual = self.query.recipe == RECIPE && self.query.is_bare();
        let at_hand = match at_hand {
            Some(supply) if is_usual => return Ok(supply),
            other => other,
        };
        let mut query = self.query.clone();
        query.output = query.output.or_else(|| survey.needs_whole().then(|| WHOLE.to_owned()));
        let Some(release) = supplier::release(&query, survey.release.as_deref())? else {
            let remedy = "`bundle install RECIPE --prefix DIR` installs any artifact";
            return Err(
                Usage::new(format!("{} makes no runner for Ollama", query.recipe), remedy).into()
            );
        };
        let brings_ollama = query.output.as_deref() == Some(WHOLE);
        if let Some(found) =
            survey.release.as_ref().filter(|found| **found != release && !brings_ollama)
        {
            let message = format!("that runner is for Ollama {release}, and this one is {found}");
            let remedy = "leave out --with ollama, or name an empty folder with --prefix";
            return Err(Usage::new(message, remedy).into());
        }
        let selected = match supplier::load_for(&query, access, &release, &survey.earlier_options())
        {
            Ok(selected) => selected,
            Err(error) if Usage::caused(&error) => return Err(error),
            Err(_) => return Ok(Supply::Unpinned(query, release)),
        };
        let key = selected.target()?.key;
        let same = |supply: &Supply| matches!(supply, Supply::AtHand(.., manifest) if manifest.identity.key == Some(key));
        Ok(at_hand.filter(same).unwrap_or(Supply::Recipe(selected.into())))
    }

    pub(super) fn obtain(
        &self,
        survey: &Survey,
        supply: Supply,
    ) -> miette::Result<(PathBuf, Manifest)> {
        let selected = match supply {
            Supply::AtHand(_, folder, manifest) => return Ok((folder, *manifest)),
            Supply::Recipe(selected) => *selected,
            Supply::Unpinned(query, release) => supplier::load_for(
                &query,
                &self.supplier.access,
                &release,
                &survey.earlier_options(),
            )?,
        };
        let path = self.supplier.build(&selected)?;
        let manifest = Artifact::open(&path)?.manifest;
        Ok((path, manifest))
    }
}
