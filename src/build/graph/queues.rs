//! Drives a walk. For each node that is wanted it asks the store, then the caches, and then has it
//! made; whatever is ready runs at once, from one pool of jobs and memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::estimates::Estimates;
use super::perform::{self, Found, Order};
use super::timeline::Span;
use super::walk::{Due, Walk};
use super::{Graph, NodeId, NodeKind, Scheduler, Work, roots};
use crate::build::pool::{Grant, Lane, Needs, Pool};
use crate::build::{Error, Origin};
use crate::progress;

pub struct Queues<'a> {
    scheduler: Scheduler<'a>,
    graph: &'a Graph<'a>,
    pub walk: Walk<'a>,
    estimates: Estimates,
    /// The time from each node's start to the end of the build. The longest goes first.
    ranks: Vec<Duration>,
    waiting: BTreeMap<Lane, BTreeMap<(Reverse<Duration>, NodeId), Due>>,
    running: BTreeMap<NodeId, (Grant, Instant)>,
    pool: Pool,
    /// The sources whose unpacking has been announced.
    announced: BTreeSet<NodeId>,
    pub spans: Vec<Span>,
}

impl<'a> Queues<'a> {
    pub fn new(scheduler: Scheduler<'a>, graph: &'a Graph<'a>, goals: &[NodeId]) -> Self {
        let Scheduler { fetcher, jobs, .. } = scheduler;
        let estimates = Estimates::load(fetcher.store, graph);
        Self {
            scheduler,
            graph,
            walk: Walk::new(graph, fetcher.store, goals),
            ranks: ranks(graph, &estimates),
            estimates,
            waiting: BTreeMap::new(),
            running: BTreeMap::new(),
            pool: Pool::new(jobs).offline(fetcher.http.offline),
            announced: BTreeSet::new(),
            spans: Vec::new(),
        }
    }

    /// The first failure stops whatever runs. What has finished is in the store.
    pub fn drain(&mut self) -> Result<(), Error> {
        let (scheduler, graph) = (self.scheduler, self.graph);
        let (halt, (sender, endings)) = (&scheduler.fetcher.http.halt, mpsc::channel());
        let mut outcome = Ok(());
        std::thread::scope(|scope| {
            loop {
                if outcome.is_ok() {
                    outcome = self.advance();
                }
                while outcome.is_ok()
                    && let Some((id, order)) = self.start_next()
                {
                    let sender = sender.clone();
                    scope.spawn(move || {
                        let work = || perform::perform(&scheduler, &graph.nodes[id], order);
                        let _ = sender.send((id, catch_unwind(AssertUnwindSafe(work))));
                    });
                }
                if self.running.is_empty() {
                    break;
                }
                if outcome.is_err() {
                    halt.set(true);
                } else if self.waiting.range(Lane::Files..).all(|(_, queue)| queue.is_empty()) {
                    self.running.values().for_each(|(grant, _)| self.pool.top_up(grant));
                }
                let (id, ending) = endings.recv().expect("a sender is held");
                let ended = self.end(id, ending.unwrap_or_else(|panic| resume_unwind(panic)));
                outcome = std::mem::replace(&mut outcome, Ok(())).and(ended);
            }
        });
        halt.set(false);
        outcome
    }

    /// Takes every node as far as it goes without running anything.
    fn advance(&mut self) -> Result<(), Error> {
        let Scheduler { fetcher, caches, executor, .. } = self.scheduler;
        while let Some((id, due)) = self.walk.next_due()? {
            let work = &self.graph.nodes[id].work;
            let lane = match (due, work) {
                (Due::Lookup(key), _) => {
                    if let Some(result) = work.stored(fetcher.store, key) {
                        self.walk.finish(id, Some(result), Origin::Store);
                        continue;
                    } else if caches.is_empty() || !self.graph.may_reuse(fetcher.store, id, key) {
                        self.miss(id)?;
                        continue;
                    }
                    Lane::Network
                }
                (_, Work::Fetch(_)) => Lane::Network,
                (_, Work::Step(_)) if executor.is_remote() => Lane::Remote,
                (_, Work::Step(_) | Work::Pack(_)) => Lane::Compute,
                _ => Lane::Files,
            };
            self.waiting.entry(lane).or_default().insert((Reverse(self.ranks[id]), id), due);
        }
        Ok(())
    }

    fn miss(&mut self, id: NodeId) -> Result<(), Error> {
        let Scheduler { fetcher, caches, executor, may_build, .. } = self.scheduler;
        match &self.graph.nodes[id].work {
            Work::Pack(target) if !may_build => {
                return Err(caches.missed(target.file_name()).into());
            }
            Work::Pack(target) => roots::root_attempt(fetcher.store, target)?,
            Work::Step(_) => executor.require_ready(fetcher.store, &fetcher.http.halt)?,
            _ => {}
        }
        self.walk.miss(id);
        Ok(())
    }

