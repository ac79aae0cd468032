//! All the work that a target may take, as one value. Planning it needs no store and no network.

mod estimates;
mod keys;
mod perform;
mod plan;
mod queues;
mod roots;
mod schedule;
mod step;
mod timeline;
mod walk;

use std::collections::{BTreeMap, BTreeSet};

pub use estimates::CriticalPath;
pub use plan::Plan;
pub use roots::{file_of, root_artifact, root_sources};
pub use schedule::Scheduler;
use serde::Serialize;
pub use step::run as run_step;
pub use timeline::Timeline;
pub use walk::{StoredRun, Walk, stored_runs};

use super::{Error, Target};
use crate::fetch::{Pin, PinnedSource};
use crate::lock::Pinned;
use crate::recipe::{Kind, Name, Run};
use crate::store::Digest;

/// A node's place in its graph. Its inputs come before it.
pub type NodeId = usize;

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The name of the recipe whose timings it uses and adds to, if any.
    recipe: &'a str,
    /// Packages and artifacts by their keys, so that each is one node however many use it.
    shared: BTreeMap<Digest, NodeId>,
    /// The pinned bubblewrap, where steps need it.
    sandbox: Option<NodeId>,
}

pub struct Node<'a> {
    pub work: Work<'a>,
    /// The `recipe` sources that lead to it, as in `jq/oniguruma/`. Empty in the outermost recipe.
    pub scope: String,
    pub name: String,
    pub inputs: Vec<NodeId>,
    /// Those of its inputs that the work refers to by name.
    pub named: BTreeMap<Name, NodeId>,
}

