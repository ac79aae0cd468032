//! The arguments that pick a recipe, its variant and its output.

use std::path::Path;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::Context;
pub use crate::arc::RECIPE as DEFAULT_RECIPE;
use crate::progress;
use crate::recipe::{RECIPE_FILE, Replacement};
use crate::selection::Query;
pub use crate::selection::Selected;

#[derive(Clone, clap::Args)]
pub struct Selection {
    /// A shipped recipe's name, or a path
    #[arg(default_value = DEFAULT_RECIPE)]
    pub recipe: String,

    /// Set one of the recipe's options
    #[arg(long = "with", value_name = "OPTION=VALUE")]
    pub settings: Vec<String>,

    /// Choose among the recipe's outputs
    #[arg(long, value_name = "NAME")]
    pub output: Option<String>,

    /// Replace a source with `git+URL@REV`, `URL#sha256=HASH` or a folder
    #[arg(long = "source", value_name = "NAME=PIN")]
    pub replacements: Vec<Replacement>,
}

/// Someone who names no recipe beside their own would wait for a gigabyte of the default's.
pub fn note_unused_recipe(matches: &ArgMatches) {
    if let Some((command @ ("build" | "check" | "fetch" | "key" | "plan"), given)) =
        matches.subcommand()
        && given.value_source("recipe") == Some(ValueSource::DefaultValue)
        && Path::new(RECIPE_FILE).is_file()
    {
        let note = format!(
            "this is the default recipe, {DEFAULT_RECIPE}; for the {RECIPE_FILE} here, run `bundle {command} .`"
        );
        progress::say("Note", note);
    }
}

/// What the command writes must not enter a `path` source that it lies in.
pub fn note_outputs(matches: &ArgMatches) {
    let Some((_, given)) = matches.subcommand() else { return };
    for flag in ["out", "trace", "export", "store", "cache", "sign"] {
        let values = given.try_get_raw(flag).ok().flatten().into_iter().flatten();
        values.for_each(|path| crate::recipe::note_output(path.into()));
    }
}

impl Selection {
    pub fn query(&self) -> Query {
        let Self { recipe, settings, output, replacements } = self.clone();
        Query { recipe, settings, output, replacements }
    }

    pub fn load(&self, context: &Context) -> miette::Result<Selected> {
        self.query().load(&context.access())
    }
}
