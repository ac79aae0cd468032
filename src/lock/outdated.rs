//! Finds the pins that have newer releases, from the registries' indexes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Error, Lockfile, Project, Resolver, python};
use crate::fetch::{Fetcher, Pin, crates, in_parallel};
use crate::recipe::{Kind, Name, Request};

#[derive(Default, Serialize)]
pub struct Outdated {
    pub newer: BTreeSet<Newer>,
    /// The sources that no index knows, or that have no pins yet.
    pub unchecked: BTreeSet<Name>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Newer {
    pub source: Name,
    pub name: String,
    pub pinned: String,
    /// What `update` would pin, if that is another file.
    pub update: Option<String>,
    /// The registry's newest release, if the recipe rules it out.
    pub newest: Option<String>,
}

impl Project {
    /// Downloads no package. A repository has no index, so its revision is fetched.
    pub fn outdated(
        &self,
        lockfile: &Lockfile,
        fetcher: &Fetcher<'_>,
        only: Option<&Name>,
        report: &mut Outdated,
    ) -> Result<(), Error> {
        let sources = self.sources().filter(|(name, source)| {
            !source.is_pinned_on_first_use() && only.is_none_or(|only| only == *name)
        });
        let requests: BTreeMap<Request, &Name> =
            sources.filter_map(|(name, source)| Some((source.request()?, name))).collect();
        let mut resolver = Resolver::new(fetcher);
        for (request, source) in requests {
            let locked =
                lockfile.inputs.get(&request).filter(|_| request.terms.kind() != Kind::Url);
            let Some(pins) = locked.map(|locked| &locked.pins) else {
                report.unchecked.insert(source.clone());
                continue;
            };
            let is_exact = matches!(request.terms.kind(), Kind::Wheel | Kind::Sdist | Kind::Crate);
            let fresh = if is_exact { pins.clone() } else { resolver.resolve(&request, &[])? };
            let newest = newest_of(&request, &fresh, &mut resolver, fetcher)?;
            for (now, newest) in fresh.iter().zip(newest) {
                let Some(pin) = pins.iter().find(|pin| pin.name == now.name) else { continue };
                let update = (pin.digest != now.digest).then(|| now.version.clone());
                if update.is_some() || newest.is_some() {
                    let (name, pinned) = (pin.name.clone(), pin.version.clone());
                    report.newer.insert(Newer {
                        source: source.clone(),
                        name,
                        pinned,
                        update,
                        newest,
                    });
                }
            }
        }
        Ok(())
    }
}

/// For each pin that the recipe asks for by name, a later release than the recipe allows.
fn newest_of(
    request: &Request,
    pins: &[Pin],
    resolver: &mut Resolver<'_>,
    fetcher: &Fetcher<'_>,
) -> Result<Vec<Option<String>>, Error> {
    if request.terms.kind() == Kind::Conda {
        let index = resolver.conda()?;
        let asked = request.terms.packages();
        let newest = |pin: &Pin| {
            index.newest(&pin.name).filter(|it| *it != pin.version && asked.contains(&pin.name))
        };
        return Ok(pins.iter().map(newest).collect());
    }
    in_parallel(pins.iter().collect(), |pin| match pin.kind {
        Kind::Wheel | Kind::Sdist => {
            python::newer(&fetcher.http, pin.kind, &pin.name, &pin.version)
        }
        Kind::Crate => Ok(crates::newer(&fetcher.http, &pin.name, &pin.version)?),
        Kind::Conda | Kind::Deb | Kind::Url | Kind::Git => Ok(None),
    })
}
