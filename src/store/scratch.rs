//! Folders for work in progress, which vanish even when parts of them are read-only.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::cleanup::Cleanup;

/// How far below its root a path may lead before [`remove_all`] moves it up.
const MAX_DEPTH_BYTES: usize = 256;

/// Removed when dropped, unless it was moved away first.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    on_interrupt: Option<Cleanup>,
}

impl Scratch {
    /// In a folder that the next command sweeps, should this one be interrupted.
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let path = tempfile::Builder::new().prefix("bundle-").tempdir_in(parent)?.keep();
        Ok(Self { path, on_interrupt: None })
    }

    /// In the system's folder for temporary files, which no later command sweeps.
    pub fn temporary() -> io::Result<Self> {
        let mut scratch = Self::new_in(&std::env::temp_dir())?;
        let path = scratch.path.clone();
        scratch.on_interrupt = Some(Cleanup::new(move || {
            // Out of reach first, since other threads may still be adding to it.
            let gone = path.with_extension("gone");
            let _ = fs_err::rename(path, &gone).and_then(|()| remove_all(&gone));
        })?);
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // What cannot be removed now is swept when the store is next opened.
        let _ = remove_all(&self.path);
    }
}

/// Removes a file or a folder, however read-only or deep. A missing one is no error.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
        Ok(metadata) if !metadata.is_dir() => fs_err::remove_file(path),
        Ok(_) => {
            unlock_folders(path, |_| Ok(()), |folder| within_reach(folder, path))?;
            fs_err::remove_dir_all(path)
        }
    }
}

/// A program can nest folders deeper than a path can name, or than there are descriptors to hold
/// open. Such a folder is moved up into `root`.
fn within_reach(folder: PathBuf, root: &Path) -> io::Result<PathBuf> {
    if folder.as_os_str().len() <= root.as_os_str().len() + MAX_DEPTH_BYTES {
        return Ok(folder);
    }
    let near = root.join(format!(".deep-{}", fs_err::symlink_metadata(&folder)?.ino()));
    fs_err::rename(folder, &near)?;
    Ok(near)
}

/// Gives their owner full use of `root` and the folders below it, and visits each file. `enter`
/// may move a folder before it is read.
pub(super) fn unlock_folders(
    root: &Path,
    visit: impl Fn(&fs_err::DirEntry) -> io::Result<()>,
    enter: impl Fn(PathBuf) -> io::Result<PathBuf>,
) -> io::Result<()> {
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        fs_err::set_permissions(&folder, Permissions::from_mode(0o700))?;
        for child in fs_err::read_dir(enter(folder)?)? {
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
