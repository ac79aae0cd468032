//! The closure and archive of a prebuilt tree, with no recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::manifest::{Identity, METADATA_FOLDER, Manifest};
use super::room::Room;
use super::{Error, Staged};
use crate::closure::{self, Floor, HostPolicy, Layout, Node, Placed, Rules, Soname};
use crate::recipe::Name;
use crate::store::{self, RelativePath, Scratch, is_executable, link_text};

/// What the host provides unless told otherwise, beside glibc.
const USUAL_HOST_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgcc_s.so.1"];
/// A fixed name, so that the bytes do not depend on what the folder is called.
pub const UNNAMED: &str = "packed";

pub struct Prebuilt {
    pub name: Option<Name>,
    pub version: Option<Name>,
    pub root: PathBuf,
    pub search: Vec<PathBuf>,
    pub dlopen: Vec<Soname>,
    pub host: Vec<Soname>,
}

/// A prebuilt tree with its libraries collected.
pub struct Collected {
    identity: Identity,
    pub layout: Layout,
    pub rules: Rules,
    edited: BTreeSet<RelativePath>,
    scratch: Scratch,
}

impl Prebuilt {
    pub fn collect(&self) -> Result<Collected, Error> {
        let mut layout = self.list()?;
        for folder in &self.search {
            fs_err::read_dir(folder)?;
        }
        let usual = USUAL_HOST_LIBRARIES.into_iter().filter_map(|name| name.parse().ok());
        let rules = Rules {
            libdir: RelativePath::fixed("lib"),
            dlopen: BTreeMap::new(),
            dlopen_anywhere: self.dlopen.clone(),
            provided: Layout::new(),
            library_path: Vec::new(),
            host: HostPolicy {
                libraries: usual.chain(self.host.clone()).collect(),
                ceiling: Floor::default(),
                reference: closure::system_library_folders(),
            },
        };
        let search = |name: &Soname| -> Vec<Placed> {
            let found = self
                .search
                .iter()
                .map(|folder| folder.join(name.as_str()))
                .filter(|file| file.is_file());
            // The origin names the folder by its number, since its path differs between machines.
            found
                .filter_map(|file| {
                    placed(
                        fs_err::canonicalize(&file).ok()?,
                        format!("search-{}:{name}", self.position(&file)),
                    )
                    .ok()
                })
                .collect()
        };
        let scratch = Scratch::temporary()?;
        let edited = closure::collect(&mut layout, &rules, &search, scratch.path())?;
        let identity = Identity {
            name: self.name.as_ref().map_or(UNNAMED, Name::as_str).to_owned(),
            version: self.version.as_ref().map(Name::to_string),
            ..Identity::default()
        };
        Ok(Collected { identity, layout, rules, edited, scratch })
    }

    fn position(&self, file: &Path) -> usize {
        self.search.iter().take_while(|folder| file.parent() != Some(folder)).count() + 1
    }

    /// The metadata of an earlier packing is left out, since it is written afresh.
    fn list(&self) -> Result<Layout, Error> {
        fs_err::read_dir(&self.root)?;
        let (mut layout, mut room) = (Layout::new(), Room::default());
        let walk = walkdir::WalkDir::new(&self.root).min_depth(1).into_iter();
        for found in walk.filter_entry(|found| found.relative_path() != Path::new(METADATA_FOLDER))
        {
            let found = found.map_err(store::Error::from)?;
            let path =
                RelativePath::from_path(found.relative_path()).map_err(store::Error::from)?;
            let node = match found.file_type() {
                kind if kind.is_dir() => Node::Directory,
                kind if kind.is_symlink() => Node::Link(
                    link_text(&fs_err::read_link(found.path())?).map_err(store::Error::from)?,
                ),
                kind if kind.is_file() => {
                    Node::File(placed(found.into_path(), format!("tree:{path}"))?)
                }
                _ => {
                    return Err(
                        store::Error::SpecialFile(found.path().display().to_string()).into()
                    );
                }
            };
            room.take(&path, &node)?;
            layout.insert(path, node);
        }
        Ok(layout)
    }
}

fn placed(source: PathBuf, origin: String) -> io::Result<Placed> {
    let executable = is_executable(fs_err::metadata(&source)?.permissions().mode());
    Ok(Placed { source, executable, vendor: false, origin })
}

impl Collected {
    pub fn write(self, archive: impl Write, workers: usize) -> Result<Manifest, Error> {
        let Self { identity, layout, rules, edited, scratch } = self;
        let staged = Staged {
            identity,
            layout,
            rules: &rules,
            edited,
            packages: Vec::new(),
            owners: BTreeMap::new(),
            scratch: scratch.path(),
        };
        staged.write(archive, workers)
    }
}
