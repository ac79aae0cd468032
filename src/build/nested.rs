//! Builds the recipes that a recipe takes as sources.

use std::collections::BTreeSet;

use super::{Builder, Error, Target};
use crate::artifact::{Artifact, METADATA_FOLDER, Manifest};
use crate::lock::Pinned;
use crate::progress;
use crate::recipe::{Name, Nested, Recipe};
use crate::store::{Digest, RelativePath};

/// The `recipe` sources among `names`.
pub fn targets<'a>(
    pinned: Pinned<'a>,
    names: &BTreeSet<Name>,
) -> Result<Vec<(&'a Name, Target<'a>)>, Error> {
    let target = |Nested { recipe, output }: &'a Nested| {
        Target::new(Pinned { recipe, ..pinned }, Some(output.as_str()))
    };
    pinned.recipe.nested_among(names).map(|(name, nested)| Ok((name, target(nested)?))).collect()
}

impl Target<'_> {
    pub(super) fn nested(&self) -> Result<Vec<(&Name, Target<'_>)>, Error> {
        targets(self.pinned, &self.needed)
    }

    /// The key of its unpacked tree, by which steps name it before it is built.
    pub(super) fn tree_key(&self) -> Digest {
        Digest::of_work("artifact tree", &self.key)
    }
}

impl Builder<'_> {
    /// The artifact's files, less its manifest and recipe.
    pub(super) fn unpacked(&self, target: &Target<'_>) -> Result<Digest, Error> {
        self.store().memoize(target.tree_key(), || {
            progress::say("Using", target.pinned.recipe.place.real());
            let mut writer = self.store().writer()?;
            Artifact::open(&self.build(target)?.path)?.unpack(&mut writer)?;
            let metadata = target.definition().home.join(&RelativePath::fixed(METADATA_FOLDER));
            let (whole, mut kept) = (writer.folder(), self.store().writer()?);
            for (path, entry) in &whole.tree.entries {
                if path.strip_prefix(&metadata).is_none() {
                    kept.add_stored(path, &whole.root.join(path), entry)?;
                }
            }
            Ok(kept)
        })
    }

    pub(super) fn manifest_of(&self, target: &Target<'_>) -> Result<Manifest, Error> {
        Ok(Artifact::open(&self.build(target)?.path)?.manifest)
    }

    /// The files of an artifact that came from a vendor, and so stay unedited in the next.
    pub(super) fn vendor_files(
        &self,
        target: &Target<'_>,
    ) -> Result<BTreeSet<RelativePath>, Error> {
        let files = self.manifest_of(target)?.files.into_iter().filter(|(_, record)| {
            record
                .taken_from()
                .is_some_and(|from| has_vendor_files(target.pinned.recipe, &from.input))
        });
        Ok(files.map(|(path, _)| path).collect())
    }
}

/// Deeper down, one vendor's source protects a recipe's whole output.
fn has_vendor_files(recipe: &Recipe, input: &Name) -> bool {
    let parts = recipe.with_nested(&[input.clone()].into());
    parts.iter().any(|(recipe, names)| recipe.sources_among(names).any(|(_, source)| source.vendor))
}
