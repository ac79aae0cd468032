//! `bundle setup`

mod follow;
mod plan;
mod supply;

use std::fmt;
use std::io::{self, IsTerminal, Write};

use follow::Stage;
use plan::Plan;
use serde::Serialize;
use supply::From;

use super::bench::SMALL_MODEL;
use super::place::{Device, Place};
use crate::arc::Fault;
use crate::arc::doctor::{self, Diagnosis};
use crate::arc::host::Runner;
use crate::arc::setup::follow::Follower;
use crate::arc::setup::{Changes, Survey};
use crate::cli::Context;
use crate::cli::caches::Trusted;
use crate::cli::report::{Outcome, Report, file_error};
use crate::cli::selection::Selection;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,

    /// Carry out the plan without asking
    #[arg(long, short)]
    yes: bool,

    /// Only print the plan
    #[arg(long)]
    dry_run: bool,

    /// Install a systemd path unit that brings the runner back after each upgrade of Ollama
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    device: Device,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    caches: Trusted,

    #[arg(long, hide = true)]
    stage: Option<Stage>,
}

#[derive(Serialize)]
struct Finished {
    plan: Plan,
    changed: bool,
    diagnosis: Option<Diagnosis>,
    /// The commands to type.
    next: Vec<String>,
}

impl Arguments {
    fn survey(&self) -> miette::Result<Survey> {
        let (system, prefix) = (self.place.root.system()?, self.place.prefix.as_deref());
        Ok(Survey::new(system, prefix, self.device.given())?)
    }

    pub fn run(self, context: &Context) -> Outcome {
        if let Some(stage) = self.stage {
            return self.run_stage(stage, context);
        }
        let survey = self.survey()?;
        let follower = self.follow.then(|| self.follower(&survey)).transpose()?;
        // Until the user agrees, not even the store is made.
        let empty = tempfile::tempdir().map_err(file_error)?;
        let has_store = context.store_folder().is_ok_and(|folder| folder.exists());
        let looking = if has_store { context.clone() } else { context.with_store(empty.path()) };
        let supply = self.supply(&looking, &survey)?;
        let plan = self.plan(&looking, &survey, &supply, follower.as_ref())?;
        let mut out: Box<dyn Write> =
            if context.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        // A closed pipe is no reason to stop.
        let _ = writeln!(out, "{plan}");
        if self.dry_run {
            return context.finish(&Finished {
                plan,
                changed: false,
                diagnosis: None,
                next: Vec::new(),
            });
        }
        let acts = !plan.commands.is_empty();
        if acts && !self.yes {
            ask()?;
        }

        let (artifact, manifest) = self.obtain(context, &survey, supply)?;
        let changes =
            Changes::new(&survey, Runner::of(&manifest), plan.runner.from != From::Installed)?;
        let unlisted = if acts { changes.make(&artifact, &manifest, true)? } else { None };
        follower.iter().try_for_each(Follower::enable)?;

        let prefix = Some(survey.ollama.prefix.as_path());
        let mut diagnosis = doctor::examine(&survey.system, prefix, None, &changes.variables)?;
        if let Some(fault) = unlisted.filter(|_| diagnosis.healthy) {
            diagnosis.add_broken("service", fault);
        }
        let next = changes.next(diagnosis.healthy, SMALL_MODEL);
        context.finish(&Finished { plan, changed: acts, diagnosis: Some(diagnosis), next })
    }
}

fn ask() -> miette::Result<()> {
    if !io::stdin().is_terminal() {
        let problem = "nothing was changed, since there is no terminal to ask on";
        return Err(Fault::new(problem, "add --yes to carry out this plan").into());
    }
    let _ = write!(io::stderr(), "Go ahead? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(file_error)?;
    if ["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
        return Ok(());
    }
    Err(Fault::new("nothing was changed", "answer y to carry out the plan").into())
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(diagnosis) = &self.diagnosis else { return Ok(()) };
        let heading = if diagnosis.healthy {
            "Ready. Next:"
        } else {
            "The runner is installed, and Ollama cannot use a GPU yet. Mend the broken link, then:"
        };
        writeln!(f, "{}{diagnosis}\n{heading}", if self.changed { "\n" } else { "" })?;
        self.next.iter().try_for_each(|command| writeln!(f, "  {command}"))
    }
}

impl Report for Finished {
    fn succeeded(&self) -> bool {
        self.diagnosis.as_ref().is_none_or(|diagnosis| diagnosis.healthy)
    }
}
