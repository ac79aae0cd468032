//! Picks the one file of a Python release that fits the platform.

use std::cmp::Reverse;

use pep440_rs::Version;

use super::Error;
use crate::fetch::python::{IndexedFile, indexed_files};
use crate::fetch::{Http, Package};
use crate::progress;
use crate::recipe::{Kind, PythonSpec, list};

/// The minor version of the glibc that packages are chosen for.
const GLIBC: u32 = 28;

pub fn choose(http: &Http, kind: Kind, spec: &PythonSpec) -> Result<IndexedFile, Error> {
    let wanted = spec.version.as_str().parse::<Version>().ok();
    let files = indexed_files(http, spec.name.as_str())?;
    let (mut fitting, others): (Vec<_>, Vec<_>) = (files.into_iter())
        .filter_map(|file| Some((release(&file.name, kind)?, file)))
        .partition(|(version, _)| Some(version) == wanted.as_ref());
    fitting.sort_by_cached_key(|(_, file)| {
        (file.yanked.is_some(), rank(&file.name), file.name.clone())
    });
    fitting.into_iter().map(|(_, file)| file).next().inspect(report).ok_or_else(|| {
        let versions: std::collections::BTreeSet<Version> =
            others.into_iter().map(|(version, _)| version).collect();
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

/// Lowest first, in pip's order: the most specific platform, then the latest build. A recipe
/// names no Python, so a wheel for just one comes last.
fn rank(file: &str) -> Option<impl Ord + use<>> {
    let fields: Vec<&str> = file.strip_suffix(".whl")?.split('-').collect();
    let [_, _, build @ .., python, abi, platforms] = &fields[..] else { return None };
    let fit = |platform: &str| match glibc_of(platform) {
        Some(minor) if minor <= GLIBC => (0, GLIBC - minor),
        _ if platform == "linux_x86_64" => (1, 0),
        Some(minor) => (3, minor),
        None => (2, 0),
    };
    let platforms = platforms.split('.').filter(|platform| runs_here(platform));
    let build = build
        .first()
        .and_then(|tag| tag.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok());
    Some((
        *python == "py2",
        !["none", "abi3"].contains(abi),
        platforms.map(fit).min(),
        Reverse(build),
    ))
}

/// The minor version of glibc 2 that a `manylinux` tag needs.
fn glibc_of(platform: &str) -> Option<u32> {
    match platform.strip_prefix("manylinux")?.strip_suffix("_x86_64")? {
        "1" => Some(5),
        "2010" => Some(12),
        "2014" => Some(17),
        version => version.strip_prefix("_2_")?.parse().ok(),
    }
}

fn runs_here(platform: &str) -> bool {
    ["any", "linux_x86_64"].contains(&platform) || glibc_of(platform).is_some()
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
    let fields: Vec<&str> = file.strip_suffix(".whl")?.split('-').collect();
    fields.last()?.split('.').any(runs_here).then_some(fields.get(1)?)?.parse().ok()
}

/// The licence that a wheel's or an sdist's metadata names.
pub fn stated_license(package: &Package<'_>) -> Option<String> {
    let (path, _) = package.installed().find(|(path, _)| {
        path.as_str() == "PKG-INFO" || path.as_str().ends_with(".dist-info/METADATA")
    })?;
    let metadata = package.folder.text(&package.top.join(&path)).ok()??;
    let field = |name: &str| {
        metadata
            .lines()
            .take_while(|line| !line.is_empty())
            .find_map(|line| line.strip_prefix(name))
    };
    let stated = field("License-Expression:")
        .or_else(|| field("License:"))
        .or_else(|| field("Classifier: License ::")?.rsplit("::").next());
    stated.map(|license| license.trim().to_owned())
}
