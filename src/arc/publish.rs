//! From a recipe to a row of an index: built, checked on each device that needs no GPU, and split.

use std::collections::BTreeMap;

use serde::Serialize;

use super::image::DriverPackage;
use super::testbed::{DEVICES, PROCESSOR, SIMULATED, Testbed};
use super::{Fault, Supplier};
use crate::build::{self, Builder, DeviceChoice, Target};
use crate::cache::{self, Indexer, Passed, Row, Split, Wanted};
use crate::lock::{self, Lockfile, PLATFORM};
use crate::progress;
use crate::recipe::{Choices, Family, Kind, Name, Place};
use crate::selection::Query;
use crate::store::Digest;
use crate::usage::Usage;

pub struct Publishing<'a> {
    pub supplier: &'a Supplier,
    pub indexer: Indexer<'a>,
    pub driver: &'a [DriverPackage],
}

#[derive(Default, Serialize)]
pub struct Finished {
    pub published: Vec<Added>,
    /// The releases that the index had already.
    pub present: Vec<Name>,
    pub failed: Vec<Failed>,
}

#[derive(Serialize)]
pub struct Added {
    pub file: String,
    pub key: Digest,
    pub checks: Vec<Passed>,
    /// What an owner downloads from the cache, and from vendors' wheels.
    pub size: u64,
    pub in_wheels: u64,
}

#[derive(Serialize)]
pub struct Failed {
    pub release: Name,
    pub message: String,
    pub help: Option<String>,
}

impl Publishing<'_> {
    pub fn one(&self, query: &Query) -> miette::Result<Finished> {
        // A cache that cannot be used must not cost a build.
        self.indexer.renew()?;
        Ok(Finished { published: vec![self.add(query)?], ..Finished::default() })
    }

    /// Of the `count` newest releases, those that the index lacks, the newest first.
    pub fn recent(&self, query: &Query, count: usize) -> miette::Result<Finished> {
        let family = Family::open(Place::of_recipe(&query.recipe)?)?;
        let (given, recipe) = (family.options.parse(&query.settings)?, family.select(&[], &[])?);
        let output = query.output.as_deref().map(|name| recipe.choose_output(Some(name)));
        let mut wanted = Wanted {
            name: recipe.definition.name.to_string(),
            output: output.transpose()?.map(|output| output.to_string()),
            options: texts(&given),
            ..Wanted::default()
        };
        let fetcher = self.supplier.builder(self.indexer.store)?.fetcher;
        let (option, releases) = lock::releases::published(&family, None, &fetcher)?;
        if given.contains_key(&option) {
            let problem = format!("--new chooses the values of `{option}` itself");
            return Err(Usage::new(problem, format!("leave out --with {option}, or --new")).into());
        }
        self.indexer.renew()?;

        let revision = revision_of(&family)?;
        let mut finished = Finished::default();
        for release in releases.into_iter().take(count) {
            wanted.options.insert(option.to_string(), release.to_string());
            if !self.indexer.lacks(&wanted, revision)? {
                finished.present.push(release);
                continue;
            }
            progress::say("Publishing", format_args!("{option} {release}"));
            let mut query = query.clone();
            query.settings.push(format!("{option}={release}"));
            match self.add(&query) {
                Ok(added) => finished.published.push(added),
                Err(error) => {
                    let causes: Vec<String> = error.chain().map(ToString::to_string).collect();
                    let (message, help) =
                        (causes.join(": "), error.help().map(|it| it.to_string()));
                    progress::warn(format_args!("{option} {release} failed: {message}"));
                    finished.failed.push(Failed { release, message, help });
                }
            }
        }
        Ok(finished)
    }

    fn add(&self, query: &Query) -> miette::Result<Added> {
        let selected = query.load(&self.supplier.access)?;
        let (target, builder) = (selected.target()?, self.supplier.builder(self.indexer.store)?);
        let (file, recipe, built) = (target.file_name(), &selected.recipe, builder.build(&target)?);
        built.require_reproducible(self.indexer.store, &target)?;
        if build::is_restricted(&builder.fetcher, &target, &built)? {
            return Err(cache::Error::Restricted(file).into());
        }
        let checks = self.check(&builder, &target)?;

        let sources = target.pinned.deep_sources(&target.needed)?;
        let pins = sources.iter().filter(|it| it.source.vendor).flat_map(|it| it.pins);
        let wheels: Vec<_> = pins.filter(|pin| pin.kind == Kind::Wheel).collect();
        let split = Split::of(&built.path, &wheels, &builder.fetcher)?;

        let family = Family::open(recipe.place.clone())?;
        let defaults = family.options.defaults();
        let chosen = recipe.choices.iter().filter(|(name, it)| defaults.get(*name) != Some(it));
        let row = Row {
            serial: 0,
            platform: PLATFORM.to_owned(),
            name: recipe.definition.name.to_string(),
            output: target.output.to_string(),
            is_default_output: recipe.choose_output(None).is_ok_and(|it| it == target.output),
            options: texts(&recipe.choices),
            chosen: chosen.map(|(name, _)| name.to_string()).collect(),
            key: target.key,
            revision: Some(revision_of(&family)?),
            digest: built.digest,
            thin: split.thin(),
            checks,
            unknown: BTreeMap::new(),
        };
        self.indexer.add(&file, &row, &split)?;
        let (size, in_wheels) = (split.size(), split.in_wheels);
        Ok(Added { file, key: row.key, checks: row.checks, size, in_wheels })
    }

    fn check(&self, builder: &Builder<'_>, target: &Target<'_>) -> miette::Result<Vec<Passed>> {
        let mut passed = Vec::new();
        for choice in devices(target) {
            progress::say("Testing", format_args!("on {choice}"));
            let testbed = Testbed::prepare(&choice.device, &builder.fetcher, self.driver)?;
            let report = builder.check(target, &choice, &testbed.root)?;
            if let Some(check) = report.checks.iter().find(|check| !check.passed) {
                let cause = check.failure.as_deref().unwrap_or("a library is absent");
                let (name, said) = (&check.name, check.last_line());
                return Err(Fault::new(
                    format!("check `{name}` failed on {choice}: {cause}; {said}"),
                    format!("nothing was published. Its log is {}", check.log.display()),
                )
                .into());
            }
            let names = report.checks.iter().map(|check| check.name.to_string()).collect();
            passed.push(Passed { device: report.device, driver: testbed.facts.driver, names });
        }
        Ok(passed)
    }
}

