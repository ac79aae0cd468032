//! Finds the store's entries whose bytes are not what their names say, and removes them.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use super::{Area, Digest, Entry, Error, RelativePath, Root, Store, name_of, read_digest};

#[derive(Serialize)]
pub struct Damage {
    pub path: PathBuf,
    pub fault: String,
}

/// What each inode was found to hold, since trees share most of their files.
type Hashed = HashMap<u64, Entry>;

impl Store {
    /// How many entries were checked, and the damaged ones. What a killed process leaves, such as
    /// a listing without its tree, is never used and so is no damage.
    pub fn verify(&self) -> Result<(usize, Vec<Damage>), Error> {
        let mut hashed = Hashed::new();
        let (mut checked, mut damaged) = (0, Vec::new());
        for area in [Area::Trees, Area::Downloads, Area::Results, Area::Roots] {
            for path in self.entries(area)? {
                let Some(name) = name_of(&path).filter(|_| path.extension().is_none()) else {
                    continue;
                };
                let fault = match area {
                    Area::Trees => self.check_tree(name, &mut hashed),
                    Area::Downloads => check_download(&path, name),
                    Area::Results => {
                        Ok(read_digest(&path).is_none().then(|| UNREADABLE.to_owned()))
                    }
                    _ => Ok(Root::read(&path).is_err().then(|| UNREADABLE.to_owned())),
                };
                checked += 1;
                // A running build may have just replaced a root.
                if let Some(fault) = fault.unwrap_or_else(|error| Some(error.to_string()))
                    && path.symlink_metadata().is_ok()
                {
                    damaged.push(Damage { path, fault });
                }
            }
        }
        Ok((checked, damaged))
    }

    /// The next build fetches or builds again whatever it needs of these.
    pub fn remove_damaged(&self, damaged: &[Damage]) -> Result<(), Error> {
        if !damaged.is_empty() {
            self.take_over()?;
        }
        Ok(damaged.iter().try_for_each(|damage| self.discard(&damage.path))?)
    }

    fn check_tree(&self, name: Digest, hashed: &mut Hashed) -> Result<Option<String>, Error> {
        let Some(folder) = self.folder(name).ok().filter(|folder| folder.tree.digest() == name)
        else {
            return Ok(Some("its listing is missing or damaged".to_owned()));
        };
        let mut found = HashMap::new();
        for file in walkdir::WalkDir::new(&folder.root).min_depth(1) {
            let file = file?;
            let inode = fs_err::symlink_metadata(file.path())?.ino();
            found.insert(RelativePath::from_path(file.relative_path())?, inode);
        }
        if let Some(extra) = found.keys().filter(|path| folder.tree.get(path).is_none()).min() {
            return Ok(Some(format!("`{extra}` does not belong in it")));
        }
        let fresh: Vec<(u64, Entry)> = (found.par_iter())
            .filter(|(_, inode)| !hashed.contains_key(inode))
            .map(|(path, inode)| Ok((*inode, Entry::read(&folder.root.join(path))?)))
            .collect::<Result<_, Error>>()?;
        hashed.extend(fresh);
        Ok(folder.tree.entries.iter().find_map(|(path, entry)| match found.get(path) {
            None => Some(format!("`{path}` is missing")),
            Some(inode) => (hashed[inode] != *entry).then(|| format!("`{path}` has changed")),
        }))
    }
}

const UNREADABLE: &str = "the record is unreadable";

fn check_download(path: &Path, name: Digest) -> Result<Option<String>, Error> {
    let expected = read_digest(&path.with_extension("digest")).unwrap_or(name);
    let (found, _) = Digest::of_file(path)?;
    Ok((found != expected).then(|| format!("the download has changed: it hashes to {found}")))
}
