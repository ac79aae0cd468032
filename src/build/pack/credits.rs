//! Who an artifact's files come from: packages, licences, and what may not be shipped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Inputs;
use crate::artifact::{self, Manifest, Staged};
use crate::build::{Error, Target};
use crate::closure::{Node, Placed};
use crate::fetch::{Fetcher, Package, Pin, PinnedSource};
use crate::recipe::{Kind, Name, Output, Source, Upstream};
use crate::store::{Folder, RelativePath};

const LICENSES_FOLDER: &str = "licenses";

/// The packages that crediting may read: those that files can be taken from, and the source code
/// that went into a step which they can be taken from.
pub fn credited_pins<'a>(target: &Target<'a>) -> Result<Vec<&'a Pin>, Error> {
    let Output { files, search, .. } = target.definition();
    let direct = files.values().flat_map(|list| &list.0).chain(search.iter().map(|it| &it.value));
    let direct: BTreeSet<Name> = direct.map(|from| from.input.clone()).collect();
    let sources = target.pinned.sources(&target.pinned.recipe.reach(direct.iter().cloned()))?;
    let pins = sources.into_iter().flat_map(|source| {
        let is_direct = direct.contains(&source.name.value);
        source.pins.iter().filter(move |pin| is_direct || !pin.kind.is_package_set())
    });
    Ok(pins.collect())
}

/// Records each file's package in `staged`, and adds the licence texts.
pub fn credit(
    stored: &Fetcher<'_>,
    target: &Target<'_>,
    inputs: &Inputs<'_>,
    staged: &mut Staged<'_>,
) -> Result<(), Error> {
    let recipe = target.pinned.recipe;
    let mut taken: BTreeMap<Name, Vec<(RelativePath, RelativePath)>> = BTreeMap::new();
    for (path, node) in &staged.layout {
        if let Node::File(placed) = node
            && let Some(origin) = &placed.origin
            && let Ok(input) = origin.input.parse()
        {
            taken.entry(input).or_default().push((path.clone(), origin.path.clone()));
        }
    }
    // Source code that went into a shipped step is in the artifact too; its tools are not.
    let shipped = recipe.reach(taken.keys().cloned());
    for (name, nested) in inputs.recipes.iter().filter(|(name, _)| shipped.contains(*name)) {
        credit_recipe(nested, taken.get(name).map_or(&[], Vec::as_slice), staged)?;
    }
    for pinned in target.pinned.sources(&shipped)? {
        let files = taken.get(pinned.name).map_or(&[][..], Vec::as_slice);
        let kind = pinned.pins.first().map(|pin| pin.kind);
        if let Some((path, _)) = files.first().filter(|_| !pinned.source.may_redistribute()) {
            let error = recipe.error(
                &pinned.name.span,
                format!("`{path}` comes from `{}`, which may not be redistributed", pinned.name),
            );
            let bases = recipe
                .definition
                .bases
                .iter()
                .map(|base| format!("write `extends = \"{base}\"`, or "));
            let remedy = bases.collect::<String>()
                + "take the file from a source that may be, or leave it to the host";
            return Err(error.with_remedy(remedy).into());
        }
        if !files.is_empty() || !kind.is_some_and(Kind::is_package_set) {
            credit_source(stored, &pinned, files, staged)?;
        }
    }
    staged.packages.sort();
    staged.packages.dedup();
    Ok(())
}

/// Another recipe's output brings all its packages and licences, since a step may have linked
/// in any part of it.
fn credit_recipe(
    (manifest, folder): &(Manifest, Folder),
    files: &[(RelativePath, RelativePath)],
    staged: &mut Staged<'_>,
) -> Result<(), Error> {
    let Manifest { identity, packages, files: records, .. } = manifest.clone();
    let texts = identity.home.join(&RelativePath::fixed(LICENSES_FOLDER));
    for (path, _) in folder.tree.below(&texts) {
        if let Some(((source, _), place)) = folder.file(path).zip(path.strip_prefix(&identity.home))
        {
            add_license(staged, &place, source)?;
        }
    }
    for (path, inside) in files {
        let owner = records.get(inside).and_then(|record| record.package.clone());
        staged.owners.insert(path.clone(), owner.unwrap_or_else(|| identity.name.clone()));
    }
    staged.identity.skipped_patches.extend(identity.skipped_patches);
    staged.packages.extend(packages);
    staged.packages.push(artifact::Package {
        version: identity.version.unwrap_or_default(),
        license: identity.license,
        supplier: identity.supplier,
        ..artifact::Package::local(identity.name, folder.tree.digest())
    });
    Ok(())
}

