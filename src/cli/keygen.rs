//! `bundle keygen`

use std::fmt;
use std::path::PathBuf;

use super::Context;
use super::report::{Outcome, Report};
use crate::cache::{KeyFiles, generate_keys};

#[derive(clap::Args)]
pub struct Arguments {
    /// Where `bundle.key`, `bundle.pub` and `bundle.pem` go
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        context.finish(&generate_keys(&self.folder)?)
    }
}

impl fmt::Display for KeyFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "for --sign, to keep secret: {}", self.secret_file.display())?;
        writeln!(f, "for --trust, to hand out:   {}", self.public_file.display())?;
        writeln!(f, "the same, for cosign:       {}", self.pem_file.display())?;
        writeln!(f, "{}", self.public_key)
    }
}

impl Report for KeyFiles {}
