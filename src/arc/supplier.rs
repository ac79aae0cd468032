//! Chooses the variant of a recipe that fits an Ollama, and gets its artifact.

use std::path::PathBuf;

use super::Ollama;
use super::ollama::WHOLE;
use crate::build::{Builder, bubblewrap};
use crate::cache::Caches;
use crate::fetch::Fetcher;
use crate::recipe::{Family, Place};
use crate::remote::Remote;
use crate::selection::{Query, Selected, StoreAccess};
use crate::store::Store;

/// The option that names Ollama's release.
const RELEASE: &str = "ollama";

/// Where artifacts come from: the store, the trusted caches, and a build here or on a farm.
pub struct Supplier {
    pub access: StoreAccess,
    pub jobs: usize,
    pub caches: Caches,
    pub remote: Option<String>,
}

impl Supplier {
    pub fn builder<'a>(&'a self, store: &'a Store) -> miette::Result<Builder<'a>> {
        let offline = self.access.offline;
        let remote = self.remote.as_ref().map(|text| Remote::new(text, offline)).transpose()?;
        let builder = Builder::new(Fetcher::new(store, offline), self.jobs);
        Ok(builder.with_caches(&self.caches).with_remote(remote))
    }

    pub fn build(&self, selected: &Selected) -> miette::Result<PathBuf> {
        let (target, store) = (selected.target()?, self.access.open()?);
        let builder = self.builder(&store)?;
        if !builder.is_remote() && builder.plan(&target)?.runs_steps() {
            // Before the gigabytes are downloaded.
            bubblewrap::locate(&builder.fetcher)?;
        }
        Ok(builder.build(&target)?.path)
    }

    /// For the release of `ollama`, if the recipe makes a runner and the query names no other.
    pub fn build_for(&self, query: &Query, ollama: &Ollama) -> miette::Result<PathBuf> {
        let is_runner = query.output.as_deref() != Some(WHOLE) && release(query, None)?.is_some();
        let found = is_runner.then(|| ollama.version().ok()).flatten();
        self.build(&match found.filter(|_| named_release(query).is_none()) {
            Some(found) => load_for(query, &self.access, &found, &[])?,
            None => query.load(&self.access)?,
        })
    }
}

/// The one that `--with` names.
pub(super) fn named_release(query: &Query) -> Option<&str> {
    let mut pairs = query.settings.iter().filter_map(|setting| setting.split_once('='));
    Some(pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(RELEASE))?.1.trim())
}

/// The one that is named, else `found`, else the newest listed. `None` for a recipe that is not
/// for Ollama.
pub fn release(query: &Query, found: Option<&str>) -> miette::Result<Option<String>> {
    let family = Family::open(Place::of_recipe(&query.recipe)?)?;
    let option = family.options.0.iter().find(|(name, _)| name.as_str() == RELEASE);
    let newest = option.and_then(|(_, option)| option.values.first());
    Ok(newest.map(|newest| named_release(query).or(found).unwrap_or(newest.as_str()).to_owned()))
}

/// Keeps those of the `earlier` settings that still make a variant.
pub fn load_for(
    query: &Query,
    access: &StoreAccess,
    release: &str,
    earlier: &[String],
) -> miette::Result<Selected> {
    let mut query = query.clone();
    query.settings.push(format!("{RELEASE}={release}"));
    let mut selected = query.load(access)?;
    for setting in earlier {
        query.settings.push(setting.clone());
        // One that contradicts an earlier setting is refused like any invalid one.
        match query.load(access) {
            Ok(variant) => selected = variant,
            Err(_) => drop(query.settings.pop()),
        }
    }
    Ok(selected)
}
