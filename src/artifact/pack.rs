//! The closure and archive of a prebuilt tree, with no recipe.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::limits::SizeLimits;
use super::manifest::{Identity, METADATA_FOLDER};
use super::{Audit, Error, Manifest, OldPlaces, Staged};
use crate::closure::{
    self, AbiVersions, HostPolicy, Layout, Node, Origin, Placed, Plugins, Rules, Soname,
};
use crate::recipe::Name;
use crate::store::{self, RelativePath, Scratch, is_executable, link_text};

/// What the host provides unless told otherwise, beside glibc.
pub const USUAL_HOST_LIBRARIES: [&str; 2] = ["libstdc++.so.6", "libgcc_s.so.1"];
/// A fixed name, so that the bytes do not depend on what the folder is called.
pub const UNNAMED: &str = "packed";

/// The device and inode of each file that has several names.
type Twins = BTreeMap<RelativePath, (u64, u64)>;

pub struct Prebuilt {
    pub name: Option<Name>,
    pub version: Option<Name>,
    pub supplier: Option<String>,
    pub root: PathBuf,
    pub search: Vec<PathBuf>,
    pub dlopen: Vec<Soname>,
    pub host: Vec<Soname>,
    /// Those of the usual host libraries that are collected instead.
    pub carry: Vec<Soname>,
    pub plugins: Plugins,
}

/// A prebuilt tree with its libraries collected.
pub struct Collected {
    identity: Identity,
    pub layout: Layout,
    pub rules: Rules,
    edited: BTreeSet<RelativePath>,
    twins: Twins,
    old_places: BTreeMap<String, OldPlaces>,
    search: Vec<PathBuf>,
    scratch: Scratch,
}

impl Prebuilt {
    pub fn collect(&self) -> Result<Collected, Error> {
        let roots = names_of(&self.root)?;
        let (mut layout, twins) = self.list(&roots)?;
        let is_padded = layout.contains_key("conda-meta");
        let own = OldPlaces { roots: texts(&roots), is_padded, ..OldPlaces::default() };
        let mut old_places = BTreeMap::from([("tree".to_owned(), own)]);
        for (number, folder) in (1..).zip(&self.search) {
            fs_err::read_dir(folder)?;
            // A library in PREFIX/lib may look for its data in PREFIX.
            let mut prefixes = names_of(folder)?;
            prefixes.retain_mut(|it| {
                (it.ends_with("lib") || it.ends_with("lib64"))
                    && it.pop()
                    && it != Path::new("/usr")
            });
            let old = OldPlaces { others: texts(&prefixes), ..OldPlaces::default() };
            old_places.insert(format!("search-{number}"), old);
        }
        let usual = USUAL_HOST_LIBRARIES.into_iter().filter_map(|name| name.parse().ok());
        let rules = Rules {
            libdir: RelativePath::fixed("lib"),
            dlopen: BTreeMap::new(),
            optional_callers: BTreeSet::new(),
            dlopen_anywhere: self.dlopen.clone(),
            provided: Layout::new(),
            library_path: Vec::new(),
            host: HostPolicy {
                libraries: usual
                    .filter(|name| !self.carry.contains(name))
                    .chain(self.host.clone())
                    .collect(),
                ceiling: AbiVersions::default(),
                // A toolkit's stub stands in for a driver that this machine lacks.
                reference: [closure::system_library_folders(), self.search.clone()].concat(),
            },
            trust_absent_host: true,
            plugins: self.plugins.clone(),
        };
        let search = |name: &Soname| find(&self.search, name);
        let scratch = Scratch::temporary()?;
        let edited = closure::collect(&mut layout, &rules, &search, scratch.path())?;
        let identity = Identity {
            name: self.name.as_ref().map_or(UNNAMED, Name::as_str).to_owned(),
            version: self.version.as_ref().map(Name::to_string),
            supplier: self.supplier.clone(),
            ..Identity::default()
        };
        Ok(Collected {
            identity,
            layout,
            rules,
            edited,
            twins,
            old_places,
            search: self.search.clone(),
            scratch,
        })
    }

