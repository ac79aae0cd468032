//! Pushes a target's results and inputs.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::{StoredRun, stored_runs};
use super::restricted::is_step_restricted;
use super::{Built, Error, Origin, Target, is_restricted, step_label};
use crate::cache::{self, Blob, Caches, Content, Publisher, SecretKey};
use crate::fetch::{Fetcher, Pin, PinnedSource, in_parallel};
use crate::progress;
use crate::recipe::Name;
use crate::store::Digest;

/// For each run, whether its output holds a file that may not be redistributed.
type Outputs = BTreeMap<Name, bool>;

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
        built.require_reproducible(self.fetcher.store, target)?;
        let outputs = self.push_steps(target)?;
        let blob = Blob { digest: built.digest, size: built.size };
        let (name, content) = (target.file_name(), Content::File(archive, blob));
        // Packing refuses a file taken straight from such a source, so only a step can bring one.
        let recipe = target.pinned.recipe;
        let mut runs =
            recipe.steps_among(&target.needed).flat_map(|(step, _)| recipe.runs_of(step));
        let may_hold_one = !recipe.nested.is_empty()
            || runs.any(|run| outputs.get(&run.name).is_none_or(|restricted| *restricted));
        let restricted = may_hold_one
            && self.ask_restricted(&name, target.key, content, || {
                is_restricted(self.fetcher, target, built)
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
            if !store.may_share(key, tree) {
                progress::say(
                    "Skipping",
                    format_args!("step {}: `--rebuild` has contradicted it", run.name),
                );
                continue;
            }
            let (label, content) = (step_label(&run.name), Content::Tree(tree));
            let restricted = self.ask_restricted(&label, key, content, || {
                is_step_restricted(self.fetcher, target, &run, tree)
            })?;
            if publisher.admits(&label, restricted) {
                publisher.push_result(store, signer, &label, key, content, restricted)?;
            }
            outputs.insert(run.name, restricted);
        }
        Ok(outputs)
    }

    /// A trusted entry has the answer, which spares a machine that had a hit the toolchain.
    fn ask_restricted(
        &self,
        what: &str,
        key: Digest,
        content: Content<'_>,
        examine: impl FnOnce() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let entry = self.caches.find(what, key)?.filter(|entry| entry.result() == content.result());
        entry.map_or_else(examine, |entry| Ok(entry.restricted))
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
