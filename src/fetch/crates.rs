//! Rust crates, through cargo's sparse index.

use tame_index::index::IndexConfig;
use tame_index::{IndexKrate, KrateName};
use url::Url;

use super::address::{below, crate_index};
use super::{Error, Http, redact};
use crate::store::Digest;

/// Where a version is downloaded from, and the digest that the index gives for it.
pub fn locate(http: &Http, name: &str, version: &str) -> Result<(Url, Digest), Error> {
    let index = crate_index()?;
    let unreadable = |cause: &dyn std::error::Error| Error::Network {
        address: redact(&index),
        cause: cause.to_string(),
    };
    let missing =
        || Error::NotFound { what: format!("crate {name}@{version}"), address: redact(&index) };

    let path = KrateName::cargo(name).map_err(|_| missing())?.relative_path(Some('/'));
    let (listing, _) = http.get(name, &below(&index, &path))?;
    let listing = IndexKrate::from_slice(&listing).map_err(|error| unreadable(&error))?;
    let release =
        listing.versions.iter().find(|release| release.version == version).ok_or_else(missing)?;

    let (config, _) = http.get(name, &below(&index, "config.json"))?;
    let config: IndexConfig =
        serde_json::from_slice(&config).map_err(|error| unreadable(&error))?;
    let url = release
        .download_url(&config)
        .ok_or_else(missing)?
        .parse()
        .map_err(|error| unreadable(&error))?;
    Ok((url, Digest::from(*release.checksum())))
}
