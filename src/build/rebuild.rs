//! Builds a target again under other conditions, and says why the bytes differ if they do.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::exec::{Bubblewrap, Local, Variation, can_vary_cores};
use super::graph::{Graph, Scheduler, StoredRun, Work, run_step, stored_runs};
use super::pool::{Needs, Pool};
use super::{Built, Error, Origin, Target, bubblewrap};
use crate::fetch::Fetcher;
use crate::progress;
use crate::recipe::Name;
use crate::store::{Area, Digest, Store};

/// The likely cause of a difference.
#[derive(Serialize)]
pub struct Cause {
    kind: Condition,
    /// The first step that gave another output from the same inputs.
    step: Option<Name>,
    /// What that step gave, the first time and in the rebuild.
    outputs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Condition {
    Cores,
    Order,
    Chance,
    Machine,
    Unknown,
}

/// Builds again in an empty store that shares only the downloads, and keeps the result under no
/// key, so that it can be compared with `first`. If they differ, the store gives up `first`.
pub fn rebuild(
    fetcher: &Fetcher<'_>,
    jobs: usize,
    target: &Target<'_>,
    first: &Built,
) -> Result<(Built, Option<Cause>), Error> {
    let (store, mut graph) = (fetcher.store, Graph::default());
    let (artifact, _) = graph.add_target(target, &BTreeSet::new())?;
    let (scratch, downloads) = (store.scratch()?, graph.downloads());
    let (fresh, local) = (Store::open(scratch.path())?, Local::default());
    let walk = Scheduler::new(fetcher, &local, jobs).run(&graph, &downloads)?;
    for key in downloads.iter().map(|id| walk.found(*id).0).collect::<BTreeSet<_>>() {
        fs_err::hard_link(store.path(Area::Downloads, key), fresh.path(Area::Downloads, key))?;
    }
    if !can_vary_cores()? {
        progress::say("Note", "with one core, the rebuild cannot vary how many a step sees");
    }
    let bubblewrap = bubblewrap::locate(fetcher)?;
    let again = Again { store, fresh: Fetcher::new(&fresh, true), bubblewrap, jobs };
    let mut results = Vec::new();
    let tree = again.with(Variation::ALL, |scheduler| {
        let walk = scheduler.run(&graph, &[artifact])?;
        results.extend(walk.keys.iter().zip(&walk.results).map(|(key, tree)| key.zip(*tree)));
        Ok(walk.found(artifact).0)
    })?;
    store.share(&fresh.folder(tree)?)?;
    let second = Built::open(store, target, tree, Origin::Build)?;
    let agrees = second.digest == first.digest;
    let contradicted = again.record_verdict(&graph, &results, agrees)?;
    let cause = (!agrees).then(|| again.explain(target));
    store.forget(contradicted)?;
    Ok((second, cause.transpose()?))
}

/// The first build's store, and what the second is done with.
struct Again<'a> {
    store: &'a Store,
    fresh: Fetcher<'a>,
    bubblewrap: Bubblewrap,
    jobs: usize,
}

impl Again<'_> {
    fn with(
        &self,
        variation: Variation,
        work: impl FnOnce(Scheduler<'_>) -> Result<Digest, Error>,
    ) -> Result<Digest, Error> {
        let local = Local::varied(self.bubblewrap.clone(), variation);
        let plain = Scheduler::new(&self.fresh, &local, self.jobs);
        work(Scheduler { lasting: Some(self.store), ..plain })
    }

    /// Compares each step and artifact, given the rebuild's key and result for each node. Returns
    /// the keys of those that were contradicted. A difference that reaches no artifact is no fault.
    fn record_verdict(
        &self,
        graph: &Graph<'_>,
        results: &[Option<(Digest, Digest)>],
        agrees: bool,
    ) -> Result<Vec<Digest>, Error> {
        let (store, mut contradicted) = (self.store, Vec::new());
        for (node, result) in graph.nodes.iter().zip(results).filter(|(it, _)| it.work.is_shared())
        {
            let Some((key, second)) = *result else { continue };
            let Some(first) = store.result(key) else { continue };
            let (subject, first, second) = if let Work::Pack(target) = &node.work {
                let digest = |store, tree| {
                    Built::open(store, target, tree, Origin::Build).map(|it| it.digest)
                };
                (target.key, digest(store, first)?, digest(self.fresh.store, second)?)
            } else {
                (key, first, second)
            };
            if first == second {
                store.confirm(subject, first)?;
            } else if !agrees {
                store.contradict(subject, first)?;
                contradicted.push(key);
            }
        }
        Ok(contradicted)
    }

    /// Runs the first step that differed up to twice more, to see which condition it follows.
    fn explain(&self, target: &Target<'_>) -> Result<Cause, Error> {
        let (store, fresh) = (self.store, self.fresh.store);
        for (_, nested) in target.nested()? {
            let key = nested.tree_key();
            if fresh.result(key).zip(store.result(key)).is_some_and(|(new, old)| new != old) {
                return self.explain(&nested);
            }
        }
        let differing =
            stored_runs(store, target)?.into_iter().find_map(|StoredRun { run, key, tree }| {
                let (first, varied) = tree.zip(fresh.result(key?))?;
                (varied != first).then_some((run.name, first, varied))
            });
        let Some((name, first, varied)) = differing else {
            return Ok(Cause { kind: Condition::Unknown, step: None, outputs: Vec::new() });
        };
        store.share(&fresh.folder(varied)?)?;
        progress::say("Tracing", format_args!("why step `{name}` gave another output"));
        let mut graph = Graph::default();
        let (id, run) = graph.add_run(target.pinned, &name)?;
        let goals = [&graph.nodes[id].inputs[..], &[id]].concat();
        let output_with = |variation| {
            self.with(variation, |scheduler| {
                let walk = scheduler.run(&graph, &goals)?;
                let given =
                    graph.given(id, &walk, Pool::new(self.jobs).alone(Needs::of(&run)), None);
                Ok(run_step(&scheduler, &run, &given)?.0.folder().tree.digest())
            })
        };
        let kind = match output_with(Variation::default())? {
            plain if plain == varied => Condition::Machine,
            plain if plain != first => Condition::Chance,
            _ if output_with(Variation { cores: true, order: false })? == first => Condition::Order,
            _ => Condition::Cores,
        };
        let outputs = [first, varied].map(|tree| store.path(Area::Trees, tree)).into();
        Ok(Cause { kind, step: Some(name), outputs })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Likely cause: ")?;
        if let Some(step) = &self.step {
            write!(f, "step `{step}` ")?;
        }
        f.write_str(match self.kind {
            Condition::Cores => "depends on the number of cores or on $JOBS.",
            Condition::Order => "depends on the order of a folder's entries; sort them.",
            Condition::Chance => {
                "differs from run to run: it reads the clock or random numbers, or has a race."
            }
            Condition::Machine => {
                "gives one output here and now, and gave another at first: it depends on the date, \
                 on --jobs, or on the machine that built it."
            }
            Condition::Unknown => {
                "not known, since no step in this store gave another output. If the artifact came \
                 from a cache, the next build makes it here."
            }
        })?;
        match self.outputs.as_slice() {
            [first, second] => writeln!(f, "\n  diff -r {} {}", first.display(), second.display()),
            _ => writeln!(f),
        }
    }
}
