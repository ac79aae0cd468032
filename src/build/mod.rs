//! Builds a target, doing only the work whose result the store lacks.

pub mod bubblewrap;
mod check;
mod credits;
mod earlier;
mod error;
mod nested;
mod package;
mod plan;
mod provenance;
mod publish;
mod rebuild;
mod records;
mod roots;
mod sandbox;
mod shell;
mod stage;
mod step;
mod surroundings;
mod survey;
mod target;
mod trace;
mod variation;
mod watchdog;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

pub use check::Report as CheckReport;
pub use error::Error;
pub use plan::{Plan, StepPlan};
pub use provenance::{is_checksum, is_statement};
pub use publish::push_inputs;
pub use rebuild::Cause;
pub use records::Variant;
pub use records::latest_record;
use roots::Purpose;
use serde::Serialize;
use step::Action;
pub use surroundings::{DeviceChoice, Root};
pub use target::Target;
use variation::Variation;

use crate::cache::Caches;
use crate::fetch::{Fetcher, PinnedSource};
use crate::lock::Pinned;
use crate::recipe::Name;
use crate::store::{self, Digest, Entry, RelativePath, Store};

static NO_CACHES: LazyLock<Caches> = LazyLock::new(Caches::default);

pub struct Builder<'a> {
    pub fetcher: Fetcher<'a>,
    caches: &'a Caches,
    jobs: usize,
    bubblewrap: OnceLock<PathBuf>,
    variation: Variation,
    /// In a rebuild, whose own store does not last: the store that keeps its logs and failures.
    lasting: Option<&'a Store>,
}

/// An artifact in the store.
#[derive(Serialize)]
pub struct Built {
    pub path: PathBuf,
    pub key: Digest,
    /// Of the release that built it.
    pub epoch: u32,
    pub digest: Digest,
    pub size: u64,
    /// Whether it was a hit, in the store or in a shared cache.
    pub cached: bool,
    pub from: Origin,
    /// The `.sha256` file.
    pub checksum: PathBuf,
    #[serde(skip)]
    pub checksum_digest: Digest,
    /// The in-toto statement.
    pub provenance: PathBuf,
    #[serde(skip)]
    pub provenance_digest: Digest,
}

/// Where a result came from, or would.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Store,
    Cache,
    Build,
}

impl<'a> Builder<'a> {
    pub fn new(fetcher: Fetcher<'a>, jobs: usize) -> Self {
        Self {
            fetcher,
            caches: &NO_CACHES,
            jobs,
            bubblewrap: OnceLock::new(),
            variation: Variation::default(),
            lasting: None,
        }
    }

    /// Asks `caches` for artifacts, steps and inputs before making or fetching them.
    pub fn with_caches(mut self, caches: &'a Caches) -> Self {
        self.fetcher.mirror = Some(caches);
        Self { caches, ..self }
    }

