//! What each kind of node does when its turn comes. It is given its inputs, and never starts
//! another node's work.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Graph, Node, NodeId, Scheduler, Walk, Work, step};
use crate::build::pack::{self, provenance};
use crate::build::pool::Allowance;
use crate::build::{Error, Origin, step_label};
use crate::fetch::Fetcher;
use crate::progress::Task;
use crate::recipe::Name;
use crate::store::{Digest, Lineage, Store, TreeWriter};

pub enum Order {
    /// Take it from a cache, if one has it.
    Pull(Digest),
    Make(Given),
}

/// All that a node is made from, and with.
pub struct Given {
    pub key: Digest,
    /// The inputs that the work refers to by name.
    pub trees: BTreeMap<Name, Digest>,
    /// The result of every input, by its key.
    pub results: BTreeMap<Digest, Digest>,
    pub bubblewrap: Option<Digest>,
    pub may_reuse: bool,
    pub allowance: Allowance,
    pub estimate: Option<Duration>,
}

/// A result, and where it came from: the store, if another process made it meanwhile.
pub type Found = Option<(Digest, Origin)>;

impl Graph<'_> {
    /// For a node whose inputs are all done.
    pub fn given(
        &self,
        id: NodeId,
        walk: &Walk<'_>,
        allowance: Allowance,
        estimate: Option<Duration>,
    ) -> Given {
        let (node, key) = (&self.nodes[id], walk.keys[id].expect("what decides it is done"));
        let results = node.inputs.iter().filter_map(|id| walk.keys[*id].zip(walk.results[*id]));
        Given {
            key,
            trees: node.trees(&walk.results).expect("its inputs are done"),
            results: results.collect(),
            bubblewrap: self.sandbox.and_then(|id| walk.results[id]),
            may_reuse: self.may_reuse(walk.store, id, key),
            allowance,
            estimate,
        }
    }
}

pub fn perform(scheduler: &Scheduler<'_>, node: &Node<'_>, order: Order) -> Result<Found, Error> {
    let store = scheduler.fetcher.store;
    let (Order::Pull(key) | Order::Make(Given { key, .. })) = order;
    let waiting = format!("for another build's {}", node.label());
    let _turn = store.lock_saying(Digest::of_value("node", &key), &waiting)?;
    let Order::Make(given) = order else {
        return once(store, key, &Lineage::default(), || pull(scheduler, &node.work, key));
    };
    let (stored, estimate) = (Fetcher::new(store, true), given.estimate);
    let inputs: BTreeSet<Digest> = given.results.keys().copied().collect();
    let from_farm = matches!(node.work, Work::Step(_)) && scheduler.executor.is_remote()
        || inputs.iter().any(|input| store.lineage(*input).from_farm);
    let lineage = Lineage { inputs, from_farm };
    if !node.work.is_shared() && !lineage.inputs.is_empty() {
        store.set_lineage(key, &lineage)?;
    }
    let result = match &node.work {
        Work::Fetch(pin) => scheduler.fetcher.download(pin).map(|_| key)?,
        Work::Unpack(pin) => {
            let _shown = Task::quiet(format_args!("unpacking {}", pin.label()), estimate);
            stored.unpack(pin)?
        }
        Work::Source(source) => stored.sources(&[*source])?[0],
        Work::Gather => store.memoize(key, || gather(store, &given.trees))?,
        Work::Open(target) => {
            store.memoize(key, || pack::open(store, target, given.results[&target.result_key()]))?
        }
        Work::Step(run) => {
            return once(store, key, &lineage, || step::run(scheduler, run, &given).map(Some));
        }
        Work::Pack(target) => {
            return once(store, key, &lineage, || {
                let inputs = pack::Inputs::new(store, target, &given.trees)?;
                let inputs = inputs.with_recipes(store, target, &given.results)?;
                let writer =
                    pack::pack(&stored, target, &inputs, given.allowance.jobs(), estimate)?;
                Ok(Some((provenance::attach(target, writer, from_farm)?, Origin::Build)))
            });
        }
    };
    Ok(Some((result, Origin::Build)))
}

/// Calls `make` unless another process has made it, or does so meanwhile.
fn once(
    store: &Store,
    key: Digest,
    lineage: &Lineage,
    make: impl FnOnce() -> Result<Option<(TreeWriter, Origin)>, Error>,
) -> Result<Found, Error> {
    let mut origin = Origin::Store;
    let tree = store.memoize_if_any(key, || {
        let Some((writer, from)) = make()? else { return Ok::<_, Error>(None) };
        store.set_lineage(key, lineage)?;
        origin = from;
        Ok(Some(writer))
    })?;
    Ok(tree.map(|tree| (tree, origin)))
}

fn pull(
    Scheduler { fetcher, caches, .. }: &Scheduler<'_>,
    work: &Work<'_>,
    key: Digest,
) -> Result<Option<(TreeWriter, Origin)>, Error> {
    let writer = match work {
        Work::Step(run) => caches.pull_tree(fetcher.store, &step_label(&run.name), key)?,
        Work::Pack(target) => {
            let pulled = caches.pull_file(fetcher.store, target.key, &target.archive_path()?)?;
            pulled.map(|writer| provenance::attach(target, writer, false)).transpose()?
        }
        _ => None,
    };
    Ok(writer.map(|writer| (writer, Origin::Cache)))
}

fn gather(store: &Store, parts: &BTreeMap<Name, Digest>) -> Result<TreeWriter, Error> {
    let mut writer = store.writer()?;
    for (name, tree) in parts {
        writer.add_folder(&name.as_path(), &store.folder(*tree)?)?;
    }
    Ok(writer)
}
