//! The stages that the units of `--follow` run.

use miette::WrapErr;

use super::follow::{self, Attempts, CacheFlags, Follower};
use super::supply::{From, Supply};
use super::{Changes, Setup, Survey};
use crate::arc::drop_in::DropIn;
use crate::arc::host::{Manager, Runner, UNIT};
use crate::arc::warm::{self, KernelCache};
use crate::arc::{Error, Fault, Ollama, RECIPE};
use crate::artifact::Artifact;
use crate::progress;
use crate::selection::StoreAccess;
use crate::usage::Usage;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Stage {
    /// Write the units, with the cache flags on stdin.
    Units,
    /// Give Vulkan back to a service whose runner an upgrade has taken.
    Vulkan,
    /// Find or build the runner, with no privilege.
    Get,
    /// Install what `Get` left, with no build and no store.
    Install,
}

impl Setup {
    pub(super) fn follower<'a>(&self, survey: &'a Survey) -> miette::Result<Option<Follower<'a>>> {
        if !self.follow {
            return Ok(
                Follower::existing(survey).and_then(|found| found.map_err(progress::warn).ok())
            );
        }
        if self.query.recipe != RECIPE || !self.query.replacements.is_empty() {
            let message =
                "--follow builds only the shipped recipe, since files can change under it";
            return Err(
                Usage::new(message, "leave out the recipe and --source, or --follow").into()
            );
        }
        Ok(Some(Follower::new(
            survey,
            CacheFlags::new(&self.caches, &self.trust, self.supplier.may_build)?,
        )?))
    }

    /// systemd runs both stages again after a failure of either.
    pub fn run_stage(&self, stage: Stage) -> miette::Result<()> {
        if stage == Stage::Units {
            let flags = serde_json::from_reader(std::io::stdin()).map_err(std::io::Error::from);
            return Ok(Follower::new(&self.survey()?, flags.map_err(Error::from)?)?.write()?);
        }
        let ollama = Ollama::find(&self.system, self.prefix.as_deref())?;
        let manager = follow::managers(&self.system, &ollama).pop().unwrap_or(Manager::User);
        let attempts = Attempts::of(&self.system, manager);
        if stage == Stage::Vulkan {
            return Ok(self.give_back_vulkan(&ollama, manager, &attempts)?);
        }
        let outcome = if stage == Stage::Get {
            attempts.wait(&ollama)?;
            attempts.record(Some("it is still at work, or was killed".to_owned()))?;
            self.get()
        } else {
            self.install()
        };
        match &outcome {
            Err(error) => attempts.record(Some(format!("{error:#}")))?,
            Ok(()) if stage == Stage::Install => attempts.record(None)?,
            Ok(()) => {}
        }
        outcome
    }

    /// A package manager does not restart the service, and the next runner may be hours away.
    fn give_back_vulkan(
        &self,
        ollama: &Ollama,
        manager: Manager,
        attempts: &Attempts,
    ) -> Result<(), Error> {
        let is_taken = || DropIn::has_taken_vulkan(&self.system, manager);
        if !is_taken() {
            return Ok(());
        }
        attempts.wait_until(ollama, None)?;
        let fits =
            Artifact::open(&ollama.runner()).is_ok_and(|runner| ollama.check_fit(&runner).is_ok());
        if !fits && is_taken() && manager.is_running(&self.system) {
            manager.order(&["try-restart", UNIT]).run()?;
        }
        Ok(())
    }

    fn get(&self) -> miette::Result<()> {
        let survey = self.survey()?;
        let Some(release) = &survey.release else {
            progress::say("Skipping", "since Ollama is gone");
            return Ok(());
        };
        if !survey.ollama.libraries().exists() {
            let problem = format!("{} is gone", survey.ollama.libraries().display());
            return Err(Fault::new(problem, "run Ollama's installer to its end").into());
        }
        let lacking = || format!("there is no runner for Ollama {release} yet");
        let looking = StoreAccess { offline: true, ..self.supplier.access.clone() };
        let supply = self.supply(&looking, &survey).wrap_err_with(lacking)?;
        if !matches!(supply, Supply::AtHand(From::Installed, ..)) {
            let (artifact, _) = self.obtain(&survey, supply).wrap_err_with(lacking)?;
            fs_err::os::unix::fs::symlink(artifact, follow::handover()?).map_err(Error::from)?;
        }
        Ok(())
    }

    fn install(&self) -> miette::Result<()> {
        let (survey, handover) = (self.survey()?, follow::handover()?);
        if survey.release.is_none() {
            return Ok(());
        }
        // A change while the service runs does not start it again, but a failure does.
        let overtaken =
            || Fault::new("Ollama changed during this attempt", "the next one follows it");
        let is_new = handover.is_symlink();
        let (artifact, manifest) = if is_new {
            let artifact = fs_err::canonicalize(handover).map_err(Error::from)?;
            let manifest = Artifact::open(&artifact)?.manifest;
            (artifact, manifest)
        } else {
            (survey.ollama.runner(), survey.installed.clone().ok_or_else(overtaken)?)
        };
        let mut changes = Changes::new(&survey, Runner::of(&manifest), is_new)?;
        changes.leave_stopped()?;
        // With no new runner, all that may be left is the restart that a kill has cut off.
        if is_new || !changes.installs {
            // A trial would run the new runner as root.
            changes.make(&artifact, &manifest, false)?.into_iter().for_each(progress::warn);
        }
        let runner = Artifact::open(&survey.ollama.runner()).map_err(|_| overtaken())?;
        survey.ollama.check_fit(&runner)?;
        let cache = KernelCache::of(&survey.system, &survey.ollama);
        // With no service, root would run what the unprivileged stage has built.
        let has_user = survey.launch.service.is_some() || !rustix::process::geteuid().is_root();
        if has_user && cache.needs_filling() {
            cache.fill().unwrap_or_else(|failure| warm::warn_of(&failure));
        }
        Ok(())
    }
}