pub enum Work<'a> {
    Fetch(&'a Pin),
    Unpack(&'a Pin),
    /// Puts packages side by side, and patches them.
    Source(PinnedSource<'a>),
    Step(Run<'a>),
    /// Puts the outputs of a step's parts side by side.
    Gather,
    Pack(Box<Target<'a>>),
    /// Unpacks an artifact for the recipe that is built on it.
    Open(Box<Target<'a>>),
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    Fetch,
    Unpack,
    Source,
    Step,
    Gather,
    Pack,
    Open,
}

impl Node<'_> {
    pub fn kind(&self) -> NodeKind {
        match self.work {
            Work::Fetch(_) => NodeKind::Fetch,
            Work::Unpack(_) => NodeKind::Unpack,
            Work::Source(_) => NodeKind::Source,
            Work::Step(_) => NodeKind::Step,
            Work::Gather => NodeKind::Gather,
            Work::Pack(_) => NodeKind::Pack,
            Work::Open(_) => NodeKind::Open,
        }
    }

    /// As in `step compile`. It stays the same from one version of a package to the next.
    pub fn label(&self) -> String {
        let kind = serde_json::to_value(self.kind()).expect("a kind is a word");
        format!("{} {}{}", kind.as_str().unwrap_or_default(), self.scope, self.name)
    }
}

impl<'a> Graph<'a> {
    /// One whose steps also take that source as an input, to run in.
    pub fn with_sandbox(source: PinnedSource<'a>) -> Self {
        let mut graph = Self::default();
        graph.sandbox = Some(graph.add_source(source, ""));
        graph
    }

    /// Adds the target's artifact, the sources and steps in `extras`, and all that they are made from.
    pub fn add_target(
        &mut self,
        target: &Target<'a>,
        extras: &BTreeSet<Name>,
    ) -> Result<(NodeId, BTreeMap<Name, NodeId>), Error> {
        self.recipe = target.pinned.recipe.definition.name.as_str();
        let names = target.pinned.recipe.reach(target.needed.union(extras).cloned());
        let mut added = self.add_names(target.pinned, &names, "")?;
        let artifact = self.add_pack(target, &added, "")?;
        added.retain(|name, _| extras.contains(name));
        Ok((artifact, added))
    }

    /// Adds the run of that name, which the recipe must have, and all that it is made from.
    pub fn add_run(&mut self, pinned: Pinned<'a>, name: &Name) -> Result<(NodeId, Run<'a>), Error> {
        let run = pinned.recipe.runs().find(|run| run.name == *name).expect("the recipe has it");
        self.add_names(pinned, &pinned.recipe.reach([run.step_name.clone()]), "")?;
        let (id, _) = self.runs().find(|(_, run)| run.name == *name).expect("it was added");
        Ok((id, run))
    }

    /// The outermost recipe's own runs, each after those that it takes input from.
    pub fn runs(&self) -> impl Iterator<Item = (NodeId, &Run<'a>)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.work {
            Work::Step(run) if node.scope.is_empty() => Some((id, run)),
            _ => None,
        })
    }

    pub fn downloads(&self) -> Vec<NodeId> {
        (0..self.nodes.len()).filter(|id| self.nodes[*id].kind() == NodeKind::Fetch).collect()
    }

    /// For each node, those that take it as an input.
    pub fn users(&self) -> Vec<Vec<NodeId>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| users[*input].push(id));
        }
        users
    }

    fn add_names(
        &mut self,
        pinned: Pinned<'a>,
        names: &BTreeSet<Name>,
        scope: &str,
    ) -> Result<BTreeMap<Name, NodeId>, Error> {
        let mut added = BTreeMap::new();
        for source in pinned.sources(names)? {
            added.insert(source.name.value.clone(), self.add_source(source, scope));
        }
        for (name, target) in Target::among(pinned, names)? {
            added.insert(name.clone(), self.add_nested(name, target, scope)?);
        }
        for (name, step) in pinned.recipe.steps_among(names) {
            let inputs: BTreeMap<Name, NodeId> =
                step.all_inputs().map(|input| (input.value.clone(), added[input])).collect();
            let (mut parts, mut whole) = (BTreeMap::new(), None);
            for run in pinned.recipe.runs_of(name) {
                let (part, sandbox) = (run.part, self.sandbox);
                let id =
                    self.add(scope, run.name.to_string(), Work::Step(run), inputs.clone(), sandbox);
                match part {
                    Some(part) => drop(parts.insert(part.name.value.clone(), id)),
                    None => whole = Some(id),
                }
            }
            let gather = || self.add(scope, name.to_string(), Work::Gather, parts, []);
            added.insert(name.clone(), whole.unwrap_or_else(gather));
        }
        Ok(added)
    }

    pub fn add_source(&mut self, source: PinnedSource<'a>, scope: &str) -> NodeId {
        let packages: Vec<NodeId> = source.pins.iter().map(|pin| self.add_package(pin)).collect();
        self.add(scope, source.name.to_string(), Work::Source(source), BTreeMap::new(), packages)
    }

    pub fn add_package(&mut self, pin: &'a Pin) -> NodeId {
        let key = pin.package_key();
        if let Some(id) = self.shared.get(&key) {
            return *id;
        }
        let file = self.add("", pin.name.clone(), Work::Fetch(pin), BTreeMap::new(), []);
        let id = self.add("", pin.name.clone(), Work::Unpack(pin), BTreeMap::new(), [file]);
        self.shared.insert(key, id);
        id
    }

    fn add_nested(
        &mut self,
        name: &Name,
        target: Target<'a>,
        scope: &str,
    ) -> Result<NodeId, Error> {
        let key = target.tree_key();
        if let Some(id) = self.shared.get(&key) {
            return Ok(*id);
        }
        let inside = format!("{scope}{name}/");
        let added = self.add_names(target.pinned, &target.needed, &inside)?;
        let artifact = self.add_pack(&target, &added, &inside)?;
        let work = Work::Open(Box::new(target));
        let id = self.add(scope, name.to_string(), work, BTreeMap::new(), [artifact]);
        self.shared.insert(key, id);
        Ok(id)
    }

    fn add_pack(
        &mut self,
        target: &Target<'a>,
        added: &BTreeMap<Name, NodeId>,
        scope: &str,
    ) -> Result<NodeId, Error> {
        let inputs = target.definition().inputs().into_iter();
        let named = inputs.map(|input| (input.value.clone(), added[&input.value])).collect();
        // Their manifests and licences go into this artifact, even if every step is cached.
        let recipes = target.pinned.recipe.nested_among(&target.needed);
        let opened = recipes.map(|(name, _)| added[name]);
        let mut credited: Vec<_> = opened.flat_map(|id| [id, self.nodes[id].inputs[0]]).collect();
        for pin in super::pack::credited_pins(target)? {
            let package = self.add_package(pin);
            credited.push(package);
            // Its description is in the download alone.
            credited.extend((pin.kind == Kind::Deb).then(|| self.nodes[package].inputs[0]));
        }
        let work = Work::Pack(Box::new(target.clone()));
        Ok(self.add(scope, target.output.to_string(), work, named, credited))
    }

    fn add(
        &mut self,
        scope: &str,
        name: String,
        work: Work<'a>,
        named: BTreeMap<Name, NodeId>,
        others: impl IntoIterator<Item = NodeId>,
    ) -> NodeId {
        let inputs: BTreeSet<NodeId> = named.values().copied().chain(others).collect();
        let inputs = inputs.into_iter().collect();
        self.nodes.push(Node { work, scope: scope.to_owned(), name, inputs, named });
        self.nodes.len() - 1
    }
}
