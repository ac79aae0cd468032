//! Fixes what a tree's digest leaves out and a step can still see: times and modes.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, utimensat};

use super::{Entry, Folder, RelativePath, is_executable};

/// The time of every file in the store and in an archive: 1980-01-01, the earliest that zip holds.
pub const FIXED_TIME: u64 = 315_532_800;

/// As RFC 3339 writes it.
pub fn fixed_timestamp() -> String {
    humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(FIXED_TIME)).to_string()
}

impl Folder {
    /// Gives every entry its fixed time and read-only mode. What has them is left untouched, so
    /// this also fixes a store that was copied or restored without them.
    pub fn seal(&self) -> io::Result<()> {
        self.seal_contents()?;
        seal(&self.root, &Entry::Directory)
    }

    /// Some file systems take a new time or mode, and keep the old.
    pub fn is_sealed(&self) -> bool {
        let root = RelativePath::root();
        [(&root, &Entry::Directory)].into_iter().chain(&self.tree.entries).all(|(path, entry)| {
            let found = fs_err::symlink_metadata(self.root.join(path));
            found.is_ok_and(|found| has_mode(&found, entry) && has_time(&found))
        })
    }

    /// The first file that is executable and should not be, or the reverse.
    pub fn wrongly_executable(&self) -> Option<&RelativePath> {
        self.tree.entries.iter().find_map(|(path, entry)| {
            let Entry::File { executable, .. } = entry else { return None };
            let found = fs_err::symlink_metadata(self.root.join(path)).ok()?;
            (is_executable(found.mode()) != *executable).then_some(path)
        })
    }

    /// Lets whoever owns the folder remove it again.
    pub fn unlock(&self) -> io::Result<()> {
        super::scratch::unlock_folders(&self.root, |_| Ok(()), Ok)
    }

    /// Linux moves a folder only while it is writable, so its own turn comes after the move.
    pub(super) fn seal_contents(&self) -> io::Result<()> {
        self.tree.entries.iter().try_for_each(|(path, entry)| seal(&self.root.join(path), entry))
    }
}

pub(super) fn seal(path: &Path, entry: &Entry) -> io::Result<()> {
    let found = fs_err::symlink_metadata(path)?;
    if !has_mode(&found, entry) {
        fs_err::set_permissions(path, Permissions::from_mode(mode_of(entry)))?;
    }
    if has_time(&found) { Ok(()) } else { fix_time(path) }
}

fn mode_of(entry: &Entry) -> u32 {
    if matches!(entry, Entry::File { executable: false, .. }) { 0o444 } else { 0o555 }
}

fn has_mode(found: &Metadata, entry: &Entry) -> bool {
    found.is_symlink() || found.mode() & 0o7777 == mode_of(entry)
}

fn has_time(found: &Metadata) -> bool {
    (found.mtime(), found.mtime_nsec()) == (FIXED_TIME.cast_signed(), 0)
}

/// A link's own time is set, not its target's.
pub fn fix_time(path: &Path) -> io::Result<()> {
    let time = Timespec { tv_sec: FIXED_TIME.cast_signed(), tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(|errno| {
        let message = format!("failed to set the time of `{}`: {errno}", path.display());
        io::Error::new(errno.kind(), message)
    })
}
