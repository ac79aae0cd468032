//! Changes to a tree that are not written yet.

use std::collections::BTreeMap;

use crate::store::{Entry, Error, Folder, MAX_TEXT_BYTES, RelativePath, TreeWriter};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Executable,
    Link,
}

#[derive(Clone)]
pub struct File {
    /// For a link, its target.
    pub content: Vec<u8>,
    pub mode: Mode,
}

/// `None` removes the file.
type Changes = BTreeMap<RelativePath, Option<File>>;

#[derive(Default)]
pub struct Edits {
    settled: Changes,
    /// Those of one git diff, all of whose sections start from the same files.
    recent: Changes,
}

impl Edits {
    pub fn settle(&mut self) {
        self.settled.append(&mut self.recent);
    }

    pub fn set(&mut self, path: RelativePath, file: Option<File>) {
        // One diff changes a file once, but turns a link into one by removing and adding it.
        if self.recent.get(&path).is_some_and(Option::is_some) {
            self.settle();
        }
        self.recent.insert(path, file);
    }

    pub fn has(&self, path: &RelativePath, folder: &Folder) -> bool {
        let edited = self.recent.get(path).or(self.settled.get(path));
        edited.map_or_else(
            || stored(path, folder).is_some_and(|(_, entry)| *entry != Entry::Directory),
            Option::is_some,
        )
    }

    pub fn read(&self, path: &RelativePath, folder: &Folder) -> Result<Option<File>, Error> {
        self.recent
            .get(path)
            .map_or_else(|| self.read_settled(path, folder), |file| Ok(file.clone()))
    }

    pub fn read_settled(
        &self,
        path: &RelativePath,
        folder: &Folder,
    ) -> Result<Option<File>, Error> {
        if let Some(edited) = self.settled.get(path) {
            return Ok(edited.clone());
        }
        Ok(match stored(path, folder) {
            Some((_, Entry::File { size, .. })) if *size > MAX_TEXT_BYTES => {
                return Err(Error::TextTooLong(path.clone()));
            }
            Some((real, Entry::File { executable, .. })) => Some(File {
                content: fs_err::read(folder.root.join(real))?,
                mode: if *executable { Mode::Executable } else { Mode::Plain },
            }),
            Some((_, Entry::Link { target })) => {
                Some(File { content: target.clone().into(), mode: Mode::Link })
            }
            _ => None,
        })
    }

    /// Removals go first, so that a file may take a folder's place. As GNU patch does, they take
    /// along the folders that they empty.
    pub fn write(mut self, writer: &mut TreeWriter) -> Result<(), Error> {
        self.settle();
        for (path, _) in self.settled.iter().filter(|(_, file)| file.is_none()) {
            writer.remove_file(path)?;
            writer.remove_empty_folders(path.parent())?;
        }
        self.settled.iter().try_for_each(|(path, file)| match file {
            Some(File { content, mode: Mode::Link }) => {
                writer.add_link(path, &String::from_utf8_lossy(content))
            }
            Some(File { content, mode }) => {
                writer.add_bytes(path, content, *mode == Mode::Executable)
            }
            None => Ok(()),
        })
    }
}

/// Follows links to folders, and not one that `path` itself names.
fn stored<'a>(path: &RelativePath, folder: &'a Folder) -> Option<(RelativePath, &'a Entry)> {
    let real = folder.tree.resolve(&path.parent())?.join(&path.base());
    folder.tree.get(&real).map(|entry| (real, entry))
}
