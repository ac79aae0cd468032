//! One output of one variant of a recipe, and the key that stands for its bytes.

use std::collections::BTreeSet;

use super::Error;
use crate::artifact::Identity;
use crate::lock::{LOCKFILE, PLATFORM, Pinned};
use crate::recipe::{Canonical, Name, Nested, Output};
use crate::store::{self, Digest, EPOCH, RelativePath};

#[derive(Clone)]
pub struct Target<'a> {
    pub pinned: Pinned<'a>,
    pub output: Name,
    /// The sources and steps that the output is made from.
    pub needed: BTreeSet<Name>,
    /// The recipe and pins that the artifact carries, which are also all that the key covers.
    pub carried: Canonical,
    pub key: Digest,
}

impl<'a> Target<'a> {
    /// Needs neither the network nor a store.
    pub fn new(pinned: Pinned<'a>, output: Option<&str>) -> Result<Self, Error> {
        let output = pinned.recipe.choose_output(output)?;
        let needed = pinned.recipe.needed_by(&output);
        let mut carried = pinned.recipe.canonical(&output)?;
        carried.texts.insert(RelativePath::fixed(LOCKFILE), pinned.subset(&needed)?.render());
        let key = Digest::of_value("artifact", &(EPOCH, PLATFORM, &carried.texts));
        Ok(Self { pinned, output, needed, carried, key })
    }

    /// The `recipe` sources among `names`.
    pub(super) fn among(
        pinned: Pinned<'a>,
        names: &BTreeSet<Name>,
    ) -> Result<Vec<(&'a Name, Self)>, Error> {
        let target = |(name, Nested { recipe, output }): (_, &'a Nested)| {
            Ok((name, Self::new(Pinned { recipe, ..pinned }, Some(output.as_str()))?))
        };
        pinned.recipe.nested_among(names).map(target).collect()
    }

    /// The recipes that it is built on.
    pub(super) fn nested(&self) -> Result<Vec<(&'a Name, Self)>, Error> {
        Self::among(self.pinned, &self.needed)
    }

    /// The store's key for the archive and the files beside it, which may change while it does not.
    pub(super) fn result_key(&self) -> Digest {
        Digest::of_value("artifact with provenance 1", &self.key)
    }

    /// The key of its unpacked tree, by which steps name it before it is built.
    pub(super) fn tree_key(&self) -> Digest {
        Digest::of_work("artifact tree", &self.key)
    }

    pub fn definition(&self) -> &'a Output {
        &self.pinned.recipe.definition.output[&self.output]
    }

    /// `NAME-VERSION-OUTPUT-OPTIONS-PLATFORM.tar.zst`, less any word that would be repeated.
    pub fn file_name(&self) -> String {
        let recipe = self.pinned.recipe;
        let (name, version) = (&recipe.definition.name, &recipe.definition.version);
        let output = Some(&self.output).filter(|output| *output != name);
        let values = recipe.choices.values().filter(|value| *value != version);
        let words: Vec<&str> =
            [name, version].into_iter().chain(output).chain(values).map(Name::as_str).collect();
        format!("{}-{PLATFORM}.tar.zst", words.join("-"))
    }

    /// Its place in the tree that holds it.
    pub fn archive_path(&self) -> Result<RelativePath, store::Error> {
        Ok(self.file_name().parse()?)
    }

    pub fn identity(&self) -> Identity {
        let recipe = self.pinned.recipe;
        Identity {
            name: recipe.definition.name.to_string(),
            version: Some(recipe.definition.version.to_string()),
            output: Some(self.output.to_string()),
            options: recipe
                .choices
                .iter()
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
            key: Some(self.key),
            license: recipe.definition.license.clone(),
            supplier: recipe.definition.supplier.clone(),
            home: self.definition().home.clone(),
            labels: self.definition().labels.clone(),
            skipped_patches: BTreeSet::new(),
        }
    }
}
