//! A step's sandbox, to look around in: as a failure left it, or as the step would start.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::graph::{Graph, NodeId, Work};
use super::local::with_fixed_umask;
use super::step::{ACTION_FILE, Action};
use super::{Builder, Error};
use crate::lock::Pinned;
use crate::recipe::{Name, Run};
use crate::store::{self, Area, Digest, Scratch};

/// The graph that leads to the run of that name, which the recipe must have.
fn graph_to<'a>(pinned: Pinned<'a>, name: &Name) -> Result<(Graph<'a>, NodeId, Run<'a>), Error> {
    let runs = pinned.recipe.runs().filter(|run| run.name == *name);
    let (graph, _) = Graph::of_names(pinned, &runs.map(|run| run.step_name.clone()).collect())?;
    let (id, run) = graph.runs().find(|(_, run)| run.name == *name).expect("the recipe has it");
    let run = run.clone();
    Ok((graph, id, run))
}

impl Builder<'_> {
    /// `None` if a step before it has yet to run.
    pub fn step_key(&self, pinned: Pinned<'_>, name: &Name) -> Result<Option<Digest>, Error> {
        let (graph, id, _) = graph_to(pinned, name)?;
        let surveyed = graph.survey(self.store(), |id, key| match &graph.nodes[id].work {
            Work::Source(source) => Ok(Some(self.fetcher.sources(&[*source])?[0])),
            _ => Ok(self.store().result(key)),
        })?;
        Ok(surveyed[id].key)
    }

    /// The run of that name, and its inputs, which are fetched or built for it.
    pub(super) fn inputs_of<'t>(
        &self,
        pinned: Pinned<'t>,
        name: &Name,
    ) -> Result<(Run<'t>, BTreeMap<Name, Digest>), Error> {
        let (graph, id, run) = graph_to(pinned, name)?;
        let walked = self.walk(pinned.recipe, &graph, &graph.nodes[id].inputs, true)?;
        Ok((run, graph.nodes[id].trees(&walked.results).expect("they were the goals")))
    }

    /// Folders for [`Self::enter`], as they are before the step's script runs.
    pub fn before_step(&self, pinned: Pinned<'_>, name: &Name) -> Result<Scratch, Error> {
        let (run, trees) = self.inputs_of(pinned, name)?;
        self.fresh_folders(&self.action(&run, &trees)?)
    }

    /// Runs `program` in the sandbox whose folders are in `work`.
    pub fn enter(&self, work: &Path, program: &[String]) -> Result<ExitStatus, Error> {
        let record: PathBuf = work.join(ACTION_FILE);
        let action: Action = serde_json::from_slice(&fs_err::read(&record)?)
            .map_err(|_| store::Error::Damaged(record))?;
        let mut sandbox = action.sandbox(&self.store().area(Area::Trees), work, self.jobs);
        sandbox
            .set("TERM", crate::variables::TERM.text().unwrap_or_default())
            .set("PS1", r"sandbox:\w\$ ");
        let program = with_fixed_umask(program.iter().map(String::as_str));
        Ok(sandbox.command(self.bubblewrap()?, "/build", &program).status()?)
    }
}
