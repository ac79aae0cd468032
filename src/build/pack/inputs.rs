//! Lays out an output's files as its recipe says.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::artifact::{Artifact, Manifest};
use crate::build::{Error, Target};
use crate::closure::{Layout, Node, Origin, Placed, Soname};
use crate::recipe::{InputPath, Name, Output, Recipe};
use crate::store::{self, Area, Digest, Entry, Folder, RelativePath, Store};

/// An output, and the trees of the inputs that it names.
pub struct Inputs<'a> {
    pub recipe: &'a Recipe,
    pub output: &'a Output,
    pub folders: BTreeMap<Name, Folder>,
    /// The artifact of each recipe that it is built on: its manifest, and its files.
    pub recipes: BTreeMap<Name, (Manifest, Folder)>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        store: &Store,
        target: &Target<'a>,
        trees: &BTreeMap<Name, Digest>,
    ) -> Result<Self, Error> {
        let folders = trees.iter().map(|(name, tree)| Ok((name.clone(), store.folder(*tree)?)));
        Ok(Self {
            recipe: target.pinned.recipe,
            output: target.definition(),
            folders: folders.collect::<Result<_, Error>>()?,
            recipes: BTreeMap::new(),
        })
    }

    /// `results` has those recipes' artifacts, packed and unpacked, by their keys.
    pub fn with_recipes(
        mut self,
        store: &Store,
        target: &Target<'_>,
        results: &BTreeMap<Digest, Digest>,
    ) -> Result<Self, Error> {
        for (name, nested) in target.nested()? {
            let archive = store.path(Area::Trees, results[&nested.result_key()]);
            let manifest = Artifact::open(&archive.join(nested.file_name()))?.manifest;
            self.recipes
                .insert(name.clone(), (manifest, store.folder(results[&nested.tree_key()])?));
        }
        Ok(self)
    }

    /// A vendor's file stays unedited, also when it comes by way of another recipe's artifact.
    fn is_vendors(&self, input: &Name, path: &RelativePath) -> bool {
        let has_vendor = |from: &InputPath| {
            // Deeper down, one vendor's source protects a recipe's whole output.
            let below = self.recipe.nested[input].recipe.with_nested(&[from.input.clone()].into());
            below.iter().any(|(it, names)| it.sources_among(names).any(|(_, source)| source.vendor))
        };
        let record = self.recipes.get(input).and_then(|(manifest, _)| manifest.files.get(path));
        self.recipe.definition.source.get(input).is_some_and(|source| source.vendor)
            || record.is_some_and(|it| it.taken_from().is_some_and(|from| has_vendor(&from)))
    }

    pub fn layout(&self) -> Result<Layout, Error> {
        let mut layout = Layout::new();
        for (destination, sources) in &self.output.files {
            for from in &sources.0 {
                let found = if destination.takes_matches {
                    self.matches(from, &sources.span)?
                } else {
                    self.at(from, &sources.span)?
                };
                for (below, node) in found {
                    let path = destination.path.join(&below);
                    let is_folder = matches!(node, Node::Directory);
                    let clash = if path.is_root() {
                        !is_folder
                    } else {
                        layout
                            .insert(path.clone(), node)
                            .is_some_and(|other| !(is_folder && matches!(other, Node::Directory)))
                    };
                    if clash {
                        return Err(self
                            .recipe
                            .error(&destination.span, format!("`{path}` is taken already"))
                            .into());
                    }
                }
            }
        }
        Ok(layout)
    }

    /// A file, through any links, or a folder with all below it.
    fn at(
        &self,
        from: &InputPath,
        span: &Range<usize>,
    ) -> Result<Vec<(RelativePath, Node)>, Error> {
        let tree = &self.folders[&from.input].tree;
        let Some((real, entry)) =
            tree.resolve(&from.path).and_then(|real| Some((real.clone(), tree.get(&real)?)))
        else {
            return Err(self.nothing_at(from, span));
        };
        let inside = tree.below(&real).filter_map(|(path, entry)| {
            Some((path.strip_prefix(&real)?, self.node(&from.input, path, entry)))
        });
        Ok(std::iter::once((RelativePath::root(), self.node(&from.input, &real, entry)))
            .chain(inside)
            .collect())
    }

    /// Each match under its own name. Links stay links, so that `libfoo.so*` is stored once.
    fn matches(
        &self,
        from: &InputPath,
        span: &Range<usize>,
    ) -> Result<Vec<(RelativePath, Node)>, Error> {
        let pattern = self.recipe.glob(from.path.as_str(), span)?;
        let tree = &self.folders[&from.input].tree;
        let mut found = Vec::new();
        for (matched, entry) in tree.entries.iter().filter(|(path, _)| pattern.is_match(path)) {
            let with_contents = std::iter::once((matched, entry)).chain(tree.below(matched));
            found.extend(with_contents.filter_map(|(path, entry)| {
                Some((path.strip_prefix(&matched.parent())?, self.node(&from.input, path, entry)))
            }));
        }
        if found.is_empty() { Err(self.nothing_at(from, span)) } else { Ok(found) }
    }

    pub(super) fn nothing_at(&self, from: &InputPath, span: &Range<usize>) -> Error {
        let (nearest, there) = self.folders[&from.input].tree.list_near(&from.path);
        let error =
            self.recipe.error(span, format!("`{}` has nothing at `{}`", from.input, from.path));
        error.with_remedy(format!("`{}:{nearest}` holds: {there}", from.input)).into()
    }

    fn node(&self, input: &Name, path: &RelativePath, entry: &Entry) -> Node {
        match entry {
            Entry::Directory => Node::Directory,
            Entry::Link { target } => Node::Link(target.clone()),
            Entry::File { executable, .. } => Node::File(Placed {
                source: self.folders[input].root.join(path),
                executable: *executable,
                vendor: self.is_vendors(input, path),
                origin: Some(Origin { input: input.to_string(), path: path.clone() }),
            }),
        }
    }

    fn file(&self, input: &Name, path: &RelativePath) -> Option<Placed> {
        let tree = &self.folders[input].tree;
        let real = tree.resolve(path)?;
        match self.node(input, &real, tree.get(&real)?) {
            Node::File(placed) => Some(placed),
            Node::Directory | Node::Link(_) => None,
        }
    }

    /// Every file of that name in the output's search folders.
    pub fn search(&self, name: &Soname) -> Vec<Placed> {
        let Ok(name) = name.as_str().parse::<RelativePath>() else { return Vec::new() };
        self.output
            .search
            .iter()
            .filter_map(|folder| self.file(&folder.input, &folder.path.join(&name)))
            .collect()
    }

    /// Puts beside each library what its source says that it `reads`.
    pub fn add_files_read(&self, layout: &mut Layout) -> Result<(), Error> {
        let (mut read, sources) = (Vec::new(), self.recipe.every_source());
        let readers: BTreeSet<&String> =
            sources.iter().flat_map(|(_, it)| it.reads.keys()).collect();
        for (path, node) in &*layout {
            let Node::File(Placed { origin: Some(origin), .. }) = node else { continue };
            let is_reader = readers.iter().any(|name| *name == path.file_name());
            let Some(input) = origin.input.parse::<Name>().ok().filter(|_| is_reader) else {
                continue;
            };
            let below = self.recipe.with_nested(&[input.clone()].into());
            let sources = below.iter().flat_map(|(recipe, names)| recipe.sources_among(names));
            for pattern in sources.filter_map(|(_, it)| it.reads.get(path.file_name())).flatten() {
                // Another recipe's pattern is written in other files than ours.
                let span = if self.recipes.contains_key(&input) { &(0..0) } else { &pattern.span };
                let beside = format!("./{}/{pattern}", origin.path.parent());
                let from = InputPath {
                    input: input.clone(),
                    path: beside.parse().map_err(store::Error::from)?,
                };
                let found = self.matches(&from, span)?.into_iter();
                read.extend(found.map(|(name, node)| (path.parent().join(&name), node)));
            }
        }
        for (path, node) in read {
            layout.entry(path).or_insert(node);
        }
        Ok(())
    }

    /// The files that are there at run time, but for those that the output ships itself.
    pub fn provided(&self, is_shipped: impl Fn(&RelativePath) -> bool) -> Result<Layout, Error> {
        let mut provided = Layout::new();
        for (destination, from) in &self.output.provided {
            let mut files = vec![(destination.path.clone(), from.path.clone())];
            if destination.takes_matches {
                let pattern = self.recipe.glob(from.path.as_str(), &from.span)?;
                let paths = self.folders[&from.input].tree.entries.keys();
                files = (paths.filter(|path| pattern.is_match(path)))
                    .map(|path| (destination.path.join(&path.base()), path.clone()))
                    .collect();
            }
            let nothing = || self.nothing_at(from, &from.span);
            if files.is_empty() {
                return Err(nothing());
            }
            for (place, path) in files.into_iter().filter(|(place, _)| !is_shipped(place)) {
                provided
                    .insert(place, Node::File(self.file(&from.input, &path).ok_or_else(nothing)?));
            }
        }
        Ok(provided)
    }
}
