//! A step's sandbox, to look around in: as a failure left it, or as the step would start.

use std::path::Path;
use std::process::ExitStatus;

use super::exec::{ACTION_FILE, Action, Local, with_fixed_umask};
use super::graph::{Graph, Scheduler, Walk, Work};
use super::{Error, Origin, bubblewrap};
use crate::fetch::Fetcher;
use crate::lock::Pinned;
use crate::recipe::Name;
use crate::store::{self, Area, Digest, Scratch};
use crate::{process, variables};

pub struct Shell<'a> {
    pub fetcher: Fetcher<'a>,
    pub jobs: usize,
}

impl Shell<'_> {
    /// `None` if a step before it has yet to run.
    pub fn step_key(&self, pinned: Pinned<'_>, name: &Name) -> Result<Option<Digest>, Error> {
        let (store, mut graph) = (self.fetcher.store, Graph::default());
        let (step, _) = graph.add_run(pinned, name)?;
        let deciders = graph.deciders();
        let walk = Walk::new(&graph, store, &[step]).dry_run(|id, key| {
            let tree = match &graph.nodes[id].work {
                _ if !deciders.contains(&id) => None,
                Work::Source(source) => super::fetch(&self.fetcher, &[*source], self.jobs)?.pop(),
                _ => store.result(key),
            };
            Ok(tree.map(|tree| (tree, Origin::Store)))
        })?;
        Ok(walk.keys[step])
    }

    /// Folders for [`Self::enter`], as they are before the step's script runs. Its inputs are
    /// fetched or built for it.
    pub fn before_step(&self, pinned: Pinned<'_>, name: &Name) -> Result<Scratch, Error> {
        let (store, local) = (self.fetcher.store, Local::default());
        let scheduler = Scheduler::new(&self.fetcher, &local, self.jobs);
        let mut graph = scheduler.graph()?;
        let (step, run) = graph.add_run(pinned, name)?;
        let walk = scheduler.run(&graph, &graph.nodes[step].inputs)?;
        let trees = graph.nodes[step].trees(&walk.results).expect("they were the goals");
        local.prepare(store, &Action::on_trees(store, &run, trees)?)
    }

    /// Runs `program` in the sandbox whose folders are in `work`.
    pub fn enter(&self, work: &Path, program: &[String]) -> Result<ExitStatus, Error> {
        let action = action_in(work)?;
        let mut sandbox = action.sandbox(&self.fetcher.store.area(Area::Trees), work, self.jobs);
        sandbox
            .set("TERM", variables::TERM.text().unwrap_or_default())
            .set("PS1", r"sandbox:\w\$ ");
        let program = with_fixed_umask(program.iter().map(String::as_str));
        let mut command = sandbox.command(&bubblewrap::locate(&self.fetcher)?, "/build", &program);
        Ok(process::announce(&mut command).status()?)
    }
}

/// Whether a failed step's folders still say how to enter them.
pub fn can_enter(work: &Path) -> bool {
    action_in(work).is_ok()
}

fn action_in(work: &Path) -> Result<Action, store::Error> {
    let record = work.join(ACTION_FILE);
    let action = fs_err::read(&record).ok().and_then(|text| serde_json::from_slice(&text).ok());
    action.ok_or(store::Error::Damaged(record))
}
