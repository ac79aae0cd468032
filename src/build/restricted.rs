//! Finds copies of files that may not be redistributed.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::stored_runs;
use super::{Built, Error, Target, cores, fetch};
use crate::artifact::Artifact;
use crate::fetch::Fetcher;
use crate::recipe::{Name, Run};
use crate::store::{Digest, Entry, RelativePath, Tree};

/// Whether the artifact holds one. To tell, the sources are fetched if any of them is restricted.
pub fn is_restricted(
    fetcher: &Fetcher<'_>,
    target: &Target<'_>,
    built: &Built,
) -> Result<bool, Error> {
    let forbidden = restricted_files(fetcher, target, target.needed.iter().cloned())?;
    let mut listings = BTreeMap::new();
    for stored in stored_runs(fetcher.store, target)? {
        let Some(tree) = stored.tree else { continue };
        listings.insert(stored.run.name, fetcher.store.folder(tree)?.tree);
    }
    let listed = |input: &Name, path: &RelativePath| {
        if let Some(whole) = listings.get(input) {
            return whole.get(path);
        }
        let (part, inside) = path.as_str().split_once('/')?;
        listings.get(&format!("{input}.{part}").parse::<Name>().ok()?)?.entries.get(inside)
    };
    let manifest = Artifact::open(&built.path)?.manifest;
    Ok(manifest.files.values().any(|record| {
        let Some(origin) = record.taken_from() else {
            return false;
        };
        // Packing may have edited the copy's run path.
        let unedited = listed(&origin.input, &origin.path);
        content_of(unedited.unwrap_or(&record.entry)).is_some_and(|file| forbidden.contains(&file))
    }))
}

/// Whether the run's output holds one.
pub fn is_step_restricted(
    fetcher: &Fetcher<'_>,
    target: &Target<'_>,
    run: &Run<'_>,
    output: Digest,
) -> Result<bool, Error> {
    let inputs = run.step.all_inputs().map(|input| input.value.clone());
    let forbidden = restricted_files(fetcher, target, inputs)?;
    Ok(files(&fetcher.store.folder(output)?.tree).any(|file| forbidden.contains(&file)))
}

/// The files that reach `names` only through sources that may not be redistributed.
fn restricted_files(
    fetcher: &Fetcher<'_>,
    target: &Target<'_>,
    names: impl IntoIterator<Item = Name>,
) -> Result<BTreeSet<Digest>, Error> {
    let sources = target.pinned.deep_sources(&target.pinned.recipe.reach(names))?;
    let (mut restricted, mut free) = (BTreeSet::new(), BTreeSet::new());
    if sources.iter().any(|pinned| !pinned.source.may_redistribute()) {
        for (pinned, tree) in sources.iter().zip(fetch(fetcher, &sources, cores())?) {
            let set = if pinned.source.may_redistribute() { &mut free } else { &mut restricted };
            set.extend(files(&fetcher.store.folder(tree)?.tree));
        }
    }
    Ok(&restricted - &free)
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
