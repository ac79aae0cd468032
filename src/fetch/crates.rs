//! Rust crates, through cargo's sparse index.

use tame_index::index::IndexConfig;
use tame_index::{IndexKrate, KrateName, Version};
use url::Url;

use super::address::{below, crate_index};
use super::{Error, Http};
use crate::http::redact_base;
use crate::store::Digest;

fn unreadable(index: &Url, cause: &dyn std::error::Error) -> Error {
    Error::Network { address: redact_base(index), cause: cause.to_string() }
}

fn releases(http: &Http, index: &Url, name: &str) -> Result<IndexKrate, Error> {
    let missing =
        |_| Error::NotFound { what: format!("crate {name}"), address: redact_base(index) };
    let path = KrateName::cargo(name).map_err(missing)?.relative_path(Some('/'));
    let (listing, _) = http.get(name, &below(index, &path))?;
    IndexKrate::from_slice(&listing).map_err(|error| unreadable(index, &error))
}

/// The highest final release after `version` that is not yanked.
pub fn newer(http: &Http, name: &str, version: &str) -> Result<Option<String>, Error> {
    let listing = releases(http, &crate_index()?, name)?;
    let number = |text: &str| text.parse::<Version>().ok();
    let newest = listing.highest_normal_version().map(|release| release.version.to_string());
    Ok(newest.filter(|newest| number(newest) > number(version)))
}

/// Where a version is downloaded from, and the digest that the index gives for it.
pub fn locate(http: &Http, name: &str, version: &str) -> Result<(Url, Digest), Error> {
    let index = crate_index()?;
    let missing = || Error::NotFound {
        what: format!("crate {name}@{version}"),
        address: redact_base(&index),
    };
    let listing = releases(http, &index, name)?;
    let release =
        listing.versions.iter().find(|release| release.version == version).ok_or_else(missing)?;

    let (config, _) = http.get(name, &below(&index, "config.json"))?;
    let config: IndexConfig =
        serde_json::from_slice(&config).map_err(|error| unreadable(&index, &error))?;
    let url = release
        .download_url(&config)
        .ok_or_else(missing)?
        .parse()
        .map_err(|error| unreadable(&index, &error))?;
    Ok((url, Digest::from(*release.checksum())))
}
