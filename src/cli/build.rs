//! `bundle build`

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use super::caches::{Push, Trusted};
use super::deliver::deliver;
use super::diff::Compared;
use super::report::{Outcome, Report, file_error, size};
use super::selection::Selection;
use crate::artifact::{self, Artifact};
use crate::build::{Built, Cause, Origin, Pusher, Timeline, rebuild};
use crate::cache::{Pushed, SecretKey};
use crate::progress;
use crate::store::Digest;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,

    /// Copy the artifact, its checksum and its provenance into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Build again from nothing but the downloads, on fewer cores and with folders listed in
    /// reverse, and fail if the bytes differ
    #[arg(long)]
    rebuild: bool,

    /// Write when each node ran to this file, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,

    #[command(flatten)]
    caches: Trusted,

    /// Fail rather than build what neither the store nor a cache has
    #[arg(long, requires = "cache")]
    require_cache: bool,

    #[command(flatten)]
    push: Push,

    /// Sign what is pushed, and the files in --out, with the key in this file
    #[arg(long, value_name = "SECRETKEY", required_if_eq("push", "true"))]
    sign: Option<String>,
}

#[derive(Serialize)]
struct Finished {
    #[serde(flatten)]
    artifact: Built,
    #[serde(skip_serializing_if = "Option::is_none")]
    rebuild: Option<Rebuilt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pushed: Option<Pushed>,
}

#[derive(Serialize)]
struct Rebuilt {
    identical: bool,
    path: PathBuf,
    digest: Digest,
    difference: Option<Compared>,
    cause: Option<Cause>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let selected = self.selection.load(context)?;
        let target = selected.target()?;
        if self.sign.is_some() && !self.push.push && self.out.is_none() {
            return Err(Usage::new("--sign has nothing to sign", "add --push or --out").into());
        }
        self.trace.as_deref().map(Timeline::require_room).transpose()?;
        let signer = self.sign.as_deref().map(SecretKey::load).transpose()?;
        let caches = self.caches.open(context, signer.as_ref())?;
        let pushing = self.push.publisher(&caches)?.zip(signer.as_ref());
        let store = context.store()?;
        let builder = self.caches.builder(context, &store, &caches)?;

        let fetcher = &builder.fetcher;
        let pusher = pushing.as_ref().map(|(publisher, signer)| Pusher {
            fetcher,
            caches: &caches,
            publisher,
            signer,
        });

        let obtained = builder.obtain(&target, !self.require_cache);
        let traced = self.trace.as_deref().map(|file| builder.take_timeline().write(file));
        let mut artifact = obtained.inspect_err(|_| {
            // The steps that did finish spare the next attempt their time.
            if let Some(Err(error)) = pusher.as_ref().map(|pusher| pusher.push_steps(&target)) {
                progress::warn(error);
            }
        })?;
        traced.transpose().map_err(file_error)?;
        Artifact::open(&artifact.path)?.manifest.warn_packager();
        let verb = if artifact.from == Origin::Build { "Built" } else { "Fresh" };
        progress::say(
            verb,
            format_args!("{}: {}, {}", selected.recipe.place, size(artifact.size), artifact.digest),
        );

        let rebuild = if self.rebuild {
            Some(compare(&artifact, rebuild(fetcher, context.jobs(), &target, &artifact)?)?)
        } else {
            None
        };
        // What a rebuild has just contradicted goes nowhere.
        let is_sound = rebuild.as_ref().is_none_or(|rebuild| rebuild.identical);
        if is_sound && signer.is_some() {
            artifact.require_reproducible(&store, &target)?;
        }
        let stored = artifact.clone();
        if let Some(folder) = self.out.filter(|_| is_sound) {
            deliver(&mut artifact, &folder, signer.as_ref())?;
        }
        pusher.filter(|_| is_sound).map(|pusher| pusher.push(&target, &stored)).transpose()?;
        let sent = pushing.filter(|_| is_sound).map(|(publisher, _)| publisher.finish());
        context.finish(&Finished { artifact, rebuild, pushed: sent })
    }
}

fn compare(
    first: &Built,
    (second, cause): (Built, Option<Cause>),
) -> Result<Rebuilt, artifact::Error> {
    let identical = first.digest == second.digest;
    let difference = if identical {
        None
    } else {
        Some(Compared::from(artifact::diff(
            &Artifact::open(&first.path)?,
            &Artifact::open(&second.path)?,
        )?))
    };
    Ok(Rebuilt { identical, path: second.path, digest: second.digest, difference, cause })
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rebuild {
            Some(Rebuilt { difference: Some(difference), path, cause, .. }) => {
                writeln!(f, "The rebuild gave other bytes: {}\n{difference}", path.display())?;
                cause.iter().try_for_each(|cause| cause.fmt(f))?;
            }
            Some(_) => writeln!(f, "The rebuild gave the same bytes.")?,
            None => {}
        }
        writeln!(f, "{}", self.artifact.path.display())
    }
}

impl Report for Finished {
    fn succeeded(&self) -> bool {
        self.rebuild.as_ref().is_none_or(|rebuild| rebuild.identical)
    }
}
