//! Opens an artifact, whether it is an archive or has been unpacked.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustix::process::geteuid;

use super::Error;
use super::archive::{damaged, decompress, scan_archive, search};
use super::manifest::{FileRecord, MANIFEST_FILE, Manifest};
use crate::progress;
use crate::store::{self, Entry, RelativePath, Tree, TreeWriter};

/// How far below a folder its manifest is looked for.
const MAX_HOME_DEPTH: usize = 8;
/// A smaller file may be one that people edit, which would change both versions.
const MIN_SHARED_BYTES: u64 = 256 << 10;

pub struct Artifact {
    pub manifest: Manifest,
    form: Form,
    label: String,
}

enum Form {
    Archive(PathBuf),
    Unpacked(Unpacked),
}

struct Unpacked {
    /// The folder that the archive was unpacked in.
    root: PathBuf,
    home: PathBuf,
}

/// A path below `lib`, as it is on a host that keeps 64-bit libraries in `lib64`.
pub fn in_lib64(path: &RelativePath) -> RelativePath {
    let rest = path.strip_prefix(&RelativePath::fixed("lib"));
    rest.map_or_else(|| path.clone(), |rest| RelativePath::fixed("lib64").join(&rest))
}

impl Artifact {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let label = path.display().to_string();
        if fs_err::metadata(path)?.is_dir() {
            let file = find_manifest(&fs_err::canonicalize(path)?, &label)?;
            let manifest = Manifest::parse(&label, fs_err::File::open(&file)?)?;
            let (inside, home) = (manifest.path(), &manifest.identity.home);
            if !file.ends_with(&inside) && !file.ends_with(in_lib64(&inside)) {
                return Err(Error::Moved { artifact: label, home: home.clone() });
            }
            let above = |path: &Path, tail: &RelativePath| {
                path.ancestors().nth(tail.components().count()).unwrap_or(path).to_owned()
            };
            let unpacked = Unpacked {
                root: above(&file, &inside),
                home: above(&file, &RelativePath::fixed(MANIFEST_FILE)),
            };
            return Ok(Self { form: Form::Unpacked(unpacked), manifest, label });
        }
        let found = search(path, &label, |name, content| {
            Path::new(name.as_str())
                .ends_with(MANIFEST_FILE)
                .then(|| Manifest::parse(&label, content))
        })?;
        let manifest = found.ok_or_else(|| Error::NoManifest(label.clone()))??;
        Ok(Self { manifest, form: Form::Archive(path.to_owned()), label })
    }

    /// The copy that [`Artifact::unpack`] wrote in `root`.
    pub fn copy_in(&self, root: &Path) -> Self {
        let home = root.join(&self.manifest.identity.home);
        let form = Form::Unpacked(Unpacked { root: root.to_owned(), home });
        Self { manifest: self.manifest.clone(), form, label: self.label.clone() }
    }

    /// As [`Self::copy_in`], for a copy whose root will be at `place`: the files that name the old
    /// prefix are rewritten first.
    pub fn rewrite_copy(&self, writer: &mut TreeWriter, place: &Path) -> Result<Self, Error> {
        let mut copy = self.copy_in(&writer.folder().root);
        let tied = self.manifest.tied_files().count();
        if tied > 0 {
            copy.manifest = self.manifest.rewrite_for(place, writer)?;
            progress::say(
                "Rewrote",
                format_args!("{} for {}", progress::count(tied, "file"), place.display()),
            );
        }
        Ok(copy)
    }

    pub fn is_unpacked(&self) -> bool {
        matches!(self.form, Form::Unpacked(_))
    }

    /// Where one of its files is, unless it is still in an archive.
    pub fn on_disk(&self, path: &RelativePath) -> Option<PathBuf> {
        match &self.form {
            Form::Archive(_) => None,
            Form::Unpacked(unpacked) => Some(self.locate(unpacked, path)),
        }
    }

    fn locate(&self, unpacked: &Unpacked, path: &RelativePath) -> PathBuf {
        let inside = path.strip_prefix(&self.manifest.identity.home);
        inside.map_or_else(|| unpacked.root.join(path), |inside| unpacked.home.join(inside))
    }

    /// Lists and hashes what is really there, but for the manifest. Of an unpacked artifact, that
    /// is its home and the files that it lists: the rest of the prefix is not its own.
    pub fn contents(&self) -> Result<Tree, Error> {
        let mut tree = match &self.form {
            Form::Archive(path) => {
                scan_archive(path).map_err(|error| damaged(&self.label, &error))?
            }
            Form::Unpacked(unpacked) => self.scan_unpacked(unpacked, &BTreeSet::new())?,
        };
        tree.entries.remove(&self.manifest.path());
        Ok(tree)
    }

    fn scan_unpacked(
        &self,
        unpacked: &Unpacked,
        skipped: &BTreeSet<PathBuf>,
    ) -> Result<Tree, Error> {
        let (root, home) = (&unpacked.root, &self.manifest.identity.home);
        let mut tree = Tree::default();
        for (path, entry) in
            Tree::scan_where(&unpacked.home, |file| !skipped.contains(file))?.entries
        {
            tree.insert(home.join(&path), entry);
        }
        for path in self.manifest.files.keys().filter(|path| path.strip_prefix(home).is_none()) {
            if !skipped.contains(&root.join(path))
                && fs_err::symlink_metadata(root.join(path)).is_ok()
            {
                tree.insert(path.clone(), Entry::read(&root.join(path))?);
            }
        }
        Ok(tree)
    }

    /// Writes out the artifact's files, the manifest too.
    pub fn unpack(&self, writer: &mut TreeWriter) -> Result<(), Error> {
        match &self.form {
            Form::Archive(path) => {
                writer.unpack_tar(decompress(path)?).map_err(|error| match error {
                    store::Error::Io { remedy: Some(_), .. } => error.into(),
                    _ => damaged(&self.label, &error),
                })
            }
            Form::Unpacked(unpacked) => {
                let tree = self.scan_unpacked(unpacked, &BTreeSet::new())?;
                Ok(writer
                    .copy_tree(&tree, |path| fs_err::File::open(self.locate(unpacked, path)))?)
            }
        }
    }

    /// As [`Self::unpack`]. If both are unpacked, each large file that `earlier` has unchanged is
    /// linked from there, so that an upgrade writes only what is new.
    pub fn unpack_beside(
        &self,
        earlier: Option<&Self>,
        writer: &mut TreeWriter,
    ) -> Result<(), Error> {
        let (Form::Unpacked(unpacked), Some(earlier)) = (&self.form, earlier) else {
            return self.unpack(writer);
        };
        let shared =
            self.manifest.files.par_iter().filter_map(|(path, FileRecord { entry, .. })| {
                let file = earlier.on_disk(path).filter(|_| entry.size() >= MIN_SHARED_BYTES)?;
                let found = fs_err::symlink_metadata(&file).ok()?;
                let is_ours = found.uid() == geteuid().as_raw() && found.permissions().readonly();
                let is_listed = earlier.manifest.files.get(path)?.entry == *entry;
                (is_ours && is_listed && Entry::read(&file).ok()? == *entry)
                    .then_some((path, file, entry))
            });
        let mut skipped = BTreeSet::new();
        for (path, file, entry) in shared.collect::<Vec<_>>() {
            writer.add_stored(path, &file, entry)?;
            skipped.insert(self.locate(unpacked, path));
        }
        let rest = self.scan_unpacked(unpacked, &skipped)?;
        Ok(writer.copy_tree(&rest, |path| fs_err::File::open(self.locate(unpacked, path)))?)
    }

    /// Passes each of the regular files in `paths` to `read`.
    pub fn read_files(
        &self,
        paths: &[&RelativePath],
        mut read: impl FnMut(&RelativePath, &mut dyn Read) -> io::Result<()>,
    ) -> Result<(), Error> {
        match &self.form {
            Form::Unpacked(unpacked) => Ok(paths.iter().try_for_each(|path| {
                read(path, &mut fs_err::File::open(self.locate(unpacked, path))?)
            })?),
            Form::Archive(_) if paths.is_empty() => Ok(()),
            Form::Archive(archive) => {
                let wanted: BTreeSet<_> = paths.iter().copied().collect();
                let failure = search(archive, &self.label, |path, content| {
                    wanted.contains(path).then(|| read(path, content).err())?
                })?;
                failure.map_or(Ok(()), |error| Err(error.into()))
            }
        }
    }
}

/// The manifest nearest to `folder`.
fn find_manifest(folder: &Path, label: &str) -> Result<PathBuf, Error> {
    for depth in 0..=MAX_HOME_DEPTH {
        let level =
            walkdir::WalkDir::new(folder).min_depth(depth).max_depth(depth).into_iter().flatten();
        let mut found: Vec<PathBuf> = level
            .map(|home| home.path().join(MANIFEST_FILE))
            .filter(|file| file.is_file())
            .collect();
        found.sort();
        match found.as_slice() {
            [] => {}
            [file] => return Ok(file.clone()),
            _ => {
                return Err(Error::Several {
                    folder: label.to_owned(),
                    homes: crate::recipe::list(
                        found.iter().filter_map(|file| Some(file.parent()?.parent()?.display())),
                    ),
                });
            }
        }
    }
    Err(Error::NoManifest(label.to_owned()))
}
