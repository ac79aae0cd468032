//! What `subdir` and `exclude` leave of a source, and the licence texts that come with that.

use std::path::Path;

use globset::GlobMatcher;

use super::{Error, Kind, Located, Recipe, Source};
use crate::store::{Entry, RelativePath, Tree};

const TEXT_NAMES: [&str; 6] =
    ["license", "licence", "copying", "copyright", "notice", "third-party-programs"];
const TEXT_FOLDERS: [&str; 2] = ["licenses", "licensing"];
/// What may follow a name outside `subdir`, where `license.key` is not ours to take.
const PLAIN_ENDINGS: [&str; 8] = ["", ".md", ".rst", ".txt", ".lesser", "-apache", "-bsd", "-mit"];

/// Its paths start at a package's root.
pub struct Cut {
    subdir: RelativePath,
    excluded: Vec<GlobMatcher>,
    pub license_files: Vec<(Located<String>, GlobMatcher)>,
}

impl Recipe {
    pub fn cut(&self, source: &Source) -> Result<Cut, Error> {
        let glob = |pattern: &Located<String>| self.glob(pattern, &pattern.span);
        // As people write them in a `.gitignore`. One that matched nothing would ship a secret.
        let excluded = source.exclude.iter().map(|pattern| {
            self.glob(pattern.trim().trim_start_matches("./").trim_matches('/'), &pattern.span)
        });
        let named =
            source.license_files.iter().map(|pattern| Ok((pattern.clone(), glob(pattern)?)));
        Ok(Cut {
            subdir: source.subdir.clone().unwrap_or_default().value,
            excluded: excluded.collect::<Result<_, _>>()?,
            license_files: named.collect::<Result<_, Error>>()?,
        })
    }
}

impl Cut {
    /// Its place in the source, unless it is left out.
    pub fn inside(&self, path: &RelativePath) -> Option<RelativePath> {
        path.strip_prefix(&self.subdir).filter(|inside| {
            let mut above = Path::new(inside.as_str()).ancestors();
            !above.any(|folder| self.excluded.iter().any(|pattern| pattern.is_match(folder)))
        })
    }

    /// In source code, the texts that count are those from its `root` down to `subdir`. In one of a
    /// set of packages, they may be anywhere.
    pub fn is_license(&self, path: &RelativePath, kind: Option<Kind>, root: &RelativePath) -> bool {
        let is_outside = path.strip_prefix(&self.subdir).is_none();
        if !is_outside && self.inside(path).is_none() {
            return false;
        }
        if !self.license_files.is_empty() {
            return self.license_files.iter().any(|(_, pattern)| pattern.is_match(path));
        }
        let name = path.file_name().to_ascii_lowercase();
        let ending = TEXT_NAMES.iter().find_map(|start| name.strip_prefix(start));
        if kind.is_some_and(Kind::is_package_set) {
            return ending.is_some()
                || path.parent().components().any(|it| TEXT_FOLDERS.contains(&it));
        }
        let used = if self.subdir.strip_prefix(root).is_some() { &self.subdir } else { root };
        used.strip_prefix(&path.parent()).is_some()
            && ending.is_some_and(|ending| !is_outside || PLAIN_ENDINGS.contains(&ending))
    }

    /// A local folder's listing, less all that no build reads.
    pub(super) fn apply(&self, whole: &Tree) -> Tree {
        let mut kept = Tree::default();
        for (path, entry) in &whole.entries {
            // Where `subdir` is mistyped, the error lists the folders that there are.
            let is_listed = *entry == Entry::Directory && whole.get(&self.subdir).is_none();
            let is_text =
                || *entry != Entry::Directory && self.is_license(path, None, &RelativePath::root());
            if self.inside(path).is_some() || is_listed || is_text() {
                kept.insert(path.clone(), entry.clone());
            }
        }
        kept
    }
}
