//! Builds a target, doing only the work whose result the store lacks. [`graph`] decides what to
//! do and when, [`exec`] runs steps, [`pack`] makes artifacts, and [`check`] tries them.

pub mod bubblewrap;
mod check;
mod error;
mod exec;
mod graph;
mod pack;
mod pool;
mod push;
mod rebuild;
mod records;
mod reproducible;
mod restricted;
mod shell;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex};

pub use check::{CheckRoot, DeviceChoice, Report as CheckReport};
pub use error::Error;
pub use exec::worker;
use exec::{Executor, Farm, Local};
pub use graph::{CriticalPath, NodeKind, Plan, Timeline, root_sources};
use graph::{Graph, Scheduler};
pub use pack::{Built, is_checksum, is_statement, provenance};
pub use push::{Pusher, push_inputs};
pub use rebuild::{Cause, rebuild};
pub use records::{Variant, latest_record, run_of_record};
pub use reproducible::require_uncontradicted;
pub use restricted::is_restricted;
use serde::Serialize;
pub use shell::{Shell, can_enter};
pub use target::Target;

use crate::cache::Caches;
use crate::fetch::{Fetcher, PinnedSource};
use crate::progress;
use crate::recipe::Name;
use crate::remote::Remote;
use crate::store::Digest;
use crate::threads::locked;

static NO_CACHES: LazyLock<Caches> = LazyLock::new(Caches::default);

/// Where a result came from, or would.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Store,
    Cache,
    Build,
}

/// The way in for commands: it plans a graph for each request, and hands that to the scheduler.
pub struct Builder<'a> {
    pub fetcher: Fetcher<'a>,
    caches: &'a Caches,
    executor: Box<dyn Executor>,
    jobs: usize,
    /// Of the latest artifact that was asked for.
    timeline: Mutex<Timeline>,
}

impl<'a> Builder<'a> {
    pub fn new(fetcher: Fetcher<'a>, jobs: usize) -> Self {
        let executor = Box::new(Local::default());
        Self { fetcher, caches: &NO_CACHES, executor, jobs, timeline: Mutex::default() }
    }

    /// Asks `caches` for artifacts, steps and inputs before making or fetching them.
    pub fn with_caches(mut self, caches: &'a Caches) -> Self {
        self.fetcher.mirror = Some(caches);
        Self { caches, ..self }
    }

    pub fn with_remote(self, remote: Option<Remote>) -> Self {
        let Some(remote) = remote else { return self };
        Self { executor: Box::new(Farm::new(remote)), ..self }
    }

    pub fn is_remote(&self) -> bool {
        self.executor.is_remote()
    }

    pub fn take_timeline(&self) -> Timeline {
        std::mem::take(&mut locked(&self.timeline))
    }

    /// Uses the network only to ask the caches for their entries.
    pub fn plan(&self, target: &Target<'_>) -> Result<Plan, Error> {
        Plan::new(self.fetcher.store, self.caches, self.scheduler().graph()?, target)
    }

    pub fn build(&self, target: &Target<'_>) -> Result<Built, Error> {
        self.obtain(target, true)
    }

    /// The artifact from the store, else from a cache, else built if that is allowed.
    pub fn obtain(&self, target: &Target<'_>, may_build: bool) -> Result<Built, Error> {
        let store = self.fetcher.store;
        // The commonest case is spared the planning.
        let built = if let Some(tree) = store.result(target.result_key()) {
            graph::root_artifact(store, target, Origin::Store)?;
            Built::open(store, target, tree, Origin::Store)?
        } else {
            self.obtain_with(target, &BTreeSet::new(), may_build)?.0
        };
        built.require_reproducible(store, target).unwrap_or_else(progress::warn);
        Ok(built)
    }

    /// Builds the artifact and what its checks need, all at once, and runs them.
    pub fn check(
        &self,
        target: &Target<'_>,
        choice: &DeviceChoice,
        root: &CheckRoot,
    ) -> Result<CheckReport, Error> {
        let suite = check::Suite::new(target, choice)?;
        let (built, trees) = self.obtain_with(target, &suite.inputs(), true)?;
        suite.run(self.fetcher.store, &bubblewrap::locate(&self.fetcher)?, root, built, &trees)
    }

    /// The artifact, and the trees of the sources and steps in `extras`.
    fn obtain_with(
        &self,
        target: &Target<'_>,
        extras: &BTreeSet<Name>,
        may_build: bool,
    ) -> Result<(Built, BTreeMap<Name, Digest>), Error> {
        let scheduler = Scheduler { may_build, ..self.scheduler() };
        let mut graph = scheduler.graph()?;
        let (artifact, extras) = graph.add_target(target, extras)?;
        let goals: Vec<_> = extras.values().copied().chain([artifact]).collect();
        let walk = scheduler.run(&graph, &goals)?;
        let (tree, from) = walk.found(artifact);
        let trees = extras.into_iter().map(|(name, id)| (name, walk.found(id).0));
        Ok((Built::open(self.fetcher.store, target, tree, from)?, trees.collect()))
    }

    fn scheduler(&self) -> Scheduler<'_> {
        let plain = Scheduler::new(&self.fetcher, &*self.executor, self.jobs);
        Scheduler { caches: self.caches, timeline: Some(&self.timeline), ..plain }
    }
}

/// The trees of `sources`, in their order.
pub fn fetch(
    fetcher: &Fetcher<'_>,
    sources: &[PinnedSource<'_>],
    jobs: usize,
) -> Result<Vec<Digest>, Error> {
    let (mut graph, local) = (Graph::default(), Local::default());
    let goals: Vec<_> = sources.iter().map(|source| graph.add_source(*source, "")).collect();
    let walk = Scheduler::new(fetcher, &local, jobs).run(&graph, &goals)?;
    Ok(goals.iter().map(|goal| walk.found(*goal).0).collect())
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get)
}

fn step_label(name: &Name) -> String {
    format!("step {name}")
}
