//! `bundle show`

use std::fmt;

use super::Context;
use super::report::{Outcome, Report};
use super::selection::Selection;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
}

#[derive(serde::Serialize)]
struct Shown(toml::Table);

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let family = self.selection.query().family(&context.access())?;
        let mut recipe = family.select(&self.selection.settings, &self.selection.replacements)?;
        if let Some(output) = &self.selection.output {
            recipe.definition.default_output = Some(recipe.choose_output(Some(output))?.into());
        }
        context.finish(&Shown(family.show(&recipe)?))
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::recipe::render(&self.0))
    }
}

impl Report for Shown {}
