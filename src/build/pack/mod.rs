//! From an output's inputs to its archive.

mod built;
mod credits;
mod inputs;
pub mod provenance;
mod rules;

use std::collections::BTreeMap;
use std::io::{self, BufWriter};
use std::time::Duration;

pub use built::Built;
pub use credits::credited_pins;
pub use inputs::Inputs;
pub use provenance::{is_checksum, is_statement};

use super::{Error, Target};
use crate::artifact::{Artifact, Audit, METADATA_FOLDER, Manifest, OldPlaces, Staged};
use crate::closure::{self, Elf, Layout, Node, Placed, Rules, Soname};
use crate::fetch::{CONDA_PREFIX, Fetcher};
use crate::progress::{self, Task};
use crate::recipe::{Canonical, Kind, Source};
use crate::store::{
    self, Area, BUFFER_SIZE, Changed, Digest, Entry, RelativePath, Store, TreeWriter,
};

/// A tree that holds the archive alone. `stored` has the packages of [`credited_pins`].
pub fn pack(
    stored: &Fetcher<'_>,
    target: &Target<'_>,
    inputs: &Inputs<'_>,
    jobs: usize,
    estimate: Option<Duration>,
) -> Result<TreeWriter, Error> {
    let task = Task::expecting("Packing", &target.output, estimate);
    let scratch = stored.store.scratch()?;
    let mut layout = inputs.layout()?;
    let rules = inputs.rules(&layout)?;
    task.status("collecting libraries");
    let search = |name: &Soname| inputs.search(name);
    let edited = closure::collect(&mut layout, &rules, &search, scratch.path())?;
    inputs.add_files_read(&mut layout)?;

    let mut identity = target.identity();
    for source in target.pinned.sources(&target.needed)? {
        identity.skipped_patches.extend(stored.skipped_patches(&source)?);
    }
    let audit = audit_of(inputs, &rules);
    let mut staged = Staged {
        identity,
        twins: programs_in(&layout)?,
        audit: &audit,
        layout,
        rules: &rules,
        search: &search,
        edited,
        packages: Vec::new(),
        owners: BTreeMap::new(),
        scratch: scratch.path(),
    };
    credits::credit(stored, target, inputs, &mut staged)?;
    carry_recipe(stored, target, &mut staged)?;

    task.status("proving and compressing");
    let mut writer = stored.store.writer()?;
    let mut manifest = None;
    writer.write_file(&target.archive_path()?, false, |file| {
        staged
            .write(BufWriter::with_capacity(BUFFER_SIZE, file), jobs)
            .map(|written| manifest = Some(written))
            .map_err(Error::from)
    })?;
    manifest.iter().try_for_each(|manifest| require_sound_inputs(inputs, manifest))?;
    task.finish();
    Ok(writer)
}

fn carry_recipe(
    stored: &Fetcher<'_>,
    target: &Target<'_>,
    staged: &mut Staged<'_>,
) -> Result<(), Error> {
    let folder = RelativePath::fixed(METADATA_FOLDER).join(&RelativePath::fixed("recipe"));
    for (path, text) in &target.carried.texts {
        staged.add_text(&folder.join(path), text)?;
    }
    embed_sources(stored, target, &folder, staged)
}

fn embed_sources(
    stored: &Fetcher<'_>,
    target: &Target<'_>,
    folder: &RelativePath,
    staged: &mut Staged<'_>,
) -> Result<(), Error> {
    for (name, nested) in target.nested()? {
        embed_sources(stored, &nested, &folder.join(&Canonical::nested_folder(name)), staged)?;
    }
    for (place, name) in &target.carried.embedded {
        staged.add(&folder.join(place), Node::Directory)?;
        let source = target.pinned.sources(&[name.clone()].into())?[0];
        for package in stored.packages(&source)? {
            for (path, entry) in &package.folder.tree.entries {
                let node = match entry {
                    Entry::Directory => Node::Directory,
                    Entry::Link { target } => Node::Link(target.clone()),
                    Entry::File { executable, .. } => Node::File(Placed {
                        source: package.folder.root.join(path),
                        executable: *executable,
                        vendor: true,
                        origin: None,
                    }),
                };
                staged.add(&folder.join(place).join(path), node)?;
            }
        }
    }
    Ok(())
}

