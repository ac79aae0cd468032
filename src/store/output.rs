//! Keeps what is written outside the store from harming the user's own files, or another command's.

use std::fs::TryLockError;
use std::io;
use std::path::Path;

use super::Error;

/// Refuses if writing `path` would lose something that `is_ours` does not vouch for. An empty
/// file, as `mktemp` makes one, holds nothing to lose.
pub fn require_replaceable(path: &Path, is_ours: impl FnOnce(&Path) -> bool) -> Result<(), Error> {
    let is_free = match fs_err::metadata(path) {
        Ok(found) => found.is_file() && (found.len() == 0 || is_ours(path)),
        Err(_) => !path.is_symlink(),
    };
    if is_free { Ok(()) } else { Err(Error::NotOurs(path.to_owned())) }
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
