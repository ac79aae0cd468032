//! Folders for work in progress, which vanish even when parts of them are read-only.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Removed when dropped, unless it was moved away first.
#[derive(Debug)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        Ok(Self(tempfile::Builder::new().prefix("bundle-").tempdir_in(parent)?.keep()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is swept when the store is next opened.
        let _ = remove_all(&self.0);
    }
}

/// Removes a file or a folder, read-only or not. A missing one is no error.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if !metadata.is_dir() => fs_err::remove_file(path),
        Ok(_) => {
            unlock_folders(path, |_| Ok(()))?;
            fs_err::remove_dir_all(path)
        }
    }
}

/// Gives their owner full use of `root` and the folders below it, and visits each file.
pub(super) fn unlock_folders(
    root: &Path,
    visit: impl Fn(&fs_err::DirEntry) -> io::Result<()>,
) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs_err::set_permissions(&folder, Permissions::from_mode(0o700))?;
        for child in fs_err::read_dir(folder)? {
            let child = child?;
            match child.file_type()? {
                kind if kind.is_dir() => folders.push(child.path()),
                kind if kind.is_file() => visit(&child)?,
                _ => {}
            }
        }
    }
    Ok(())
}
