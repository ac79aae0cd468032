//! `bundle init`

use std::collections::BTreeSet;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report, file_error};
use super::selection::DEFAULT_RECIPE;
use crate::lock::{LOCKFILE, Lockfile};
use crate::recipe::{Family, Place, RECIPES_FOLDER, Recipe, list};
use crate::store::{self, Digest, Entry, lock_folder, replace_file, require_replaceable};
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    /// A shipped recipe's name
    #[arg(default_value = DEFAULT_RECIPE)]
    recipe: String,
}

#[derive(Serialize)]
struct Copied {
    recipe: PathBuf,
    files: BTreeSet<PathBuf>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let name = Place::shipped_names()
            .find(|name| name.eq_ignore_ascii_case(self.recipe.trim()))
            .ok_or_else(|| {
                Usage::new(
                    format!("no recipe `{}` is shipped", self.recipe),
                    format!("the shipped recipes are: {}", list(Place::shipped_names())),
                )
            })?;
        let variants = Family::open(Place::shipped(name))?.variants(&[])?;
        let files = files_of(name, &variants)?;
        let folder = Path::new(RECIPES_FOLDER);
        let _lock = lock_folder(Path::new(".")).map_err(file_error)?;
        // Everything is checked before anything is written.
        for (path, digest) in &files {
            let is_same =
                |there: &Path| Digest::of_file(there).is_ok_and(|(found, _)| found == *digest);
            if require_replaceable(&folder.join(path), is_same).is_err() {
                let message = format!(
                    "{} exists already, and differs from the shipped file",
                    folder.join(path).display()
                );
                return Err(Usage::new(
                    message,
                    "run `bundle init` in another folder, or move that file away",
                )
                .into());
            }
        }
        let recipe = folder.join(name);
        let lockfile = variants.iter().any(has_own_pins).then(|| with_pins(name)).transpose()?;
        for (path, _) in &files {
            replace_file(&folder.join(path), |file| {
                io::copy(&mut Place::Shipped(path.clone()).open()?, file).map(drop)
            })
            .map_err(file_error)?;
        }
        lockfile.iter().try_for_each(|lockfile| lockfile.write(Path::new(LOCKFILE)))?;
        let files = files.into_iter().map(|(path, _)| folder.join(path));
        let files = files.chain(lockfile.map(|_| LOCKFILE.into())).collect();
        context.finish(&Copied { recipe, files })
    }
}

/// Every shipped file that one of the variants reads, and all of the recipe's own folder: a release
/// that is not listed may read more of that.
fn files_of(name: &str, variants: &[Recipe]) -> Result<BTreeSet<(PathBuf, Digest)>, store::Error> {
    let own = Place::Shipped(name.into());
    let read: BTreeSet<Place> = variants.iter().flat_map(Recipe::own_places).chain([own]).collect();
    let shipped =
        Place::Shipped(PathBuf::new()).scan()?.entries.into_iter().filter_map(|(path, entry)| {
            let Entry::File { digest, .. } = entry else { return None };
            let path = PathBuf::from(path.as_str());
            path.ancestors()
                .any(|above| read.contains(&Place::Shipped(above.to_owned())))
                .then_some((path.clone(), digest))
        });
    Ok(shipped.collect())
}

/// What it borrows by way of `shipped:` is pinned inside this program.
fn has_own_pins(recipe: &Recipe) -> bool {
    let mut sources = recipe.definition.source.iter();
    sources.any(|(name, source)| recipe.is_own(name) && source.request().is_some())
}

/// This folder's lockfile, with the shipped pins added where it has none of its own.
fn with_pins(name: &str) -> miette::Result<Lockfile> {
    let mut lockfile = Lockfile::read_or_empty(Path::new(LOCKFILE))?;
    for (request, shipped) in Lockfile::shipped(name)?.inputs {
        let locked = lockfile.inputs.entry(request).or_default();
        locked.used_by.insert(format!("{RECIPES_FOLDER}/{name}"));
        if locked.pins.is_empty() {
            locked.pins = shipped.pins;
        }
    }
    Ok(lockfile)
}

impl fmt::Display for Copied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files.iter().try_for_each(|file| writeln!(f, "{}", file.display()))?;
        writeln!(f, "\nEdit them, then run: bundle build {}", self.recipe.display())
    }
}

impl Report for Copied {}
