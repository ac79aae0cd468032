//! All the work that a target may take, as one value. Planning it needs no store and no network.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Error, Target, nested};
use crate::fetch::{Pin, PinnedSource};
use crate::lock::Pinned;
use crate::recipe::{Name, Run};
use crate::store::Digest;

/// A node's place in its graph. Its inputs come before it.
pub type NodeId = usize;

#[derive(Default)]
pub struct Graph<'a> {
    pub nodes: Vec<Node<'a>>,
    /// Packages and artifacts by their keys, so that each is one node however many use it.
    shared: BTreeMap<Digest, NodeId>,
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
pub enum Kind {
    Fetch,
    Unpack,
    Source,
    Step,
    Gather,
    Pack,
    Open,
}

impl Node<'_> {
    pub fn kind(&self) -> Kind {
        match self.work {
            Work::Fetch(_) => Kind::Fetch,
            Work::Unpack(_) => Kind::Unpack,
            Work::Source(_) => Kind::Source,
            Work::Step(_) => Kind::Step,
            Work::Gather => Kind::Gather,
            Work::Pack(_) => Kind::Pack,
            Work::Open(_) => Kind::Open,
        }
    }

    /// As in `step compile`. It stays the same from one version of a package to the next.
    pub fn label(&self) -> String {
        let kind = serde_json::to_value(self.kind()).expect("a kind is a word");
        format!("{} {}{}", kind.as_str().unwrap_or_default(), self.scope, self.name)
    }
}

impl<'a> Graph<'a> {
    /// Adds the target's artifact, and all that it is made from.
    pub fn of(target: &Target<'a>) -> Result<(Self, NodeId), Error> {
        Self::with_extras(target, &BTreeSet::new()).map(|(graph, artifact, _)| (graph, artifact))
    }

    /// Also the sources and steps in `extras`, which share the artifact's nodes.
    pub fn with_extras(
        target: &Target<'a>,
        extras: &BTreeSet<Name>,
    ) -> Result<(Self, NodeId, Vec<NodeId>), Error> {
        let mut graph = Self::default();
        let names = target.pinned.recipe.reach(target.needed.union(extras).cloned());
        let added = graph.add_names(target.pinned, &names, "")?;
        let artifact = graph.add_pack(target, &added, "");
        Ok((graph, artifact, extras.iter().map(|name| added[name]).collect()))
    }

    /// The sources and steps in `wanted`, and all that they are made from.
    pub fn of_names(
        pinned: Pinned<'a>,
        wanted: &BTreeSet<Name>,
    ) -> Result<(Self, BTreeMap<Name, NodeId>), Error> {
        let mut graph = Self::default();
        let mut added =
            graph.add_names(pinned, &pinned.recipe.reach(wanted.iter().cloned()), "")?;
        added.retain(|name, _| wanted.contains(name));
        Ok((graph, added))
    }

    pub fn of_sources(sources: &[PinnedSource<'a>]) -> (Self, Vec<NodeId>) {
        let mut graph = Self::default();
        let added = sources.iter().map(|source| graph.add_source(*source, "")).collect();
        (graph, added)
    }

    /// The outermost recipe's own runs, each after those that it takes input from.
    pub fn runs(&self) -> impl Iterator<Item = (NodeId, &Run<'a>)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.work {
            Work::Step(run) if node.scope.is_empty() => Some((id, run)),
            _ => None,
        })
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
        for (name, target) in nested::targets(pinned, names)? {
            added.insert(name.clone(), self.add_nested(name, target, scope)?);
        }
        for (name, step) in pinned.recipe.steps_among(names) {
            let inputs: BTreeMap<Name, NodeId> =
                step.all_inputs().map(|input| (input.value.clone(), added[input])).collect();
            let (mut parts, mut whole) = (BTreeMap::new(), None);
            for run in pinned.recipe.runs_of(name) {
                let part = run.part;
                let id = self.add(scope, run.name.to_string(), Work::Step(run), inputs.clone(), []);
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

    fn add_source(&mut self, source: PinnedSource<'a>, scope: &str) -> NodeId {
        let packages: Vec<NodeId> = source.pins.iter().map(|pin| self.add_package(pin)).collect();
        self.add(scope, source.name.to_string(), Work::Source(source), BTreeMap::new(), packages)
    }

    fn add_package(&mut self, pin: &'a Pin) -> NodeId {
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
        let artifact = self.add_pack(&target, &added, &inside);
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
    ) -> NodeId {
        let inputs = target.definition().inputs().into_iter();
        let named = inputs.map(|input| (input.value.clone(), added[&input.value])).collect();
        // Their manifests and licences go into this artifact, even if every step is cached.
        let recipes = target.pinned.recipe.nested_among(&target.needed);
        let opened = recipes.map(|(name, _)| added[name]);
        let credited: Vec<NodeId> = opened.flat_map(|id| [id, self.nodes[id].inputs[0]]).collect();
        let work = Work::Pack(Box::new(target.clone()));
        self.add(scope, target.output.to_string(), work, named, credited)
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
