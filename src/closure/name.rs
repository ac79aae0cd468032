//! Library names and version numbers, validated once.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::store::RelativePath;

const MAX_FILE_NAME: usize = 255;

#[derive(Debug, thiserror::Error)]
pub enum InvalidName {
    #[error("`{0}` is not a library's file name, such as `libz.so.1`")]
    Soname(String),
    #[error("`{0}` is not a version of dotted numbers, such as `2.28`")]
    Version(String),
}

/// The file name that a library is asked for by, such as `libz.so.1`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Soname(String);

impl Soname {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The path of a file of this name in `folder`.
    pub fn inside(&self, folder: &RelativePath) -> RelativePath {
        folder.join(&self.0.parse().expect("a soname is a valid file name"))
    }
}

impl FromStr for Soname {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_special = matches!(text, "" | "." | "..");
        if is_special || text.len() > MAX_FILE_NAME || text.contains(['/', '\0']) {
            return Err(InvalidName::Soname(text.to_owned()));
        }
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<String> for Soname {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl Borrow<str> for Soname {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Soname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Dotted numbers, such as `2.28` or `3.4.29`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Version(#[schemars(with = "String")] Vec<u32>);

impl FromStr for Version {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
        let numbers: Option<_> = text.split('.').map(number).collect();
        numbers.map(Self).ok_or_else(|| InvalidName::Version(text.to_owned()))
    }
}

impl TryFrom<String> for Version {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}
