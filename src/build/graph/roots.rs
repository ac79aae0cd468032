//! Records what each variant last used, for `gc` to keep and for `plan` to compare with.

use std::collections::{BTreeMap, BTreeSet};

use super::{Graph, Walk, Work, stored_runs};
use crate::build::{Error, Origin, Target, bubblewrap, step_label};
use crate::fetch::PinnedSource;
use crate::lock::LOCKFILE;
use crate::recipe::{Name, Place, RECIPE_FILE, RECIPES_FOLDER, Recipe};
use crate::store::{Digest, EPOCH, Root, Store};

/// A variant has a root for each, so that a failed build does not release the last good one.
#[derive(Clone, Copy, serde::Serialize)]
pub enum Purpose {
    Artifact,
    Attempt,
    Fetch,
}

impl Purpose {
    pub(super) fn root_name(self, recipe: &Recipe, output: Option<&Name>) -> Digest {
        let variant = (&recipe.definition.name, &recipe.choices, &recipe.replaced);
        Digest::of_value("root 1", &(self, file_of(recipe), variant, output))
    }
}

pub fn file_of(recipe: &Recipe) -> Option<String> {
    match &recipe.place {
        Place::Disk(file) => fs_err::canonicalize(file).ok()?.into_os_string().into_string().ok(),
        Place::Shipped(_) => None,
    }
}

/// Roots each artifact that a walk reached, and the steps done so far of each that it did not.
pub fn after_walk(store: &Store, graph: &Graph<'_>, walk: &Walk<'_>) -> Result<(), Error> {
    graph.nodes.iter().enumerate().try_for_each(|(id, node)| match (&node.work, walk.origin(id)) {
        (Work::Pack(target), Some(from)) => root_artifact(store, target, from),
        (Work::Pack(target), None) if walk.is_unfinished(id) => root_attempt(store, target),
        _ => Ok(()),
    })
}

/// Writes nothing when the same artifact is merely found again.
pub fn root_artifact(store: &Store, target: &Target<'_>, from: Origin) -> Result<(), Error> {
    let name = |purpose: Purpose| purpose.root_name(target.pinned.recipe, Some(&target.output));
    let rooted = store.rooted_artifact(name(Purpose::Artifact));
    if from == Origin::Store && rooted == Some(target.key) {
        return Ok(store.touch_root(name(Purpose::Artifact))?);
    }
    set_root(store, target, Purpose::Artifact)?;
    Ok(store.remove_root(name(Purpose::Attempt))?)
}

/// Keeps the inputs of an artifact that no one has yet.
pub fn root_attempt(store: &Store, target: &Target<'_>) -> Result<(), Error> {
    set_root(store, target, Purpose::Attempt)
}

fn set_root(store: &Store, target: &Target<'_>, purpose: Purpose) -> Result<(), Error> {
    let recipe = target.pinned.recipe;
    let mut root = sources_root(recipe, &target.pinned.deep_sources(&target.needed)?)?;
    for (name, nested) in target.nested()? {
        let keys = [nested.tree_key(), nested.result_key()];
        root.parts.entry(format!("source {name}")).or_default().extend(keys);
    }
    for step in stored_runs(store, target)? {
        root.parts.insert(step_label(&step.run.name), step.key.into_iter().collect());
    }
    if matches!(purpose, Purpose::Artifact) {
        root.parts.insert(format!("output {}", target.output), [target.result_key()].into());
        root.artifact = Some(target.key);
        root.inputs = fingerprint(target)?;
    }
    Ok(store.set_root(purpose.root_name(recipe, Some(&target.output)), &root)?)
}

/// Keeps what `bundle fetch` brings, although nothing is built from it yet.
pub fn root_sources(
    store: &Store,
    recipe: &Recipe,
    output: Option<&Name>,
    sources: &[PinnedSource<'_>],
) -> Result<(), Error> {
    let name = Purpose::Fetch.root_name(recipe, output);
    Ok(store.set_root(name, &sources_root(recipe, sources)?)?)
}

fn sources_root(recipe: &Recipe, sources: &[PinnedSource<'_>]) -> Result<Root, Error> {
    let mut parts: BTreeMap<String, BTreeSet<Digest>> = BTreeMap::new();
    let sandbox = bubblewrap::pinned()?;
    let named = sources.iter().map(|source| (format!("source {}", source.name), source));
    for (label, source) in named.chain([("sandbox".to_owned(), &sandbox)]) {
        let keys = parts.entry(label).or_default();
        keys.insert(source.key()?);
        keys.extend(source.pins.iter().flat_map(|pin| [pin.download_key(), pin.package_key()]));
    }
    Ok(Root {
        format: Root::FORMAT,
        recipe: recipe.definition.name.to_string(),
        file: file_of(recipe),
        parts,
        artifact: None,
        inputs: BTreeMap::new(),
    })
}

/// What the key covers, cut into the pieces that a user would name.
pub(super) fn fingerprint(target: &Target<'_>) -> Result<BTreeMap<String, Digest>, Error> {
    let mut pieces = BTreeMap::from([("builder epoch".to_owned(), Digest::of(EPOCH.to_string()))]);
    for (path, text) in &target.carried.texts {
        let label = match path.as_str().split_once('/') {
            Some(("steps", script)) => {
                format!("script of {}", script.strip_suffix(".sh").unwrap_or(script))
            }
            Some((RECIPES_FOLDER, _)) => continue,
            Some((_, patch)) => format!("patch {patch}"),
            None if path.as_str() == LOCKFILE || path.as_str() == RECIPE_FILE => continue,
            None => path.to_string(),
        };
        pieces.insert(label, Digest::of(text));
    }
    for (name, nested) in target.nested()? {
        pieces.insert(format!("recipe {name}"), nested.key);
    }
    let recipe: toml::Table =
        target.carried.texts[RECIPE_FILE].parse().expect("the canonical recipe is TOML");
    for (field, value) in recipe {
        let digest = |value: &toml::Value| Digest::of_value("piece", value);
        match value.as_table() {
            Some(table) => pieces.extend(
                table.iter().map(|(name, value)| (format!("{field} {name}"), digest(value))),
            ),
            None => pieces.extend([(field, digest(&value))]),
        }
    }
    for source in target.pinned.sources(&target.needed)? {
        if !source.pins.is_empty() {
            let digest = Digest::of_value("piece", &source.pins);
            pieces.insert(format!("pins of {}", source.name), digest);
        }
    }
    Ok(pieces)
}
