//! Makes a source's tree from its packages: side by side, cut to `subdir`, added to, then patched.

use std::collections::{BTreeMap, BTreeSet};

use super::{Error, Fetcher, Package, Pin, PinnedSource, crates};
use crate::progress;
use crate::recipe::{Kind, list};
use crate::store::{Entry, Folder, RelativePath, TreeWriter};

impl Fetcher<'_> {
    /// Also gives the number of each optional patch that was left out.
    pub(super) fn assemble(
        &self,
        pinned: &PinnedSource<'_>,
    ) -> Result<(TreeWriter, Vec<usize>), Error> {
        let PinnedSource { recipe, name, source, .. } = *pinned;
        let subdir = source.subdir.clone().unwrap_or_default();
        let packages = self.packages(pinned)?;
        let mut writer = self.store.writer()?;
        if source.is_cargo_lock() {
            crates::vendor(&packages, &mut writer)?;
        } else {
            lay_side_by_side(pinned, &packages, &mut writer)?;
        }
        if source.subdir.is_some() && writer.folder().tree.entries.is_empty() {
            let span = if recipe.replaced.contains(name) { &name.span } else { &subdir.span };
            return Err(recipe
                .error(span, format!("source `{name}` has nothing in `{subdir}`"))
                .with_remedy(folders_near(&packages, &subdir))
                .into());
        }
        for (path, text) in pinned.added() {
            writer.add_bytes(path, text.as_bytes(), false)?;
        }
        if source.libraries {
            add_linker_names(&mut writer)?;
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

fn lay_side_by_side(
    pinned: &PinnedSource<'_>,
    packages: &[Package<'_>],
    writer: &mut TreeWriter,
) -> Result<(), Error> {
    let cut = pinned.recipe.cut(pinned.source)?;
    let mut owners: BTreeMap<RelativePath, (&Entry, Option<&Pin>)> = BTreeMap::new();
    // Links go first, so that a package that writes through another's link finds it there.
    for links in [true, false] {
        for package in packages {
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
    Ok(())
}

/// A wheel can hold no links, so it lacks the `libx.so` by which a linker finds `libx.so.2`.
fn add_linker_names(writer: &mut TreeWriter) -> Result<(), Error> {
    let (lib, tree) = (RelativePath::fixed("lib"), writer.folder().tree.clone());
    for (path, _) in tree.below(&lib).filter(|(path, _)| path.parent() == lib) {
        let name = path.as_str().split_once(".so.").map(|(stem, _)| format!("{stem}.so"));
        let name = name.and_then(|name| name.parse().ok());
        if let Some(name) = name.filter(|name| writer.folder().tree.get(name).is_none()) {
            writer.add_link(&name, path.file_name())?;
        }
    }
    Ok(())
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
