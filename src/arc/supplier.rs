//! Chooses the variant of a recipe that fits an Ollama, and gets its artifact.

use std::path::{Path, PathBuf};

use super::ollama::WHOLE;
use super::{Fault, Ollama, wanted};
use crate::artifact::Artifact;
use crate::build::{Builder, bubblewrap};
use crate::cache::{Caches, Lookup, Published, Wanted};
use crate::fetch::Fetcher;
use crate::install;
use crate::progress;
use crate::recipe::{Family, Place};
use crate::remote::Remote;
use crate::selection::{Query, Selected, StoreAccess};
use crate::store::Store;

/// The option that names Ollama's release.
pub(super) const RELEASE: &str = "ollama";
pub(super) const LATEST: &str = "latest";

/// Where artifacts come from: an index, the store, the trusted caches, and a build here or on a farm.
pub struct Supplier {
    pub access: StoreAccess,
    pub jobs: usize,
    pub caches: Caches,
    pub remote: Option<String>,
    pub may_build: bool,
}

impl Supplier {
    pub fn builder<'a>(&'a self, store: &'a Store) -> miette::Result<Builder<'a>> {
        let offline = self.access.offline;
        let remote = self.remote.as_ref().map(|text| Remote::new(text, offline)).transpose()?;
        let builder = Builder::new(Fetcher::new(store, offline), self.jobs);
        Ok(builder.with_caches(&self.caches).with_remote(remote))
    }

    /// `found` is the installed Ollama's release, and `earlier` has the options of its last runner.
    pub fn look_up(
        &self,
        access: &StoreAccess,
        query: &Query,
        found: Option<&str>,
        earlier: &[String],
    ) -> miette::Result<Lookup> {
        if self.caches.is_empty() {
            return Ok(Lookup::NoIndex);
        }
        // Whoever goes on to build it is told why it cannot be loaded.
        let by_key = || {
            let key = select(query, access, found, earlier).ok()?.target().ok()?.key;
            Some(vec![Wanted { key: Some(key), ..Wanted::default() }])
        };
        match wanted::by_name(query, found, earlier)?.or_else(by_key) {
            Some(wanted) => Ok(self.caches.look_up(&access.open()?, &wanted)?),
            None => Ok(Lookup::NoIndex),
        }
    }

    /// The folder of the whole artifact. What `prefix` has kept of it is not fetched again.
    pub fn complete(&self, found: &Published, prefix: Option<&Path>) -> miette::Result<PathBuf> {
        let store = self.access.open()?;
        Ok(found.complete(&self.builder(&store)?.fetcher, kept(found, prefix).as_ref())?)
    }

    pub fn build(&self, selected: &Selected) -> miette::Result<PathBuf> {
        let (target, store) = (selected.target()?, self.access.open()?);
        let builder = self.builder(&store)?;
        if self.may_build && !builder.is_remote() && builder.plan(&target)?.runs_steps() {
            // Before the gigabytes are downloaded.
            bubblewrap::locate(&builder.fetcher)?;
        }
        Ok(builder.obtain(&target, self.may_build)?.path)
    }

    /// For the release of `ollama`, if the recipe makes a runner and the query names no other.
    pub fn obtain(&self, query: &Query, ollama: Option<&Ollama>) -> miette::Result<PathBuf> {
        let has_recipe = Place::of_recipe(&query.recipe).is_ok();
        let is_runner = has_recipe
            && query.output.as_deref() != Some(WHOLE)
            && named_release(query).is_none()
            && release(query, None)?.is_some();
        let found = ollama.filter(|_| is_runner).and_then(|ollama| ollama.version().ok());
        match self.look_up(&self.access, query, found.as_deref(), &[])? {
            Lookup::Found(published) => {
                return self.complete(&published, ollama.map(|ollama| ollama.prefix.as_path()));
            }
            Lookup::NotYet => {
                let release = found.iter().map(|release| format!("{RELEASE}={release}"));
                let words = [query.recipe.clone()].into_iter().chain(query.output.clone());
                let what: Vec<_> = words.chain(query.settings.clone()).chain(release).collect();
                let miss = format!("{} has not published {}", self.caches, what.join(" "));
                if !has_recipe {
                    let remedy = "check the name and --with, or give the path of its recipe";
                    return Err(Fault::new(miss, remedy).into());
                }
                progress::say("Note", miss);
            }
            Lookup::NoIndex => {}
        }
        self.build(&select(query, &self.access, found.as_deref(), &[])?)
    }
}

/// The copy that `prefix` keeps of an earlier version.
pub fn kept(published: &Published, prefix: Option<&Path>) -> Option<Artifact> {
    Artifact::open(&install::recorded(prefix?, &published.manifest.identity.name)?.1).ok()
}

fn select(
    query: &Query,
    access: &StoreAccess,
    found: Option<&str>,
    earlier: &[String],
) -> miette::Result<Selected> {
    match named_release(query).or(found) {
        Some(release) => load_for(query, access, release, earlier),
        None => query.load(access),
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

/// Puts the release that `latest` stands for in its place, by the repository's tags.
pub fn name_latest(query: &mut Query, access: &StoreAccess) -> miette::Result<()> {
    if named_release(query).is_some_and(|named| named.eq_ignore_ascii_case(LATEST)) {
        let choices = query.family(access)?.options.parse(&query.settings)?;
        query.settings = choices.iter().map(|(name, value)| format!("{name}={value}")).collect();
    }
    Ok(())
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
