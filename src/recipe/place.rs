//! Where a recipe's files are: on disk, or inside this program.

use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use include_dir::{Dir, DirEntry, include_dir};

use super::Error;
use crate::store::{self, Digest, Entry, RelativePath, Tree};
use crate::text;

static SHIPPED: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/recipes");

pub const RECIPE_FILE: &str = "recipe.toml";
/// The folder that holds a project's recipes, one folder each.
pub const RECIPES_FOLDER: &str = "recipes";
/// For a script or a patch.
const MAX_TEXT_BYTES: u64 = 4 << 20;

/// The deepest shipped folder above `path`, since `Dir` searches through all that it holds.
fn shipped_above(path: &Path) -> &'static Dir<'static> {
    let holds = |inner: &&Dir<'_>| path.parent().is_some_and(|it| it.starts_with(inner.path()));
    let folders = std::iter::successors(Some(&SHIPPED), |folder| folder.dirs().find(holds));
    folders.last().unwrap_or(&SHIPPED)
}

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
        let mut on_disk =
            vec![path.join(RECIPE_FILE), Path::new(RECIPES_FOLDER).join(path).join(RECIPE_FILE)];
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
        let recipes =
            SHIPPED.dirs().filter(|folder| folder.contains(folder.path().join(RECIPE_FILE)));
        recipes.filter_map(|folder| folder.path().to_str())
    }

    /// The place that `path` means when this file names it.
    pub fn beside(&self, path: &str) -> Self {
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
            Self::Shipped(path) => Box::new(
                shipped_above(path).get_file(path).ok_or(io::ErrorKind::NotFound)?.contents(),
            ),
        })
    }

    pub fn read_text(&self) -> Result<String, Error> {
        read_text(self, MAX_TEXT_BYTES)
    }

    pub fn read_patch(&self) -> Result<String, Error> {
        text::decode_patch(&read(self, MAX_TEXT_BYTES)?)
            .map_err(|_| Error::NotText(self.to_string()))
    }

    /// Lists a folder, leaving out git's own files, which differ between checkouts.
    pub fn scan(&self) -> Result<Tree, store::Error> {
        match self {
            Self::Disk(path) => Tree::scan_where(path, |found| !found.ends_with(".git")),
            Self::Shipped(path) => {
                let mut tree = Tree::default();
                let mut folders = vec![
                    shipped_above(path)
                        .get_dir(path)
                        .or(path.as_os_str().is_empty().then_some(&SHIPPED))
                        .ok_or(io::Error::from(io::ErrorKind::NotFound))?,
                ];
                while let Some(folder) = folders.pop() {
                    for found in folder.entries() {
                        match found {
                            DirEntry::Dir(inner) => folders.push(inner),
                            DirEntry::File(file) => {
                                let inside = file.path().strip_prefix(path).unwrap_or(file.path());
                                let (digest, size) = Digest::of_reader(file.contents())?;
                                tree.insert(
                                    RelativePath::from_path(inside)?,
                                    Entry::File { digest, size, executable: false },
                                );
                            }
                        }
                    }
                }
                Ok(tree)
            }
        }
    }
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
