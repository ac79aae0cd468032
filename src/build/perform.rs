//! What each kind of node does when its turn comes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;

use super::budget::{Allowance, Appetite, Lane};
use super::graph::{Graph, Node, NodeId, Work};
use super::{Builder, Error, Origin, provenance, step_label};
use crate::progress::{self, Task};
use crate::recipe::Name;
use crate::store::{Digest, TreeWriter};

pub enum Order {
    /// Take it from a cache, if one has it.
    Pull(Digest),
    Make {
        key: Digest,
        trees: BTreeMap<Name, Digest>,
        allowance: Allowance,
        estimate: Option<Duration>,
    },
}

impl Work<'_> {
    /// Whether caches keep its result. They keep downloads too, which the fetcher asks for itself.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Step(_) | Self::Pack(_))
    }

    pub fn appetite(&self) -> Appetite {
        match self {
            Self::Step(run) => Appetite::of(run),
            _ => Appetite::default(),
        }
    }
}

impl Builder<'_> {
    pub(super) fn lane(&self, work: &Work<'_>) -> Lane {
        match work {
            Work::Fetch(_) => Lane::Network,
            Work::Step(_) if self.remote.is_some() => Lane::Remote,
            Work::Step(_) | Work::Pack(_) => Lane::Compute,
            Work::Unpack(_) | Work::Source(_) | Work::Gather | Work::Open(_) => Lane::Chore,
        }
    }

    /// The result, and where it came from: the store, if another process made it meanwhile.
    pub(super) fn perform(
        &self,
        node: &Node<'_>,
        order: &Order,
    ) -> Result<Option<(Digest, Origin)>, Error> {
        let (Order::Pull(key) | Order::Make { key, .. }) = *order;
        let mut origin = Origin::Store;
        let mut found = |from: Origin, writer: Option<TreeWriter>| {
            origin = from;
            Ok::<_, Error>(writer)
        };
        let store = self.store();
        let Order::Make { trees, allowance, estimate, .. } = order else {
            let pulled =
                store.memoize_if_any(key, || found(Origin::Cache, self.pull(node, key)?))?;
            return Ok(pulled.map(|tree| (tree, origin)));
        };
        let made = |result| Ok(Some((result, Origin::Build)));
        let result = match &node.work {
            Work::Fetch(pin) => return made(self.fetcher.download(pin).map(|_| key)?),
            Work::Unpack(pin) => {
                let _shown = Task::quiet(format_args!("unpacking {}", pin.label()), *estimate);
                return made(self.fetcher.unpack(pin)?);
            }
            Work::Source(source) => return made(self.fetcher.sources(&[*source])?[0]),
            Work::Open(target) => return made(self.unpacked(target)?),
            Work::Gather => return made(store.memoize(key, || self.gather(trees))?),
            Work::Step(run) => store.memoize_if_any(key, || {
                let (writer, from) = self.run_step(run, trees, key, allowance, *estimate)?;
                found(from, Some(writer))
            })?,
            Work::Pack(target) => store.memoize_if_any(key, || {
                let writer = self.package(target, trees, allowance.jobs(), *estimate)?;
                found(Origin::Build, Some(provenance::attach(target, writer)?))
            })?,
        };
        Ok(result.map(|tree| (tree, origin)))
    }

    fn pull(&self, node: &Node<'_>, key: Digest) -> Result<Option<TreeWriter>, Error> {
        match &node.work {
            Work::Step(run) => {
                Ok(self.caches.pull_tree(self.store(), &step_label(&run.name), key)?)
            }
            Work::Pack(target) => {
                let name = target.archive_path()?;
                let pulled = self.caches.pull_file(self.store(), target.key, &name)?;
                pulled.map(|writer| provenance::attach(target, writer)).transpose()
            }
            _ => Ok(None),
        }
    }

    fn gather(&self, parts: &BTreeMap<Name, Digest>) -> Result<TreeWriter, Error> {
        let mut writer = self.store().writer()?;
        for (name, tree) in parts {
            writer.add_folder(&name.as_path(), &self.store().folder(*tree)?)?;
        }
        Ok(writer)
    }
}

pub fn announce_unpacking(graph: &Graph<'_>, source: NodeId, packages: &BTreeSet<NodeId>) {
    let sizes = packages.iter().map(|id| match graph.nodes[*id].work {
        Work::Unpack(pin) => pin.size,
        _ => 0,
    });
    let (name, count) = (&graph.nodes[source].name, progress::count(packages.len(), "package"));
    progress::say(
        "Unpacking",
        format_args!("{name}: {count} ({})", ByteSize(sizes.sum()).display().si()),
    );
}
