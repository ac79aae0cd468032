//! Builds a target again under other conditions, and says why the bytes differ if they do.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::budget::{Appetite, Budget};
use super::variation::{Variation, can_vary_cores};
use super::{Builder, Built, Error, Origin, Target, provenance};
use crate::fetch::{Fetcher, in_parallel};
use crate::progress;
use crate::recipe::Name;
use crate::store::{Area, Digest, Store};

/// The likely cause of a difference.
#[derive(Serialize)]
pub struct Cause {
    kind: Kind,
    /// The first step that gave another output from the same inputs.
    step: Option<Name>,
    /// What that step gave, the first time and in the rebuild.
    outputs: Vec<PathBuf>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Cores,
    Order,
    Chance,
    Machine,
    Unknown,
}

impl Builder<'_> {
    /// Builds again in an empty store that shares only the downloads, and keeps the result under
    /// no key, so that it can be compared with `first`.
    pub fn rebuild(
        &self,
        target: &Target<'_>,
        first: &Built,
    ) -> Result<(Built, Option<Cause>), Error> {
        let scratch = self.store().scratch()?;
        let fresh = Store::open(scratch.path())?;
        let sources = target.pinned.deep_sources(&target.needed)?;
        let pins = sources.iter().flat_map(|source| source.pins);
        let pins: BTreeMap<Digest, _> = pins.map(|pin| (pin.download_key(), pin)).collect();
        in_parallel(pins.into_iter().collect(), |(key, pin)| {
            let download = self.fetcher.download(pin)?;
            Ok::<_, Error>(fs_err::hard_link(download, fresh.path(Area::Downloads, key))?)
        })?;
        if !can_vary_cores()? {
            progress::say("Note", "with one core, the rebuild cannot vary how many a step sees");
        }
        let (tree, _) = self.again_in(&fresh, Variation::ALL)?.artifact(target, true)?;
        self.store().share(&fresh.folder(tree)?)?;
        let second = self.built(target, (tree, Origin::Build))?;
        let cause = (second.digest != first.digest).then(|| self.explain(target, &fresh));
        Ok((second, cause.transpose()?))
    }

    fn again_in<'s>(
        &'s self,
        fresh: &'s Store,
        variation: Variation,
    ) -> Result<Builder<'s>, Error> {
        Ok(Builder {
            bubblewrap: self.bubblewrap()?.to_owned().into(),
            variation,
            lasting: Some(self.store()),
            ..Builder::new(Fetcher::new(fresh, true), self.jobs)
        })
    }

    /// Runs the first step that differed up to twice more, to see which condition it follows.
    fn explain(&self, target: &Target<'_>, fresh: &Store) -> Result<Cause, Error> {
        for (_, nested) in target.nested()? {
            let key = provenance::result_key(&nested);
            if fresh.result(key).zip(self.store().result(key)).is_some_and(|(new, old)| new != old)
            {
                return self.explain(&nested, fresh);
            }
        }
        let differing = self.stored_runs(target)?.into_iter().find_map(|step| {
            let (key, first) = step.key.zip(step.tree)?;
            let varied = fresh.result(key).filter(|varied| *varied != first)?;
            Some((step.run.name, key, first, varied))
        });
        let Some((name, key, first, varied)) = differing else {
            return Ok(Cause { kind: Kind::Unknown, step: None, outputs: Vec::new() });
        };
        self.store().share(&fresh.folder(varied)?)?;
        progress::say("Tracing", format_args!("why step `{name}` gave another output"));
        let output_with = |variation| {
            let builder = self.again_in(fresh, variation)?;
            let (run, trees) = builder.inputs_of(target.pinned, &name)?;
            let jobs = Budget::new(self.jobs).alone(Appetite::of(&run));
            Ok::<_, Error>(
                builder.run_step(&run, &trees, key, &jobs, None)?.0.folder().tree.digest(),
            )
        };
        let kind = match output_with(Variation::default())? {
            plain if plain == varied => Kind::Machine,
            plain if plain != first => Kind::Chance,
            _ if output_with(Variation { cores: true, order: false })? == first => Kind::Order,
            _ => Kind::Cores,
        };
        let outputs = [first, varied].map(|tree| self.store().path(Area::Trees, tree)).into();
        Ok(Cause { kind, step: Some(name), outputs })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Likely cause: ")?;
        if let Some(step) = &self.step {
            write!(f, "step `{step}` ")?;
        }
        f.write_str(match self.kind {
            Kind::Cores => "depends on the number of cores or on $JOBS.",
            Kind::Order => "depends on the order of a folder's entries; sort them.",
            Kind::Chance => {
                "differs from run to run: it reads the clock or random numbers, or has a race."
            }
            Kind::Machine => {
                "gives one output here and now, and gave another at first: it depends on the date, \
                 on --jobs, or on the machine that built it."
            }
            Kind::Unknown => {
                "not known, since no step in this store gave another output. If the artifact came \
                 from a cache, rebuild without it; otherwise run `bundle store verify`."
            }
        })?;
        match self.outputs.as_slice() {
            [first, second] => writeln!(f, "\n  diff -r {} {}", first.display(), second.display()),
            _ => writeln!(f),
        }
    }
}
