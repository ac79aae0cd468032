//! The content-addressed store: read-only trees named by their digest, and a record of which
//! key gave which tree. Every entry appears by one rename, so a reader sees all of it or none.

mod area;
mod budget;
mod checked;
mod cleanup;
mod compressed;
mod contradiction;
mod digest;
mod durable;
mod epoch;
mod error;
pub mod gc;
pub mod inventory;
mod limits;
mod lineage;
mod links;
mod output;
mod owner;
mod path;
mod pax_sparse;
mod root;
mod scratch;
mod seal;
mod soundness;
mod sparse;
mod tarball;
mod tree;
pub mod verify;
mod writer;

use std::fs::{Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use area::Area;
pub use budget::Budget;
pub use checked::{Changed, Checked};
pub use cleanup::Cleanup;
pub use digest::{BUFFER_SIZE, Digest, Hashing};
pub use durable::{
    IfPresent, create_file, create_folders, folder_of, rename, replace_file, sync_folder,
    sync_tree, write_atomically,
};
pub use epoch::EPOCH;
pub use error::Error;
pub(crate) use error::from_io_error;
pub use limits::{MAX_BYTES, MAX_ENTRIES, MAX_TEXT_BYTES};
pub use lineage::Lineage;
pub use links::{Found, follow_links};
pub use output::{lock_folder, require_replaceable};
pub use path::{InvalidPath, RelativePath};
pub use root::Root;
pub use scratch::{Scratch, remove_all};
pub use seal::{FIXED_TIME, fix_time, fixed_timestamp};
pub use sparse::{HOLE_BYTES, is_hole};
pub use tarball::{Member, TarWriter, read_tar};
pub use tree::{Entry, Folder, Tree, is_executable, link_text};
pub use writer::TreeWriter;

/// The layout's version is a folder, so releases with different layouts can share a store.
const LAYOUT: &str = "v1";

pub struct Store {
    root: PathBuf,
    _hand_over: Option<Cleanup>,
    /// Every user of the store shares a lock on its folder; whoever deletes takes it alone.
    in_use: fs_err::File,
    soundness: soundness::Soundness,
}

impl Store {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let root = std::path::absolute(root)?.join(LAYOUT);
        error::note_store(&root);
        let owner = owner::Owner::of(&root);
        fs_err::create_dir_all(&root)?;
        for area in Area::ALL {
            // An earlier release's store lacks some, and still serves if it is read-only.
            root::unless_read_only(fs_err::create_dir_all(root.join(area.name())))?;
        }
        let in_use = fs_err::File::open(&root)?;
        let hand_over =
            owner.map(|owner| owner.hand_over_at_the_end(root.clone(), in_use.try_clone()?));
        let soundness = soundness::Soundness::default();
        let store = Self { root, _hand_over: hand_over.transpose()?, in_use, soundness };
        match store.in_use.file().try_lock() {
            Ok(()) => store.sweep_temporary()?,
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        store.in_use.file().lock_shared()?;
        Ok(store)
    }

    /// With no other user, whatever is in progress was left by a killed process.
    fn sweep_temporary(&self) -> io::Result<()> {
        for leftover in self.entries(Area::Temporary)? {
            // A read-only store keeps its leftovers, and still serves what it has.
            let _ = remove_all(&leftover);
        }
        Ok(())
    }

    /// Waits until no other process uses the store, and keeps them all out from then on.
    fn take_over(&self) -> io::Result<()> {
        output::take_alone(&self.in_use, "for other commands that use the store")
    }

    /// Deletes an entry that no one can be using. A kill leaves all of it or none.
    fn discard(&self, path: &Path) -> io::Result<()> {
        if !fs_err::symlink_metadata(path).is_ok_and(|found| found.is_dir()) {
            return remove_all(path);
        }
        // No folder is made, since the disk may be full.
        let name = path.file_name().unwrap_or_default().display();
        let trash = self.area(Area::Temporary).join(format!("discarded-{name}"));
        remove_all(&trash)?;
        // Linux moves a folder only while it is writable.
        fs_err::set_permissions(path, Permissions::from_mode(0o755))?;
        fs_err::rename(path, &trash)?;
        remove_all(&trash)
    }

    /// The entries of an area. Logs and failures are sorted by recipe and step.
    fn records(&self, area: Area) -> io::Result<Vec<PathBuf>> {
        if !matches!(area, Area::Logs | Area::Failures) {
            return self.entries(area);
        }
        let runs = walkdir::WalkDir::new(self.area(area)).min_depth(3).max_depth(3);
        Ok(runs.into_iter().flatten().map(walkdir::DirEntry::into_path).collect())
    }

    fn entries(&self, area: Area) -> io::Result<Vec<PathBuf>> {
        if !self.area(area).exists() {
            return Ok(Vec::new());
        }
        let mut paths = (fs_err::read_dir(self.area(area))?)
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        Ok(paths)
    }

    pub fn area(&self, area: Area) -> PathBuf {
        self.root.join(area.name())
    }

    pub fn path(&self, area: Area, name: Digest) -> PathBuf {
        self.area(area).join(name.hex())
    }

    pub fn scratch(&self) -> io::Result<Scratch> {
        Scratch::new_in(&self.area(Area::Temporary))
    }

    pub fn writer(&self) -> io::Result<TreeWriter> {
        self.scratch().map(TreeWriter::new)
    }

    /// Waits until no other thread or process works on `key`. The lock lasts as long as the file.
    pub fn lock(&self, key: Digest) -> io::Result<fs_err::File> {
        let file = fs_err::File::create(self.path(Area::Locks, key))?;
        file.file().lock()?;
        Ok(file)
    }

    /// As [`Self::lock`], and says so if it has to wait.
    pub fn lock_saying(&self, key: Digest, waiting: &str) -> io::Result<fs_err::File> {
        let file = fs_err::File::create(self.path(Area::Locks, key))?;
        output::take_alone(&file, waiting).map(|()| file)
    }

    /// The tree that `key` gave, if both the record and the tree are here and whole.
    pub fn result(&self, key: Digest) -> Option<Digest> {
        let record = fs_err::File::open(self.path(Area::Results, key)).ok()?;
        let tree = io::read_to_string(&record).ok()?.parse().ok()?;
        // Only `gc` reads the time, and a read-only store cannot keep it.
        let _ = record.set_modified(SystemTime::now());
        self.has_tree(tree).then_some(tree)
    }

    /// The tree for `key`, calling `make` only if no process has made it yet.
    pub fn memoize<E: From<Error>>(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<TreeWriter, E>,
    ) -> Result<Digest, E> {
        Ok(self.memoize_if_any(key, || make().map(Some))?.expect("`make` gave a tree"))
    }

    /// Like [`Self::memoize`], for a `make` that may have nothing to give.
    pub fn memoize_if_any<E: From<Error>>(
        &self,
        key: Digest,
        make: impl FnOnce() -> Result<Option<TreeWriter>, E>,
    ) -> Result<Option<Digest>, E> {
        if let Some(tree) = self.result(key) {
            return Ok(Some(tree));
        }
        let _lock = self.lock(key).map_err(Error::from)?;
        if let Some(tree) = self.result(key) {
            return Ok(Some(tree));
        }
        let Some(writer) = make()? else { return Ok(None) };
        let tree = self.commit(writer)?;
        self.write_record(&self.path(Area::Results, key), tree.to_string().as_bytes())
            .map_err(Error::from)?;
        Ok(Some(tree))
    }

    /// Makes the writer's tree read-only and moves it to its place, where it replaces a damaged copy.
    pub fn commit(&self, writer: TreeWriter) -> Result<Digest, Error> {
        let (scratch, tree) = writer.finish();
        let digest = tree.digest();
        let listing = serde_json::to_vec(&tree).map_err(io::Error::from)?;
        Folder { root: scratch.path().to_owned(), tree }.seal_contents()?;
        self.write_record(&self.path(Area::Listings, digest), &listing)?;
        let place = self.path(Area::Trees, digest);
        if fs_err::rename(scratch.path(), &place).is_err() {
            // Another command that comes to replace a damaged copy must find this one's.
            let _lock = self.lock(Digest::of_value("commit", &digest))?;
            if self.has_tree(digest) {
                return Ok(digest);
            }
            self.discard(&place)?;
            fs_err::rename(scratch.path(), &place)?;
        }
        seal::seal(&place, &Entry::Directory)?;
        self.stamp(&place);
        Ok(digest)
    }

    /// Takes in a tree whose files are in a store on the same file system.
    pub fn share(&self, other: &Folder) -> Result<(), Error> {
        if !self.has_tree(other.tree.digest()) {
            let mut writer = self.writer()?;
            writer.add_folder(&RelativePath::root(), other)?;
            self.commit(writer)?;
        }
        Ok(())
    }

    pub fn folder(&self, digest: Digest) -> Result<Folder, Error> {
        let listing = self.path(Area::Listings, digest);
        let tree = serde_json::from_slice(&fs_err::read(&listing)?)
            .map_err(|_| Error::Damaged(listing))?;
        Ok(Folder { root: self.path(Area::Trees, digest), tree })
    }

    /// Moves in a file that is known to have `digest`.
    pub fn keep_download(&self, file: &Path, name: Digest, digest: Digest) -> io::Result<()> {
        let place = self.path(Area::Downloads, name);
        if name != digest {
            self.write_record(&place.with_extension("digest"), digest.to_string().as_bytes())?;
        }
        fs_err::set_permissions(file, Permissions::from_mode(0o444))?;
        fs_err::rename(file, &place)?;
        self.stamp(&place);
        Ok(())
    }

    /// Only what could not be made again is synced.
    pub fn write_record(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let staging = self.area(Area::Temporary);
        if Area::LASTING.iter().any(|area| path.starts_with(self.area(*area))) {
            return write_atomically(path, &staging, IfPresent::Replace, |it| it.write_all(bytes));
        }
        let (mut file, draft) = durable::named_draft(path, &staging, durable::USUAL_MODE)?;
        file.write_all(bytes)?;
        fs_err::rename(&draft, path)
    }
}

/// The digest that an entry is named by.
fn name_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.parse().ok()
}

/// The digest that a record holds.
fn read_digest(record: &Path) -> Option<Digest> {
    fs_err::read_to_string(record).ok()?.parse().ok()
}

fn read_json<T: serde::de::DeserializeOwned>(record: &Path) -> Option<T> {
    serde_json::from_slice(&fs_err::read(record).ok()?).ok()
}
