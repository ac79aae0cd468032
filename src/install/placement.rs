//! Where an artifact's files go in a prefix.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::artifact::Manifest;
use crate::store::{Entry, RelativePath, Tree};

pub struct Placement {
    /// The folder of the prefix that is switched as a whole.
    pub home: RelativePath,
    /// The folder of the artifact that becomes `home`.
    pub source: RelativePath,
    /// What `home` holds, but for the manifest.
    pub inside: Tree,
    /// The files and links elsewhere in the prefix.
    pub beside: BTreeMap<RelativePath, Entry>,
}

const IN_USE: &str = "current";

impl Placement {
    /// Where the artifact's root comes to lie, free of links.
    pub fn root_in(
        prefix: &Path,
        manifest: &Manifest,
        records: &RelativePath,
    ) -> io::Result<PathBuf> {
        let prefix = fs_err::canonicalize(prefix)?;
        Ok(if manifest.identity.home.is_root() {
            prefix.join(records).join(IN_USE)
        } else {
            prefix
        })
    }

    /// An artifact that owns no folder of a prefix stays whole in `records`, where it can be
    /// switched in one step, and only its programs are linked from `bin`.
    pub fn of(manifest: &Manifest, records: &RelativePath) -> Self {
        let source = manifest.identity.home.clone();
        let (mut inside, mut beside) = (Tree::default(), BTreeMap::new());
        for (path, entry) in manifest.tree().entries {
            match path.strip_prefix(&source) {
                Some(rest) if rest.is_root() => {}
                Some(rest) => inside.insert(rest, entry),
                None if entry == Entry::Directory => {}
                None => drop(beside.insert(path, entry)),
            }
        }
        if !source.is_root() {
            return Self { home: source.clone(), source, inside, beside };
        }
        let (home, bin) = (records.join(&RelativePath::fixed(IN_USE)), RelativePath::fixed("bin"));
        for (path, _) in inside.below(&bin).filter(|(path, entry)| {
            let is_program =
                matches!(entry, Entry::File { executable: true, .. } | Entry::Link { .. });
            is_program && path.parent() == bin
        }) {
            beside.insert(path.clone(), Entry::Link { target: home.join(path).relative_to(&bin) });
        }
        Self { home, source, inside, beside }
    }
}
