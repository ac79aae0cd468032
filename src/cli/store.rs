//! `bundle store`

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report, size};
use crate::progress::{Task, count};
use crate::store::inventory::{Item, Tally};
use crate::store::verify::Damage;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hash everything in the store; exit 1 if something is damaged
    Verify {
        /// Remove what is damaged, so that the next build fetches or builds it again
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
                let (checked, damaged) = store.verify()?;
                task.finish();
                if repair {
                    store.remove_damaged(&damaged)?;
                }
                let intact = damaged.is_empty();
                context.finish(&Verified { intact, checked, damaged, repaired: repair && !intact })
            }
            Self::Usage => {
                let parts = divide(store.inventory()?);
                let size = parts.iter().map(|part| part.size).sum();
                context.finish(&Space { path: context.store_folder()?, size, parts })
            }
        }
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
        for Damage { path, fault } in &self.damaged {
            writeln!(f, "{}: {fault}", path.display())?;
        }
        let (checked, damaged) = (count(self.checked, "item"), self.damaged.len());
        if self.intact {
            writeln!(f, "intact: {checked}")
        } else if self.repaired {
            writeln!(f, "removed {damaged} of {checked}; the next build restores what it needs")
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