/// A release's key would cost its sources, at each look. This covers the recipe's files and pins,
/// and the scripts, patches and folders of its default variant.
fn revision_of(family: &Family) -> miette::Result<Digest> {
    let recipe = family.select(&[], &[])?;
    let outputs = recipe.definition.output.keys();
    let texts = outputs.map(|output| Ok(recipe.canonical(output)?.texts));
    let texts = texts.collect::<miette::Result<Vec<_>>>()?;
    let pins = Lockfile::of_recipe(&recipe)?.render();
    Ok(Digest::of_work("revision", &(family.as_written()?, texts, pins)))
}

/// The processor and each simulated family, as far as the output has checks for them.
fn devices(target: &Target<'_>) -> Vec<DeviceChoice> {
    let definition = &target.pinned.recipe.definition;
    let mut choices = Vec::new();
    for name in [PROCESSOR, SIMULATED] {
        let mut checks = definition.check.values().filter(|check| check.is_for(&target.output));
        let is_needed = checks.any(|check| match &check.device {
            Some(devices) => devices.0.iter().any(|device| device.as_str() == name),
            None => name == PROCESSOR,
        });
        let Some(device) = name.parse::<Name>().ok().filter(|_| is_needed) else { continue };
        let setup = definition.device.get(&device).into_iter();
        let mut families: Vec<_> =
            setup.flat_map(|it| it.family.keys()).map(|family| Some(family.to_string())).collect();
        families.resize(families.len().max(1), None);
        let choice = |family| DeviceChoice { device: device.clone(), family, offered: &DEVICES };
        choices.extend(families.into_iter().map(choice));
    }
    choices
}

pub(super) fn texts(choices: &Choices) -> BTreeMap<String, String> {
    choices.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
