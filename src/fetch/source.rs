//! Makes a source's tree from its packages: side by side, cut to `subdir`, then patched.

use std::collections::{BTreeMap, BTreeSet};

use super::archive::{add_whole, top_folder};
use super::{Error, Fetcher, Pin, conda};
use crate::progress;
use crate::recipe::{Kind, Located, Name, Recipe, Source, list};
use crate::store::{Digest, Entry, Folder, RelativePath, TreeWriter};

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
        let key = Digest::of_work("source", &(packages, &self.source.subdir, patches));
        let excluded = &self.source.exclude;
        Ok(if excluded.is_empty() { key } else { Digest::of_value("exclude", &(key, excluded)) })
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

    /// Also gives the number of each optional patch that was left out.
    pub(super) fn assemble(
        &self,
        pinned: &PinnedSource<'_>,
    ) -> Result<(TreeWriter, Vec<usize>), Error> {
        let PinnedSource { recipe, name, source, .. } = *pinned;
        let subdir = source.subdir.clone().unwrap_or_default();
        let packages = self.packages(pinned)?;
        let cut = recipe.cut(source)?;
        let mut writer = self.store.writer()?;
        let mut owners: BTreeMap<RelativePath, (&Entry, Option<&Pin>)> = BTreeMap::new();
        // Links go first, so that a package that writes through another's link finds it there.
        for links in [true, false] {
            for package in &packages {
                for (path, entry) in package
                    .installed()
                    .filter(|(_, entry)| matches!(entry, Entry::Link { .. }) == links)
                {
                    let Some(inside) = cut.inside(&path) else { continue };
                    if *entry != Entry::Directory
                        && let Some((other, Some(first))) =
                            owners.insert(inside.clone(), (entry, package.pin))
                        && let Some(second) = package.pin.filter(|_| other != entry)
                    {
                        report_clash(pinned, &inside, first, second)?;
                    }
                    writer.add_stored(
                        &inside,
                        &package.folder.root.join(package.top.join(&path)),
                        entry,
                    )?;
                }
            }
        }
        if source.subdir.is_some() && writer.folder().tree.entries.is_empty() {
            let span = if recipe.replaced.contains(name) { &name.span } else { &subdir.span };
            return Err(recipe
                .error(span, format!("source `{name}` has nothing in `{subdir}`"))
                .with_remedy(folders_near(&packages, &subdir))
                .into());
        }
        let mut skipped = Vec::new();
        for (number, patch) in source.patches.iter().enumerate() {
            skipped.extend((!pinned.apply(patch, &mut writer)?).then_some(number));
        }
        pinned.require_whole(&packages, writer.folder())?;
        report_scripts(pinned, writer.folder());
        Ok((writer, skipped))
    }
}

/// Lists the folders in the deepest part of `wanted` that has any.
fn folders_near(packages: &[Package<'_>], wanted: &RelativePath) -> String {
    const SHOWN: usize = 40;
    let folders = packages.iter().flat_map(Package::installed);
    let folders = folders.filter(|(path, entry)| **entry == Entry::Directory && !path.is_root());
    let near: BTreeSet<RelativePath> = (folders.map(|(path, _)| path))
        .filter(|path| wanted.parent().strip_prefix(&path.parent()).is_some())
        .collect();
    let depth = |path: &RelativePath| path.components().count();
    let deepest = near.iter().map(depth).max();
    let near: Vec<_> = near.iter().filter(|path| Some(depth(path)) == deepest).collect();
    let more = if near.len() > SHOWN { ", and more" } else { "" };
    format!("its folders there are: {}{more}", list(near.iter().take(SHOWN)))
}

/// Says what conda would have done to the tree, and is not done.
fn report_scripts(pinned: &PinnedSource<'_>, tree: &Folder) {
    for pin in pinned.pins {
        let script = format!("bin/.{}-post-link.sh", pin.name);
        if pin.kind == Kind::Conda && tree.tree.entries.contains_key(script.as_str()) {
            progress::say(
                "Skipping",
                format_args!("{script}: no package's script is run, but a step can run it"),
            );
        }
    }
}

/// A solver vouches for conda and Debian packages that overlap. Nothing does for wheels.
fn report_clash(
    pinned: &PinnedSource<'_>,
    path: &RelativePath,
    first: &Pin,
    second: &Pin,
) -> Result<(), Error> {
    let message =
        format!("{} and {} hold different files at `{path}`", first.label(), second.label());
    if first.kind == Kind::Wheel {
        return Err(pinned
            .recipe
            .error(&pinned.name.span, message)
            .with_remedy("take them from one release, or put them in two sources")
            .into());
    }
    progress::warn(format_args!("{message}; the second is used"));
    Ok(())
}
