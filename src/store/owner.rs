//! Root at work in another user's store, as under `sudo -E`. What it makes there is handed to
//! that user, who could otherwise neither use it nor delete it.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::cleanup::Cleanup;
use super::{Area, remove_all};
use crate::progress;

pub(super) struct Owner {
    user: u32,
    group: u32,
    /// The folders down to the store's own, as far as they are yet to be made.
    missing: Vec<PathBuf>,
}

impl Owner {
    /// `None` unless this is root, and the store (or the folder that it will be made in) is not.
    pub fn of(store: &Path) -> Option<Self> {
        let found = store.ancestors().find_map(|folder| fs_err::metadata(folder).ok())?;
        let missing = store.ancestors().take_while(|folder| !folder.exists());
        (rustix::process::geteuid().is_root() && found.uid() != 0).then(|| Self {
            user: found.uid(),
            group: found.gid(),
            missing: missing.map(Path::to_owned).collect(),
        })
    }

    /// `in_use` holds this process's share of the store's lock.
    pub fn hand_over_at_the_end(self, store: PathBuf, in_use: fs_err::File) -> io::Result<Cleanup> {
        self.missing.iter().try_for_each(|folder| self.give(folder))?;
        Cleanup::new(move || {
            if let Err(error) = self.hand_over(&store, &in_use) {
                progress::warn(format_args!("the store keeps files that belong to root: {error}"));
            }
        })
    }

    fn hand_over(&self, store: &Path, in_use: &fs_err::File) -> io::Result<()> {
        // Another process of root's could not go on with work that had been given away.
        let is_alone = in_use.file().try_lock().is_ok();
        for area in Area::ALL {
            let folder = store.join(area.name());
            for entry in fs_err::read_dir(&folder)? {
                let entry = entry?;
                match area {
                    Area::Temporary if is_alone => remove_all(&entry.path())?,
                    Area::Temporary => {}
                    // A tree's own folder is given last, so it speaks for all that is in it.
                    Area::Trees if !entry.metadata().is_ok_and(|found| found.uid() == 0) => {}
                    _ => self.give_all(&entry.path())?,
                }
            }
            self.give(&folder)?;
        }
        Ok(())
    }

    fn give_all(&self, root: &Path) -> io::Result<()> {
        let walk = walkdir::WalkDir::new(root).follow_root_links(false).contents_first(true);
        walk.into_iter().flatten().try_for_each(|found| self.give(found.path()))
    }

    fn give(&self, path: &Path) -> io::Result<()> {
        if path.symlink_metadata().is_ok_and(|found| found.uid() == 0) {
            fs_err::os::unix::fs::lchown(path, Some(self.user), Some(self.group))?;
        }
        Ok(())
    }
}
