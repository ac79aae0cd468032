//! One change to a source, which a recipe may give in several forms.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::InvalidValue;
use crate::store::RelativePath;

/// A unified diff's file, or a table that says more of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct Patch {
    /// At least one. The first that fits is applied.
    pub files: Vec<String>,
    pub optional: Option<String>,
    pub fixed_if: BTreeMap<RelativePath, String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file, or a table with `file` or `any-of`")]
enum Written {
    File(String),
    Table(Described),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Described {
    file: Option<String>,
    /// The same change for several versions of the source. The first that fits is applied.
    #[serde(default)]
    any_of: Vec<String>,
    /// Why the build can do without it, where it does not fit.
    optional: Option<String>,
    /// Files, and a text of each, that show that the source has a fix of its own.
    #[serde(default, rename = "mended-if", skip_serializing_if = "BTreeMap::is_empty")]
    fixed_if: BTreeMap<RelativePath, String>,
}

impl TryFrom<Written> for Patch {
    type Error = InvalidValue;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        match written {
            Written::File(file) => {
                Ok(Self { files: vec![file], optional: None, fixed_if: BTreeMap::new() })
            }
            Written::Table(Described { file, any_of, optional, fixed_if })
                if file.is_some() == any_of.is_empty() =>
            {
                Ok(Self { files: file.into_iter().chain(any_of).collect(), optional, fixed_if })
            }
            Written::Table(_) => Err(InvalidValue("give either `file` or `any-of`".to_owned())),
        }
    }
}

impl From<Patch> for Written {
    fn from(Patch { files, optional, fixed_if }: Patch) -> Self {
        match (files.as_slice(), optional) {
            ([file], None) if fixed_if.is_empty() => Self::File(file.clone()),
            (_, optional) => {
                Self::Table(Described { file: None, any_of: files, optional, fixed_if })
            }
        }
    }
}

impl super::Located<Patch> {
    /// Each form, with the place in the recipe that its path is relative to.
    pub fn forms(&self) -> impl Iterator<Item = super::Located<String>> {
        self.files
            .iter()
            .map(|file| super::Located { value: file.clone(), span: self.span.clone() })
    }
}
