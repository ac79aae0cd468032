//! `bundle rollback`

use super::place::Installed;
use crate::arc::install;
use crate::cli::Context;
use crate::cli::report::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    installed: Installed,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let (system, prefix) = self.installed.place.find()?;
        context.finish(&install::roll_back(&system, &prefix, self.installed.name)?)
    }
}
