//! Says what a build would do, without doing it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::estimates::{CriticalPath, Estimates};
use super::graph::{Graph, Kind, NodeId, Work};
use super::roots::{Purpose, file_of, fingerprint};
use super::survey::Surveyed;
use super::{Builder, Error, Origin, Target, provenance, step_label};
use crate::fetch::{self, Fetcher};
use crate::recipe::{Choices, Name};
use crate::store::Digest;

#[derive(Serialize)]
pub struct Plan {
    pub options: Choices,
    pub output: Name,
    pub key: Digest,
    pub file: String,
    pub from: Origin,
    /// The inputs that differ from those of the last build here; `None` if there was none.
    pub changed: Option<Vec<String>>,
    /// Empty unless the artifact has to be built.
    pub steps: Vec<StepPlan>,
    /// The recipes that it is built on, by the names of their sources. Empty as `steps` is.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub recipes: BTreeMap<Name, Origin>,
    /// The most bytes of inputs that would be fetched.
    pub download: u64,
    /// Every node that the build would ask for, each after its inputs. Empty as `steps` is.
    pub graph: Vec<NodePlan>,
    pub critical_path: Option<CriticalPath>,
}

#[derive(Serialize)]
pub struct StepPlan {
    pub name: Name,
    /// `None` until its inputs are made; it may then turn out to be cached.
    pub key: Option<Digest>,
    pub from: Origin,
    /// The names of its inputs.
    #[serde(skip)]
    pub after: Vec<Name>,
    #[serde(skip)]
    pub seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct NodePlan {
    id: NodeId,
    name: String,
    kind: Kind,
    key: Option<Digest>,
    from: Origin,
    /// By their `id`. One that is not listed is not needed, since this node is cached.
    inputs: Vec<NodeId>,
    /// What it took last time.
    seconds: Option<f64>,
}

impl Builder<'_> {
    /// Uses the network only to ask the caches for their entries.
    pub fn plan(&self, target: &Target<'_>) -> Result<Plan, Error> {
        let (graph, artifact) = Graph::of(target)?;
        let found = self.find(&graph.nodes[artifact].work, provenance::result_key(target))?;
        let mut plan = Plan {
            options: target.pinned.recipe.choices.clone(),
            output: target.output.clone(),
            key: target.key,
            file: target.file_name(),
            from: found.map_or(Origin::Build, |(_, origin)| origin),
            changed: self.changed(target)?,
            steps: Vec::new(),
            recipes: BTreeMap::new(),
            download: 0,
            graph: Vec::new(),
            critical_path: None,
        };
        if plan.from == Origin::Build {
            self.plan_work(&mut plan, target, &graph, artifact)?;
        }
        Ok(plan)
    }

    fn plan_work(
        &self,
        plan: &mut Plan,
        target: &Target<'_>,
        graph: &Graph<'_>,
        artifact: NodeId,
    ) -> Result<(), Error> {
        let mut origins = BTreeMap::new();
        let surveyed = graph.survey(self.store(), |id, key| {
            let found = if id == artifact { None } else { self.find(&graph.nodes[id].work, key)? };
            origins.insert(id, found.map_or(Origin::Build, |(_, origin)| origin));
            Ok(found.map(|(tree, _)| tree))
        })?;
        let wanted = self.wanted(graph, artifact, &surveyed, &origins);
        let estimates = Estimates::load(self.store(), &target.pinned.recipe.definition.name);
        let (mut times, mut downloads, mut is_timed) = (BTreeMap::new(), BTreeMap::new(), true);
        for (&id, &from) in &wanted {
            let (node, key) = (&graph.nodes[id], surveyed[id].key);
            let seconds = estimates.of(node).map(|time| time.as_secs_f64());
            match &node.work {
                Work::Fetch(pin) if from == Origin::Build => drop(downloads.insert(key, pin.size)),
                Work::Step(run) if node.scope.is_empty() => {
                    let after = node.named.keys().cloned().collect();
                    plan.steps.push(StepPlan { name: run.name.clone(), key, from, after, seconds });
                }
                _ => {}
            }
            if from == Origin::Build && node.kind() != Kind::Fetch {
                times.insert(id, estimates.or_guess(node));
                is_timed &= seconds.is_some() || !node.work.is_shared();
            }
            let (name, kind, inputs) = (node.label(), node.kind(), node.inputs.clone());
            plan.graph.push(NodePlan { id, name, kind, key, from, inputs, seconds });
        }
        for (name, nested) in target.nested()? {
            let key = Some(provenance::result_key(&nested));
            let node = plan.graph.iter().find(|node| node.key == key);
            plan.recipes.extend(node.map(|node| (name.clone(), node.from)));
        }
        plan.download = downloads.values().sum();
        let path = graph.critical_path(&times);
        let untimed =
            CriticalPath { nodes: path.nodes.clone(), seconds: None, total_seconds: None };
        plan.critical_path = Some(if is_timed { path } else { untimed });
        Ok(())
    }

    /// The result that the store or a cache has. A source is made if that takes no download.
    fn find(&self, work: &Work<'_>, key: Digest) -> Result<Option<(Digest, Origin)>, Error> {
        if let Some(tree) = work.stored(self.store(), key) {
            return Ok(Some((tree, Origin::Store)));
        }
        let entry = match work {
            Work::Step(run) => self.caches.find(&step_label(&run.name), key)?,
            Work::Pack(target) => self.caches.find(&target.file_name(), target.key)?,
            Work::Source(source) => {
                return match Fetcher::new(self.store(), true).sources(&[*source]) {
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

    /// What the walk would ask for: all inputs of a node that no one has, and of any other those
    /// that decide its key.
    fn wanted(
        &self,
        graph: &Graph<'_>,
        artifact: NodeId,
        surveyed: &[Surveyed],
        origins: &BTreeMap<NodeId, Origin>,
    ) -> BTreeMap<NodeId, Origin> {
        let (mut wanted, mut next) = (BTreeMap::new(), BTreeSet::from([artifact]));
        while let Some(id) = next.pop_last() {
            let node = &graph.nodes[id];
            let stored =
                || node.work.stored(self.store(), surveyed[id].key?).map(|_| Origin::Store);
            let from = origins.get(&id).copied().or_else(stored).unwrap_or(Origin::Build);
            next.extend(if from == Origin::Build {
                node.inputs.clone()
            } else {
                graph.deciding(id)
            });
            wanted.insert(id, from);
        }
        wanted
    }

    /// Compares with this variant's last build, or else with the recipe's.
    fn changed(&self, target: &Target<'_>) -> Result<Option<Vec<String>>, Error> {
        let recipe = target.pinned.recipe;
        let mut earlier =
            self.store().root(Purpose::Artifact.root_name(recipe, Some(&target.output)));
        if earlier.is_none() {
            let file = file_of(recipe);
            earlier = self.store().roots()?.find(|root| {
                root.artifact.is_some()
                    && root.file == file
                    && root.recipe == recipe.definition.name.as_str()
            });
        }
        let Some(earlier) = earlier else { return Ok(None) };
        let (old, new) = (earlier.inputs, fingerprint(target)?);
        let names: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
        Ok(Some(
            names.into_iter().filter(|name| old.get(*name) != new.get(*name)).cloned().collect(),
        ))
    }
}
