//! `bundle lock` and `bundle update`

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use miette::WrapErr;
use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report, file_error};
use crate::fetch::Pin;
use crate::lock::{Change, FirstUses, Lockfile, Newer, Outdated, Project, Refresh, changes};
use crate::recipe::{Name, Place, RECIPE_FILE, RECIPES_FOLDER, list, shipped};
use crate::store::lock_folder;
use crate::usage::Usage;

/// Deep enough for `recipes/NAME/recipe.toml`.
const SEARCH_DEPTH: usize = 3;

#[derive(clap::Args)]
pub struct LockArguments {
    /// By default, every recipe in this folder or up to two levels below it
    #[arg(value_name = "RECIPE")]
    recipes: Vec<String>,
}

#[derive(clap::Args)]
pub struct UpdateArguments {
    /// The source to pin afresh; by default all
    input: Option<Name>,

    /// By default, every recipe in this folder or up to two levels below it. Of a shipped one, only
    /// what was pinned on first use
    #[arg(long = "recipe", value_name = "RECIPE")]
    recipes: Vec<String>,

    /// Only list the pins that have newer releases
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Relocked {
    lockfiles: Vec<Rewritten>,
    /// Of the pins that were made on first use, and are in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    first_uses: Option<Vec<Change>>,
}

#[derive(Serialize)]
struct Rewritten {
    path: PathBuf,
    changes: Vec<Change>,
}

impl LockArguments {
    pub fn run(self, context: &Context) -> Outcome {
        let recipes = find_recipes(&self.recipes)?;
        refuse_shipped(&recipes)?;
        relock(context, &projects(&recipes)?, Refresh::Nothing, None)
    }
}

impl UpdateArguments {
    pub fn run(self, context: &Context) -> Outcome {
        let recipes = find_recipes(&self.recipes)?;
        let (projects, store, only) = (projects(&recipes)?, context.store()?, self.input.as_ref());
        let sources = projects.iter().flat_map(Project::sources);
        let unlocked =
            sources.filter(|(name, it)| !it.is_locked() && only.is_none_or(|only| only == *name));
        let declared = unlocked.filter_map(|(_, source)| source.request()).collect();
        let first_uses = FirstUses::find(&store, &recipes, only, declared)?;
        if first_uses.is_empty() || self.dry_run {
            refuse_shipped(&recipes)?;
            only.map_or(Ok(()), |input| require_pinned(&projects, input))?;
        }
        if self.dry_run {
            let mut report = Outdated::default();
            for project in &projects {
                let lockfile = Lockfile::read_or_empty(&project.lockfile)?;
                project.outdated(
                    &lockfile,
                    &context.fetcher(&store),
                    self.input.as_ref(),
                    &mut report,
                )?;
            }
            return context.finish(&report);
        }
        let refresh = only.map_or(Refresh::Everything, Refresh::Source);
        relock(context, &projects, refresh, Some(first_uses).filter(|it| !it.is_empty()).as_ref())
    }
}

fn require_pinned(projects: &[Project], input: &Name) -> Result<(), Usage> {
    let sources = || projects.iter().flat_map(Project::sources);
    match sources().filter(|(name, _)| *name == input).map(|(_, source)| source.request()).max() {
        Some(Some(_)) => Ok(()),
        Some(None) => Err(Usage::new(
            format!("source `{input}` is a folder or a recipe, so it has no pin"),
            "every build reads it as it is",
        )),
        None => {
            let known: BTreeSet<&Name> = sources().map(|(name, _)| name).collect();
            Err(Usage::new(
                format!("there is no source `{input}`"),
                format!("the sources are: {}", list(known)),
            ))
        }
    }
}

fn find_recipes(named: &[String]) -> miette::Result<Vec<Place>> {
    let mut files: Vec<Place> =
        named.iter().map(|it| Place::of_recipe(it)).collect::<Result<_, _>>()?;
    if named.is_empty() {
        let kinds = shipped::KINDS.map(|kind| (Path::new(RECIPES_FOLDER).join(kind), 2..=2));
        for (root, depth) in [(PathBuf::new(), 1..=SEARCH_DEPTH)].into_iter().chain(kinds) {
            let walk = walkdir::WalkDir::new(Path::new(".").join(&root)).sort_by_file_name();
            let walk = walk.min_depth(*depth.start()).max_depth(*depth.end()).into_iter();
            let visible = walk.filter_entry(|found| !found.is_hidden()).flatten();
            let recipes = visible.filter(|found| found.file_name() == RECIPE_FILE);
            files.extend(recipes.map(|found| Place::Disk(root.join(found.relative_path()))));
        }
    }
    if files.is_empty() {
        return Err(Usage::new(
            format!("there is no {RECIPE_FILE} here"),
            "name a recipe, or start one with `bundle init`",
        )
        .into());
    }
    Ok(files)
}

fn projects(recipes: &[Place]) -> miette::Result<Vec<Project>> {
    let files = recipes.iter().filter_map(|place| match place {
        Place::Disk(file) => Some(file.clone()),
        Place::Shipped(_) => None,
    });
    Ok(Project::of(&files.collect::<Vec<_>>())?)
}

fn refuse_shipped(recipes: &[Place]) -> Result<(), Usage> {
    let Some(recipe) = Place::shipped_names().find(|name| recipes.contains(&Place::shipped(name)))
    else {
        return Ok(());
    };
    Err(Usage::new(
        format!("the pins of the shipped `{recipe}` are part of this program"),
        format!("`bundle init {recipe}` makes a copy that you can pin"),
    ))
}

/// No lockfile is written until every one has resolved and its patches have applied.
fn relock(
    context: &Context,
    projects: &[Project],
    refresh: Refresh<'_>,
    first_uses: Option<&FirstUses>,
) -> Outcome {
    let store = context.store()?;
    let fetcher = context.fetcher(&store);
    // `projects` are sorted, so two commands take these in the same order.
    let folders = projects.iter().map(|project| lock_folder(&project.lockfile.with_file_name("")));
    let _locks: Vec<_> = folders.collect::<Result<_, _>>().map_err(file_error)?;
    let mut resolved = Vec::new();
    for project in projects {
        let old = Lockfile::read_or_empty(&project.lockfile)?;
        let new = project.resolve(&old, &fetcher, refresh)?;
        if !matches!(refresh, Refresh::Nothing) {
            (project.try_patches(&new, &fetcher))
                .wrap_err("the new pins do not work, so the lockfile is unchanged")?;
        }
        resolved.push((&project.lockfile, old, new));
    }
    let first_uses = first_uses.map(|kept| kept.refresh(&fetcher)).transpose()?;
    let mut lockfiles = Vec::new();
    for (path, old, new) in resolved {
        if old != new || !path.exists() {
            new.write(path)?;
        }
        lockfiles.push(Rewritten { path: path.clone(), changes: changes(&old, &new) });
    }
    context.finish(&Relocked { lockfiles, first_uses })
}

impl fmt::Display for Relocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let versions = |pins: &[Pin]| {
            list(pins.iter().map(|pin| format!("{} ({})", pin.version, pin.digest.short())))
        };
        let lockfiles =
            self.lockfiles.iter().map(|it| (it.path.display().to_string(), &it.changes));
        let in_store =
            self.first_uses.iter().map(|changes| ("pinned on first use".to_owned(), changes));
        for (place, changes) in lockfiles.chain(in_store) {
            for Change { name, removed, added } in changes {
                match (removed.is_empty(), added.is_empty()) {
                    (true, _) => writeln!(f, "+ {name} {}", versions(added))?,
                    (_, true) => writeln!(f, "- {name} {}", versions(removed))?,
                    _ => writeln!(f, "~ {name} {} -> {}", versions(removed), versions(added))?,
                }
            }
            writeln!(f, "{place}: {} changed", crate::progress::count(changes.len(), "package"))?;
        }
        Ok(())
    }
}

impl Report for Relocked {}

impl fmt::Display for Outdated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Newer { source, name, pinned, update, newest } in &self.newer {
            write!(f, "{source}: {name} {pinned}")?;
            match update {
                Some(version) if version == pinned => write!(f, " -> another build of it")?,
                Some(version) => write!(f, " -> {version}")?,
                None => {}
            }
            newest
                .iter()
                .try_for_each(|newest| write!(f, " ({newest} needs an edit of the recipe)"))?;
            writeln!(f)?;
        }
        if self.newer.is_empty() {
            writeln!(f, "No pin has a newer release.")?;
        }
        if !self.unchecked.is_empty() {
            writeln!(f, "Not checked, being a URL or not pinned yet: {}", list(&self.unchecked))?;
        }
        Ok(())
    }
}

impl Report for Outdated {}
