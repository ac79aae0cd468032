//! The few file operations that an installation is made of.

use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::store::{self, Entry, folder_of, sync_folder, sync_tree};
use crate::system::{Error, Fault};

pub fn exists(path: &Path) -> bool {
    fs_err::symlink_metadata(path).is_ok()
}

/// `folder` and those above it that are not there, outermost first.
pub fn missing_folders(folder: &Path) -> Vec<PathBuf> {
    let missing = folder.ancestors().take_while(|folder| !exists(folder));
    let mut missing: Vec<PathBuf> = missing.map(Path::to_owned).collect();
    missing.reverse();
    missing
}

/// Open to all whatever the umask, since the service runs as another user.
pub fn make_folders(folder: &Path) -> io::Result<()> {
    missing_folders(folder).iter().try_for_each(|folder| {
        fs_err::create_dir(folder)?;
        fs_err::set_permissions(folder, Permissions::from_mode(0o755))?;
        sync_folder(folder_of(folder))
    })
}

pub fn remove_if_empty(folder: &Path) -> io::Result<()> {
    const NOT_OURS: [ErrorKind; 3] =
        [ErrorKind::NotFound, ErrorKind::DirectoryNotEmpty, ErrorKind::NotADirectory];
    fs_err::remove_dir(folder)
        .or_else(|error| if NOT_OURS.contains(&error.kind()) { Ok(()) } else { Err(error) })
}

/// Makes `copy` share the file at `source`, so that keeping a version costs no second copy.
pub fn replicate(entry: &Entry, source: &Path, copy: &Path) -> io::Result<()> {
    match entry {
        Entry::Directory => make_folders(copy),
        Entry::Link { target } => fs_err::os::unix::fs::symlink(target, copy),
        Entry::File { .. } => fs_err::hard_link(source, copy),
    }
}

/// Puts a copy of the file or link `source` at `place` in one step. The draft is made beside its
/// place, which may be on any file system, and under a name that [`remove_draft`] finds again.
pub fn put(entry: &Entry, source: &Path, place: &Path) -> io::Result<()> {
    let draft = draft_of(place);
    make_folders(place.parent().unwrap_or(place))?;
    let written = if let Entry::Link { target } = entry {
        fs_err::os::unix::fs::symlink(target, &draft)
    } else {
        fs_err::copy(source, &draft).and_then(|_| sync_tree(&draft))
    };
    written.and_then(|()| store::rename(&draft, place)).inspect_err(|_| drop(remove_draft(place)))
}

pub fn remove_draft(place: &Path) -> io::Result<()> {
    let draft = draft_of(place);
    if exists(&draft) { fs_err::remove_file(draft) } else { Ok(()) }
}

fn draft_of(place: &Path) -> PathBuf {
    place.with_file_name(".bundle-draft")
}

/// Puts `new` at `place` in one step, which a power cut cannot split. What was there ends up at `new`.
pub fn switch(new: &Path, place: &Path) -> Result<(), Error> {
    let flags = if exists(place) { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
    sync_tree(new)?;
    renameat_with(CWD, new, CWD, place, flags).map_err(|errno| -> Error {
        let problem = format!("cannot switch {} in one step: {errno}", place.display());
        match errno {
            Errno::XDEV => {
                Fault::new(problem, "it must be on the same file system as the prefix's lib/").into()
            }
            Errno::INVAL => Fault::new(
                problem,
                "this file system cannot exchange two folders: run `bundle uninstall`, then install",
            )
            .into(),
            _ => io::Error::new(errno.kind(), problem).into(),
        }
    })?;
    Ok(sync_folder(folder_of(place))?)
}
