//! How long each node took last time, and the longest path through a graph.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::timeline::Span;
use super::{Graph, Node, NodeId, NodeKind, Work};
use crate::build::Origin;
use crate::store::{Area, Store};

const FORMAT: u32 = 1;
/// No step has a name that begins with a dot.
const FILE: &str = ".timings.json";

/// They only order and describe the work, so a file that cannot be read or written is no fault.
#[derive(Default, Serialize, Deserialize)]
pub struct Estimates {
    format: u32,
    milliseconds: BTreeMap<String, u64>,
}

/// The chain of nodes that no number of cores can shorten.
#[derive(Serialize)]
pub struct CriticalPath {
    pub nodes: Vec<String>,
    /// `None`, as `total_seconds` is, if one of the steps has never been timed here.
    pub seconds: Option<f64>,
    /// Of all nodes, on the path or not.
    pub total_seconds: Option<f64>,
}

impl Estimates {
    fn path(store: &Store, graph: &Graph<'_>) -> PathBuf {
        store.area(Area::Logs).join(graph.recipe).join(FILE)
    }

    pub fn load(store: &Store, graph: &Graph<'_>) -> Self {
        let read =
            || serde_json::from_slice::<Self>(&fs_err::read(Self::path(store, graph)).ok()?).ok();
        read().filter(|read| read.format == FORMAT).unwrap_or_default()
    }

    pub fn record(store: &Store, graph: &Graph<'_>, spans: &[Span]) {
        let made = spans.iter().filter(|span| span.origin == Some(Origin::Build));
        // A download's time is the network's, not the node's.
        let made = made.filter(|span| graph.nodes[span.id].kind() != NodeKind::Fetch);
        let times: Vec<(String, u64)> = made
            .map(|span| {
                (graph.nodes[span.id].label(), span.time.as_millis().try_into().unwrap_or(0))
            })
            .collect();
        if times.is_empty() || graph.recipe.is_empty() {
            return;
        }
        let mut all = Self { format: FORMAT, ..Self::load(store, graph) };
        all.milliseconds.extend(times);
        let path = Self::path(store, graph);
        let _ = fs_err::create_dir_all(path.with_file_name(""))
            .and_then(|()| store.write_record(&path, &serde_json::to_vec(&all)?));
    }

    pub fn of(&self, node: &Node<'_>) -> Option<Duration> {
        self.milliseconds.get(&node.label()).copied().map(Duration::from_millis)
    }

    /// Good enough to put steps before the rest, and large packages before small ones.
    pub fn or_guess(&self, node: &Node<'_>) -> Duration {
        self.of(node).unwrap_or(match node.work {
            Work::Fetch(pin) | Work::Unpack(pin) => Duration::from_micros(pin.size / 50),
            // Whole steps go first, so that the short parts fill the gaps at the end.
            Work::Step(ref run) if run.part.is_none() => Duration::from_secs(30),
            Work::Step(_) => Duration::from_secs(10),
            _ => Duration::from_millis(1),
        })
    }
}

impl Graph<'_> {
    /// For each node, its own time and that of the longest chain of its users.
    pub fn remaining(&self, time_of: impl Fn(NodeId) -> Duration) -> Vec<Duration> {
        let mut remaining = vec![Duration::ZERO; self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate().rev() {
            remaining[id] = remaining[id].saturating_add(time_of(id));
            for &input in &node.inputs {
                remaining[input] = remaining[input].max(remaining[id]);
            }
        }
        remaining
    }

    /// Through the nodes that have a time.
    pub fn critical_path(&self, times: &BTreeMap<NodeId, Duration>) -> CriticalPath {
        let remaining = self.remaining(|id| times.get(&id).copied().unwrap_or_default());
        let users = self.users();
        let longest = |ids: &[NodeId]| ids.iter().copied().rev().max_by_key(|id| remaining[*id]);
        let first = longest(&times.keys().copied().collect::<Vec<_>>());
        let chain = std::iter::successors(first, |id| longest(&users[*id]));
        CriticalPath {
            nodes: chain
                .filter(|id| times.contains_key(id))
                .map(|id| self.nodes[id].label())
                .collect(),
            seconds: Some(first.map_or(0.0, |first| remaining[first].as_secs_f64())),
            total_seconds: Some(times.values().map(Duration::as_secs_f64).sum()),
        }
    }
}
