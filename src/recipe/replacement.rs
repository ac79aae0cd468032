//! `--source NAME=PIN`: another origin for one of a recipe's sources.

use std::fmt::Display;
use std::str::FromStr;

use super::model::Definition;
use super::source::Source;
use super::values::{InvalidValue, Name};
use super::{Error, list};
use crate::store::RelativePath;

#[derive(Clone, Debug)]
pub struct Replacement {
    pub name: Name,
    origin: Source,
    keeps_patches: bool,
}

impl FromStr for Replacement {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, pin) = (text.trim().split_once('=').filter(|(_, pin)| !pin.is_empty()))
            .ok_or_else(|| {
                invalid("write NAME=git+URL@REV, NAME=URL#sha256=HASH or NAME=FOLDER")
            })?;
        // A folder's name may hold a `#`; settings always hold a `=`.
        let (location, settings) = (pin.trim().rsplit_once('#'))
            .filter(|(_, settings)| settings.contains('='))
            .unwrap_or((pin.trim(), ""));
        let mut origin = origin(location)?;
        let mut keeps_patches = true;
        for setting in settings.split_terminator('&') {
            match setting.split_once('=') {
                Some(("subdir", path)) => {
                    origin.subdir = Some(path.parse::<RelativePath>().map_err(invalid)?.into());
                }
                Some(("sha256", _)) if origin.git.is_some() => {
                    return Err(invalid("a repository is pinned by its commit: leave out sha256"));
                }
                Some(("sha256", hash)) => origin.sha256 = Some(hash.parse().map_err(invalid)?),
                Some(("patches", "none")) => keeps_patches = false,
                _ => {
                    return Err(invalid(format!(
                        "`{setting}` is not subdir=PATH, sha256=HASH or patches=none"
                    )));
                }
            }
        }
        if origin.url.is_some() && origin.sha256.is_none() {
            return Err(invalid("a URL needs its hash: write URL#sha256=HASH"));
        }
        Ok(Self { name: name.parse()?, origin, keeps_patches })
    }
}

fn invalid(cause: impl Display) -> InvalidValue {
    InvalidValue(cause.to_string())
}

/// A source with nothing but its kind and its place.
fn origin(location: &str) -> Result<Source, InvalidValue> {
    let mut origin = Source::default();
    if let Some(repository) = location.strip_prefix("git+") {
        // An `@` before the path belongs to a user name.
        let path_start = repository.match_indices('/').nth(2).map_or(0, |(index, _)| index);
        let (url, rev) = (repository.rsplit_once('@'))
            .filter(|(url, rev)| url.len() >= path_start && !rev.is_empty())
            .ok_or_else(|| {
                invalid("a repository needs a commit, tag or branch: write git+URL@REV")
            })?;
        (origin.git, origin.rev) = (Some(url.parse()?), Some(rev.to_owned()));
    } else if location.contains("://") {
        origin.url = Some(location.parse()?);
    } else {
        let folder = fs_err::canonicalize(location).map_err(invalid)?;
        if !folder.is_dir() {
            return Err(invalid(format!(
                "{location} is not a folder: for an archive, write file://PATH#sha256=HASH"
            )));
        }
        origin.path = Some(folder.display().to_string().into());
    }
    Ok(origin)
}

impl Replacement {
    /// What describes the old package's layout goes; what the recipe does with the source stays.
    pub(super) fn apply(&self, definition: &mut Definition) -> Result<(), Error> {
        let known = list(definition.source.keys());
        let source = definition.source.get_mut(&self.name).ok_or_else(|| {
            Error::usage(
                format!("there is no source `{}`", self.name),
                format!("the sources are: {known}"),
            )
        })?;
        if let Some(recipe) = &source.recipe {
            return Err(Error::usage(
                format!("source `{}` is another recipe's output", self.name),
                format!("--source cannot replace it: edit {recipe}"),
            ));
        }
        let old = std::mem::take(source);
        *source = Source {
            patches: if self.keeps_patches { old.patches } else { Vec::new() },
            version: old.version.and(self.origin.rev.clone()),
            exclude: old.exclude,
            license: old.license,
            vendor: old.vendor,
            redistribute: old.redistribute,
            vars: old.vars,
            ..self.origin.clone()
        };
        Ok(())
    }
}
