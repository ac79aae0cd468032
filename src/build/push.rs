//! Pushes a target's results and inputs, and finds those that may not be redistributed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::graph::{StoredRun, stored_runs};
use super::{Built, Error, Origin, Target, cores, fetch, step_label};
use crate::artifact::Artifact;
use crate::cache::{self, Blob, Caches, Content, Publisher, SecretKey};
use crate::fetch::{Fetcher, Pin, PinnedSource, in_parallel};
use crate::recipe::Name;
use crate::store::{Digest, Entry, RelativePath, Tree};

/// A step's output, and whether it holds a file that may not be redistributed.
type Outputs = BTreeMap<Name, (Digest, bool)>;

pub struct Pusher<'a> {
    pub fetcher: &'a Fetcher<'a>,
    pub caches: &'a Caches,
    pub publisher: &'a Publisher<'a>,
    pub signer: &'a SecretKey,
}

impl Pusher<'_> {
    /// Pushes the steps that the store has, and then the artifact.
    pub fn push(&self, target: &Target<'_>, built: &Built) -> Result<(), Error> {
        let (Self { publisher, signer, .. }, archive) = (self, &built.path);
        let outputs = self.push_steps(target)?;
        let blob = Blob { digest: built.digest, size: built.size };
        let (name, content) = (target.file_name(), Content::File(archive, blob));
        // Packing refuses a file taken straight from such a source, so only a step can bring one.
        let recipe = target.pinned.recipe;
        let mut runs =
            recipe.steps_among(&target.needed).flat_map(|(step, _)| recipe.runs_of(step));
        let may_hold_one = !recipe.nested.is_empty()
            || runs.any(|run| outputs.get(&run.name).is_none_or(|(_, restricted)| *restricted));
        let restricted = may_hold_one
            && self.is_restricted(&name, target.key, content, || {
                self.ships_restricted_file(target, archive, &outputs)
            })?;
        if !publisher.admits(&name, restricted) {
            return Err(cache::Error::Restricted(name).into());
        }
        Ok(publisher.push_result(
            self.fetcher.store,
            signer,
            &name,
            target.key,
            content,
            restricted,
        )?)
    }

    pub fn push_steps(&self, target: &Target<'_>) -> Result<Outputs, Error> {
        let (Self { publisher, signer, .. }, store) = (self, self.fetcher.store);
        for (_, nested) in target.nested()? {
            if let Some(tree) = store.result(nested.result_key()) {
                self.push(&nested, &Built::open(store, &nested, tree, Origin::Store)?)?;
            }
        }
        let mut outputs = Outputs::new();
        for StoredRun { run, key, tree } in stored_runs(store, target)? {
            let Some((key, tree)) = key.zip(tree) else { continue };
            let (label, content) = (step_label(&run.name), Content::Tree(tree));
            let restricted = self.is_restricted(&label, key, content, || {
                let inputs = run.step.all_inputs().map(|input| input.value.clone());
                let forbidden = self.restricted_files(target, inputs)?;
                Ok(files(&self.fetcher.store.folder(tree)?.tree)
                    .any(|file| forbidden.contains(&file)))
            })?;
            if publisher.admits(&label, restricted) {
                publisher.push_result(store, signer, &label, key, content, restricted)?;
            }
            outputs.insert(run.name, (tree, restricted));
        }
        Ok(outputs)
    }

    /// A trusted entry has the answer, which spares a machine that had a hit the toolchain.
    fn is_restricted(
        &self,
        what: &str,
        key: Digest,
        content: Content<'_>,
        examine: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let entry = self.caches.find(what, key)?.filter(|entry| entry.result() == content.result());
        entry.map_or_else(examine, |entry| Ok(entry.restricted))
    }

    fn ships_restricted_file(
        &self,
        target: &Target<'_>,
        archive: &Path,
        outputs: &Outputs,
    ) -> Result<bool, Error> {
        let forbidden = self.restricted_files(target, target.needed.iter().cloned())?;
        let listings = outputs
            .iter()
            .map(|(step, (tree, _))| Ok((step, self.fetcher.store.folder(*tree)?.tree)));
        let listings = listings.collect::<Result<BTreeMap<_, _>, Error>>()?;
        let listed = |input: &Name, path: &RelativePath| {
            if let Some(whole) = listings.get(input) {
                return whole.get(path);
            }
            let (part, inside) = path.as_str().split_once('/')?;
            listings.get(&format!("{input}.{part}").parse::<Name>().ok()?)?.entries.get(inside)
        };
        let manifest = Artifact::open(archive)?.manifest;
        Ok(manifest.files.values().any(|record| {
            let Some(origin) = record.taken_from() else {
                return false;
            };
            // Packing may have edited the copy's run path.
            let unedited = listed(&origin.input, &origin.path);
            content_of(unedited.unwrap_or(&record.entry))
                .is_some_and(|file| forbidden.contains(&file))
        }))
    }

    /// The files that reach `names` only through sources that may not be redistributed.
    fn restricted_files(
        &self,
        target: &Target<'_>,
        names: impl IntoIterator<Item = Name>,
    ) -> Result<BTreeSet<Digest>, Error> {
        let sources = target.pinned.deep_sources(&target.pinned.recipe.reach(names))?;
        let (mut restricted, mut free) = (BTreeSet::new(), BTreeSet::new());
        if sources.iter().any(|pinned| !pinned.source.may_redistribute()) {
            for (pinned, tree) in sources.iter().zip(fetch(self.fetcher, &sources, cores())?) {
                let set =
                    if pinned.source.may_redistribute() { &mut free } else { &mut restricted };
                set.extend(files(&self.fetcher.store.folder(tree)?.tree));
            }
        }
        Ok(&restricted - &free)
    }
}

fn files(tree: &Tree) -> impl Iterator<Item = Digest> {
    tree.entries.values().filter_map(content_of)
}

/// An empty file is a copy of nothing.
fn content_of(entry: &Entry) -> Option<Digest> {
    match entry {
        Entry::File { digest, size: 1.., .. } => Some(*digest),
        _ => None,
    }
}

/// Pushes the pinned files. One that any of the sources may not redistribute counts as restricted.
pub fn push_inputs(
    fetcher: &Fetcher<'_>,
    sources: &[PinnedSource<'_>],
    publisher: &Publisher<'_>,
) -> Result<(), Error> {
    let mut pins: BTreeMap<Digest, &Pin> = BTreeMap::new();
    let mut restricted = BTreeSet::new();
    for pinned in sources {
        pins.extend(pinned.pins.iter().map(|pin| (pin.download_key(), pin)));
        if !pinned.source.may_redistribute() {
            restricted.extend(pinned.pins.iter().map(|pin| pin.digest));
        }
    }
    pins.retain(|_, pin| publisher.admits(&pin.label(), restricted.contains(&pin.digest)));
    in_parallel(pins.into_values().collect(), |pin| {
        publisher.push_input(pin, || fetcher.download(pin).map_err(Error::from))
    })
    .map(drop)
}
