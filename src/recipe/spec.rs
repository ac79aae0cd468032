//! How a package or an address is written.

use std::fmt;
use std::str::FromStr;

use rattler_conda_types::{MatchSpec, PackageName, ParseStrictness};
use url::Url;

use super::values::{InvalidValue, Name, written_as_text};
use crate::store::Digest;

written_as_text!(CondaSpec, PythonSpec, CrateSpec, SourceUrl);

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

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// A URL with no secret in it, because it is written to the lockfile and the artifact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceUrl(pub Url);

impl FromStr for SourceUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = parse_url(text)?;
        if !["https", "http", "file", "ssh", "git"].contains(&url.scheme()) {
            return Err(InvalidValue(format!(
                "`{}:` is not a scheme that a source can have",
                url.scheme()
            )));
        }
        if url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty()) {
            return Err(InvalidValue(
                "a source's URL is published with the artifact, so it may hold no credentials"
                    .to_owned(),
            ));
        }
        Ok(Self(url))
    }
}

impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// `URL`, or `URL#sha256=HASH`. No error repeats it, since it may hold a password.
#[derive(Clone, Debug)]
pub struct HashedUrl {
    pub url: Url,
    pub sha256: Option<Digest>,
}

impl FromStr for HashedUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut url = parse_url(text)?;
        let sha256 = url.fragment().map(parse_hash).transpose()?;
        url.set_fragment(None);
        Ok(Self { url, sha256 })
    }
}

/// What follows the `#`.
pub fn parse_hash(fragment: &str) -> Result<Digest, InvalidValue> {
    let hash = fragment.strip_prefix("sha256=").and_then(|hash| hash.parse().ok());
    hash.ok_or_else(|| InvalidValue("what follows `#` is no SHA-256: write #sha256=HASH".into()))
}

fn parse_url(text: &str) -> Result<Url, InvalidValue> {
    Url::parse(text.trim()).map_err(|error| InvalidValue(format!("this is not a URL: {error}")))
}
