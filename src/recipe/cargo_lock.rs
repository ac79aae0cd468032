//! The crates that a `Cargo.lock` names.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::document::Documents;
use super::values::InvalidValue;
use super::{CrateSpec, Definition, Error, Place, SourceKind};
use crate::store::Digest;

/// The folder of the source's tree that holds cargo's settings.
pub const CARGO_HOME: &str = ".cargo";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LockedCrate {
    pub spec: CrateSpec,
    pub checksum: Digest,
}

impl FromStr for LockedCrate {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (spec, checksum) = text.split_once(' ').unwrap_or((text, ""));
        let checksum = checksum.parse().map_err(|error| InvalidValue(format!("{error}")))?;
        Ok(Self { spec: spec.parse()?, checksum })
    }
}

impl fmt::Display for LockedCrate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.spec, self.checksum)
    }
}

#[derive(Deserialize)]
struct Written {
    package: Vec<toml::Spanned<Package>>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    /// `None` for the project's own.
    source: Option<String>,
    checksum: Option<String>,
}

/// Gives each `cargo-lock` source the crates of its file, which is among `texts`.
pub fn read_crates(
    definition: &mut Definition,
    documents: &Documents,
    texts: &BTreeMap<Place, String>,
) -> Result<(), Error> {
    for source in definition.source.values_mut() {
        if let SourceKind::CargoLock { cargo_lock, crates } = &mut source.kind {
            let place = documents.locate(cargo_lock);
            *crates = parse(&place, &texts[&place])?;
        }
    }
    Ok(())
}

fn parse(place: &Place, text: &str) -> Result<BTreeSet<LockedCrate>, Error> {
    const WRITE_AGAIN: &str =
        "name the `Cargo.lock` that a current `cargo generate-lockfile` writes";
    let written: Written = toml::from_str(text)
        .map_err(|error| Error::in_toml(place, text, &error).with_remedy(WRITE_AGAIN))?;
    let mut crates = BTreeSet::new();
    for package in written.package {
        let refuse =
            |message, remedy| Error::at(place, text, package.span(), message).with_remedy(remedy);
        let Package { name, version, source: Some(source), checksum } = package.get_ref() else {
            continue;
        };
        if source.strip_prefix("registry+") != Some(tame_index::CRATES_IO_INDEX) {
            return Err(refuse(
                format!("`{name}` is not from cargo's default registry"),
                "make it a `git` or `url` source, and depend on it by `path`",
            ));
        }
        let checksum = checksum.as_ref();
        let checksum =
            checksum.ok_or_else(|| refuse(format!("`{name}` has no checksum"), WRITE_AGAIN))?;
        let locked = format!("{name}@{version} {checksum}").parse::<LockedCrate>();
        crates.insert(locked.map_err(|InvalidValue(cause)| refuse(cause, WRITE_AGAIN))?);
    }
    Ok(crates)
}