    pub fn store(&self) -> &'a Store {
        self.fetcher.store
    }

    pub fn build(&self, target: &Target<'_>) -> Result<Built, Error> {
        self.obtain(target, true)
    }

    /// The artifact from the store, else from a cache, else built if that is allowed.
    pub fn obtain_exactly(&self, target: &Target<'_>, may_build: bool) -> Result<Built, Error> {
        let mut from = Origin::Store;
        let tree = self.store().memoize(provenance::result_key(target), || {
            let name = archive_name(target)?;
            let writer =
                if let Some(writer) = self.caches.pull_file(self.store(), target.key, &name)? {
                    from = Origin::Cache;
                    writer
                } else if may_build {
                    from = Origin::Build;
                    self.set_root(target, Purpose::Attempt)?;
                    // The first error is the one to report.
                    self.package(target)
                        .inspect_err(|_| drop(self.set_root(target, Purpose::Attempt)))?
                } else {
                    return Err(Error::from(self.caches.missed(target.file_name())));
                };
            provenance::attach(target, writer)
        })?;
        self.root_artifact(target, from)?;
        self.built(target, tree, from)
    }

    fn built(&self, target: &Target<'_>, tree: Digest, from: Origin) -> Result<Built, Error> {
        let folder = self.store().folder(tree)?;
        let file = |name: String| {
            let path = folder.root.join(&name);
            match folder.tree.entries.get(name.as_str()) {
                Some(&Entry::File { digest, size, .. })
                    if fs_err::metadata(&path).is_ok_and(|found| found.len() == size) =>
                {
                    Ok((path, digest, size))
                }
                _ => Err(store::Error::Damaged(path)),
            }
        };
        let (path, digest, size) = file(target.file_name())?;
        let [checksum, statement] = provenance::EXTENSIONS
            .map(|extension| file(format!("{}.{extension}", target.file_name())));
        let ((checksum, checksum_digest, _), (provenance, provenance_digest, _)) =
            (checksum?, statement?);
        Ok(Built {
            path,
            key: target.key,
            epoch: target.epoch,
            digest,
            size,
            cached: from != Origin::Build,
            from,
            checksum,
            checksum_digest,
            provenance,
            provenance_digest,
        })
    }

    /// The trees of the sources and steps in `wanted`.
    pub fn realize(
        &self,
        pinned: Pinned<'_>,
        wanted: &BTreeSet<Name>,
    ) -> Result<BTreeMap<Name, Digest>, Error> {
        let recipe = pinned.recipe;
        let reached = recipe.reach(wanted.iter().cloned());
        let sources = pinned.sources(&reached)?;
        // A package set is named by its pins, so a step's key is known before its toolchain is here.
        let (by_pins, by_content): (Vec<_>, Vec<_>) =
            sources.iter().copied().partition(is_named_by_pins);
        let mut trees = self.fetch(&by_content)?;
        let mut names = trees.clone();
        for source in &by_pins {
            names.insert(source.name.value.clone(), source.key()?);
        }
        let nested = nested::targets(pinned, &reached)?;
        names.extend(nested.iter().map(|(name, target)| ((*name).clone(), target.tree_key())));
        let build_nested = |is_needed: &dyn Fn(&Name) -> bool| {
            let needed = nested.iter().filter(|(name, _)| is_needed(name));
            let trees = needed.map(|(name, target)| Ok(((*name).clone(), self.unpacked(target)?)));
            trees.collect::<Result<Vec<_>, Error>>()
        };

        for (name, step) in recipe.steps_among(&reached) {
            let key = Action::new(recipe, step, |input| names.get(input).copied())
                .expect("a step's inputs come before it")
                .key();
            let tree = self.store().memoize(key, || {
                if let Some(writer) = self.caches.pull_tree(self.store(), &step_label(name), key)? {
                    return Ok(writer);
                }
                // What the output needs comes along, so that all the downloads overlap.
                let needed = |source: &&PinnedSource<'_>| {
                    wanted.contains(source.name)
                        || step.all_inputs().any(|input| input == source.name)
                };
                trees.extend(
                    self.fetch(&by_pins.iter().filter(needed).copied().collect::<Vec<_>>())?,
                );
                trees.extend(build_nested(&|input| step.inputs.contains(input))?);
                let action = Action::new(recipe, step, |input| trees.get(input).copied())
                    .expect("a step's inputs are fetched");
                self.run_step(recipe, name, &action, key)
            })?;
            trees.insert(name.clone(), tree);
            names.insert(name.clone(), tree);
        }
        trees.extend(self.fetch(
            &by_pins.into_iter().filter(|source| wanted.contains(source.name)).collect::<Vec<_>>(),
        )?);
        trees.extend(build_nested(&|input| wanted.contains(input))?);
        trees.retain(|name, _| wanted.contains(name));
        Ok(trees)
    }

    fn fetch(&self, sources: &[PinnedSource<'_>]) -> Result<BTreeMap<Name, Digest>, Error> {
        Ok(sources
            .iter()
            .map(|source| source.name.value.clone())
            .zip(self.fetcher.sources(sources)?)
            .collect())
    }

    fn bubblewrap(&self) -> Result<&Path, Error> {
        if let Some(program) = self.bubblewrap.get() {
            return Ok(program);
        }
        let program = bubblewrap::locate(&self.fetcher)?;
        Ok(self.bubblewrap.get_or_init(|| program))
    }
}

fn is_named_by_pins(source: &PinnedSource<'_>) -> bool {
    source.pins.first().is_some_and(|pin| pin.kind.is_package_set())
}

fn step_label(name: &Name) -> String {
    format!("step {name}")
}

fn archive_name(target: &Target<'_>) -> Result<RelativePath, store::Error> {
    Ok(target.file_name().parse()?)
}
