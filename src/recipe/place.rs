//! Where a recipe's files are: on disk, or inside this program.

use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use super::{Error, shipped};
use crate::store::{self, Digest, Entry, RelativePath, Tree};
use crate::text;

pub const RECIPE_FILE: &str = "recipe.toml";
/// The folder that holds a project's recipes, one folder each.
pub const RECIPES_FOLDER: &str = "recipes";
/// Starts a path that is inside this program, whichever file names it.
pub(super) const SHIPPED: &str = "shipped:";
/// For a script or a patch.
const MAX_TEXT_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Disk(PathBuf),
    /// A path in the shipped `recipes` folder.
    Shipped(PathBuf),
}

impl Place {
    /// Finds a recipe by path or by name. A copy in `./recipes` comes before the shipped one.
    pub fn of_recipe(wanted: &str) -> Result<Self, Error> {
        let path = Path::new(wanted);
        let kinds = [""].iter().chain(&shipped::KINDS);
        let folders = kinds.map(|kind| Path::new(RECIPES_FOLDER).join(kind).join(path));
        let mut on_disk: Vec<_> = folders.map(|folder| folder.join(RECIPE_FILE)).collect();
        on_disk.insert(0, path.join(RECIPE_FILE));
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            on_disk.insert(0, path.to_owned());
        }
        let shipped = Self::shipped_names().find(|name| name.eq_ignore_ascii_case(wanted.trim()));
        (on_disk.into_iter().find(|file| file.is_file()).map(Self::Disk))
            .or_else(|| shipped.map(Self::shipped))
            .ok_or_else(|| {
                let shipped = super::list(Self::shipped_names());
                Error::usage(
                    format!("there is no recipe `{wanted}`"),
                    format!(
                        "give a folder that holds a recipe.toml, or a shipped recipe: {shipped}"
                    ),
                )
            })
    }

    pub fn shipped(name: &str) -> Self {
        Self::Shipped(Path::new(name).join(RECIPE_FILE))
    }

    pub fn shipped_names() -> impl Iterator<Item = &'static str> {
        let names = shipped::paths().filter_map(|path| path.to_str()?.strip_suffix("/recipe.toml"));
        names.collect::<std::collections::BTreeSet<_>>().into_iter()
    }

    /// The place that `path` means when this file names it.
    pub fn beside(&self, path: &str) -> Self {
        if let Some(inside) = shipped_path(path) {
            return Self::Shipped(PathBuf::new()).beside(inside);
        }
        match self {
            Self::Disk(file) => Self::Disk(file.with_file_name("").join(path)),
            Self::Shipped(_) if path.starts_with('/') => Self::Disk(path.into()),
            Self::Shipped(file) => {
                let mut place = file.with_file_name("");
                for component in Path::new(path).components() {
                    match component {
                        Component::ParentDir => drop(place.pop()),
                        Component::Normal(name) => place.push(name),
                        _ => {}
                    }
                }
                Self::Shipped(place)
            }
        }
    }

    /// The same for every path that leads here.
    pub fn real(&self) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(fs_err::canonicalize(path).unwrap_or(path.clone())),
            Self::Shipped(_) => self.clone(),
        }
    }

    pub fn child(&self, path: &RelativePath) -> Self {
        match self {
            Self::Disk(folder) => Self::Disk(folder.join(path)),
            Self::Shipped(folder) => Self::Shipped(folder.join(path)),
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Disk(path) => Box::new(fs_err::File::open(path)?),
            Self::Shipped(path) => {
                Box::new(io::Cursor::new(shipped::read(path).ok_or(io::ErrorKind::NotFound)?))
            }
        })
    }

    pub fn read_text(&self) -> Result<String, Error> {
        read_text(self, MAX_TEXT_BYTES)
    }

    pub fn read_patch(&self) -> Result<String, Error> {
        // A mail may name its author in another encoding.
        let is_spoiled =
            |line: &str| line.starts_with([' ', '+', '-']) && line.contains('\u{fffd}');
        match text::decode_patch(&read(self, MAX_TEXT_BYTES)?) {
            Err(lossy) if lossy.lines().any(is_spoiled) => Err(Error::NotText(self.to_string())),
            Ok(text) | Err(text) => Ok(text),
        }
    }

    pub fn scan(&self) -> Result<Tree, store::Error> {
        match self {
            Self::Disk(path) => Tree::scan(path),
            Self::Shipped(folder) => {
                let mut tree = Tree::default();
                for inside in shipped::paths().filter_map(|path| path.strip_prefix(folder).ok()) {
                    let inside = RelativePath::from_path(inside)?;
                    let (digest, size) = Digest::of_reader(self.child(&inside).open()?)?;
                    tree.insert(inside, Entry::File { digest, size, executable: false });
                }
                if tree.entries.is_empty() {
                    return Err(io::Error::from(io::ErrorKind::NotFound).into());
                }
                Ok(tree)
            }
        }
    }
}

/// What follows `shipped:`.
pub(super) fn shipped_path(path: &str) -> Option<&str> {
    let (start, rest) = path.trim().split_at_checked(SHIPPED.len())?;
    start.eq_ignore_ascii_case(SHIPPED).then_some(rest.trim_start())
}

pub fn read_text(place: &Place, limit: u64) -> Result<String, Error> {
    text::decode(&read(place, limit)?).map_err(|_| Error::NotText(place.to_string()))
}

fn read(place: &Place, limit: u64) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    place.open()?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(Error::TooLarge { file: place.to_string(), limit });
    }
    Ok(bytes)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Shipped(path) => write!(f, "(shipped) {}", path.display()),
        }
    }
}
