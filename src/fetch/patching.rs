//! Decides what becomes of each of a source's patches. The source's files alone decide it.

use super::patch::{self, Direction, PatchError};
use super::{Error, PinnedSource};
use crate::progress;
use crate::recipe::{Located, Patch};
use crate::store::TreeWriter;

impl PinnedSource<'_> {
    /// Applies the first form that fits. If none does, the change must be there already, or be optional.
    pub(super) fn apply(
        &self,
        patch: &Located<Patch>,
        writer: &mut TreeWriter,
    ) -> Result<(), Error> {
        let Self { recipe, name, .. } = *self;
        let skip =
            |file: &str| progress::say("Skipping", format_args!("{file}: `{name}` has it already"));
        let mut is_fixed = !patch.fixed_if.is_empty();
        for (file, mark) in &patch.fixed_if {
            is_fixed &= writer.folder().text(file)?.is_some_and(|text| text.contains(mark));
        }
        if is_fixed {
            skip(&patch.files[0]);
            return Ok(());
        }
        let mut refusals = Vec::new();
        for direction in [Direction::Forward, Direction::Backward] {
            for file in patch.forms() {
                match (patch::prepare(recipe.text(&file), direction, writer.folder()), direction) {
                    (Ok(edits), Direction::Forward) => return Ok(edits.write(writer)?),
                    (Ok(_), Direction::Backward) => {
                        skip(&file);
                        return Ok(());
                    }
                    (Err(PatchError::Store(error)), _) => return Err(error.into()),
                    (Err(cause), Direction::Forward) => {
                        refusals.push(format!("{file} does not apply to source `{name}`: {cause}"));
                    }
                    (Err(_), Direction::Backward) => {}
                }
            }
        }
        if let Some(reason) = &patch.optional {
            progress::warn(format_args!("{}\nIt is left out: {reason}", refusals.join("\n")));
            return Ok(());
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
