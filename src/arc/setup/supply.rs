//! Where `setup` gets its runner.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use serde::Serialize;

use super::{Setup, Survey};
use crate::arc::ollama::{RECIPE, WHOLE};
use crate::arc::{Error, Fault, supplier};
use crate::artifact::{Artifact, Manifest};
use crate::build::Origin;
use crate::cache::{Lookup, Published};
use crate::progress::roughly;
use crate::selection::{Query, Selected, StoreAccess};
use crate::usage::Usage;
use crate::variables::BUNDLE_FOLLOW_WAIT;

/// A publisher looks every hour, and may take some more to build and check.
const PATIENCE: Duration = Duration::from_hours(6);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum From {
    Installed,
    /// The prefix's own copy.
    Kept,
    /// A cache or a build: only the network can tell.
    Unknown,
    #[serde(untagged)]
    Recipe(Origin),
}

pub(super) enum Supply {
    /// A folder that holds it.
    AtHand(From, PathBuf, Box<Manifest>),
    Published(Box<Published>),
    Recipe(Box<Selected>),
    /// The inputs for this release are pinned on first use, which waits for the user's consent.
    Unpinned(Query, String),
}

impl Setup {
    /// A runner that is sound stays, wherever it came from, unless another is asked for.
    pub(super) fn supply(&self, access: &StoreAccess, survey: &Survey) -> miette::Result<Supply> {
        let installed = survey.installed.clone().map(|manifest| {
            let folder = survey.kept_folder(&manifest).unwrap_or_else(|| survey.ollama.runner());
            Supply::AtHand(From::Installed, folder, manifest.into())
        });
        let kept = || {
            survey
                .kept()
                .map(|(folder, manifest)| Supply::AtHand(From::Kept, folder, manifest.into()))
        };
        let at_hand = installed.or_else(kept);
        let is_usual = self.query.recipe == RECIPE && self.query.is_bare();
        let at_hand = match at_hand {
            Some(supply) if is_usual => return Ok(supply),
            other => other,
        };
        let mut query = self.query.clone();
        query.output = query.output.or_else(|| survey.needs_whole().then(|| WHOLE.to_owned()));
        let Some(mut release) = supplier::release(&query, survey.release.as_deref())? else {
            let remedy = "`bundle install RECIPE --prefix DIR` installs any artifact";
            return Err(
                Usage::new(format!("{} makes no runner for Ollama", query.recipe), remedy).into()
            );
        };
        let earlier = survey.earlier_options();
        let lookup = self.supplier.look_up(access, &query, survey.release.as_deref(), &earlier)?;
        if let Lookup::Found(published) = &lookup {
            release = published.manifest.identity.version.clone().unwrap_or(release);
        } else {
            let online = StoreAccess { offline: self.supplier.access.offline, ..access.clone() };
            supplier::name_latest(&mut query, &online)?;
            release = supplier::release(&query, Some(&release))?.unwrap_or(release);
        }
        let brings_ollama = query.output.as_deref() == Some(WHOLE);
        if let Some(found) =
            survey.release.as_ref().filter(|found| **found != release && !brings_ollama)
        {
            let message = format!("that runner is for Ollama {release}, and this one is {found}");
            let remedy = "leave out --with ollama, or name an empty folder with --prefix";
            return Err(Usage::new(message, remedy).into());
        }
        let has_key = |supply: &Supply, key| matches!(supply, Supply::AtHand(.., manifest) if manifest.identity.key == key);
        let awaits_publisher = match lookup {
            Lookup::Found(published) => {
                let same = at_hand.filter(|it| has_key(it, published.manifest.identity.key));
                return Ok(same.unwrap_or(Supply::Published(published)));
            }
            lookup => matches!(lookup, Lookup::NotYet),
        };
        let supply = match supplier::load_for(&query, access, &release, &earlier) {
            Ok(selected) => {
                let target = selected.target()?;
                if let Some(same) = at_hand.filter(|it| has_key(it, Some(target.key))) {
                    return Ok(same);
                }
                let store = access.open()?;
                if self.supplier.builder(&store)?.plan(&target)?.from != Origin::Build {
                    return Ok(Supply::Recipe(selected.into()));
                }
                Supply::Recipe(selected.into())
            }
            Err(error) if Usage::caused(&error) => return Err(error),
            Err(_) => Supply::Unpinned(query, release.clone()),
        };
        // With no index, a cache may still have it under a key that only its pins give.
        if !self.supplier.may_build && (awaits_publisher || matches!(supply, Supply::Recipe(_))) {
            let what = format!("the runner for Ollama {release}");
            return Err(self.supplier.caches.missed(what).into());
        }
        if awaits_publisher && self.waits_for_publisher {
            self.wait_for_publisher(survey, &release)?;
        }
        Ok(supply)
    }

    /// Fails while the upgrade is recent, and systemd then runs the stage again.
    fn wait_for_publisher(&self, survey: &Survey, release: &str) -> Result<(), Error> {
        let patience = BUNDLE_FOLLOW_WAIT.text().map_or(Ok(PATIENCE), |text| {
            humantime::parse_duration(&text).map_err(|_| {
                Fault::new(
                    format!("{BUNDLE_FOLLOW_WAIT} is `{text}`"),
                    "give a time such as 6h, or 0s",
                )
            })
        })?;
        // An installer keeps the time of the file's bytes, and cannot keep that of its change.
        let upgraded = fs_err::metadata(survey.ollama.program())?.ctime().unsigned_abs();
        let waited = (UNIX_EPOCH + Duration::from_secs(upgraded)).elapsed().unwrap_or_default();
        let Some(left) = patience.checked_sub(waited) else { return Ok(()) };
        Err(Fault::new(
            format!("{} has not published a runner for Ollama {release} yet", self.supplier.caches),
            format!(
                "it is asked again, and the runner is built in {}; `bundle setup` builds it now",
                roughly(left.as_secs_f64())
            ),
        )
        .into())
    }

    pub(super) fn obtain(
        &self,
        survey: &Survey,
        supply: Supply,
    ) -> miette::Result<(PathBuf, Manifest)> {
        let selected = match supply {
            Supply::AtHand(_, folder, manifest) => return Ok((folder, *manifest)),
            Supply::Published(published) => {
                let folder = self.supplier.complete(&published, Some(&survey.ollama.prefix))?;
                return Ok((folder, published.manifest));
            }
            Supply::Recipe(selected) => *selected,
            Supply::Unpinned(query, release) => supplier::load_for(
                &query,
                &self.supplier.access,
                &release,
                &survey.earlier_options(),
            )?,
        };
        let path = self.supplier.build(&selected)?;
        let manifest = Artifact::open(&path)?.manifest;
        Ok((path, manifest))
    }
}
