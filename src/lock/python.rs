//! Picks the one file of a Python release that fits the platform.

use pep440_rs::Version;

use super::Error;
use crate::fetch::python::{IndexedFile, indexed_files};
use crate::fetch::{Http, Package};
use crate::recipe::{Kind, PythonSpec, list};

pub fn choose(http: &Http, kind: Kind, spec: &PythonSpec) -> Result<IndexedFile, Error> {
    let wanted = spec.version.as_str().parse::<Version>().ok();
    let files = indexed_files(http, spec.name.as_str())?;
    let (mut fitting, others): (Vec<_>, Vec<_>) = (files.into_iter())
        .filter_map(|file| Some((release(&file.name, kind)?, file)))
        .partition(|(version, _)| Some(version) == wanted.as_ref());
    fitting.sort_by_cached_key(|(_, file)| (!file.name.contains("-none-"), file.name.clone()));
    fitting.into_iter().map(|(_, file)| file).next().ok_or_else(|| {
        let versions: std::collections::BTreeSet<Version> =
            others.into_iter().map(|(version, _)| version).collect();
        let cause = format!(
            "the index has no such {kind} for Linux on x86-64; its newest are: {}",
            list(versions.iter().rev().take(8))
        );
        Error::Unsolvable { request: spec.to_string(), cause }
    })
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
    let fits = |tag: &str| {
        tag == "any"
            || (tag.ends_with("_x86_64")
                && (tag.starts_with("manylinux") || tag.starts_with("linux")))
    };
    fields.last()?.split('.').any(fits).then_some(fields.get(1)?)?.parse().ok()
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
