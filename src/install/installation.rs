//! One artifact's records in a prefix, and the steps that change what is installed.
//!
//! Exchanging the home folder is the only step that decides anything. The receipt is written
//! before it and [`Installation::settle`] follows it, so the next command can finish or drop
//! whatever a killed one began.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::disk::{self, exists};
use super::placement::Placement;
use super::receipt::Receipt;
use crate::artifact::{Artifact, MANIFEST_FILE};
use crate::progress;
use crate::recipe::Name;
use crate::store::{
    self, Digest, Entry, IfPresent, RelativePath, Scratch, lock_folder, remove_all,
    write_atomically,
};
use crate::system::Error;
use crate::system::{children, file_name};

/// Apart from any artifact's home, which other software may scan or wipe.
pub const RECORDS: &str = "lib/bundle";
pub const RECEIPT: &str = "receipt.json";
/// The one in use and two before it.
const KEPT_VERSIONS: usize = 3;

pub struct Installation {
    pub prefix: PathBuf,
    /// Relative to the prefix.
    pub records: RelativePath,
    pub receipt: Receipt,
    _lock: fs_err::File,
}

impl Installation {
    /// Makes the prefix if need be, and waits for any other command that works on it.
    pub fn open(prefix: &Path, name: &Name) -> Result<Self, Error> {
        let prefix = std::path::absolute(prefix)?;
        let made = disk::missing_folders(&prefix);
        disk::make_folders(&prefix)?;
        let lock = lock_folder(&prefix)?;
        let records = RelativePath::fixed(RECORDS).join(&name.as_path());
        let receipt = Receipt::read(&prefix.join(&records).join(RECEIPT))?;
        let mut this = Self { prefix, records, receipt, _lock: lock };
        this.claim_folders(made);
        this.claim_folders(disk::missing_folders(&this.record("")));
        remove_all(&this.record("staging"))?;
        disk::make_folders(&this.record("staging"))?;
        this.save()?;
        Ok(this)
    }

    fn record(&self, name: &str) -> PathBuf {
        self.prefix.join(&self.records).join(name).components().collect()
    }

    pub fn kept(&self, id: Digest) -> PathBuf {
        self.record("versions").join(id.hex())
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        Scratch::new_in(&self.record("staging"))
    }

    pub fn claim_folders(&mut self, folders: Vec<PathBuf>) {
        let relative = |folder: PathBuf| match folder.strip_prefix(&self.prefix) {
            Ok(inside) => inside.to_owned(),
            Err(_) => folder,
        };
        self.receipt.folders.extend(folders.into_iter().map(relative));
    }

    pub fn save(&self) -> io::Result<()> {
        write_atomically(
            &self.record(RECEIPT),
            &self.record("staging"),
            IfPresent::Replace,
            |file| {
                file.write_all(&serde_json::to_vec_pretty(&self.receipt)?)?;
                file.set_permissions(std::fs::Permissions::from_mode(0o644))
            },
        )
    }

    fn live_id(&self) -> Option<Digest> {
        Some(Digest::of_file(&self.prefix.join(&self.receipt.home).join(MANIFEST_FILE)).ok()?.0)
    }

    /// Where the version in use is in the history. `None` after other software wiped it.
    pub fn live(&self) -> Option<usize> {
        self.receipt.position(self.live_id()?)
    }

    fn placement(&self, id: Digest) -> Option<Placement> {
        Some(Placement::of(&Artifact::open(&self.kept(id)).ok()?.manifest, &self.records))
    }

    pub fn placements(&self) -> Vec<Placement> {
        self.receipt.versions.iter().filter_map(|version| self.placement(version.id)).collect()
    }

