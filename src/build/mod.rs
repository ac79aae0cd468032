//! Builds a target, doing only the work whose result the store lacks.

pub mod bubblewrap;
mod budget;
mod check;
mod credits;
mod earlier;
mod error;
mod estimates;
mod farm;
mod graph;
mod local;
mod nested;
mod package;
mod perform;
mod plan;
mod provenance;
mod publish;
mod rebuild;
mod records;
mod roots;
mod sandbox;
mod schedule;
mod shell;
mod stage;
mod step;
mod surroundings;
mod survey;
mod target;
mod timeline;
mod trace;
mod variation;
mod watchdog;
pub mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::SystemTime;

pub use check::Report as CheckReport;
pub use error::Error;
pub use estimates::CriticalPath;
use estimates::Estimates;
use graph::{Graph, NodeId, Work};
pub use plan::{Plan, StepPlan};
pub use provenance::{is_checksum, is_statement};
pub use publish::push_inputs;
pub use rebuild::Cause;
pub use records::{Variant, latest_record, run_of_record};
use roots::Purpose;
use sandbox::Bubblewrap;
use schedule::{Walk, Walked};
use serde::Serialize;
pub use surroundings::{DeviceChoice, Root};
pub use target::Target;
pub use timeline::Timeline;
use variation::Variation;

use crate::cache::Caches;
use crate::fetch::{Fetcher, PinnedSource};
use crate::lock::Pinned;
use crate::recipe::{Name, Recipe};
use crate::remote::{Properties, Remote};
use crate::store::{self, Digest, Entry, Store};
use crate::threads::{Halt, locked};

static NO_CACHES: LazyLock<Caches> = LazyLock::new(Caches::default);

pub struct Builder<'a> {
    pub fetcher: Fetcher<'a>,
    caches: &'a Caches,
    /// Where steps run, if not here.
    remote: Option<Remote>,
    worker_properties: Mutex<Option<Properties>>,
    jobs: usize,
    bubblewrap: OnceLock<Bubblewrap>,
    /// The trees whose times and modes have been seen to.
    sealed: Mutex<BTreeSet<Digest>>,
    /// Of the latest walk that did anything.
    timeline: Mutex<Option<Timeline>>,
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
            remote: None,
            worker_properties: Mutex::default(),
            jobs,
            sealed: Mutex::default(),
            timeline: Mutex::default(),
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

    pub fn with_remote(self, remote: Option<Remote>) -> Self {
        Self { remote, ..self }
    }

    pub fn take_timeline(&self) -> Timeline {
        locked(&self.timeline).take().unwrap_or_else(|| Timeline::new(&Graph::default(), &[]))
    }

    pub fn store(&self) -> &'a Store {
        self.fetcher.store
    }

    pub fn build(&self, target: &Target<'_>) -> Result<Built, Error> {
        self.obtain(target, true)
    }

    /// The artifact from the store, else from a cache, else built if that is allowed.
    pub fn obtain_exactly(&self, target: &Target<'_>, may_build: bool) -> Result<Built, Error> {
        self.built(target, self.artifact(target, may_build)?)
    }

    fn artifact(&self, target: &Target<'_>, may_build: bool) -> Result<(Digest, Origin), Error> {
        // The commonest case is spared the planning.
        if let Some(tree) = self.store().result(provenance::result_key(target)) {
            return self.root_artifact(target, Origin::Store).map(|()| (tree, Origin::Store));
        }
        let (graph, artifact) = Graph::of(target)?;
        Ok(self.walk(target.pinned.recipe, &graph, &[artifact], may_build)?.found(artifact))
    }

    fn built(&self, target: &Target<'_>, (tree, from): (Digest, Origin)) -> Result<Built, Error> {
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
        let (graph, named) = Graph::of_names(pinned, wanted)?;
        let goals: Vec<NodeId> = named.values().copied().collect();
        let results = self.walk(pinned.recipe, &graph, &goals, true)?.results;
        Ok(named.into_iter().filter_map(|(name, id)| Some((name, results[id]?))).collect())
    }

    /// The trees of `sources`, in their order.
    pub fn fetch(
        &self,
        recipe: &Recipe,
        sources: &[PinnedSource<'_>],
    ) -> Result<Vec<Digest>, Error> {
        let (graph, goals) = Graph::of_sources(sources);
        let results = self.walk(recipe, &graph, &goals, true)?.results;
        Ok(goals.into_iter().filter_map(|id| results[id]).collect())
    }

    /// Reaches the goals, and keeps account of what that took, also when it fails.
    fn walk(
        &self,
        recipe: &Recipe,
        graph: &Graph<'_>,
        goals: &[NodeId],
        may_build: bool,
    ) -> Result<Walked, Error> {
        let (store, name) = (self.store(), &recipe.definition.name);
        let estimates = Estimates::load(store, name);
        let mut walk = Walk::new(self, graph, &estimates, may_build);
        let mut outcome = walk.reach(goals);
        let walked = walk.walked;
        if !walked.spans.is_empty() {
            Estimates::record(store, name, graph, &walked.spans);
            *locked(&self.timeline) = Some(Timeline::new(graph, &walked.spans));
        }
        if let Err(Error::Step { log, .. }) = &outcome {
            // `bundle log` prints the newest, and other steps wrote to theirs until they stopped.
            let _ = fs_err::File::open(log).and_then(|log| log.set_modified(SystemTime::now()));
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            let Work::Pack(target) = &node.work else { continue };
            // The first error is the one to report.
            outcome = outcome.and(match walked.origin(id) {
                Some(from) => self.root_artifact(target, from),
                None if walked.is_unfinished(id) => self.set_root(target, Purpose::Attempt),
                None => Ok(()),
            });
        }
        outcome.map(|()| walked)
    }

    fn halt(&self) -> &Halt {
        &self.fetcher.http.halt
    }

    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    fn bubblewrap(&self) -> Result<&Bubblewrap, Error> {
        if let Some(program) = self.bubblewrap.get() {
            return Ok(program);
        }
        let program = bubblewrap::locate(&self.fetcher)?;
        Ok(self.bubblewrap.get_or_init(|| program))
    }
}

fn step_label(name: &Name) -> String {
    format!("step {name}")
}
