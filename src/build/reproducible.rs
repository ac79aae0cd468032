//! Keeps what a rebuild has contradicted, and all that is made from it, from being passed on.

use std::path::Path;

use super::graph::{StoredRun, stored_runs};
use super::{Built, Error, Origin, Target};
use crate::artifact::Artifact;
use crate::store::{Digest, Store};

impl Built {
    /// To be called before the target's artifact is signed or pushed.
    pub fn require_reproducible(&self, store: &Store, target: &Target<'_>) -> Result<(), Error> {
        if !store.may_share(self.key, self.digest) {
            return Err(Error::Contradicted(target.file_name()));
        }
        // The commonest case is spared the planning.
        if store.has_contradictions()? { require_sound_parts(store, target) } else { Ok(()) }
    }
}

/// For an artifact that is known by its archive or folder alone.
pub fn require_uncontradicted(
    store: &Store,
    artifact: &Artifact,
    file: &Path,
) -> Result<(), Error> {
    let identity = &artifact.manifest.identity;
    let Some(key) = identity.key.filter(|key| store.was_contradicted(*key)) else { return Ok(()) };
    let is_confirmed = Digest::of_file(file).is_ok_and(|(digest, _)| store.may_share(key, digest));
    if is_confirmed { Ok(()) } else { Err(Error::Contradicted(identity.name.clone())) }
}

/// A step that is not reproducible may also be behind an artifact that was never rebuilt.
fn require_sound_parts(store: &Store, target: &Target<'_>) -> Result<(), Error> {
    for StoredRun { run, key, tree } in stored_runs(store, target)? {
        let Some(key) = key.filter(|key| store.was_contradicted(*key)) else { continue };
        if !tree.is_some_and(|tree| store.may_share(key, tree)) {
            let what = format!("step `{}` of {}", run.name, target.file_name());
            return Err(Error::Contradicted(what));
        }
    }
    target.nested()?.iter().try_for_each(|(_, nested)| match store.result(nested.result_key()) {
        Some(tree) => {
            Built::open(store, nested, tree, Origin::Store)?.require_reproducible(store, nested)
        }
        None if store.was_contradicted(nested.key) => Err(Error::Contradicted(nested.file_name())),
        None => require_sound_parts(store, nested),
    })
}