    /// Takes the first node of any lane that has room.
    fn start_next(&mut self) -> Option<(NodeId, Order)> {
        let Self { graph, walk, pool, running, .. } = self;
        let (id, due, grant) = self.waiting.iter_mut().find_map(|(lane, queue)| {
            let (&(_, id), &due) = queue.first_key_value()?;
            let needs = match &graph.nodes[id].work {
                Work::Step(run) => Needs::of(run),
                _ => Needs::default(),
            };
            let has_begun = |id| running.contains_key(&id) && walk.is_unfinished(id);
            let grant = pool.take(*lane, needs, || rivals(graph, walk, has_begun))?;
            queue.pop_first().map(|_| (id, due, grant))
        })?;
        let order = match due {
            Due::Lookup(key) => Order::Pull(key),
            Due::Making => {
                self.announce(id);
                let estimate = self.estimates.of(&self.graph.nodes[id]);
                Order::Make(self.graph.given(id, &self.walk, grant.allowance.clone(), estimate))
            }
        };
        self.running.insert(id, (grant, Instant::now()));
        Some((id, order))
    }

    /// A source has one line for all its packages.
    fn announce(&mut self, id: NodeId) {
        let nodes = &self.graph.nodes;
        let size = |id: &NodeId| match nodes[*id].work {
            Work::Unpack(pin) => Some(pin.size),
            _ => None,
        };
        for &user in self.walk.users[id].iter().filter(|_| size(&id).is_some()) {
            let packages = &self.walk.awaited[user];
            let is_source = nodes[user].kind() == NodeKind::Source;
            if is_source && packages.contains(&id) && self.announced.insert(user) {
                let size = ByteSize(packages.iter().filter_map(size).sum()).display().si();
                let count = progress::count(packages.len(), "package");
                progress::say("Unpacking", format_args!("{}: {count} ({size})", nodes[user].name));
            }
        }
    }

    fn end(&mut self, id: NodeId, ending: Result<Found, Error>) -> Result<(), Error> {
        let (grant, started) = self.running.remove(&id).expect("it was running");
        self.pool.give_back(&grant);
        let origin = ending.as_ref().ok().and_then(|found| Some(found.as_ref()?.1));
        let (jobs, time) = (grant.allowance.jobs(), started.elapsed());
        if origin.is_some() || ending.is_err() {
            self.spans.push(Span { id, started, time, jobs, origin });
        }
        let Some((result, origin)) = ending? else { return self.miss(id) };
        self.walk.finish(id, Some(result), origin);
        Ok(())
    }
}

/// Until the source that names a step is here, no one knows that the step's toolchain is wanted.
/// So such sources go first, however small.
fn ranks(graph: &Graph<'_>, estimates: &Estimates) -> Vec<Duration> {
    let mut ranks = graph.remaining(|id| estimates.or_guess(&graph.nodes[id]));
    let mut first: Vec<NodeId> = graph.deciders().into_iter().collect();
    first.retain(|id| graph.nodes[*id].kind() == NodeKind::Source);
    while let Some(id) = first.pop() {
        if std::mem::replace(&mut ranks[id], Duration::MAX) != Duration::MAX {
            first.extend(&graph.nodes[id].inputs);
        }
    }
    ranks
}

/// The steps and artifacts that have yet to start, and wait for nothing slower than a source.
fn rivals(graph: &Graph<'_>, walk: &Walk<'_>, has_begun: impl Fn(NodeId) -> bool) -> usize {
    use NodeKind::{Fetch, Source, Unpack};
    let is_near = |id: &NodeId| {
        walk.results[*id].is_some() || matches!(graph.nodes[*id].kind(), Fetch | Unpack | Source)
    };
    let pending = (0..graph.nodes.len()).filter(|id| walk.is_pending(*id) && !has_begun(*id));
    let shared = pending.map(|id| &graph.nodes[id]).filter(|node| node.work.is_shared());
    shared.filter(|node| node.inputs.iter().all(is_near)).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build::Target;
    use crate::lock::{Lockfile, Pinned};
    use crate::recipe::{Family, Place};

    #[test]
    fn the_source_that_names_a_step_comes_first_and_then_the_largest_package() {
        let recipe = Family::open(Place::shipped("pkgconf")).unwrap().select(&[], &[]).unwrap();
        let lockfile = Lockfile::of_recipe(&recipe).unwrap();
        let target = Target::new(Pinned { recipe: &recipe, lockfile: &lockfile }, None).unwrap();
        let mut graph = Graph::default();
        graph.add_target(&target, &BTreeSet::new()).unwrap();
        let ranked = graph.nodes.iter().zip(ranks(&graph, &Estimates::default()));
        let mut pins: Vec<_> = ranked
            .filter_map(|(node, rank)| match node.work {
                Work::Unpack(pin) => Some((Reverse(rank), pin)),
                _ => None,
            })
            .collect();
        pins.sort();
        assert!(!pins[0].1.kind.is_package_set(), "{pins:?}");
        assert_eq!(pins.iter().map(|(_, pin)| pin.size).max(), Some(pins[1].1.size));
    }
}
