//! A step's sandbox, to look around in: as a failure left it, or as the step would start.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use super::step::{ACTION_FILE, Action, with_fixed_umask};
use super::survey::survey;
use super::{Builder, Error};
use crate::lock::Pinned;
use crate::recipe::Name;
use crate::store::{self, Digest, Scratch};

impl Builder<'_> {
    /// `None` if a step before it has yet to run.
    pub fn step_key(&self, pinned: Pinned<'_>, name: &Name) -> Result<Option<Digest>, Error> {
        let mut steps = survey(
            pinned,
            &pinned.recipe.reach([name.clone()]),
            |source| Ok(Some(self.fetcher.sources(&[*source])?[0])),
            |_, key| Ok(self.store().result(key)),
        )?;
        Ok(steps.pop().and_then(|step| step.key))
    }

    /// The step's action, on inputs that are fetched or built for it.
    pub(super) fn action_of(&self, pinned: Pinned<'_>, name: &Name) -> Result<Action, Error> {
        let step = &pinned.recipe.definition.step[name];
        let inputs = step.all_inputs().map(|input| input.value.clone()).collect();
        let trees = self.realize(pinned, &inputs)?;
        Ok(Action::new(pinned.recipe, step, |input| trees.get(input).copied())
            .expect("a step's inputs are fetched"))
    }

    /// Folders for [`Self::enter`], as they are before the step's script runs.
    pub fn before_step(&self, pinned: Pinned<'_>, name: &Name) -> Result<Scratch, Error> {
        let step = &pinned.recipe.definition.step[name];
        self.fresh_folders(pinned.recipe, step, &self.action_of(pinned, name)?)
    }

    /// Runs `program` in the sandbox whose folders are in `work`.
    pub fn enter(&self, work: &Path, program: &[String]) -> Result<ExitStatus, Error> {
        let record: PathBuf = work.join(ACTION_FILE);
        let action: Action = serde_json::from_slice(&fs_err::read(&record)?)
            .map_err(|_| store::Error::Damaged(record))?;
        let mut sandbox = action.sandbox(self.store(), work, self.jobs);
        sandbox.set("TERM", std::env::var("TERM").unwrap_or_default()).set("PS1", r"sandbox:\w\$ ");
        let program = with_fixed_umask(program.iter().map(String::as_str));
        Ok(sandbox.command(self.bubblewrap()?, "/build", &program).status()?)
    }
}
