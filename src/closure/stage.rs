//! The tree as it will be at run time: the layout over the provided files, with its ELF files open.

use std::collections::{HashMap, HashSet};
use std::fmt;

use super::elf::{Damage, Elf, Linkage, Symbols, Unusable};
use super::{Error, Layout, Node, Placed};
use crate::store::{Found, RelativePath, follow_links};

/// An index into [`Staged::objects`].
pub type ObjectId = usize;

/// A program or library of this machine.
pub struct Object {
    pub path: RelativePath,
    pub placed: Placed,
    pub provided: bool,
    pub elf: Elf,
    /// The file's own, until relocation plans a change.
    pub linkage: Linkage,
}

impl Object {
    pub fn is_editable(&self) -> bool {
        !self.placed.vendor && !self.provided
    }

    pub fn symbols(&self) -> Result<Symbols<'_>, Error> {
        Symbols::read(&self.elf).map_err(|damage| malformed(self, damage))
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(&self.path, &self.placed))
    }
}

fn describe(path: &RelativePath, placed: &Placed) -> String {
    format!("`{path}` (from {placed})")
}

pub fn malformed(file: impl fmt::Display, Damage(reason): Damage) -> Error {
    Error::Malformed { file: file.to_string(), reason }
}

pub enum Item {
    Directory,
    Link(String),
    Object(ObjectId),
    Data(Unusable),
}

#[derive(Default)]
pub struct Staged {
    items: HashMap<RelativePath, Item>,
    /// The paths of the files and links of each name, in the order they were added.
    by_name: HashMap<String, Vec<RelativePath>>,
    by_soname: HashMap<String, ObjectId>,
    pub objects: Vec<Object>,
}

impl Staged {
    pub fn new(layout: &Layout, provided: &Layout) -> Result<Self, Error> {
        let mut stage = Self::default();
        stage.items.insert(RelativePath::root(), Item::Directory);
        for (path, node) in layout {
            stage.add(path, node, false)?;
        }
        for (path, node) in provided.iter().filter(|(path, _)| !layout.contains_key(*path)) {
            stage.add(path, node, true)?;
        }
        Ok(stage)
    }

    pub fn add(&mut self, path: &RelativePath, node: &Node, provided: bool) -> Result<(), Error> {
        let item = match node {
            Node::Directory => Item::Directory,
            Node::Link(target) => Item::Link(target.clone()),
            Node::File(placed) => match Elf::open(&placed.source)? {
                Ok(elf) => {
                    let (id, linkage) = (self.objects.len(), elf.linkage.clone());
                    if let Some(soname) = &elf.soname {
                        self.by_soname.entry(soname.clone()).or_insert(id);
                    }
                    let (path, placed) = (path.clone(), placed.clone());
                    self.objects.push(Object { path, placed, provided, elf, linkage });
                    Item::Object(id)
                }
                Err(Unusable::Damaged(damage)) => {
                    return Err(malformed(describe(path, placed), damage));
                }
                Err(unusable) => Item::Data(unusable),
            },
        };
        if matches!(item, Item::Object(_) | Item::Link(_)) {
            self.by_name.entry(path.file_name().to_owned()).or_default().push(path.clone());
        }
        self.items.insert(path.clone(), item);
        let mut folder = path.parent();
        while !self.items.contains_key(&folder) {
            self.items.insert(folder.clone(), Item::Directory);
            folder = folder.parent();
        }
        Ok(())
    }

    /// What keeps a new file from `path`: anything there, or anything but a folder above it.
    pub fn obstacle(&self, path: &RelativePath) -> Option<RelativePath> {
        let mut nearest = path.clone();
        while !self.items.contains_key(&nearest) {
            nearest = nearest.parent();
        }
        (nearest == *path || !matches!(self.items[&nearest], Item::Directory)).then_some(nearest)
    }

    /// Where `way` leads from `folder`, if every name on the way exists.
    pub fn follow(&self, folder: &RelativePath, way: &str) -> Option<(RelativePath, &Item)> {
        let reached = follow_links(folder, way, |place| {
            self.items.get(place).map(|item| match item {
                Item::Directory => Found::Folder,
                Item::Link(target) => Found::Link(target),
                Item::Object(_) | Item::Data(_) => Found::File,
            })
        })?;
        self.items.get(&reached).map(|item| (reached, item))
    }

    /// The path, free of links, of the folder that `way` leads to.
    pub fn folder(&self, from: &RelativePath, way: &str) -> Option<RelativePath> {
        let (path, item) = self.follow(from, way)?;
        matches!(item, Item::Directory).then_some(path)
    }

    /// Every path with this file name that leads to a library.
    pub fn libraries_named(&self, name: &str) -> impl Iterator<Item = (&RelativePath, ObjectId)> {
        self.by_name.get(name).into_iter().flatten().filter_map(move |path| {
            match self.follow(&path.parent(), name)? {
                (_, &Item::Object(id)) if self.objects[id].elf.is_library() => Some((path, id)),
                _ => None,
            }
        })
    }

    /// The first object that has this soname.
    pub fn with_soname(&self, soname: &str) -> Option<ObjectId> {
        self.by_soname.get(soname).copied()
    }

    /// The libraries that any file names in its own strings.
    pub fn named_libraries(&self) -> HashSet<&str> {
        let named = self.objects.iter().flat_map(|object| object.elf.named_libraries());
        named.map(|(name, _)| name).collect()
    }

    pub fn shipped(&self) -> impl Iterator<Item = (ObjectId, &Object)> {
        self.objects.iter().enumerate().filter(|(_, object)| !object.provided)
    }
}

/// The way from a file's folder that a run path entry or needed name spells, if it starts there.
pub fn from_origin(entry: &str) -> Option<&str> {
    let rest = entry.strip_prefix("$ORIGIN").or_else(|| entry.strip_prefix("${ORIGIN}"))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}