    /// Puts a kept version in use, or fails and leaves the one before. The receipt's history must hold it.
    pub fn switch_to(&mut self, id: Digest, placement: &Placement) -> Result<(), Error> {
        let home = self.prefix.join(&placement.home);
        for path in placement.beside.keys().chain([&placement.home]) {
            self.claim_folders(disk::missing_folders(&self.prefix.join(path.parent())));
        }
        self.receipt.home = placement.home.clone();
        self.receipt.files.extend(placement.beside.keys().cloned());
        self.save()?;

        let (scratch, source) = (self.scratch()?, self.kept(id).join(&placement.source));
        let staged = scratch.path().join("home");
        disk::make_folders(&staged.join(RelativePath::fixed(MANIFEST_FILE).parent()))?;
        fs_err::hard_link(source.join(MANIFEST_FILE), staged.join(MANIFEST_FILE))?;
        for (path, entry) in &placement.inside.entries {
            disk::replicate(entry, &source.join(path), &staged.join(path))?;
        }
        disk::make_folders(&self.prefix.join(placement.home.parent()))?;
        disk::switch(&staged, &home)?;
        if let Err(error) = self.arrange_beside(Some((id, placement))) {
            disk::switch(&home, &staged)?;
            let before = self.live_id().and_then(|id| Some((id, self.placement(id)?)));
            self.arrange_beside(before.as_ref().map(|(id, placement)| (*id, placement)))?;
            return Err(error);
        }
        self.settle()
    }

    /// Brings the files beside the home, the history and the kept copies in line with the
    /// version that is in use.
    pub fn settle(&mut self) -> Result<(), Error> {
        if let Some(live) = self.live() {
            let id = self.receipt.versions[live].id;
            if let Some(placement) = self.placement(id) {
                self.arrange_beside(Some((id, &placement)))?;
            }
            self.receipt.versions.truncate(live + 1);
            self.receipt.versions.drain(..(live + 1).saturating_sub(KEPT_VERSIONS));
        }
        self.save()?;
        for copy in children(&self.record("versions")) {
            if !self.receipt.versions.iter().any(|kept| kept.id.hex() == file_name(&copy)) {
                remove_all(&copy)?;
            }
        }
        Ok(())
    }

    /// Makes the files outside the home those of `wanted`, but for any that are someone else's.
    fn arrange_beside(&mut self, wanted: Option<(Digest, &Placement)>) -> Result<(), Error> {
        let kept = self.placements();
        // Nothing is given up before all that is wanted is there, so a failure can be undone.
        let mut surplus = Vec::new();
        for path in &self.receipt.files {
            let place = self.prefix.join(path);
            disk::remove_draft(&place)?;
            match wanted.and_then(|(id, placement)| Some((id, placement.beside.get(path)?))) {
                Some((_, entry)) if Entry::read(&place).is_ok_and(|found| found == *entry) => {}
                Some((id, entry)) if !exists(&place) || self.owns(path, &kept) => {
                    disk::put(entry, &self.kept(id).join(path), &place)?;
                }
                _ => surplus.push(path.clone()),
            }
        }
        for path in &surplus {
            let place = self.prefix.join(path);
            if self.owns(path, &kept) {
                fs_err::remove_file(&place)?;
                store::sync_folder(store::folder_of(&place))?;
            } else if exists(&place) {
                progress::warn(format_args!("{} has been changed, so it stays", place.display()));
            }
        }
        for path in &surplus {
            self.receipt.files.remove(path);
        }
        Ok(())
    }

    /// Takes every version out of use, and out of the history.
    pub fn clear(&mut self) -> Result<(), Error> {
        let home = self.prefix.join(&self.receipt.home);
        if !self.receipt.versions.is_empty() && exists(&home) {
            store::rename(&home, &self.scratch()?.path().join("home"))?;
        }
        self.arrange_beside(None)?;
        self.receipt.versions.clear();
        self.settle()
    }

    /// With nothing installed, removes the records and the folders that were made.
    pub fn close(self) -> io::Result<()> {
        remove_all(&self.record("staging"))?;
        if !self.receipt.versions.is_empty() {
            return Ok(());
        }
        remove_all(&self.record("versions"))?;
        // The first pass leaves only the folders above the receipt, which lists them all.
        self.remove_empty_folders()?;
        remove_all(&self.record(RECEIPT))?;
        disk::remove_if_empty(&self.record(""))?;
        disk::remove_if_empty(&self.prefix.join(RECORDS))?;
        self.remove_empty_folders()
    }

    fn remove_empty_folders(&self) -> io::Result<()> {
        let folders = self.receipt.folders.iter().map(|folder| self.prefix.join(folder));
        // Release 0.1 also listed a drop-in's folder, which is not the prefix's to remove.
        let is_own =
            |folder: &PathBuf| folder.starts_with(&self.prefix) || self.prefix.starts_with(folder);
        let folders: std::collections::BTreeSet<PathBuf> = folders.filter(is_own).collect();
        folders.iter().rev().try_for_each(|folder| disk::remove_if_empty(folder))
    }
}
