//! `bundle compose`

use std::fmt;
use std::path::PathBuf;

use super::place::{Device, SystemRoot};
use crate::arc::compose::{self, Written};
use crate::cli::Context;
use crate::cli::report::{Outcome, Report};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for compose.yaml and .env.example
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    out: PathBuf,

    #[command(flatten)]
    device: Device,

    #[command(flatten)]
    root: SystemRoot,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        context.finish(&compose::write(
            &self.root.system()?,
            &self.device.device.unwrap_or_default(),
            &self.out,
        )?)
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|file| writeln!(f, "{}", file.display()))
    }
}

impl Report for Written {}
