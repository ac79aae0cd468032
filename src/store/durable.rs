//! The one writer of files that must outlast a power cut: a name appears only once its bytes are
//! on the disk, and is there itself when the call returns.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};
use tempfile::TempPath;

use crate::threads::locked;

const DRAFT_PREFIX: &str = ".bundle-";
/// Where a file that has no name yet can be named from.
const OPEN_FILES: &str = "/proc/self/fd";
/// Less the umask.
pub(super) const USUAL_MODE: u32 = 0o666;

#[derive(Clone, Copy, PartialEq)]
pub enum IfPresent {
    Keep,
    Replace,
}

/// Leaves the old bytes at `path` or the new, never a part. A link is written through.
pub fn replace_file<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<(), E> {
    let place = destination(path).map_err(|error| failed(path, &error))?;
    write_atomically(&place, folder_of(&place), IfPresent::Replace, write)
}

/// `staging` is a folder on the same file system as `path`.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    staging: &Path,
    if_present: IfPresent,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<(), E> {
    put(path, staging, USUAL_MODE, if_present, write).map(drop)
}

/// Writes a file that has `mode` from its first byte, unless there is one. Says whether it did.
pub fn create_file<E: From<io::Error>>(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<bool, E> {
    put(path, folder_of(path), mode, IfPresent::Keep, write)
}

fn put<E: From<io::Error>>(
    path: &Path,
    staging: &Path,
    mode: u32,
    if_present: IfPresent,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<bool, E> {
    let named = |error: io::Error| failed(path, &error);
    create_folders(folder_of(path))?;
    // A file that has no name leaves no draft, even after a kill.
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let (mut file, draft) = match rustix::fs::open(staging, flags, Mode::from_raw_mode(mode)) {
        Ok(unnamed) if Path::new(OPEN_FILES).is_dir() => {
            (fs_err::File::from_parts(unnamed.into(), path), None)
        }
        // NFS and FAT have no such files.
        Ok(_) | Err(rustix::io::Errno::OPNOTSUPP) => {
            named_draft(path, staging, mode).map(|(file, draft)| (file, Some(draft)))?
        }
        Err(errno) => return Err(named(errno.into()).into()),
    };
    write(&mut file)?;
    file.sync_all()?;
    let open = format!("{OPEN_FILES}/{}", file.as_raw_fd());
    let link = |draft: &Path| Ok(linkat(CWD, &open, CWD, draft, AtFlags::SYMLINK_FOLLOW)?);
    let give_name = || tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(staging, link);
    let draft = draft.map_or_else(|| Ok(give_name()?.into_temp_path()), Ok).map_err(named)?;
    let moved = match if_present {
        IfPresent::Replace => draft.persist(path),
        IfPresent::Keep => draft.persist_noclobber(path),
    };
    let is_new = match moved.map_err(|failure| failure.error) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
        moved => moved.map(|()| true).map_err(named)?,
    };
    sync_folder(folder_of(path))?;
    Ok(is_new)
}

/// A file in `staging` whose errors name `path`.
pub(super) fn named_draft(
    path: &Path,
    staging: &Path,
    mode: u32,
) -> io::Result<(fs_err::File, TempPath)> {
    let mut draft = tempfile::Builder::new();
    draft.prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(mode));
    let (file, draft) = draft.tempfile_in(staging)?.into_parts();
    Ok((fs_err::File::from_parts(file, path), draft))
}

/// Makes `folder` and those above it. Whoever made one earlier may not have synced it.
pub fn create_folders(folder: &Path) -> io::Result<()> {
    static SYNCED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let is_new = !folder.is_dir();
    fs_err::create_dir_all(folder)?;
    let (folder, mut synced) = (fs_err::canonicalize(folder)?, locked(&SYNCED));
    let device = |path: &Path| path.metadata().map(|found| found.dev()).ok();
    for (inner, outer) in folder.ancestors().zip(folder.ancestors().skip(1)) {
        if device(inner) != device(outer) {
            break;
        }
        if synced.insert(inner.to_owned()) || is_new {
            sync_folder(outer)?;
        }
    }
    Ok(())
}

/// For what has been synced already, as by [`sync_tree`].
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs_err::rename(from, to)?;
    sync_folder(folder_of(to))?;
    sync_folder(folder_of(from))
}

/// Puts a file on the disk, or a folder with all that is below it.
pub fn sync_tree(root: &Path) -> io::Result<()> {
    walkdir::WalkDir::new(root).follow_root_links(false).into_iter().try_for_each(|found| {
        match found? {
            found if found.file_type().is_dir() => sync_folder(found.path()),
            found if found.file_type().is_file() => fs_err::File::open(found.path())?.sync_all(),
            _ => Ok(()),
        }
    })
}

/// Puts on the disk which names a folder holds.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match fs_err::File::open(folder).and_then(|folder| folder.sync_all()) {
        // A drop box cannot be opened, and network file systems keep their folders themselves.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn destination(path: &Path) -> io::Result<PathBuf> {
    match fs_err::metadata(path) {
        Ok(found) if found.is_file() => fs_err::canonicalize(path),
        Ok(_) => Err(io::Error::new(ErrorKind::AlreadyExists, "it is not a regular file")),
        Err(_) => std::path::absolute(path),
    }
}

fn failed(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("failed to write `{}`: {error}", path.display()))
}
