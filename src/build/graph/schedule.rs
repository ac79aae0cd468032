//! The scheduler: what a graph is run with, and the account that is kept of each run.

use std::sync::Mutex;
use std::time::SystemTime;

use super::estimates::Estimates;
use super::queues::Queues;
use super::{Graph, NodeId, Timeline, Walk, roots};
use crate::build::exec::Executor;
use crate::build::{Error, NO_CACHES, bubblewrap};
use crate::cache::Caches;
use crate::fetch::Fetcher;
use crate::store::Store;
use crate::threads::locked;

#[derive(Clone, Copy)]
pub struct Scheduler<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub caches: &'a Caches,
    pub executor: &'a dyn Executor,
    pub jobs: usize,
    /// Whether an artifact that no one has is built, or is an error.
    pub may_build: bool,
    /// In a rebuild, whose own store does not last: the store that keeps its logs and failures.
    pub lasting: Option<&'a Store>,
    pub timeline: Option<&'a Mutex<Timeline>>,
}

impl<'a> Scheduler<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>, executor: &'a dyn Executor, jobs: usize) -> Self {
        let (caches, may_build) = (&*NO_CACHES, true);
        Self { fetcher, caches, executor, jobs, may_build, lasting: None, timeline: None }
    }

    /// An empty graph, whose steps will have what the executor needs.
    pub fn graph<'g>(&self) -> Result<Graph<'g>, Error> {
        if bubblewrap::on_host().is_some() && !self.executor.is_remote() {
            return Ok(Graph::default());
        }
        Ok(Graph::with_sandbox(bubblewrap::pinned()?))
    }

    /// Reaches the goals, and keeps account of what that took, also when it fails.
    pub fn run(self, graph: &'a Graph<'a>, goals: &[NodeId]) -> Result<Walk<'a>, Error> {
        let store = self.fetcher.store;
        let mut queues = Queues::new(self, graph, goals);
        let outcome = queues.drain();
        let Queues { walk, spans, .. } = queues;
        Estimates::record(store, graph, &spans);
        self.timeline.inspect(|timeline| *locked(timeline) = Timeline::new(graph, &spans));
        if let Err(Error::Step { log, .. }) = &outcome {
            // `bundle log` prints the newest, and other steps wrote to theirs until they stopped.
            let _ = fs_err::File::open(log).and_then(|log| log.set_modified(SystemTime::now()));
        }
        outcome.and(roots::after_walk(store, graph, &walk)).map(|()| walk)
    }
}
