//! Applies unified diffs as `patch -p1` does, but with exact context: a hunk may have moved, but never differ.

mod edits;
mod hunks;
mod sections;

use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};
pub use edits::Edits;
use edits::{File, Mode};
use hunks::Misfit;
use sections::Section;

use crate::store::{self, Entry, Folder, InvalidPath, RelativePath};

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("{0}")]
    Refused(String),
    /// Undoing it would show nothing.
    #[error("{0}")]
    Ambiguous(String),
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

/// What the patch would do to `folder`. Nothing is written, so one that half fits leaves no trace.
pub fn prepare(patch: &str, direction: Direction, folder: &Folder) -> Result<Edits, PatchError> {
    let mut sections = sections::split(patch)?;
    if sections.is_empty() {
        return refuse("it changes no file");
    }
    if direction == Direction::Backward {
        sections.reverse();
    }
    let mut patcher = Patcher { folder, direction, edits: Edits::default() };
    for section in &sections {
        if section.follows_prose {
            patcher.edits.settle();
        }
        let options =
            if section.is_git { ParseOptions::gitdiff() } else { ParseOptions::unidiff() };
        for change in PatchSet::parse(&section.text, options) {
            patcher.edit(section, &change.or_else(|error| refuse(error.to_string()))?)?;
        }
    }
    Ok(patcher.edits)
}

fn refuse<T>(cause: impl Into<String>) -> Result<T, PatchError> {
    Err(PatchError::Refused(cause.into()))
}

struct Patcher<'a> {
    folder: &'a Folder,
    direction: Direction,
    edits: Edits,
}

impl Patcher<'_> {
    fn edit(&mut self, section: &Section, change: &FilePatch<'_, str>) -> Result<(), PatchError> {
        let (from, to) = self.paths(section, change)?;
        let name = to.clone().or(from.clone()).unwrap_or_default();
        let Some(diff) = change.patch().as_text() else {
            return refuse(format!("`{name}` has a binary diff"));
        };
        let is_copy = change.operation().is_copy();
        let (from, to, diff, mode) = match self.direction {
            Direction::Forward => (from, to, diff, change.new_mode()),
            Direction::Backward if is_copy => (to.clone(), to, &diff.reverse(), None),
            Direction::Backward => (to, from, &diff.reverse(), change.old_mode()),
        };
        // It would fit any file, so it shows nothing of this one.
        let is_blind = diff.hunks().iter().any(|hunk| hunk.old_range().is_empty());
        if self.direction == Direction::Backward && from.is_some() && is_blind {
            return refuse("it has no context");
        }
        let taken = match &to {
            Some(path) if from.as_ref() != Some(path) => self.edits.read(path, self.folder)?,
            _ => None,
        };
        // To diff, an empty file is the same as none.
        if taken.as_ref().is_some_and(|file| !file.content.is_empty()) {
            return refuse(format!("`{}` exists already", to.unwrap_or_default()));
        }

        let original = match &from {
            Some(path) if is_copy => self.edits.read_settled(path, self.folder)?,
            Some(path) => self.edits.read(path, self.folder)?,
            None => taken.or(Some(File { content: Vec::new(), mode: Mode::Plain })),
        };
        let Some(original) = original else {
            return refuse(format!("there is no file `{}`", from.unwrap_or_default()));
        };
        if from.is_some()
            && !diff.hunks().is_empty()
            && (original.mode == Mode::Link) != section.is_link
        {
            return refuse(format!("`{name}` is a link in only one of the source and the patch"));
        }
        let content = match hunks::apply(&original.content, diff.hunks(), self.direction) {
            Ok(content) => content,
            Err(Misfit::Refused(cause)) => return refuse(format!("`{name}`: {cause}")),
            Err(Misfit::Ambiguous(cause)) => {
                return Err(PatchError::Ambiguous(format!(
                    "`{name}`: {cause}; give it more context, or a `mended-if`"
                )));
            }
        };
        let mode = match mode {
            None => original.mode,
            Some(FileMode::Regular) => Mode::Plain,
            Some(FileMode::Executable) => Mode::Executable,
            Some(FileMode::Symlink) => Mode::Link,
            Some(FileMode::Gitlink) => return refuse(format!("`{name}` is a submodule")),
        };
        if to.is_none() && !content.is_empty() {
            return refuse(format!("`{name}` holds more than the patch deletes"));
        }
        if let Some(path) = from.filter(|from| !is_copy && to.as_ref() != Some(from)) {
            self.edits.set(path, None);
        }
        if let Some(path) = to {
            self.edits.set(path, Some(File { content, mode }));
        }
        Ok(())
    }

    /// The file before and after the change; `None` where there is none.
    fn paths(
        &self,
        section: &Section,
        change: &FilePatch<'_, str>,
    ) -> Result<(Option<RelativePath>, Option<RelativePath>), PatchError> {
        let (old, new) = match change.operation() {
            // Git writes these without the leading folder.
            FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
                return Ok((Some(from.parse()?), Some(to.parse()?)));
            }
            FileOperation::Create(new) => return Ok((None, Some(self.strip(new, None)?))),
            FileOperation::Delete(old) => return Ok((Some(self.strip(old, None)?), None)),
            FileOperation::Modify { original, modified } => (original, modified),
        };
        let (old, new) = (self.strip(old, Some(new))?, self.strip(new, Some(old))?);
        // Of `file.orig` and `file`, GNU patch takes the shorter that exists.
        let existing = [&old, &new].into_iter().filter(|path| self.edits.has(path, self.folder));
        let found = existing.min_by_key(|path| {
            (path.components().count(), path.file_name().len(), path.as_str().len())
        });
        let [from_nothing, to_nothing] = match change.patch().as_text().map(diffy::Patch::hunks) {
            Some([only]) => [only.old_range(), only.new_range()]
                .map(|range| range.start() == 0 && range.is_empty()),
            _ => [false; 2],
        };
        let is_new = from_nothing && (section.dated_absent[0] || found.is_none());
        let is_gone = to_nothing && section.dated_absent[1];
        let path = found.unwrap_or(&new);
        Ok(((!is_new).then(|| path.clone()), (!is_gone).then(|| path.clone())))
    }

    /// Drops the leading folder, unless that may be the source's own: then two files could be meant.
    fn strip(&self, name: &str, other_side: Option<&str>) -> Result<RelativePath, PatchError> {
        let Some((top, rest)) = name.split_once('/') else { return Ok(name.parse()?) };
        let path: RelativePath = rest.trim_start_matches('/').parse()?;
        let is_prefix = other_side
            .map_or(["a", "b"].contains(&top), |other| other.split('/').next() != Some(top));
        let is_own = top != "." && self.folder.tree.entries.get(top) == Some(&Entry::Directory);
        let is_only_reading = || {
            self.edits.has(&path, self.folder)
                && name.parse().is_ok_and(|whole| !self.edits.has(&whole, self.folder))
        };
        if is_own && !is_prefix && !is_only_reading() {
            return refuse(format!(
                "`{name}` may mean itself or `{path}`, since its names lack the a/ and b/ that are dropped"
            ));
        }
        Ok(path)
    }
}
