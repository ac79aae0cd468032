//! Works out the keys of a target's steps as far as that needs no download and no build.

use std::collections::{BTreeMap, BTreeSet};

use super::step::Action;
use super::{Builder, Error, Target, is_named_by_pins, nested};
use crate::fetch::PinnedSource;
use crate::lock::Pinned;
use crate::recipe::Name;
use crate::store::Digest;

pub struct Surveyed {
    pub name: Name,
    /// `None` while an input's content is unknown.
    pub key: Option<Digest>,
    pub tree: Option<Digest>,
}

/// Each step, after those that it takes input from.
pub fn survey(
    pinned: Pinned<'_>,
    needed: &BTreeSet<Name>,
    tree_of_source: impl Fn(&PinnedSource<'_>) -> Result<Option<Digest>, Error>,
    mut tree_of_step: impl FnMut(&Name, Digest) -> Result<Option<Digest>, Error>,
) -> Result<Vec<Surveyed>, Error> {
    let recipe = pinned.recipe;
    let mut known: BTreeMap<Name, Option<Digest>> = BTreeMap::new();
    for source in pinned.sources(needed)? {
        let digest =
            if is_named_by_pins(&source) { Some(source.key()?) } else { tree_of_source(&source)? };
        known.insert(source.name.value.clone(), digest);
    }
    for (name, nested) in nested::targets(pinned, needed)? {
        known.insert(name.clone(), Some(nested.tree_key()));
    }
    let mut steps = Vec::new();
    for (name, step) in recipe.steps_among(needed) {
        let key = Action::new(recipe, step, |input| known[input]).map(|action| action.key());
        let tree = key.map(|key| tree_of_step(name, key)).transpose()?.flatten();
        known.insert(name.clone(), tree);
        steps.push(Surveyed { name: name.clone(), key, tree });
    }
    Ok(steps)
}

impl Builder<'_> {
    /// The survey that the store's results alone allow.
    pub(super) fn stored_steps(&self, target: &Target<'_>) -> Result<Vec<Surveyed>, Error> {
        let store = self.store();
        survey(
            target.pinned,
            &target.needed,
            |source| Ok(store.result(source.key()?)),
            |_, key| Ok(store.result(key)),
        )
    }
}
