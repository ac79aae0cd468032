//! `bundle setup --follow`, and the stages that its units run.

use super::follow::{self, Follower};
use super::supply::{From, Supply};
use super::{Changes, Setup, Survey};
use crate::arc::host::Runner;
use crate::arc::{Error, Ollama, RECIPE};
use crate::artifact::Artifact;
use crate::cache::TrustedKey;
use crate::progress;
use crate::selection::StoreAccess;
use crate::usage::Usage;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Stage {
    /// Write the units.
    Units,
    /// Find or build the runner, with no privilege.
    Get,
    /// Install what `Get` left, with no build and no store.
    Install,
}

impl Setup {
    pub(super) fn follower<'a>(&self, survey: &'a Survey) -> miette::Result<Follower<'a>> {
        if self.query.recipe != RECIPE || !self.query.replacements.is_empty() {
            let message =
                "--follow builds only the shipped recipe, since files can change under it";
            return Err(
                Usage::new(message, "leave out the recipe and --source, or --follow").into()
            );
        }
        let mut arguments = Vec::new();
        for cache in &self.caches {
            let address = match url::Url::parse(cache) {
                Ok(url) if url.password().is_some() => {
                    let message = "--follow would write a cache's password where all can read it";
                    return Err(Usage::new(message, "leave out that --cache").into());
                }
                Ok(_) => cache.clone(),
                Err(_) => std::path::absolute(cache).map_err(Error::from)?.display().to_string(),
            };
            arguments.push(format!("--cache={address}"));
        }
        // The key itself, since its file may be anyone's to replace.
        for key in &self.trust {
            arguments.push(format!("--trust={}", TrustedKey::load(key)?.text()));
        }
        Ok(Follower::new(survey, arguments)?)
    }

    pub fn run_stage(&self, stage: Stage) -> miette::Result<()> {
        if let (Stage::Get, Some(prefix)) = (stage, self.prefix.clone()) {
            follow::wait_for_the_upgrade(&Ollama { prefix });
        }
        let survey = self.survey()?;
        match stage {
            Stage::Units => self.follower(&survey)?.write()?,
            _ if survey.release.is_none() => progress::say("Skipping", "since Ollama is gone"),
            Stage::Get => {
                let looking = StoreAccess { offline: true, ..self.supplier.access.clone() };
                let supply = self.supply(&looking, &survey)?;
                if !matches!(supply, Supply::AtHand(From::Installed, ..)) {
                    let (artifact, _) = self.obtain(&survey, supply)?;
                    fs_err::os::unix::fs::symlink(artifact, follow::handover()?)
                        .map_err(Error::from)?;
                }
            }
            Stage::Install => {
                let artifact = follow::handover()?;
                if artifact.is_symlink() {
                    let artifact = fs_err::canonicalize(artifact).map_err(Error::from)?;
                    let manifest = Artifact::open(&artifact)?.manifest;
                    let mut changes = Changes::new(&survey, Runner::of(&manifest), true)?;
                    changes.leave_stopped()?;
                    // A trial would run the new runner as root.
                    changes.make(&artifact, &manifest, false)?.into_iter().for_each(progress::warn);
                }
            }
        }
        Ok(())
    }
}
