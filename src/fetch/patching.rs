//! Decides what becomes of each of a source's patches. The source's files alone decide it.

use serde::{Deserialize, Serialize};

use super::patch::{self, Direction, PatchError};
use super::{Error, Fetcher, PinnedSource};
use crate::progress;
use crate::recipe::{Located, Patch};
use crate::store::{Digest, TreeWriter};

/// An optional patch that did not fit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SkippedPatch {
    pub source: String,
    pub patch: String,
    /// Why the recipe can do without it.
    pub reason: String,
}

impl Fetcher<'_> {
    pub fn skipped_patches(&self, pinned: &PinnedSource<'_>) -> Result<Vec<SkippedPatch>, Error> {
        if pinned.source.patches.iter().all(|patch| patch.optional.is_none()) {
            return Ok(Vec::new());
        }
        let record = self.record_skipped(pinned, || Ok(self.assemble(pinned)?.1))?;
        let numbers = self.store.folder(record)?.tree.entries;
        let patches = pinned.source.patches.iter().enumerate();
        let skipped =
            patches.filter(|(number, _)| numbers.contains_key(number.to_string().as_str()));
        let describe = |(_, patch): (_, &Located<Patch>)| SkippedPatch {
            source: pinned.name.to_string(),
            patch: patch.files[0].rsplit('/').next().unwrap_or_default().to_owned(),
            reason: patch.optional.clone().unwrap_or_default(),
        };
        Ok(skipped.map(describe).collect())
    }

    /// A tree with an empty file for the number of each, since a source's key covers no names.
    pub(super) fn record_skipped(
        &self,
        pinned: &PinnedSource<'_>,
        numbers: impl FnOnce() -> Result<Vec<usize>, Error>,
    ) -> Result<Digest, Error> {
        self.store.memoize(Digest::of_value("skipped patches", &pinned.key()?), || {
            let mut writer = self.store.writer()?;
            for number in numbers()? {
                writer.add_bytes(&number.to_string().parse().expect("it is a name"), &[], false)?;
            }
            Ok(writer)
        })
    }
}

impl PinnedSource<'_> {
    /// Applies the first form that fits. If none does, the change must be there already, or be
    /// optional. Returns whether it is there now.
    pub(super) fn apply(
        &self,
        patch: &Located<Patch>,
        writer: &mut TreeWriter,
    ) -> Result<bool, Error> {
        let Self { recipe, name, .. } = *self;
        let skip =
            |file: &str| progress::say("Skipping", format_args!("{file}: `{name}` has it already"));
        let mut is_fixed = !patch.fixed_if.is_empty();
        for (file, mark) in &patch.fixed_if {
            is_fixed &= writer.folder().text(file)?.is_some_and(|text| text.contains(mark));
        }
        if is_fixed {
            skip(&patch.files[0]);
            return Ok(true);
        }
        let (mut refusals, mut is_ambiguous) = (Vec::new(), false);
        for direction in [Direction::Forward, Direction::Backward] {
            for file in patch.forms() {
                match (patch::prepare(recipe.text(&file), direction, writer.folder()), direction) {
                    (Ok(edits), Direction::Forward) => {
                        return Ok(edits.write(writer).map(|()| true)?);
                    }
                    (Ok(_), Direction::Backward) if !is_ambiguous => {
                        skip(&file);
                        return Ok(true);
                    }
                    (Err(PatchError::Store(error)), _) => return Err(error.into()),
                    (Err(cause), Direction::Forward) => {
                        is_ambiguous |= matches!(cause, PatchError::Ambiguous(_));
                        refusals.push(format!("{file} does not apply to source `{name}`: {cause}"));
                    }
                    (_, Direction::Backward) => {}
                }
            }
        }
        if let Some(reason) = &patch.optional {
            progress::warn(format_args!("{}\nIt is left out: {reason}", refusals.join("\n")));
            return Ok(false);
        }
        let remedy = if recipe.replaced.contains(name) {
            "add #patches=none to the --source to build it unpatched, or run `bundle init` and edit the patch"
        } else {
            "make the patch again from this version of the source, with paths as `git diff` writes them; \
             `bundle init` copies a shipped recipe to edit"
        };
        Err(recipe.error(&patch.span, refusals.join("\n")).with_remedy(remedy).into())
    }
}
