//! Finds bubblewrap: the host's, or else a pinned one.

use std::path::PathBuf;
use std::sync::OnceLock;

use super::Error;
use super::exec::{Bubblewrap, probe};
use crate::fetch::{Fetcher, PinnedSource};
use crate::lock::{Lockfile, Pinned};
use crate::recipe::{Family, Place, Recipe};
use crate::store::{Area, Digest, Store};

/// Its place in the pinned tree.
pub const PROGRAM: &str = "bin/bwrap";
const RECIPE: &str = "bubblewrap";

/// The source that is used on a farm, and where the host has no `bwrap`.
pub fn pinned() -> Result<PinnedSource<'static>, Error> {
    static SHIPPED: OnceLock<(Recipe, Lockfile)> = OnceLock::new();
    let recipe = Family::open(Place::shipped(RECIPE))?.select(&[], &[])?;
    let lockfile = Lockfile::shipped(RECIPE)?;
    let (recipe, lockfile) = SHIPPED.get_or_init(|| (recipe, lockfile));
    Ok(Pinned { recipe, lockfile }.all_sources()?[0])
}

pub fn on_host() -> Option<PathBuf> {
    which::which("bwrap").ok()
}

/// One that has been seen to work, for use outside a graph.
pub fn locate(fetcher: &Fetcher<'_>) -> Result<Bubblewrap, Error> {
    let tree = on_host().is_none().then(|| super::fetch(fetcher, &[pinned()?], 1)).transpose()?;
    start(fetcher.store, tree.map(|trees| trees[0]))
}

/// The one in the pinned `tree`, or else the host's.
pub(super) fn start(store: &Store, tree: Option<Digest>) -> Result<Bubblewrap, Error> {
    let pinned = tree.map(|tree| store.path(Area::Trees, tree).join(PROGRAM));
    let program = pinned.or_else(on_host).unwrap_or_else(|| "bwrap".into());
    probe(Bubblewrap { start: vec![program.into()], keeps_outer_proc: false })
}
