//! The one way through a graph, for a build and for a dry run alike. A node that is wanted first
//! wants the inputs that decide its key, and the others only if no one has its result.

use std::collections::BTreeSet;

use super::{Graph, NodeId};
use crate::build::{Error, Origin, Target};
use crate::recipe::Run;
use crate::store::{Digest, Store};

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unwanted,
    /// Waits for the inputs that decide its key.
    Unnamed,
    Sought,
    /// No one has it, so it waits for all its inputs.
    Missing,
    Ready,
    Done(Origin),
}

/// What a node that no longer waits is due for.
#[derive(Clone, Copy)]
pub enum Due {
    /// To be answered with [`Walk::finish`] or [`Walk::miss`].
    Lookup(Digest),
    /// To be answered with [`Walk::finish`].
    Making,
}

pub struct Walk<'w> {
    graph: &'w Graph<'w>,
    pub store: &'w Store,
    pub users: Vec<Vec<NodeId>>,
    /// The inputs that each node still waits for.
    pub awaited: Vec<BTreeSet<NodeId>>,
    /// Nodes that no longer wait, and are to be looked at.
    unblocked: Vec<NodeId>,
    states: Vec<State>,
    /// A dry run makes nothing, so there a node may be done and yet lack both.
    pub keys: Vec<Option<Digest>>,
    pub results: Vec<Option<Digest>>,
}

impl<'w> Walk<'w> {
    pub fn new(graph: &'w Graph<'w>, store: &'w Store, goals: &[NodeId]) -> Self {
        let count = graph.nodes.len();
        let mut walk = Self {
            graph,
            store,
            users: graph.users(),
            awaited: vec![BTreeSet::new(); count],
            unblocked: Vec::new(),
            states: vec![State::Unwanted; count],
            keys: vec![None; count],
            results: vec![None; count],
        };
        for &goal in goals {
            walk.want(goal);
        }
        walk
    }

    /// Walks to the end, making nothing. `find` gives the results that someone has.
    pub fn dry_run(
        mut self,
        mut find: impl FnMut(NodeId, Digest) -> Result<Option<(Digest, Origin)>, Error>,
    ) -> Result<Self, Error> {
        while let Some((id, due)) = self.next_due()? {
            match due {
                Due::Lookup(key) => match find(id, key)? {
                    Some((result, origin)) => self.finish(id, Some(result), origin),
                    None => self.miss(id),
                },
                Due::Making => self.finish(id, None, Origin::Build),
            }
        }
        Ok(self)
    }

    /// `None` once every wanted node is done, or waits for an answer.
    pub fn next_due(&mut self) -> Result<Option<(NodeId, Due)>, Error> {
        let graph = self.graph;
        while let Some(id) = self.unblocked.pop() {
            let state = self.states[id];
            if state == State::Unnamed && self.has(id, &graph.deciding(id)) {
                self.states[id] = State::Sought;
                self.keys[id] = graph.key(id, self.store, &self.results)?;
                match self.keys[id] {
                    Some(key) => return Ok(Some((id, Due::Lookup(key)))),
                    None => self.miss(id),
                }
            } else if state == State::Missing && self.has(id, &graph.nodes[id].inputs) {
                self.states[id] = State::Ready;
                return Ok(Some((id, Due::Making)));
            }
        }
        Ok(None)
    }

    pub fn miss(&mut self, id: NodeId) {
        self.states[id] = State::Missing;
        self.unblocked.push(id);
    }

    pub fn finish(&mut self, id: NodeId, result: Option<Digest>, origin: Origin) {
        (self.results[id], self.states[id]) = (result, State::Done(origin));
        for &user in &self.users[id] {
            if self.awaited[user].remove(&id) && self.awaited[user].is_empty() {
                self.unblocked.push(user);
            }
        }
    }

    /// `None` unless it is done.
    pub fn origin(&self, id: NodeId) -> Option<Origin> {
        if let State::Done(origin) = self.states[id] { Some(origin) } else { None }
    }

    /// For a goal of a build that succeeded.
    pub fn found(&self, goal: NodeId) -> (Digest, Origin) {
        self.results[goal].zip(self.origin(goal)).expect("it was a goal")
    }

    /// Whether it is wanted, and not done.
    pub fn is_pending(&self, id: NodeId) -> bool {
        !matches!(self.states[id], State::Unwanted | State::Done(_))
    }

    /// Whether no one had it, and it is not done.
    pub fn is_unfinished(&self, id: NodeId) -> bool {
        matches!(self.states[id], State::Missing | State::Ready)
    }

    fn want(&mut self, id: NodeId) {
        if self.states[id] == State::Unwanted {
            self.states[id] = State::Unnamed;
            self.unblocked.push(id);
        }
    }

    /// Whether all of `inputs` are done. If not, the node is looked at again when they are.
    fn has(&mut self, id: NodeId, inputs: &[NodeId]) -> bool {
        for &input in inputs.iter().rev() {
            if self.origin(input).is_none() {
                self.awaited[id].insert(input);
                self.want(input);
            }
        }
        self.awaited[id].is_empty()
    }
}

/// A run of a step, as far as the store knows it.
pub struct StoredRun<'a> {
    pub run: Run<'a>,
    pub key: Option<Digest>,
    pub tree: Option<Digest>,
}

/// The target's own runs, each after those that it takes input from.
pub fn stored_runs<'t>(store: &Store, target: &Target<'t>) -> Result<Vec<StoredRun<'t>>, Error> {
    let mut graph = Graph::default();
    graph.add_target(target, &BTreeSet::new())?;
    let goals: Vec<NodeId> = graph.runs().map(|(id, _)| id).collect();
    let mut asked = graph.deciders();
    asked.extend(&goals);
    let walk = Walk::new(&graph, store, &goals).dry_run(|id, key| {
        Ok(asked.get(&id).and_then(|_| store.result(key)).map(|tree| (tree, Origin::Store)))
    })?;
    let stored = |(id, run): (NodeId, &Run<'t>)| StoredRun {
        run: run.clone(),
        key: walk.keys[id],
        tree: walk.results[id],
    };
    Ok(graph.runs().map(stored).collect())
}
