//! Applies unified diffs with exact context: a hunk may have moved, but never differ.

use diffy::patch_set::{FileOperation, FilePatch, ParseOptions, PatchSet};

use crate::store::{self, Entry, InvalidPath, RelativePath, TreeWriter};

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Path(#[from] InvalidPath),
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub fn apply(patch: &str, writer: &mut TreeWriter) -> Result<(), PatchError> {
    let from_git = patch.lines().any(|line| line.starts_with("diff --git "));
    let options = if from_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
    let changes: Vec<FilePatch<'_, str>> = PatchSet::parse(patch, options)
        .collect::<Result<_, _>>()
        .map_err(|error| PatchError::Refused(error.to_string()))?;
    if changes.is_empty() {
        return Err(PatchError::Refused("it changes no file".to_owned()));
    }
    changes.iter().try_for_each(|change| apply_to_file(change, writer))
}

fn apply_to_file(change: &FilePatch<'_, str>, writer: &mut TreeWriter) -> Result<(), PatchError> {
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

    let (original, executable) = match &from {
        None if writer.folder().tree.get(&name).is_some() => {
            return refuse(format!("`{name}` exists already"));
        }
        None => (String::new(), false),
        Some(path) => match (writer.folder().text(path)?, writer.folder().file(path)) {
            (Some(text), Some((_, Entry::File { executable, .. }))) => (text, *executable),
            _ => return refuse(format!("there is no file `{path}`")),
        },
    };
    // The patch's own line ends were normalised when it was read.
    let patched = match diffy::apply(&original.replace("\r\n", "\n"), hunks) {
        Ok(text) if original.contains("\r\n") => text.replace('\n', "\r\n"),
        Ok(text) => text,
        Err(error) => return refuse(format!("`{name}`: {error}")),
    };
    if let Some(path) = from.filter(|_| !operation.is_copy()) {
        writer.remove_file(&path)?;
    }
    if let Some(path) = to {
        let executable = change
            .new_mode()
            .map_or(executable, |mode| *mode == diffy::patch_set::FileMode::Executable);
        writer.add_bytes(&path, patched.as_bytes(), executable)?;
    }
    Ok(())
}
