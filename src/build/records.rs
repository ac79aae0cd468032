//! Where the store keeps each step's log, and the sandbox of one that failed.

use std::path::PathBuf;

use super::Error;
use crate::recipe::Name;
use crate::store::{Area, Digest, Store};

/// `RECIPE/STEP/KEY` in the store's logs or failures.
pub fn record_path(
    store: &Store,
    area: Area,
    recipe: &Name,
    step: &Name,
    key: Digest,
) -> std::io::Result<PathBuf> {
    let folder = store.area(area).join(recipe.as_str()).join(step.as_str());
    fs_err::create_dir_all(&folder)?;
    Ok(folder.join(key.short()))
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
        let mut names = record.relative_path().iter().zip([recipe, step]);
        names.all(|(found, wanted)| wanted.is_none_or(|wanted| found == wanted.as_str()))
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
