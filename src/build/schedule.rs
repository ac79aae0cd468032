//! Walks a graph. For each node that is wanted it asks the store, then the caches, and then has
//! it made; whatever is ready runs at once, within one budget.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::budget::{Budget, Grant, Lane};
use super::estimates::Estimates;
use super::graph::{Graph, Kind, NodeId, Work};
use super::perform::Order;
use super::timeline::Span;
use super::{Builder, Error, Origin};
use crate::store::Digest;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unwanted,
    /// Waits for the inputs that decide its key.
    Unnamed,
    /// The store lacks it, and the caches are asked.
    Sought(Digest),
    /// No one has it, so it waits for all its inputs.
    Missing(Digest),
    Started,
    Done(Origin),
}

/// What a walk leaves, also when it fails.
pub struct Walked {
    pub results: Vec<Option<Digest>>,
    states: Vec<State>,
    pub spans: Vec<Span>,
}

impl Walked {
    pub fn origin(&self, id: NodeId) -> Option<Origin> {
        match self.states[id] {
            State::Done(origin) => Some(origin),
            _ => None,
        }
    }

    /// For a goal of a walk that succeeded.
    pub fn found(&self, goal: NodeId) -> (Digest, Origin) {
        self.results[goal].zip(self.origin(goal)).expect("it was a goal")
    }

    pub fn is_unfinished(&self, id: NodeId) -> bool {
        matches!(self.states[id], State::Missing(_) | State::Started)
    }
}

type Found = Option<(Digest, Origin)>;

pub struct Walk<'w> {
    builder: &'w Builder<'w>,
    graph: &'w Graph<'w>,
    estimates: &'w Estimates,
    may_build: bool,
    users: Vec<Vec<NodeId>>,
    /// The time from each node's start to the end of the build. The longest goes first.
    ranks: Vec<Duration>,
    /// The inputs that each node still waits for.
    awaited: Vec<BTreeSet<NodeId>>,
    /// Nodes that no longer wait, and are to be looked at.
    unblocked: Vec<NodeId>,
    queues: BTreeMap<Lane, BTreeSet<(Reverse<Duration>, NodeId)>>,
    running: BTreeMap<NodeId, (Grant, Instant)>,
    budget: Budget,
    /// The sources whose unpacking has been announced.
    announced: BTreeSet<NodeId>,
    pub walked: Walked,
}

impl<'w> Walk<'w> {
    pub fn new(
        builder: &'w Builder<'w>,
        graph: &'w Graph<'w>,
        estimates: &'w Estimates,
        may_build: bool,
    ) -> Self {
        let count = graph.nodes.len();
        let (results, states) = (vec![None; count], vec![State::Unwanted; count]);
        Self {
            builder,
            graph,
            estimates,
            may_build,
            users: graph.users(),
            ranks: ranks(graph, estimates),
            awaited: vec![BTreeSet::new(); count],
            unblocked: Vec::new(),
            queues: BTreeMap::new(),
            running: BTreeMap::new(),
            budget: Budget::new(builder.jobs).offline(builder.fetcher.http.offline),
            announced: BTreeSet::new(),
            walked: Walked { results, states, spans: Vec::new() },
        }
    }

