//! How a package is written.

use std::fmt;
use std::str::FromStr;

use packageurl::PackageUrl;
use rattler_conda_types::{MatchSpec, PackageName, ParseStrictness};

use super::values::{InvalidValue, Name, written_as_text};

written_as_text!(CondaSpec, PythonSpec, CrateSpec, Python, Upstream);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CondaSpec(String);

impl CondaSpec {
    pub fn package(&self) -> String {
        Self::package_of(&self.0)
    }

    pub fn package_of(spec: &str) -> String {
        let without_channel = spec.rsplit("::").next().unwrap_or(spec);
        PackageName::normalized_name_from_matchspec_str(without_channel).into_owned()
    }

    pub fn match_spec(text: &str) -> Result<MatchSpec, InvalidValue> {
        MatchSpec::from_str(text, ParseStrictness::Lenient)
            .map_err(|error| InvalidValue(format!("`{text}` is not a conda match spec: {error}")))
    }
}

impl FromStr for CondaSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::match_spec(text).map(|_| Self(text.trim().to_owned()))
    }
}

impl fmt::Display for CondaSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn name_and_version(text: &str, separator: &str) -> Result<(Name, Name), InvalidValue> {
    let (name, version) = text.split_once(separator).ok_or_else(|| {
        InvalidValue(format!("`{text}` has no exact version: write NAME{separator}VERSION"))
    })?;
    Ok((name.to_ascii_lowercase().parse()?, version.parse()?))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PythonSpec {
    pub name: Name,
    pub version: Name,
}

impl PythonSpec {
    /// Python's indexes take `-`, `_` and `.` in a name for the same thing.
    pub fn normalize(name: &str) -> String {
        let words: Vec<&str> =
            name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
        words.join("-").to_ascii_lowercase()
    }
}

impl FromStr for PythonSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, version) = name_and_version(text, "==")?;
        Ok(Self { name: Self::normalize(name.as_str()).parse()?, version })
    }
}

impl fmt::Display for PythonSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}=={}", self.name, self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CrateSpec {
    pub name: Name,
    pub version: Name,
}

impl FromStr for CrateSpec {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        name_and_version(text, "@").map(|(name, version)| Self { name, version })
    }
}

impl fmt::Display for CrateSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.version)
    }
}

/// A Python release, as in `3.12`, or `3.13t` for a free-threaded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Python {
    pub major: u32,
    pub minor: u32,
    pub is_free_threaded: bool,
}

impl FromStr for Python {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let release = text.trim().trim_end_matches('t');
        match release.split('.').map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(major), Ok(minor), ..] => {
                Ok(Self { major, minor, is_free_threaded: release != text.trim() })
            }
            _ => Err(InvalidValue(format!("`{text}` is not a Python release, such as 3.12"))),
        }
    }
}

impl fmt::Display for Python {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{}", self.major, self.minor, if self.is_free_threaded { "t" } else { "" })
    }
}

/// The project that a source's code comes from, as a package URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream(String);

impl Upstream {
    /// For a project that no registry or forge is known for.
    pub fn generic(name: &str) -> Option<Self> {
        Some(Self(PackageUrl::new("generic", name).ok()?.to_string()))
    }

    pub fn url(&self) -> PackageUrl<'static> {
        self.0.parse().expect("it was checked")
    }

    pub fn with_version(&self, version: Option<&str>) -> Self {
        let mut url = self.url();
        url.without_version();
        if let Some(version) = version {
            // A type that takes no such version goes without.
            let _ = url.with_version(version.to_owned());
        }
        Self(url.to_string())
    }
}

impl FromStr for Upstream {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = text.trim().parse::<PackageUrl<'_>>().map_err(|_| {
            InvalidValue(format!(
                "`{text}` is not a package URL, such as pkg:github/OWNER/NAME@VERSION"
            ))
        })?;
        Ok(Self(url.to_string()))
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