/// `files` pairs a path in the artifact with its path in the source.
fn credit_source(
    stored: &Fetcher<'_>,
    pinned: &PinnedSource<'_>,
    files: &[(RelativePath, RelativePath)],
    staged: &mut Staged<'_>,
) -> Result<(), Error> {
    let PinnedSource { recipe, name, source, .. } = *pinned;
    let subdir = source.subdir.clone().unwrap_or_default();
    let cut = recipe.cut(source)?;
    let mut unmatched = cut.license_files.clone();
    let mut has_text = false;

    for package in stored.packages(pinned)? {
        let record = describe(stored, pinned, &package)?;
        let holds = |inside: &RelativePath| {
            package.folder.tree.get(&package.top.join(&subdir).join(inside)).is_some()
        };
        let owned: Vec<&RelativePath> =
            files.iter().filter(|(_, inside)| holds(inside)).map(|(path, _)| path).collect();
        // Vendors put the licence of several wheels into one wheel that holds nothing else.
        if owned.is_empty() && matches!(record.kind, Some(Kind::Conda | Kind::Deb)) {
            continue;
        }
        // A submodule's root is its own folder.
        let root = package.pin.filter(|pin| pin.kind == Kind::Git).map(|pin| pin.file.parent());
        let root = root.unwrap_or_default();
        for text in package
            .folder
            .tree
            .below(&package.top)
            .filter_map(|(path, _)| path.strip_prefix(&package.top))
        {
            if !cut.is_license(&text, record.kind, &root) {
                continue;
            }
            unmatched.retain(|(_, glob)| !glob.is_match(&text));
            let Some((source, _)) = package.folder.file(&package.top.join(&text)) else {
                continue;
            };
            add_license(staged, &text_place(&record.name, &text)?, source)?;
        }
        for (path, text) in
            pinned.added().filter(|(path, _)| cut.is_license(path, record.kind, &root))
        {
            let place = text_place(&record.name, path)?;
            if !staged.layout.contains_key(&staged.identity.home.join(&place)) {
                staged.add_text(&place, text)?;
            }
        }
        let texts = staged.identity.home.join(&text_place(&record.name, &RelativePath::root())?);
        has_text |= staged.layout.keys().any(|path| path.parent().strip_prefix(&texts).is_some());
        staged.owners.extend(owned.into_iter().map(|path| (path.clone(), record.name.clone())));
        staged.packages.push(record);
    }
    if let Some((pattern, _)) = unmatched.first() {
        return Err(recipe
            .error(&pattern.span, format!("source `{name}` has no file that matches `{pattern}`"))
            .into());
    }
    if source.vendor && !has_text {
        let error = recipe.error(
            &name.span,
            format!("files of `{name}` are shipped, and no licence text was found in it"),
        );
        return Err(error
                .with_remedy("name the text with `license-files`, add the package that holds it, or `add` a copy as LICENSE")
                .into());
    }
    Ok(())
}

/// A text that the output has placed there itself comes first.
fn add_license(
    staged: &mut Staged<'_>,
    place: &RelativePath,
    source: PathBuf,
) -> Result<(), Error> {
    if !staged.layout.contains_key(&staged.identity.home.join(place)) {
        let text = Placed { source, executable: false, vendor: true, origin: None };
        staged.add(place, Node::File(text))?;
    }
    Ok(())
}

fn describe(
    stored: &Fetcher<'_>,
    pinned: &PinnedSource<'_>,
    package: &Package<'_>,
) -> Result<artifact::Package, Error> {
    let source = pinned.source;
    let local = || artifact::Package::local(pinned.name.to_string(), package.folder.tree.digest());
    let mut record = package.pin.map_or_else(local, artifact::Package::pinned);
    record.license = source.license.clone().or(record.license);
    if record.version.is_empty() {
        record.version = source.version.clone().unwrap_or_default();
    }
    record.qualifiers = stored.qualifiers(pinned, package)?;
    record.supplier = match record.kind {
        Some(Kind::Wheel | Kind::Sdist) => {
            package.python_field("Author:").filter(|it| !it.is_empty())
        }
        Some(Kind::Deb) if !record.qualifiers.is_empty() => Some("Debian".to_owned()),
        _ => None,
    };
    // A repository's other pins are its submodules.
    let is_submodule =
        package.pin.is_some_and(|pin| pin.kind == Kind::Git && !pin.file.parent().is_root());
    record.upstream = upstream_of(source, record.kind).filter(|_| !is_submodule);
    Ok(record)
}

/// A folder of a registry's package that has a version of its own is another project's code.
fn upstream_of(source: &Source, kind: Option<Kind>) -> Option<Upstream> {
    let is_vendored = matches!(kind, Some(Kind::Sdist | Kind::Crate)) && source.version.is_some();
    let implied = || Upstream::generic(source.subdir.as_ref().filter(|_| is_vendored)?.file_name());
    let upstream = source.upstream.clone().or_else(implied)?;
    Some(upstream.with_version(upstream.url().version().or(source.version.as_deref())))
}

/// `licenses/PACKAGE/` and the text's own path, less conda's `info/licenses`.
fn text_place(package: &str, text: &RelativePath) -> Result<RelativePath, crate::store::Error> {
    let text =
        text.strip_prefix(&RelativePath::fixed("info/licenses")).unwrap_or_else(|| text.clone());
    Ok(format!("{LICENSES_FOLDER}/{package}/{text}").parse()?)
}
