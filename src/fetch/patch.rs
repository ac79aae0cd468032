//! Applies unified diffs with exact context: a hunk may have moved, but never differ.

use std::collections::BTreeMap;

use diffy::patch_set::{FileOperation, FilePatch, ParseOptions, PatchSet};

use crate::store::{self, Entry, Folder, InvalidPath, RelativePath, TreeWriter};

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Path(#[from] InvalidPath),
    #[error(transparent)]
    Store(#[from] store::Error),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Forward,
    /// A patch that can be undone has been applied.
    Backward,
}

/// Each file's new text and executable bit; `None` removes it.
#[derive(Default)]
pub struct Edits(BTreeMap<RelativePath, Option<(String, bool)>>);

impl Edits {
    fn read(
        &self,
        path: &RelativePath,
        folder: &Folder,
    ) -> Result<Option<(String, bool)>, store::Error> {
        if let Some(edited) = self.0.get(path) {
            return Ok(edited.clone());
        }
        let executable =
            matches!(folder.file(path), Some((_, Entry::File { executable: true, .. })));
        Ok(folder.text(path)?.map(|text| (text, executable)))
    }

    pub fn write(self, writer: &mut TreeWriter) -> Result<(), store::Error> {
        self.0.into_iter().try_for_each(|(path, file)| match file {
            Some((text, executable)) => writer.add_bytes(&path, text.as_bytes(), executable),
            None => writer.remove_file(&path),
        })
    }
}

/// What the patch would do to `folder`. Nothing is written, so one that half fits leaves no trace.
pub fn prepare(patch: &str, direction: Direction, folder: &Folder) -> Result<Edits, PatchError> {
    let from_git = patch.lines().any(|line| line.starts_with("diff --git "));
    let options = if from_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let mut changes: Vec<FilePatch<'_, str>> = PatchSet::parse(patch, options)
        .collect::<Result<_, _>>()
        .map_err(|error| PatchError::Refused(error.to_string()))?;
    if changes.is_empty() {
        return Err(PatchError::Refused("it changes no file".to_owned()));
    }
    if direction == Direction::Backward {
        changes.reverse();
    }
    let mut edits = Edits::default();
    changes.iter().try_for_each(|change| edit_file(change, direction, folder, &mut edits))?;
    Ok(edits)
}

fn edit_file(
    change: &FilePatch<'_, str>,
    direction: Direction,
    folder: &Folder,
    edits: &mut Edits,
) -> Result<(), PatchError> {
    let refuse = |cause: String| Err(PatchError::Refused(cause));
    let stripped = change.operation().strip_prefix(1);
    // Git writes the paths of a rename or a copy without the leading folder.
    let operation =
        if stripped.is_rename() || stripped.is_copy() { change.operation() } else { &stripped };
    let (from, to) = match operation {
        FileOperation::Create(path) => (None, Some(path)),
        FileOperation::Delete(path) => (Some(path), None),
        FileOperation::Modify { modified, .. } => (Some(modified), Some(modified)),
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
            (Some(from), Some(to))
        }
    };
    let from: Option<RelativePath> = from.map(|path| path.parse()).transpose()?;
    let to: Option<RelativePath> = to.map(|path| path.parse()).transpose()?;
    let name = to.clone().or(from.clone()).unwrap_or_default();
    let Some(hunks) = change.patch().as_text() else {
        return refuse(format!("`{name}` has a binary diff"));
    };
    let (from, to, hunks) = match direction {
        Direction::Forward => (from, to, hunks),
        Direction::Backward => (to, from, &hunks.reverse()),
    };

    let (original, executable) = match &from {
        None if edits.0.get(&name).map_or(folder.tree.get(&name).is_some(), Option::is_some) => {
            return refuse(format!("`{name}` exists already"));
        }
        None => (String::new(), false),
        Some(path) => match edits.read(path, folder)? {
            Some(file) => file,
            None => return refuse(format!("there is no file `{path}`")),
        },
    };
    // The patch's own line ends were normalised when it was read.
    let patched = match diffy::apply(&original.replace("\r\n", "\n"), hunks) {
        Ok(text) if original.contains("\r\n") => text.replace('\n', "\r\n"),
        Ok(text) => text,
        Err(error) => return refuse(format!("`{name}`: {error}")),
    };
    if let Some(path) = from.filter(|_| !operation.is_copy()) {
        edits.0.insert(path, None);
    }
    if let Some(path) = to {
        let executable = change
            .new_mode()
            .map_or(executable, |mode| *mode == diffy::patch_set::FileMode::Executable);
        edits.0.insert(path, Some((patched, executable)));
    }
    Ok(())
}
