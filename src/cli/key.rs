//! `bundle key`

use std::fmt;

use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report};
use super::selection::Selection;
use crate::store::Digest;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
}

#[derive(Serialize)]
struct Key {
    key: Digest,
    file: String,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let selected = self.selection.load(context)?;
        let target = selected.target()?;
        context.finish(&Key { key: target.key, file: target.file_name() })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.key)
    }
}

impl Report for Key {}