    /// The first failure stops whatever runs. What has finished is in the store.
    pub fn reach(&mut self, goals: &[NodeId]) -> Result<(), Error> {
        let (builder, graph) = (self.builder, self.graph);
        for &goal in goals {
            self.want(goal);
        }
        let (sender, endings) = mpsc::channel();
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
                        let work = || builder.perform(&graph.nodes[id], &order);
                        let _ = sender.send((id, catch_unwind(AssertUnwindSafe(work))));
                    });
                }
                if self.running.is_empty() {
                    break;
                }
                if outcome.is_err() {
                    builder.halt().set(true);
                } else if self.queues.range(Lane::Chore..).all(|(_, queue)| queue.is_empty()) {
                    self.running.values().for_each(|(grant, _)| self.budget.top_up(grant));
                }
                let (id, ending) = endings.recv().expect("a sender is held");
                let ended = self.end(id, ending.unwrap_or_else(|panic| resume_unwind(panic)));
                outcome = std::mem::replace(&mut outcome, Ok(())).and(ended);
            }
        });
        if outcome.is_err() {
            builder.halt().set(false);
        }
        outcome
    }

    fn want(&mut self, id: NodeId) {
        if self.walked.states[id] == State::Unwanted {
            self.walked.states[id] = State::Unnamed;
            self.unblocked.push(id);
        }
    }

    /// Whether all of `inputs` are done. If not, the node is looked at again when they are.
    fn has(&mut self, id: NodeId, inputs: &[NodeId]) -> bool {
        for &input in inputs.iter().rev() {
            if self.walked.results[input].is_none() {
                self.awaited[id].insert(input);
                self.want(input);
            }
        }
        self.awaited[id].is_empty()
    }

    /// Takes every node as far as it goes without running anything.
    fn advance(&mut self) -> Result<(), Error> {
        let (graph, store) = (self.graph, self.builder.store());
        while let Some(id) = self.unblocked.pop() {
            let node = &graph.nodes[id];
            let state = self.walked.states[id];
            match state {
                State::Unnamed if self.has(id, &graph.deciding(id)) => {
                    let key = graph.key(id, store, &self.walked.results)?;
                    let key = key.expect("the inputs that decide it are done");
                    if let Some(result) = node.work.stored(store, key) {
                        self.finish(id, result, Origin::Store);
                    } else if node.work.is_shared() && !self.builder.caches.is_empty() {
                        self.walked.states[id] = State::Sought(key);
                        self.enqueue(id, Lane::Network);
                    } else {
                        self.miss(id, key)?;
                    }
                }
                State::Missing(_) if self.has(id, &node.inputs) => {
                    self.enqueue(id, self.builder.lane(&node.work));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn miss(&mut self, id: NodeId, key: Digest) -> Result<(), Error> {
        if let Work::Pack(target) = &self.graph.nodes[id].work {
            self.builder.begin_attempt(target, self.may_build)?;
        }
        self.walked.states[id] = State::Missing(key);
        self.unblocked.push(id);
        Ok(())
    }

    fn enqueue(&mut self, id: NodeId, lane: Lane) {
        self.queues.entry(lane).or_default().insert((Reverse(self.ranks[id]), id));
    }

    /// Takes the first node of any lane that has room.
    fn start_next(&mut self) -> Option<(NodeId, Order)> {
        let Self { graph, walked, budget, .. } = self;
        let (id, grant) = self.queues.iter_mut().find_map(|(lane, queue)| {
            let &(_, id) = queue.first()?;
            let grant =
                budget.take(*lane, graph.nodes[id].work.appetite(), || rivals(graph, walked))?;
            queue.pop_first().map(|_| (id, grant))
        })?;
        let node = &self.graph.nodes[id];
        let order = match self.walked.states[id] {
            State::Missing(key) => {
                self.walked.states[id] = State::Started;
                self.announce(id);
                let trees = node.trees(&self.walked.results).expect("its inputs are done");
                let allowance = grant.allowance.clone();
                Order::Make { key, trees, allowance, estimate: self.estimates.of(node) }
            }
            State::Sought(key) => Order::Pull(key),
            _ => unreachable!("only those two are queued"),
        };
        self.running.insert(id, (grant, Instant::now()));
        Some((id, order))
    }

    /// A source has one line for all its packages.
    fn announce(&mut self, id: NodeId) {
        if self.graph.nodes[id].kind() != Kind::Unpack {
            return;
        }
        for &user in &self.users[id] {
            if self.awaited[user].contains(&id) && self.announced.insert(user) {
                super::perform::announce_unpacking(self.graph, user, &self.awaited[user]);
            }
        }
    }

    fn end(&mut self, id: NodeId, ending: Result<Found, Error>) -> Result<(), Error> {
        let (grant, started) = self.running.remove(&id).expect("it was running");
        self.budget.give_back(&grant);
        let origin = ending.as_ref().ok().and_then(|found| Some(found.as_ref()?.1));
        let (jobs, time) = (grant.allowance.jobs(), started.elapsed());
        if origin.is_some() || ending.is_err() {
            self.walked.spans.push(Span { id, started, time, jobs, origin });
        }
        match (ending?, self.walked.states[id]) {
            (Some((result, origin)), _) => self.finish(id, result, origin),
            (None, State::Sought(key)) => self.miss(id, key)?,
            (None, _) => unreachable!("only a cache can miss"),
        }
        Ok(())
    }

    fn finish(&mut self, id: NodeId, result: Digest, origin: Origin) {
        self.walked.results[id] = Some(result);
        self.walked.states[id] = State::Done(origin);
        for &user in &self.users[id] {
            if self.awaited[user].remove(&id) && self.awaited[user].is_empty() {
                self.unblocked.push(user);
            }
        }
    }
}

/// Until the source that names a step is here, no one knows that the step's toolchain is wanted.
/// So such sources go first, however small.
fn ranks(graph: &Graph<'_>, estimates: &Estimates) -> Vec<Duration> {
    let mut ranks = graph.remaining(|id| estimates.or_guess(&graph.nodes[id]));
    let mut first: Vec<NodeId> = (0..ranks.len()).flat_map(|id| graph.deciding(id)).collect();
    first.retain(|id| graph.nodes[*id].kind() == Kind::Source);
    while let Some(id) = first.pop() {
        if std::mem::replace(&mut ranks[id], Duration::MAX) != Duration::MAX {
            first.extend(&graph.nodes[id].inputs);
        }
    }
    ranks
}

/// The steps and artifacts that have yet to start, and wait for nothing slower than a source.
fn rivals(graph: &Graph<'_>, walked: &Walked) -> usize {
    let is_near = |input: &NodeId| {
        walked.results[*input].is_some() || graph.nodes[*input].kind() == Kind::Source
    };
    let waiting = graph.nodes.iter().zip(&walked.states).filter(|(node, state)| {
        matches!(state, State::Unnamed | State::Sought(_) | State::Missing(_))
            && matches!(node.kind(), Kind::Step | Kind::Pack)
            && node.inputs.iter().all(is_near)
    });
    waiting.count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::build::Target;
    use crate::lock::{Lockfile, Pinned};
    use crate::recipe::{Family, Place};

    #[test]
    fn the_source_that_names_a_step_comes_first_and_then_the_largest_package() {
        let recipe = Family::open(Place::shipped("ollama-sycl")).unwrap().select(&[], &[]).unwrap();
        let lockfile = Lockfile::of_recipe(&recipe).unwrap();
        let target = Target::new(Pinned { recipe: &recipe, lockfile: &lockfile }, None).unwrap();
        let graph = Graph::of(&target).unwrap().0;
        let ranks = ranks(&graph, &Estimates::default());
        let mut unpacks: Vec<NodeId> =
            (0..ranks.len()).filter(|id| graph.nodes[*id].kind() == Kind::Unpack).collect();
        unpacks.sort_by_key(|id| Reverse(ranks[*id]));
        let first: Vec<&str> = unpacks[..2].iter().map(|id| &*graph.nodes[*id].name).collect();
        assert_eq!(first, ["whisper-rs-sys", "dpcpp_impl_linux-64"]);
    }
}
