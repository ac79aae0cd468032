//! `bundle uninstall`

use super::place::Installed;
use crate::arc::setup::follow;
use crate::arc::{Error, Ollama, install};
use crate::cli::Context;
use crate::cli::report::Outcome;
use crate::cli::selection::DEFAULT_RECIPE;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    installed: Installed,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let (system, prefix) = self.installed.place.find()?;
        // First, or the units would take the removal for an upgrade.
        if self.installed.name.as_ref().is_none_or(|name| name.as_str() == DEFAULT_RECIPE) {
            let prefix = std::path::absolute(&prefix).map_err(Error::from)?;
            follow::remove(&system, &Ollama { prefix })?;
        }
        context.finish(&install::uninstall(&prefix, self.installed.name)?)
    }
}
