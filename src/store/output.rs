//! Files that are written outside the store, among the user's own.

use std::fs::{Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};

use super::Error;

const DRAFT_PREFIX: &str = ".bundle-";
/// Where a file that has no name yet can be named from.
const OPEN_FILES: &str = "/proc/self/fd";

/// Refuses if writing `path` would lose something that `is_ours` does not vouch for. An empty
/// file, as `mktemp` makes one, holds nothing to lose.
pub fn require_replaceable(path: &Path, is_ours: impl FnOnce(&Path) -> bool) -> Result<(), Error> {
    let is_free = match fs_err::metadata(path) {
        Ok(found) => found.is_file() && (found.len() == 0 || is_ours(path)),
        Err(_) => !path.is_symlink(),
    };
    if is_free { Ok(()) } else { Err(Error::NotOurs(path.to_owned())) }
}

/// Writes a file so that `path` holds the old bytes or the new, never a part, and so that even a
/// kill leaves no draft. A link is written through.
pub fn replace_file<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<(), E> {
    let named = |error: io::Error| {
        io::Error::new(error.kind(), format!("failed to write `{}`: {error}", path.display()))
    };
    let place = destination(path).map_err(named)?;
    let folder = place.parent().unwrap_or(&place);
    fs_err::create_dir_all(folder)?;
    let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
    let unnamed = match rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)) {
        Ok(unnamed) if Path::new(OPEN_FILES).is_dir() => unnamed,
        // NFS and FAT have no files without a name.
        Ok(_) | Err(rustix::io::Errno::OPNOTSUPP) => {
            return write_atomically(&place, folder, IfPresent::Replace, write);
        }
        Err(errno) => return Err(named(errno.into()).into()),
    };
    let open = format!("{OPEN_FILES}/{}", unnamed.as_raw_fd());
    let mut file = fs_err::File::from_parts(unnamed.into(), path);
    write(&mut file)?;
    let name = |draft: &Path| Ok(linkat(CWD, &open, CWD, draft, AtFlags::SYMLINK_FOLLOW)?);
    let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, name);
    Ok(draft.and_then(|draft| Ok(draft.persist(&place)?)).map_err(named)?)
}

fn destination(path: &Path) -> io::Result<PathBuf> {
    match fs_err::metadata(path) {
        Ok(found) if found.is_file() => fs_err::canonicalize(path),
        Ok(_) => Err(io::Error::new(ErrorKind::AlreadyExists, "it is not a regular file")),
        Err(_) => std::path::absolute(path),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum IfPresent {
    Keep,
    Replace,
}

/// `staging` is a folder on the same file system as `path`.
pub fn write_atomically<E: From<io::Error>>(
    path: &Path,
    staging: &Path,
    if_present: IfPresent,
    write: impl FnOnce(&mut fs_err::File) -> Result<(), E>,
) -> Result<(), E> {
    let draft = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(staging)?;
    let (file, draft) = draft.into_parts();
    write(&mut fs_err::File::from_parts(file, path))?;
    if if_present == IfPresent::Replace {
        return Ok(fs_err::rename(&draft, path)?);
    }
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
            Err(failure.error.into())
        }
        _ => Ok(()),
    }
}

/// Keeps out, until dropped, every other command that reads and then rewrites files in `folder`.
/// The lock is on the folder, since a file that is replaced takes its lock with it.
pub fn lock_folder(folder: &Path) -> io::Result<fs_err::File> {
    let lock = fs_err::File::open(folder)?;
    take_alone(&lock, &format!("for another command that works in {}", folder.display()))?;
    Ok(lock)
}

pub(super) fn take_alone(lock: &fs_err::File, waiting: &str) -> io::Result<()> {
    match lock.file().try_lock() {
        Err(TryLockError::WouldBlock) => {
            crate::progress::say("Waiting", waiting);
            lock.file().lock()
        }
        taken => Ok(taken?),
    }
}
