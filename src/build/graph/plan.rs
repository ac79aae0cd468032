//! Says what a build would do, without doing it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::estimates::{CriticalPath, Estimates};
use super::roots::{Purpose, file_of, fingerprint};
use super::{Graph, NodeId, NodeKind, Walk, Work};
use crate::build::{Error, NO_CACHES, Origin, Target, step_label};
use crate::cache::Caches;
use crate::fetch::{self, Fetcher};
use crate::recipe::{Choices, Name};
use crate::store::{Digest, Store};

#[derive(Serialize)]
pub struct Plan {
    pub options: Choices,
    pub output: Name,
    pub key: Digest,
    pub file: String,
    pub from: Origin,
    /// The inputs that differ from those of the last build here; `None` if there was none.
    pub changed: Option<Vec<String>>,
    /// The most bytes of inputs that would be fetched.
    pub download: u64,
    /// Every node that the build would ask for, each after its inputs. Empty on a hit.
    pub graph: Vec<NodePlan>,
    pub critical_path: Option<CriticalPath>,
}

#[derive(Serialize)]
pub struct NodePlan {
    id: NodeId,
    name: String,
    pub kind: NodeKind,
    /// `None` until its inputs are made; it may then turn out to be cached.
    pub key: Option<Digest>,
    pub from: Origin,
    /// By their `id`. One that is not listed is not needed, since this node is cached.
    inputs: Vec<NodeId>,
    /// What it took last time.
    pub seconds: Option<f64>,
    /// What the recipe calls it and its inputs, if it is a step or a `recipe` source of its own.
    #[serde(skip)]
    pub own: Option<(String, Vec<Name>)>,
}

impl Plan {
    /// `graph` is the empty one that a build would start with.
    pub(in crate::build) fn new<'t>(
        store: &Store,
        caches: &Caches,
        mut graph: Graph<'t>,
        target: &Target<'t>,
    ) -> Result<Self, Error> {
        let (artifact, _) = graph.add_target(target, &BTreeSet::new())?;
        let deciders = graph.deciders();
        let walk = Walk::new(&graph, store, &[artifact]).dry_run(|id, key| {
            let caches = if graph.may_reuse(store, id, key) { caches } else { &NO_CACHES };
            find(store, caches, &graph.nodes[id].work, key, deciders.contains(&id))
        })?;
        let mut plan = Self {
            options: target.pinned.recipe.choices.clone(),
            output: target.output.clone(),
            key: target.key,
            file: target.file_name(),
            from: walk.origin(artifact).expect("it was the goal"),
            changed: changed(store, target)?,
            download: 0,
            graph: Vec::new(),
            critical_path: None,
        };
        if plan.from == Origin::Build {
            plan.describe(&graph, &walk, &Estimates::load(store, &graph));
        }
        Ok(plan)
    }

    /// Whether a build would need the sandbox.
    pub fn runs_steps(&self) -> bool {
        self.graph.iter().any(|node| node.kind == NodeKind::Step && node.from == Origin::Build)
    }

    fn describe(&mut self, graph: &Graph<'_>, walk: &Walk<'_>, estimates: &Estimates) {
        let (mut times, mut downloads, mut is_timed) = (BTreeMap::new(), BTreeMap::new(), true);
        for (id, node) in graph.nodes.iter().enumerate() {
            let (Some(from), key) = (walk.origin(id), walk.keys[id]) else { continue };
            let seconds = estimates.of(node).map(|time| time.as_secs_f64());
            match (from, &node.work) {
                (Origin::Build, Work::Fetch(pin)) => drop(downloads.insert(key, pin.size)),
                (Origin::Build, work) => {
                    times.insert(id, estimates.or_guess(node));
                    is_timed &= seconds.is_some() || !work.is_shared();
                }
                _ => {}
            }
            let own = match (&node.work, node.scope.split_once('/')) {
                (Work::Step(_), None) => Some(node.name.as_str()),
                (Work::Pack(_), Some((source, ""))) => Some(source),
                _ => None,
            };
            let own = own.map(|name| (name.to_owned(), node.named.keys().cloned().collect()));
            let (name, kind, inputs) = (node.label(), node.kind(), node.inputs.clone());
            self.graph.push(NodePlan { id, name, kind, key, from, inputs, seconds, own });
        }
        self.download = downloads.values().sum();
        let path = graph.critical_path(&times);
        let untimed =
            CriticalPath { nodes: path.nodes.clone(), seconds: None, total_seconds: None };
        self.critical_path = Some(if is_timed { path } else { untimed });
    }
}

/// The result that the store or a cache has. A source that `decides` a step's key is made, if
/// that takes no download.
fn find(
    store: &Store,
    caches: &Caches,
    work: &Work<'_>,
    key: Digest,
    decides: bool,
) -> Result<Option<(Digest, Origin)>, Error> {
    if let Some(tree) = work.stored(store, key) {
        return Ok(Some((tree, Origin::Store)));
    }
    let entry = match work {
        Work::Step(run) => caches.find(&step_label(&run.name), key)?,
        Work::Pack(target) => caches.find(&target.file_name(), target.key)?,
        Work::Source(source) if decides => {
            return match Fetcher::new(store, true).sources(&[*source]) {
                Ok(trees) => Ok(Some((trees[0], Origin::Store))),
                // The second is a read-only store.
                Err(fetch::Error::Offline { .. } | fetch::Error::Store(_)) => Ok(None),
                Err(error) => Err(error.into()),
            };
        }
        _ => None,
    };
    Ok(entry.map(|entry| (entry.result(), Origin::Cache)))
}

/// Compares with this variant's last build, or else with the recipe's.
fn changed(store: &Store, target: &Target<'_>) -> Result<Option<Vec<String>>, Error> {
    let recipe = target.pinned.recipe;
    let mut earlier = store.root(Purpose::Artifact.root_name(recipe, Some(&target.output)));
    if earlier.is_none() {
        let file = file_of(recipe);
        earlier = store.roots()?.find(|root| {
            root.artifact.is_some()
                && root.file == file
                && root.recipe == recipe.definition.name.as_str()
        });
    }
    let Some(earlier) = earlier else { return Ok(None) };
    let (old, new) = (earlier.inputs, fingerprint(target)?);
    let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    Ok(Some(names.into_iter().filter(|name| old.get(*name) != new.get(*name)).cloned().collect()))
}
