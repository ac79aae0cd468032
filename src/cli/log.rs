//! `bundle log`

use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Serialize, Serializer};

use super::Context;
use super::report::{Outcome, Report, file_error};
use crate::build::latest_record;
use crate::recipe::{Family, Name, Place};
use crate::store::{Area, BUFFER_SIZE, Store};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this recipe's steps; by default the newest of any
    recipe: Option<String>,

    /// Only this step or check
    #[arg(long, value_name = "NAME")]
    step: Option<Name>,
}

#[derive(Serialize)]
struct Log {
    path: PathBuf,
    text: Streamed,
}

/// Text that is read as it is printed, since a log may be of any size.
struct Streamed {
    file: fs_err::File,
    /// A formatter has no way to return it.
    failure: Cell<Option<io::Error>>,
}

/// The newest log or failure, of the recipe and the step that the command line names.
pub fn latest(
    store: &Store,
    area: Area,
    recipe: Option<&str>,
    step: Option<&Name>,
) -> miette::Result<PathBuf> {
    let name_of = |recipe: &str| {
        Family::open(Place::of_recipe(recipe)?)?
            .select(&[], &[])
            .map(|recipe| recipe.definition.name)
    };
    Ok(latest_record(store, area, recipe.map(name_of).transpose()?.as_ref(), step)?)
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let path =
            latest(&context.store()?, Area::Logs, self.recipe.as_deref(), self.step.as_ref())?;
        let file = fs_err::File::open(&path).map_err(file_error)?;
        let log = Log { path, text: Streamed { file, failure: Cell::default() } };
        let printed = context.finish(&log);
        log.text.failure.take().map_or(printed, |error| Err(file_error(error).into()))
    }
}

impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl fmt::Display for Streamed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        // A stray byte becomes a replacement character of three.
        let (mut bytes, mut text) = (vec![0; BUFFER_SIZE], String::with_capacity(4 * BUFFER_SIZE));
        loop {
            let count = (&self.file).read(&mut bytes).unwrap_or_else(|error| {
                self.failure.set(Some(error));
                0
            });
            text.clear();
            let _ = decoder.decode_to_string(&bytes[..count], &mut text, count == 0);
            f.write_str(&text)?;
            if count == 0 {
                return Ok(());
            }
        }
    }
}

impl Serialize for Streamed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Report for Log {}
