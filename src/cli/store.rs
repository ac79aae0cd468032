//! `bundle store`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report, size};
use crate::build::can_enter;
use crate::lock::Lockfile;
use crate::progress::{Task, count};
use crate::store::Area;
use crate::store::inventory::{Item, Tally};
use crate::store::verify::Damage;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hash everything in the store; exit 1 if something is damaged
    Verify {
        /// Remove what is damaged and all that was made from it, for the next build to make again
        #[arg(long)]
        repair: bool,
    },
    /// Show what takes the store's space
    Usage,
}

#[derive(Serialize)]
struct Verified {
    intact: bool,
    checked: usize,
    damaged: Vec<Damage>,
    repaired: bool,
    /// The results that were damaged, or made from something that was.
    forgotten: usize,
}

#[derive(Serialize)]
struct Space {
    path: PathBuf,
    size: u64,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    /// `None` for what `gc` would remove.
    recipe: Option<String>,
    name: String,
    size: u64,
}

impl Command {
    pub fn run(self, context: &Context) -> Outcome {
        let store = context.store()?;
        match self {
            Self::Verify { repair } => {
                let task = Task::start("Verifying", "the store");
                let (checked, damaged) = store.verify(is_readable)?;
                task.finish();
                let forgotten = if repair { store.repair(&damaged)? } else { 0 };
                let intact = damaged.is_empty();
                let repaired = repair && !intact;
                context.finish(&Verified { intact, checked, damaged, repaired, forgotten })
            }
            Self::Usage => {
                let parts = divide(store.inventory()?);
                let size = parts.iter().map(|part| part.size).sum();
                context.finish(&Space { path: context.store_folder()?, size, parts })
            }
        }
    }
}

fn is_readable(area: Area, record: &Path) -> bool {
    match area {
        Area::Pins => Lockfile::read(record).is_ok_and(|pinned| !pinned.inputs.is_empty()),
        _ => can_enter(record),
    }
}

/// The largest first. A shared file counts once, for something that is needed if there is one.
fn divide(mut items: Vec<Item>) -> Vec<Part> {
    items.sort_by(|one, other| other.keeper.cmp(&one.keeper));
    let mut tally = Tally::default();
    let mut sizes: BTreeMap<(Option<String>, String), u64> = BTreeMap::new();
    for item in items {
        let size = tally.add(&item);
        let label = match item.keeper {
            Some(keeper) => (Some(keeper.recipe), keeper.part),
            None => (None, item.area.name().to_owned()),
        };
        *sizes.entry(label).or_default() += size;
    }
    let mut parts: Vec<Part> =
        sizes.into_iter().map(|((recipe, name), size)| Part { recipe, name, size }).collect();
    parts.sort_by_key(|part| Reverse(part.size));
    parts
}

impl fmt::Display for Verified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Damage { path, fault, .. } in &self.damaged {
            writeln!(f, "{}: {fault}", path.display())?;
        }
        let (checked, damaged) = (count(self.checked, "item"), self.damaged.len());
        if self.intact {
            writeln!(f, "intact: {checked}")
        } else if self.repaired {
            let results = count(self.forgotten, "result");
            writeln!(
                f,
                "removed {damaged} of {checked}, and forgot {results}; the next build restores what it needs"
            )
        } else {
            writeln!(f, "damaged: {damaged} of {checked}; run `bundle store verify --repair`")
        }
    }
}

impl Report for Verified {
    fn succeeded(&self) -> bool {
        self.intact || self.repaired
    }
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Part { recipe, name, size: bytes } in &self.parts {
            match recipe {
                Some(recipe) => writeln!(f, "{:>9}  {recipe}: {name}", size(*bytes))?,
                None => writeln!(f, "{:>9}  {name} that `bundle gc` would remove", size(*bytes))?,
            }
        }
        writeln!(f, "{:>9}  in {}", size(self.size), self.path.display())
    }
}

impl Report for Space {}
