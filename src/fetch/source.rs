//! A source with its pins: its key, its packages, and its tree in the store.

use super::archive::{add_whole, top_folder};
use super::{Error, Fetcher, Pin, conda};
use crate::recipe::{Kind, Located, Name, Recipe, Source};
use crate::store::{Digest, Entry, Folder, RelativePath};

/// A recipe's source together with its pins. A `path` source has none.
#[derive(Clone, Copy)]
pub struct PinnedSource<'a> {
    pub recipe: &'a Recipe,
    pub name: &'a Located<Name>,
    pub source: &'a Source,
    pub pins: &'a [Pin],
}

/// One unpacked package, or the copy of a local folder.
pub struct Package<'a> {
    pub pin: Option<&'a Pin>,
    pub folder: Folder,
    /// The part of `folder` that is the package's root.
    pub top: RelativePath,
}

impl Package<'_> {
    /// What the package installs, by path from its root.
    pub fn installed(&self) -> impl Iterator<Item = (RelativePath, &Entry)> {
        let is_conda = self.pin.is_some_and(|pin| pin.kind == Kind::Conda);
        (self.folder.tree.below(&self.top))
            .filter_map(|(path, entry)| Some((path.strip_prefix(&self.top)?, entry)))
            .filter(move |(path, _)| {
                !(is_conda && path.components().next() == Some(conda::INFO_FOLDER))
            })
    }
}

impl PinnedSource<'_> {
    /// Decides the source's tree, and needs no download.
    pub fn key(&self) -> Result<Digest, Error> {
        let packages = match self.source.path() {
            Some(_) => vec![self.recipe.local_tree(self.name)?.1.digest()],
            None if !self.source.unpacks() => self.pins.iter().map(whole_key).collect(),
            None => self.pins.iter().map(Pin::package_key).collect(),
        };
        let patches = self.source.patches.iter().map(|patch| {
            let forms: Vec<&str> = patch.forms().map(|file| self.recipe.text(&file)).collect();
            (forms, patch.optional.is_some(), &patch.fixed_if)
        });
        let patches: Vec<_> = patches.collect();
        let mut key = Digest::of_work("source", &(packages, &self.source.subdir, patches));
        let added: Vec<_> = self.added().collect();
        let layout = (self.source.libraries, self.source.is_cargo_lock());
        if !added.is_empty() || layout != (false, false) {
            key = Digest::of_value("layout", &(key, added, layout));
        }
        let excluded = &self.source.exclude;
        Ok(if excluded.is_empty() { key } else { Digest::of_value("exclude", &(key, excluded)) })
    }

    /// Each path of `add`, and its text.
    pub fn added(&self) -> impl Iterator<Item = (&RelativePath, &str)> {
        self.source.add.iter().map(|(path, file)| (path, self.recipe.text(file)))
    }

    /// Tells whether the tree would hold anything of a folder, given from the packages' root.
    pub(super) fn needs(&self) -> Result<impl Fn(&RelativePath) -> bool + use<>, Error> {
        let cut = self.recipe.cut(self.source)?;
        let subdir = self.source.subdir.clone().unwrap_or_default().value;
        Ok(move |folder: &RelativePath| {
            let any_file = folder.join(&RelativePath::fixed("-"));
            subdir.strip_prefix(folder).is_some() || cut.inside(&any_file).is_some()
        })
    }
}

/// The key of a tree that holds the download as it is.
fn whole_key(pin: &Pin) -> Digest {
    Digest::of_value("whole", &pin.package_key())
}

impl Fetcher<'_> {
    /// The sources' trees. A package that the store lacks is fetched on the spot, so to have many
    /// come side by side, ask `build`.
    pub fn sources(&self, sources: &[PinnedSource<'_>]) -> Result<Vec<Digest>, Error> {
        let assemble = |source| {
            let (writer, skipped) = self.assemble(source)?;
            if source.source.patches.iter().any(|patch| patch.optional.is_some()) {
                self.record_skipped(source, || Ok(skipped))?;
            }
            Ok(writer)
        };
        sources.iter().map(|it| self.store.memoize(it.key()?, || assemble(it))).collect()
    }

    pub fn packages<'a>(&self, source: &PinnedSource<'a>) -> Result<Vec<Package<'a>>, Error> {
        if source.source.path().is_some() {
            let folder = self.store.folder(self.import(source)?)?;
            return Ok(vec![Package { pin: None, folder, top: RelativePath::root() }]);
        }
        if let ([pin], false) = (source.pins, source.source.unpacks()) {
            let tree = self.store.memoize(whole_key(pin), || {
                let mut writer = self.store.writer()?;
                add_whole(&self.download(pin)?, &pin.file, &mut writer)?;
                Ok::<_, Error>(writer)
            })?;
            let folder = self.store.folder(tree)?;
            return Ok(vec![Package { pin: Some(pin), folder, top: RelativePath::root() }]);
        }
        self.place_for_python(
            source.pins.iter().map(|pin| self.package(pin)).collect::<Result<_, _>>()?,
        )
    }

    pub fn package<'a>(&self, pin: &'a Pin) -> Result<Package<'a>, Error> {
        let folder = self.store.folder(self.unpack(pin)?)?;
        let wrapped = matches!(pin.kind, Kind::Sdist | Kind::Crate | Kind::Url);
        Ok(Package {
            pin: Some(pin),
            top: if wrapped { top_folder(&folder) } else { RelativePath::root() },
            folder,
        })
    }

    fn import(&self, source: &PinnedSource<'_>) -> Result<Digest, Error> {
        let (place, tree) = source.recipe.local_tree(source.name)?;
        self.store.memoize(tree.digest(), || {
            let mut writer = self.store.writer()?;
            writer.copy_tree(tree, |path| place.child(path).open())?;
            if writer.folder().tree != *tree {
                let error = source
                    .recipe
                    .error(&source.name.span, format!("{place} changed during the build"));
                return Err(error.with_remedy("build again").into());
            }
            Ok(writer)
        })
    }
}
