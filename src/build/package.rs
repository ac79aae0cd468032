//! From an output's inputs to its archive.

use std::collections::BTreeMap;
use std::io::{self, BufWriter};
use std::time::Duration;

use super::stage::Stage;
use super::{Builder, Error, Target, nested};
use crate::artifact::{Audit, METADATA_FOLDER, Manifest, Staged};
use crate::closure::{self, Elf, Layout, Node, Placed, Rules};
use crate::fetch::CONDA_PREFIX;
use crate::progress::Task;
use crate::recipe::{Canonical, Kind, Name};
use crate::store::{self, BUFFER_SIZE, Changed, Digest, Entry, RelativePath, TreeWriter};

impl Builder<'_> {
    /// `trees` has the inputs that the stage is to hold.
    pub(super) fn stage<'t>(
        &self,
        target: &Target<'t>,
        trees: &BTreeMap<Name, Digest>,
    ) -> Result<Stage<'t>, Error> {
        let folders =
            trees.iter().map(|(name, tree)| Ok((name.clone(), self.store().folder(*tree)?)));
        let nested = nested::targets(target.pinned, &trees.keys().cloned().collect())?;
        let vendor_files =
            nested.iter().map(|(name, it)| Ok(((*name).clone(), self.vendor_files(it)?)));
        Ok(Stage {
            vendor_files: vendor_files.collect::<Result<_, Error>>()?,
            recipe: target.pinned.recipe,
            output: target.definition(),
            inputs: folders.collect::<Result<_, Error>>()?,
        })
    }

    /// A tree that holds the archive alone.
    pub(super) fn package(
        &self,
        target: &Target<'_>,
        trees: &BTreeMap<Name, Digest>,
        jobs: usize,
        estimate: Option<Duration>,
    ) -> Result<TreeWriter, Error> {
        let stage = self.stage(target, trees)?;
        let task = Task::expecting("Packing", &target.output, estimate);
        let scratch = self.store().scratch()?;
        let mut layout = stage.layout()?;
        let rules = stage.rules(&layout)?;
        task.status("collecting libraries");
        let edited =
            closure::collect(&mut layout, &rules, &|name| stage.search(name), scratch.path())?;

        let identity = target.identity();
        let audit = audit_of(&stage, &rules);
        let mut staged = Staged {
            identity,
            twins: programs_in(&layout)?,
            audit: &audit,
            layout,
            rules: &rules,
            edited,
            packages: Vec::new(),
            owners: BTreeMap::new(),
            scratch: scratch.path(),
        };
        self.credit(target, &mut staged)?;
        self.carry_recipe(target, &mut staged)?;

        task.status("proving and compressing");
        let mut writer = self.store().writer()?;
        let mut manifest = None;
        writer.write_file(&target.archive_path()?, false, |file| {
            staged
                .write(BufWriter::with_capacity(BUFFER_SIZE, file), jobs)
                .map(|written| manifest = Some(written.manifest))
                .map_err(Error::from)
        })?;
        manifest.iter().try_for_each(|manifest| require_sound_inputs(&stage, manifest))?;
        task.finish();
        Ok(writer)
    }

    fn carry_recipe(&self, target: &Target<'_>, staged: &mut Staged<'_>) -> Result<(), Error> {
        let folder = RelativePath::fixed(METADATA_FOLDER).join(&RelativePath::fixed("recipe"));
        for (path, text) in &target.carried.texts {
            staged.add_text(&folder.join(path), text)?;
        }
        self.embed_sources(target, &folder, staged)
    }

    fn embed_sources(
        &self,
        target: &Target<'_>,
        folder: &RelativePath,
        staged: &mut Staged<'_>,
    ) -> Result<(), Error> {
        for (name, nested) in target.nested()? {
            self.embed_sources(&nested, &folder.join(&Canonical::nested_folder(name)), staged)?;
        }
        for (place, name) in &target.carried.embedded {
            staged.add(&folder.join(place), Node::Directory)?;
            let source = target.pinned.sources(&[name.clone()].into())?[0];
            for package in self.fetcher.packages(&source)? {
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
}

/// What a step made may name the sandbox's folders, and a conda package was unpacked for `/env`.
fn audit_of(stage: &Stage<'_>, rules: &Rules) -> Audit {
    let mut audit = Audit {
        accept: rules.plugins.unused.clone(),
        strict: stage.output.strict,
        ..Audit::default()
    };
    for input in stage.inputs.keys() {
        let (root, others): (Option<&str>, &[&str]) =
            match stage.recipe.definition.source.get(input) {
                None => (Some("/out"), &["/build", CONDA_PREFIX]),
                Some(source)
                    if source.request().is_some_and(|it| it.terms.kind() == Kind::Conda) =>
                {
                    (Some(CONDA_PREFIX), &[])
                }
                Some(_) => (None, &[]),
            };
        // A step that was built on a recipe's output may name the place where it saw that.
        let seen = stage.recipe.nested.keys().map(|name| format!("/in/{name}"));
        let old = root.iter().chain(others).map(ToString::to_string).chain(seen);
        audit.old_places.insert(input.to_string(), old.collect());
        audit.old_roots.insert(input.to_string(), root.iter().map(ToString::to_string).collect());
    }
    audit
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
fn require_sound_inputs(stage: &Stage<'_>, manifest: &Manifest) -> Result<(), store::Error> {
    for record in manifest.files.values() {
        let stored =
            record.taken_from().and_then(|from| stage.inputs.get(&from.input)?.file(&from.path));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::Fetcher;
    use crate::lock::{Lockfile, Pinned};
    use crate::recipe::{Family, Place};
    use crate::store::Store;

    #[test]
    fn without_any_one_library_the_real_runner_fails_its_proof() {
        let in_cache = || dirs::cache_dir().unwrap().join("bundle");
        let store = crate::variables::BUNDLE_STORE.path().unwrap_or_else(in_cache);
        let store = Store::open(&store).unwrap();
        let recipe = Family::open(Place::shipped("ollama-sycl")).unwrap().select(&[], &[]).unwrap();
        let lockfile = Lockfile::shipped("ollama-sycl").unwrap();
        let target = Target::new(Pinned { recipe: &recipe, lockfile: &lockfile }, None).unwrap();
        let builder = Builder::new(Fetcher::new(&store, false), 2);
        let inputs = target.definition().inputs().into_iter().map(|input| input.value).collect();
        let stage =
            builder.stage(&target, &builder.realize(target.pinned, &inputs).unwrap()).unwrap();
        let mut layout = stage.layout().unwrap();
        let (rules, scratch) = (stage.rules(&layout).unwrap(), store.scratch().unwrap());
        closure::collect(&mut layout, &rules, &|name| stage.search(name), scratch.path()).unwrap();
        closure::prove(&layout, &rules).unwrap();

        let is_library =
            |path: &&RelativePath| path.parent() == rules.libdir && path.as_str().contains(".so");
        let libraries: Vec<&RelativePath> = layout.keys().filter(is_library).collect();
        assert_eq!(libraries.len(), 19);
        for library in libraries {
            let mut lacking = layout.clone();
            lacking.remove(library);
            let error = closure::prove(&lacking, &rules).unwrap_err().to_string();
            assert!(error.contains(library.file_name()), "without {library}: {error}");
        }
    }
}
