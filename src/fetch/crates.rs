//! Rust crates: found through cargo's sparse index, and laid out for an offline cargo.

use tame_index::index::IndexConfig;
use tame_index::{IndexKrate, KrateName, Version};
use url::Url;

use super::address::{below, crate_index};
use super::{Error, Http, Package};
use crate::http::redact_base;
use crate::recipe::CARGO_HOME;
use crate::store::{self, Digest, RelativePath, TreeWriter};

/// Cargo takes the folder from the one above its settings.
const SETTINGS: &str = r#"net.offline = true
source.crates-io.replace-with = "locked"
source.locked.directory = "vendor"
"#;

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

/// Adds a folder for each crate, and the settings that send cargo there.
pub(super) fn vendor(
    packages: &[Package<'_>],
    writer: &mut TreeWriter,
) -> Result<(), store::Error> {
    writer.add_bytes(&format!("{CARGO_HOME}/config.toml").parse()?, SETTINGS.as_bytes(), false)?;
    writer.add_directory(&RelativePath::fixed("vendor"))?;
    for (package, pin) in packages.iter().filter_map(|it| Some((it, it.pin?))) {
        let folder: RelativePath = format!("vendor/{}-{}", pin.name, pin.version).parse()?;
        for (path, entry) in package.installed() {
            let source = package.folder.root.join(package.top.join(&path));
            writer.add_stored(&folder.join(&path), &source, entry)?;
        }
        // Cargo holds this to its own lockfile.
        let checksum = serde_json::json!({ "files": {}, "package": pin.digest.hex() }).to_string();
        let record = folder.join(&RelativePath::fixed(".cargo-checksum.json"));
        writer.add_bytes(&record, checksum.as_bytes(), false)?;
    }
    Ok(())
}
