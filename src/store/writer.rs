//! Writes a new tree, hashing as it goes. Nothing written through it can land outside its folder.

use std::fs::Permissions;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::scratch::unlock_folders;
use super::seal::seal;
use super::sparse::Sparse;
use super::{Budget, Entry, Error, Folder, Hashing, RelativePath, Scratch, Tree};

pub struct TreeWriter {
    scratch: Scratch,
    folder: Folder,
    budget: Budget,
}

impl TreeWriter {
    pub fn new(scratch: Scratch) -> Self {
        let folder = Folder { root: scratch.path().to_owned(), tree: Tree::default() };
        Self { scratch, folder, budget: Budget::default() }
    }

    /// Takes over the files that a program left in `scratch`, whatever modes it gave them.
    pub fn adopt(scratch: Scratch) -> Result<Self, Error> {
        let make_readable = |file: &fs_err::DirEntry| {
            let readable = file.metadata()?.permissions().mode() | 0o400;
            fs_err::set_permissions(file.path(), Permissions::from_mode(readable))
        };
        unlock_folders(scratch.path(), make_readable, Ok)?;
        let mut writer = Self::new(scratch);
        writer.folder.tree = Tree::scan(&writer.folder.root)?;
        Ok(writer)
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    pub fn add_directory(&mut self, path: &RelativePath) -> Result<(), Error> {
        self.make_folder(path).map(drop)
    }

    pub fn add_bytes(
        &mut self,
        path: &RelativePath,
        bytes: &[u8],
        executable: bool,
    ) -> Result<(), Error> {
        self.add_file(path, bytes, bytes.len() as u64, executable)
    }

    /// Adds the `size` bytes that an archive declares; more or fewer is an error.
    pub fn add_file(
        &mut self,
        path: &RelativePath,
        content: impl Read,
        size: u64,
        executable: bool,
    ) -> Result<(), Error> {
        self.budget.add_content(size)?;
        self.write_file(path, executable, |file| {
            if file.copy_from(content.take(size + 1))? == size {
                Ok(())
            } else {
                let message = format!("`{path}` does not have the {size} bytes declared for it");
                Err(io::Error::new(io::ErrorKind::InvalidData, message).into())
            }
        })
    }

    /// Adds the file that `write` produces, replacing any earlier one.
    pub fn write_file<E: From<Error>>(
        &mut self,
        path: &RelativePath,
        executable: bool,
        write: impl FnOnce(&mut Hashing<Sparse<'_>>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (path, on_disk) = self.make_room(path)?;
        let file = fs_err::File::create_new(&on_disk).map_err(Error::from)?;
        let mut hashing = Hashing::new(Sparse(&file));
        write(&mut hashing)?;
        hashing.flush().map_err(Error::from)?;
        let (digest, size) = hashing.finish();
        let entry = Entry::File { digest, size, executable };
        seal(&on_disk, &entry).map_err(Error::from)?;
        self.folder.tree.entries.insert(path, entry);
        Ok(())
    }

    pub fn add_link(&mut self, path: &RelativePath, target: &str) -> Result<(), Error> {
        self.budget.add_text(target.len())?;
        let (path, on_disk) = self.make_room(path)?;
        fs_err::os::unix::fs::symlink(target, on_disk)?;
        self.folder.tree.entries.insert(path, Entry::Link { target: target.to_owned() });
        Ok(())
    }

    /// Adds an entry that is at `source` in the store. Files there never change, so it is shared.
    pub fn add_stored(
        &mut self,
        path: &RelativePath,
        source: &Path,
        entry: &Entry,
    ) -> Result<(), Error> {
        match entry {
            Entry::Directory => self.add_directory(path),
            Entry::Link { target } => self.add_link(path, target),
            Entry::File { .. } => {
                let (path, on_disk) = self.make_room(path)?;
                fs_err::hard_link(source, on_disk)?;
                self.folder.tree.entries.insert(path, entry.clone());
                Ok(())
            }
        }
    }

    /// Adds a whole tree of the store at `place`.
    pub fn add_folder(&mut self, place: &RelativePath, folder: &Folder) -> Result<(), Error> {
        self.add_directory(place)?;
        let mut entries = folder.tree.entries.iter();
        entries.try_for_each(|(path, entry)| {
            self.add_stored(&place.join(path), &folder.root.join(path), entry)
        })
    }

    /// Copies a tree from outside the store, where a link would let a later edit reach it.
    pub fn copy_tree<R: Read>(
        &mut self,
        tree: &Tree,
        open: impl Fn(&RelativePath) -> io::Result<R>,
    ) -> Result<(), Error> {
        tree.entries.iter().try_for_each(|(path, entry)| match entry {
            Entry::Directory => self.add_directory(path),
            Entry::Link { target } => self.add_link(path, target),
            Entry::File { size, executable, .. } => {
                self.add_file(path, open(path)?, *size, *executable)
            }
        })
    }

    /// Gives a file of this tree a second name.
    pub fn add_hard_link(
        &mut self,
        path: &RelativePath,
        existing: &RelativePath,
    ) -> Result<(), Error> {
        // `existing` itself may be a link, which is then what gets the name.
        let real = |path: &RelativePath| {
            Some(self.folder.tree.resolve(&path.parent())?.join(&path.base()))
        };
        let found =
            real(existing).and_then(|real| Some((self.folder.tree.get(&real)?.clone(), real)));
        match found.filter(|(entry, _)| *entry != Entry::Directory) {
            // GNU tar writes that for a file which it is given twice.
            Some((_, source)) if real(path).as_ref() == Some(&source) => Ok(()),
            Some((entry, source)) => self.add_stored(path, &self.folder.root.join(source), &entry),
            None => Err(Error::BadHardLink { path: path.clone(), target: existing.clone() }),
        }
    }

    pub fn remove_file(&mut self, path: &RelativePath) -> Result<(), Error> {
        self.make_room(path).map(drop)
    }

    /// Removes `folder` and those above it, as far as they hold nothing.
    pub fn remove_empty_folders(&mut self, mut folder: RelativePath) -> Result<(), Error> {
        let tree = &mut self.folder.tree;
        while tree.entries.get(&folder) == Some(&Entry::Directory)
            && tree.below(&folder).next().is_none()
        {
            fs_err::remove_dir(self.folder.root.join(&folder))?;
            tree.entries.remove(&folder);
            folder = folder.parent();
        }
        Ok(())
    }

    pub fn finish(self) -> (Scratch, Tree) {
        (self.scratch, self.folder.tree)
    }

    /// Makes the folder that `path` leads to, and returns its path free of links.
    fn make_folder(&mut self, path: &RelativePath) -> Result<RelativePath, Error> {
        if self.folder.tree.get(path) == Some(&Entry::Directory) {
            return Ok(path.clone());
        }
        let real =
            self.folder.tree.resolve(path).ok_or_else(|| Error::ThroughLink(path.clone()))?;
        match self.folder.tree.get(&real) {
            Some(Entry::Directory) => {}
            Some(_) => return Err(Error::FileAndFolder(real)),
            None => {
                self.budget.add_entry(&real)?;
                fs_err::create_dir_all(self.folder.root.join(&real))?;
                self.folder.tree.insert(real.clone(), Entry::Directory);
            }
        }
        Ok(real)
    }

    /// An earlier file is unlinked, never written over: it may be shared with another tree.
    fn make_room(&mut self, path: &RelativePath) -> Result<(RelativePath, PathBuf), Error> {
        let path = self.make_folder(&path.parent())?.join(&path.base());
        self.budget.add_entry(&path)?;
        let on_disk = self.folder.root.join(&path);
        if self.folder.tree.get(&path) == Some(&Entry::Directory) {
            return Err(Error::FileAndFolder(path));
        }
        if self.folder.tree.entries.remove(&path).is_some() {
            fs_err::remove_file(&on_disk)?;
        }
        Ok((path, on_disk))
    }
}
