//! Nothing in the store is used on the strength of its name. Each tree and download has a stamp
//! that says when it was last known to be whole, and what has changed since is hashed again.
//!
//! A stamp holds only until the machine stops or the disk is mounted anew. So the store need not
//! be synced: whatever a power cut took, the first use afterwards finds out.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use rustix::fs::{AtFlags, StatxFlags, statx};

use super::{Area, Digest, Entry, Folder, RelativePath, Store, link_text};
use crate::progress;
use crate::threads::locked;

/// `STATX_MNT_ID_UNIQUE`. Linux before 6.8 answers with an id that may be given out again.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// What this process has found out.
#[derive(Default)]
pub(super) struct Soundness {
    session: OnceLock<Option<String>>,
    verdicts: Mutex<BTreeMap<PathBuf, bool>>,
}

impl Store {
    /// Whether the tree is here, and holds what its name says.
    pub fn has_tree(&self, tree: Digest) -> bool {
        let place = self.path(Area::Trees, tree);
        let is_here = place.is_dir() && self.path(Area::Listings, tree).is_file();
        is_here && self.is_sound(&place, |must_read| self.tree_fault(tree, must_read))
    }

    /// Whether the download of that name is here, and has that digest.
    pub fn has_download(&self, name: Digest, digest: Digest) -> bool {
        let place = self.path(Area::Downloads, name);
        let Ok(found) = fs_err::metadata(&place) else { return false };
        self.is_sound(&place, |must_read| {
            must_read(&found).then(|| download_fault(&place, digest))?
        })
    }

    /// `must_read` says which files are read. The others are only measured.
    pub(super) fn tree_fault(
        &self,
        tree: Digest,
        must_read: &mut dyn FnMut(&Metadata) -> bool,
    ) -> Option<String> {
        let listing = fs_err::metadata(self.path(Area::Listings, tree));
        let is_known = listing.is_ok_and(|found| !must_read(&found));
        match self.folder(tree) {
            Ok(folder) if is_known || folder.tree.digest() == tree => folder.fault(must_read),
            _ => Some("its listing is missing or damaged".to_owned()),
        }
    }

    /// For what has just been hashed. A read-only store keeps no stamp, and is hashed each time.
    pub(super) fn stamp(&self, place: &Path) {
        locked(&self.soundness.verdicts).insert(place.to_owned(), true);
        let _ =
            self.session().map(|text| self.write_record(&self.stamp_of(place), text.as_bytes()));
    }

    fn is_sound(
        &self,
        place: &Path,
        fault: impl FnOnce(&mut dyn FnMut(&Metadata) -> bool) -> Option<String>,
    ) -> bool {
        let earlier = locked(&self.soundness.verdicts).get(place).copied();
        if earlier == Some(true) {
            return true;
        }
        let (stamped, mut has_read) = (self.stamped(place), false);
        // No program can set this time, so no change can hide from it.
        let fault = fault(&mut |found| {
            let has_changed =
                stamped.is_none_or(|time| (found.ctime(), found.ctime_nsec()) >= time);
            has_read |= has_changed;
            has_changed
        });
        match &fault {
            None if has_read => self.stamp(place),
            Some(fault) if earlier.is_none() => progress::warn(format_args!(
                "{} is damaged, and will not be used: {fault}",
                place.display()
            )),
            _ => {}
        }
        locked(&self.soundness.verdicts).insert(place.to_owned(), fault.is_none());
        fault.is_none()
    }

    fn stamped(&self, place: &Path) -> Option<(i64, i64)> {
        let stamp = fs_err::File::open(self.stamp_of(place)).ok()?;
        let found = stamp.metadata().ok()?;
        let holds = io::read_to_string(stamp).ok()? == self.session()?;
        holds.then(|| (found.mtime(), found.mtime_nsec()))
    }

    fn stamp_of(&self, place: &Path) -> PathBuf {
        let inside = place.strip_prefix(&self.root).unwrap_or(place);
        self.area(Area::Stamps).join(inside.to_string_lossy().replace('/', "-"))
    }

    /// This run of this machine, and this mount of the store's file system.
    fn session(&self) -> Option<&str> {
        let read = || {
            let boot = fs_err::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
            let wanted = StatxFlags::MNT_ID | UNIQUE_MOUNT_ID;
            let mount = statx(self.in_use.file(), "", AtFlags::EMPTY_PATH, wanted).ok()?.stx_mnt_id;
            Some(format!("{} {mount}", boot.trim()))
        };
        self.soundness.session.get_or_init(read).as_deref()
    }
}

impl Folder {
    /// The first way in which the folder is not what its listing says, modes and times aside.
    /// `must_read` says which entries are read. The others are only measured.
    pub fn fault(&self, must_read: &mut dyn FnMut(&Metadata) -> bool) -> Option<String> {
        let (root, mut unread) = (RelativePath::root(), Vec::new());
        for (path, entry) in [(&root, &Entry::Directory)].into_iter().chain(&self.tree.entries) {
            let Ok(found) = fs_err::symlink_metadata(self.root.join(path)) else {
                return Some(format!("`{path}` is missing"));
            };
            let fits = match entry {
                Entry::Directory => found.is_dir(),
                Entry::File { size, .. } => found.is_file() && found.len() == *size,
                Entry::Link { .. } => found.is_symlink(),
            };
            if !fits {
                return Some(format!("`{path}` has changed"));
            }
            unread.extend(must_read(&found).then_some((path, entry)));
        }
        let read = |(path, entry): &(&RelativePath, &Entry)| {
            self.content_fault(path, entry).unwrap_or_else(|error| Some(error.to_string()))
        };
        // A build with nothing to do starts no threads.
        if unread.is_empty() { None } else { unread.par_iter().find_map_first(read) }
    }

    fn content_fault(&self, path: &RelativePath, entry: &Entry) -> io::Result<Option<String>> {
        let place = self.root.join(path);
        let fits = match entry {
            Entry::File { digest, .. } => Digest::of_file(&place)?.0 == *digest,
            Entry::Link { target } => {
                link_text(&fs_err::read_link(place)?).is_ok_and(|it| it == *target)
            }
            Entry::Directory => {
                for child in fs_err::read_dir(place)? {
                    let child = Path::new(path.as_str()).join(child?.file_name());
                    if child.to_str().is_none_or(|child| !self.tree.entries.contains_key(child)) {
                        return Ok(Some(format!("`{}` does not belong in it", child.display())));
                    }
                }
                true
            }
        };
        Ok((!fits).then(|| format!("`{path}` has changed")))
    }
}

pub(super) fn download_fault(path: &Path, expected: Digest) -> Option<String> {
    match Digest::of_file(path) {
        Ok((found, _)) if found == expected => None,
        Ok((found, _)) => Some(format!("the download has changed: it hashes to {found}")),
        Err(error) => Some(error.to_string()),
    }
}