    /// The metadata of an earlier packing is left out, since it is written afresh.
    fn list(&self, roots: &[PathBuf]) -> Result<(Layout, Twins), Error> {
        fs_err::read_dir(&self.root)?;
        let (mut layout, mut twins, mut limits) =
            (Layout::new(), Twins::new(), SizeLimits::default());
        let walk = walkdir::WalkDir::new(&self.root).min_depth(1).into_iter();
        for found in walk.filter_entry(|found| found.relative_path() != Path::new(METADATA_FOLDER))
        {
            let found = found.map_err(store::Error::from)?;
            let path =
                RelativePath::from_path(found.relative_path()).map_err(store::Error::from)?;
            let node = match found.file_type() {
                kind if kind.is_dir() => Node::Directory,
                kind if kind.is_symlink() => {
                    Node::Link(movable(&fs_err::read_link(found.path())?, &path, roots)?)
                }
                kind if kind.is_file() => {
                    let file = fs_err::metadata(found.path())?;
                    twins.extend(
                        (file.nlink() > 1).then(|| (path.clone(), (file.dev(), file.ino()))),
                    );
                    Node::File(placed(found.into_path(), "tree".to_owned(), path.clone())?)
                }
                _ => {
                    return Err(
                        store::Error::SpecialFile(found.path().display().to_string()).into()
                    );
                }
            };
            limits.count(&path, &node)?;
            layout.insert(path, node);
        }
        Ok((layout, twins))
    }
}

/// Each file of that name in `folders`.
fn find(folders: &[PathBuf], name: &Soname) -> Vec<Placed> {
    // The origin names the folder by its number, since its path differs between machines.
    let found = (1..).zip(folders).filter_map(|(number, folder)| {
        let file = fs_err::canonicalize(folder.join(name.as_str())).ok();
        let (input, path) = (format!("search-{number}"), name.inside(&RelativePath::root()));
        placed(file.filter(|file| file.is_file())?, input, path).ok()
    });
    found.collect()
}

/// A folder's absolute path as it was given, and free of links.
fn names_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names =
        vec![std::path::absolute(folder)?.components().collect(), fs_err::canonicalize(folder)?];
    names.dedup();
    Ok(names)
}

fn texts(folders: &[PathBuf]) -> Vec<String> {
    folders
        .iter()
        .filter(|folder| folder.parent().is_some())
        .map(|folder| folder.display().to_string())
        .collect()
}

/// The target of a link at `path`, made relative if it names the tree by one of `roots`.
fn movable(target: &Path, path: &RelativePath, roots: &[PathBuf]) -> Result<String, store::Error> {
    let inside =
        roots.iter().find_map(|root| RelativePath::from_path(target.strip_prefix(root).ok()?).ok());
    Ok(match inside {
        Some(inside) if inside == path.parent() => ".".to_owned(),
        Some(inside) => inside.relative_to(&path.parent()),
        None => link_text(target)?,
    })
}

fn placed(source: PathBuf, input: String, path: RelativePath) -> io::Result<Placed> {
    let executable = is_executable(fs_err::metadata(&source)?.permissions().mode());
    Ok(Placed { source, executable, vendor: false, origin: Some(Origin { input, path }) })
}

impl Collected {
    pub fn write(
        self,
        mut audit: Audit,
        archive: impl Write,
        workers: usize,
    ) -> Result<Manifest, Error> {
        let Self { identity, layout, rules, edited, twins, old_places, search, scratch } = self;
        audit.inputs = old_places;
        let staged = Staged {
            identity,
            layout,
            rules: &rules,
            search: &|name| find(&search, name),
            edited,
            twins,
            audit: &audit,
            packages: Vec::new(),
            owners: BTreeMap::new(),
            scratch: scratch.path(),
        };
        staged.write(archive, workers)
    }
}
