//! From whatever is on a machine to an Ollama that answers on the GPU, and back if it does not.

mod changes;
pub mod follow;
mod plan;
mod stage;
mod supply;
mod survey;
mod unit;

use std::path::PathBuf;

use changes::Changes;
use follow::Follower;
pub use plan::{Plan, PlannedRunner};
use serde::Serialize;
pub use stage::Stage;
pub use supply::From;
use survey::Survey;

use super::doctor::{self, Diagnosis};
use super::host::{Choice, Runner, System};
use super::warm::{self, KernelCache};
use super::{Error, Fault, SMALL_MODEL, Supplier, supplier};
use crate::selection::{Query, StoreAccess};

pub struct Setup {
    pub system: System,
    pub prefix: Option<PathBuf>,
    pub choice: Option<Choice>,
    pub query: Query,
    pub supplier: Supplier,
    pub follow: bool,
    /// For the units of `follow`, which would rather download late than build at once.
    pub waits_for_publisher: bool,
    /// The caches and keys as they were given, for the units of `follow`.
    pub caches: Vec<String>,
    pub trust: Vec<String>,
}

#[derive(Serialize)]
pub struct Finished {
    pub plan: Plan,
    pub changed: bool,
    pub diagnosis: Option<Diagnosis>,
    /// The commands to type.
    pub next: Vec<String>,
}

impl Setup {
    fn survey(&self) -> miette::Result<Survey> {
        let named = supplier::named_release(&self.query);
        Survey::new(self.system.clone(), self.prefix.as_deref(), self.choice.clone(), named)
    }

    /// `agree` is shown the plan, and says whether to carry it out.
    pub fn run(
        &self,
        agree: impl FnOnce(&Plan) -> miette::Result<bool>,
    ) -> miette::Result<Finished> {
        let survey = self.survey()?;
        let follower = self.follower(&survey)?;
        // Until the user agrees, not even the store is made.
        let empty = tempfile::tempdir().map_err(Error::from)?;
        let folder = self.supplier.access.folder.clone().filter(|folder| folder.exists());
        let looking = StoreAccess { folder: folder.or(Some(empty.path().into())), offline: true };
        let supply = self.supply(&looking, &survey)?;
        let plan = self.plan(&looking, &survey, &supply, follower.as_ref())?;
        if !agree(&plan)? {
            return Ok(Finished { plan, changed: false, diagnosis: None, next: Vec::new() });
        }

        if let Some(fault) = survey.in_effect.displaces_a_card() {
            return Err(Fault {
                problem: format!("nothing was changed: {}", fault.problem),
                ..fault
            }
            .into());
        }
        let acts = !plan.commands.is_empty();
        let (artifact, manifest) = self.obtain(&survey, supply)?;
        let changes =
            Changes::new(&survey, Runner::of(&manifest), plan.runner.from != From::Installed)?;
        let unlisted = if acts { changes.make(&artifact, &manifest, true)? } else { None };
        follower.iter().try_for_each(Follower::enable)?;

        let prefix = Some(survey.ollama.prefix.as_path());
        let mut diagnosis =
            doctor::examine(&survey.system, prefix, None, None, Some(&changes.variables))?;
        if let Some(fault) = unlisted.filter(|_| diagnosis.healthy) {
            diagnosis.add_broken("service", fault);
        }
        let cache =
            KernelCache::of(&survey.system, &survey.ollama).choosing(&survey.in_effect.choice);
        if acts && diagnosis.healthy && cache.needs_filling() {
            match cache.command().map_err(Error::from)?.run() {
                Ok(()) => diagnosis.findings.retain(|finding| finding.link != doctor::KERNELS),
                Err(failure) => warm::warn_of(&failure),
            }
        }
        let next = changes.next(&diagnosis, SMALL_MODEL);
        Ok(Finished { plan, changed: acts, diagnosis: Some(diagnosis), next })
    }
}
