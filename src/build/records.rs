//! Where the store keeps each step's log, and the sandbox of one that failed.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Error;
use super::graph::file_of;
use crate::recipe::{Choices, Name, Recipe, Run};
use crate::store::{Area, Digest, Store};

const VARIANT_FILE: &str = "variant.json";
/// Joins a step and its part in a folder's name. No name can hold it, as one can a dot or a plus.
const PART_MARK: char = '@';

/// What a failed step was part of, so that it can be held to the recipe as that is now.
#[derive(Serialize, Deserialize)]
pub struct Variant {
    /// The recipe's file, or a shipped one's name.
    pub recipe: String,
    pub choices: Choices,
}

impl Variant {
    /// A `--source` is not in the recipe, so a build with one leaves no record.
    pub(super) fn record(recipe: &Recipe, failure: &Path) -> io::Result<()> {
        if !recipe.replaced.is_empty() {
            return Ok(());
        }
        let place = file_of(recipe).unwrap_or_else(|| recipe.definition.name.to_string());
        let variant = Self { recipe: place, choices: recipe.choices.clone() };
        fs_err::write(failure.join(VARIANT_FILE), serde_json::to_vec(&variant)?)
    }

    pub fn of_failure(failure: &Path) -> Option<Self> {
        serde_json::from_slice(&fs_err::read(failure.join(VARIANT_FILE)).ok()?).ok()
    }
}

/// `RECIPE/STEP/KEY` in the store's logs or failures.
pub fn record_path(
    store: &Store,
    area: Area,
    recipe: &Name,
    step: &str,
    key: Digest,
) -> io::Result<PathBuf> {
    let folder = store.area(area).join(recipe.as_str()).join(step);
    fs_err::create_dir_all(&folder)?;
    Ok(folder.join(key.short()))
}

/// The `STEP` of a run's records.
pub fn folder_of(run: &Run<'_>) -> String {
    let step = run.step_name;
    run.part.map_or_else(|| step.to_string(), |part| format!("{step}{PART_MARK}{}", part.name))
}

/// The name of the run that left a record.
pub fn run_of_record(record: &Path) -> Option<Name> {
    record.parent()?.file_name()?.to_str()?.replace(PART_MARK, ".").parse().ok()
}

/// The newest log or failure, of one recipe and one step if they are given.
pub fn latest_record(
    store: &Store,
    area: Area,
    recipe: Option<&Name>,
    step: Option<&Name>,
) -> Result<PathBuf, Error> {
    let records =
        walkdir::WalkDir::new(store.area(area)).min_depth(3).max_depth(3).into_iter().flatten();
    let wanted = records.filter(|record| {
        let found = record.relative_path().to_string_lossy();
        let names: Vec<&str> = found.split('/').collect();
        // A step's name stands for its parts too.
        let is_of = |step: &Name| {
            names[1].split(PART_MARK).next() == Some(step.as_str())
                || run_of_record(record.path()).as_ref() == Some(step)
        };
        recipe.is_none_or(|recipe| names[0] == recipe.as_str()) && step.is_none_or(is_of)
    });
    wanted
        .max_by_key(|record| record.metadata().ok().and_then(|metadata| metadata.modified().ok()))
        .map(walkdir::DirEntry::into_path)
        .ok_or_else(|| {
            let what = if area == Area::Logs { "log" } else { "failed step" };
            let filters = [
                recipe.map(|name| format!(" of recipe `{name}`")),
                step.map(|name| format!(" for `{name}`")),
            ];
            Error::NoRecord(format!("{what}{}", filters.into_iter().flatten().collect::<String>()))
        })
}