/// The files of the artifact in `packed`, less its manifest and recipe, for a recipe built on it.
pub fn open(store: &Store, target: &Target<'_>, packed: Digest) -> Result<TreeWriter, Error> {
    progress::say("Using", target.pinned.recipe.place.real());
    let (mut writer, mut kept) = (store.writer()?, store.writer()?);
    let archive = store.path(Area::Trees, packed).join(target.file_name());
    Artifact::open(&archive)?.unpack(&mut writer)?;
    let metadata = target.definition().home.join(&RelativePath::fixed(METADATA_FOLDER));
    let whole = writer.folder();
    for (path, entry) in &whole.tree.entries {
        if path.strip_prefix(&metadata).is_none() {
            kept.add_stored(path, &whole.root.join(path), entry)?;
        }
    }
    Ok(kept)
}

/// What a step made may name the sandbox's folders, and a conda package was unpacked for `/env`.
fn audit_of(inputs: &Inputs<'_>, rules: &Rules) -> Audit {
    let is_conda =
        |source: &Source| source.request().is_some_and(|it| it.terms.kind() == Kind::Conda);
    let old_places = |input| {
        let source = inputs.recipe.definition.source.get(input);
        let findings = inputs.recipes.get(input).map(|(manifest, _)| &manifest.findings);
        let (roots, others): (&[&str], &[&str]) = match source {
            None => (&["/out"], &["/build", CONDA_PREFIX]),
            Some(_) if findings.is_some() => (&["/out", CONDA_PREFIX], &["/build"]),
            Some(source) if is_conda(source) => (&[CONDA_PREFIX], &[]),
            Some(_) => (&[], &[]),
        };
        // A step that was built on a recipe's output may name the place where it saw that.
        let seen = inputs.recipe.nested.keys().map(|name| format!("/in/{name}"));
        OldPlaces {
            roots: roots.iter().map(ToString::to_string).collect(),
            others: others.iter().map(ToString::to_string).chain(seen).collect(),
            is_padded: roots.contains(&CONDA_PREFIX),
            only: findings.map(|found| found.iter().map(|it| it.path.clone()).collect()),
        }
    };
    Audit {
        inputs: inputs.folders.keys().map(|input| (input.to_string(), old_places(input))).collect(),
        accept: rules.plugins.unused.clone(),
        strict: inputs.output.strict,
    }
}

/// A tree does not record its hard links, so copies of one program are taken to have been links.
/// Libraries are not: the loader takes two names of one file for one library.
fn programs_in(layout: &Layout) -> io::Result<BTreeMap<RelativePath, (u64, u64)>> {
    let mut programs = BTreeMap::new();
    for (path, node) in layout {
        if let Node::File(placed @ Placed { executable: true, .. }) = node
            && Elf::open(&placed.source)?.is_ok_and(|elf| elf.is_program())
        {
            programs.insert(path.clone(), (0, 0));
        }
    }
    Ok(programs)
}

/// A stored file that was damaged would give this key another artifact, which would verify.
fn require_sound_inputs(inputs: &Inputs<'_>, manifest: &Manifest) -> Result<(), store::Error> {
    for record in manifest.files.values() {
        let stored =
            record.taken_from().and_then(|from| inputs.folders.get(&from.input)?.file(&from.path));
        let Some((path, listed @ &Entry::File { digest: expected, .. })) = stored else { continue };
        let is_sound = if record.edited {
            Digest::of_file(&path)?.0 == expected
        } else {
            record.entry == *listed
        };
        if !is_sound {
            return Err(io::Error::from(Changed { path, expected }).into());
        }
    }
    Ok(())
}
