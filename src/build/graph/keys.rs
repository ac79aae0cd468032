//! Each node's key, which follows from the results of some of its inputs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Graph, Node, NodeId, Work};
use crate::build::Error;
use crate::build::exec::Action;
use crate::recipe::{Name, Run};
use crate::store::{Digest, Store};

/// What each node gave, as far as that is known.
pub type Results = [Option<Digest>];

impl Work<'_> {
    /// Whether a step's key takes this node's key in place of its tree. So a cached step needs
    /// neither its toolchain nor the recipes that it is built on.
    fn is_named_by_key(&self) -> bool {
        match self {
            Self::Source(source) => {
                source.pins.first().is_some_and(|pin| pin.kind.is_package_set())
            }
            Self::Gather | Self::Open(_) => true,
            _ => false,
        }
    }

    /// Whether caches keep its result. They keep downloads too, which the fetcher asks for itself.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Step(_) | Self::Pack(_))
    }

    /// What the store has for `key`. For a download, that is the key itself.
    pub fn stored(&self, store: &Store, key: Digest) -> Option<Digest> {
        match self {
            Self::Fetch(pin) => store.has_download(key, pin.digest).then_some(key),
            _ => store.result(key),
        }
    }
}

impl Graph<'_> {
    /// The inputs whose results the node's key follows from.
    pub fn deciding(&self, id: NodeId) -> Vec<NodeId> {
        let node = &self.nodes[id];
        let decides = |name: &Name, input: &Work<'_>| match &node.work {
            Work::Step(run) => {
                run.divides(name) || !input.is_named_by_key() || matches!(input, Work::Gather)
            }
            Work::Gather => true,
            _ => false,
        };
        let named = node.named.iter().filter(|(name, id)| decides(name, &self.nodes[**id].work));
        named.map(|(_, id)| *id).collect()
    }

    /// Whether the node's result may be taken from a cache or a farm. Once a rebuild has contradicted
    /// an artifact, any of their steps may lead to the same bytes again.
    pub fn may_reuse(&self, store: &Store, id: NodeId, key: Digest) -> bool {
        let is_contradicted = |node: &Node<'_>| matches!(&node.work, Work::Pack(target) if store.was_contradicted(target.key));
        self.nodes[id].work.is_shared()
            && !store.was_contradicted(key)
            && !self.nodes.iter().any(is_contradicted)
    }

    /// Every node that decides another's key.
    pub fn deciders(&self) -> BTreeSet<NodeId> {
        (0..self.nodes.len()).flat_map(|id| self.deciding(id)).collect()
    }

    /// `None` while a result that decides it is unknown.
    pub fn key(
        &self,
        id: NodeId,
        store: &Store,
        results: &Results,
    ) -> Result<Option<Digest>, Error> {
        let node = &self.nodes[id];
        Ok(match &node.work {
            Work::Fetch(pin) => Some(pin.download_key()),
            Work::Unpack(pin) => Some(pin.package_key()),
            Work::Source(source) => Some(source.key()?),
            Work::Step(run) => self.step_key(node, run, store, results)?,
            Work::Gather => node.trees(results).map(|parts| Digest::of_work("parts", &parts)),
            Work::Pack(target) => Some(target.result_key()),
            Work::Open(target) => Some(target.tree_key()),
        })
    }

    fn step_key(
        &self,
        node: &Node<'_>,
        run: &Run<'_>,
        store: &Store,
        results: &Results,
    ) -> Result<Option<Digest>, Error> {
        let mut names = BTreeMap::new();
        for (name, &input) in &node.named {
            let digest = if run.divides(name) {
                let Some(tree) = results[input].filter(|tree| store.has_tree(*tree)) else {
                    return Ok(None);
                };
                Some(run.share_of(name, store.folder(tree)?.tree)?.digest())
            } else if self.nodes[input].work.is_named_by_key() {
                self.key(input, store, results)?
            } else {
                results[input]
            };
            let Some(digest) = digest else { return Ok(None) };
            names.insert(name.clone(), digest);
        }
        Ok(Some(Action::new(run, &names).key()))
    }
}

impl Node<'_> {
    /// The results of its named inputs, if all are known.
    pub fn trees(&self, results: &Results) -> Option<BTreeMap<Name, Digest>> {
        self.named.iter().map(|(name, id)| Some((name.clone(), results[*id]?))).collect()
    }
}
