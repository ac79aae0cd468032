//! Picks the one file of a Python release that fits the platform.

use std::collections::BTreeSet;

use pep440_rs::Version;

use super::Error;
use super::wheel::{Wheel, python_of};
use crate::fetch::python::{IndexedFile, indexed_files};
use crate::fetch::{Http, Package};
use crate::progress;
use crate::recipe::{Kind, PythonSpec, Request, list};

pub fn choose(http: &Http, request: &Request, spec: &PythonSpec) -> Result<IndexedFile, Error> {
    let (kind, python) = (request.terms.kind(), python_of(request));
    let wanted = spec.version.as_str().parse::<Version>().ok();
    let files = indexed_files(http, spec.name.as_str())?;
    let (mut fitting, others): (Vec<_>, Vec<_>) = (files.into_iter())
        .filter_map(|file| Some((release(&file.name, kind)?, file)))
        .partition(|(version, _)| Some(version) == wanted.as_ref());
    let tags: BTreeSet<String> =
        fitting.iter().filter_map(|(_, file)| Some(Wheel::of(&file.name)?.tags())).collect();
    let rank = |file: &IndexedFile| Wheel::of(&file.name).and_then(|wheel| wheel.rank(python));
    fitting.retain(|(_, file)| kind != Kind::Wheel || rank(file).is_some());
    fitting.sort_by_cached_key(|(_, file)| (file.yanked.is_some(), rank(file), file.name.clone()));
    let best = fitting.first().and_then(|(_, file)| Wheel::of(&file.name));
    if python.is_none() && tags.len() > 1 && best.is_some_and(|wheel| wheel.is_for_one_python()) {
        return Err(Error::WhichPython { request: spec.to_string(), tags: list(tags) });
    }
    if let Some(python) = python.filter(|_| fitting.is_empty() && !tags.is_empty()) {
        let cause = format!(
            "it has no wheel for Python {python}, only for {}; `python`, beside `wheels`, names another",
            list(tags)
        );
        return Err(Error::Unsolvable { request: spec.to_string(), cause });
    }
    fitting.into_iter().map(|(_, file)| file).next().inspect(report).ok_or_else(|| {
        let versions: BTreeSet<Version> = others.into_iter().map(|(version, _)| version).collect();
        let cause = format!(
            "the index has no such {kind} for Linux on x86-64; its newest are: {}",
            list(versions.iter().rev().take(8))
        );
        Error::Unsolvable { request: spec.to_string(), cause }
    })
}

/// The highest final release after `version` that has a file of this kind and is not yanked.
pub fn newer(http: &Http, kind: Kind, name: &str, version: &str) -> Result<Option<String>, Error> {
    let files = indexed_files(http, name)?.into_iter().filter(|file| file.yanked.is_none());
    let releases = files.filter_map(|file| release(&file.name, kind));
    let newest = releases.filter(|release| !release.any_prerelease()).max();
    Ok(newest
        .filter(|newest| Some(newest) > version.parse().ok().as_ref())
        .map(|it| it.to_string()))
}

/// As for pip, an exact version gets a yanked file if it has no other.
fn report(IndexedFile { name, yanked, .. }: &IndexedFile) {
    if let Some(reason) = yanked {
        let reason = if reason.is_empty() { "no reason is given" } else { reason };
        progress::warn(format_args!("{name} was yanked by its author: {reason}"));
    }
}

/// The version in a file's name, if the file is of this kind and runs on the platform.
fn release(file: &str, kind: Kind) -> Option<Version> {
    if kind == Kind::Sdist {
        return file
            .strip_suffix(".tar.gz")
            .or(file.strip_suffix(".zip"))?
            .rsplit('-')
            .next()?
            .parse()
            .ok();
    }
    Wheel::of(file).filter(Wheel::runs_here)?.version.parse().ok()
}

/// The licence that a wheel's or an sdist's metadata names.
pub fn stated_license(package: &Package<'_>) -> Option<String> {
    let field = |name| package.python_field(name);
    let classified =
        || Some(field("Classifier: License ::")?.rsplit("::").next()?.trim().to_owned());
    field("License-Expression:").or_else(|| field("License:")).or_else(classified)
}
