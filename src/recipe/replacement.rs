//! `--source NAME=PIN`: another origin for one of a recipe's sources.

use std::fmt::Display;
use std::str::FromStr;

use super::address::{SourceUrl, parse_hash};
use super::model::Definition;
use super::source::SourceKind;
use super::values::{InvalidValue, Name};
use super::{Error, list};
use crate::store::{Digest, RelativePath};

#[derive(Clone, Debug)]
pub struct Replacement {
    pub name: Name,
    kind: SourceKind,
    subdir: Option<RelativePath>,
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
        let (mut subdir, mut sha256, mut keeps_patches) = (None, None, true);
        for setting in settings.split_terminator('&') {
            match setting.split_once('=') {
                Some(("subdir", path)) => subdir = Some(path.parse().map_err(invalid)?),
                Some(("patches", "none")) => keeps_patches = false,
                Some(("sha256", _)) if location.starts_with("git+") => {
                    return Err(invalid("a repository is pinned by its commit: leave out sha256"));
                }
                Some(("sha256", _)) => sha256 = Some(parse_hash(setting)?),
                _ => {
                    return Err(invalid("after `#` come subdir=PATH, sha256=HASH or patches=none"));
                }
            }
        }
        Ok(Self { name: name.parse()?, kind: kind_at(location, sha256)?, subdir, keeps_patches })
    }
}

fn invalid(cause: impl Display) -> InvalidValue {
    InvalidValue(cause.to_string())
}

fn kind_at(location: &str, sha256: Option<Digest>) -> Result<SourceKind, InvalidValue> {
    // Nothing tells a token from any other query, and this address was not written to be published.
    if location.contains(':') && location.contains('?') {
        return Err(invalid(format!("it has a query, and {}", SourceUrl::PUBLISHED)));
    }
    let public = |text: &str| match text.parse::<SourceUrl>()? {
        url if url.has_secret() => Err(invalid(SourceUrl::PUBLISHED)),
        url => Ok(url),
    };
    if let Some(repository) = location.strip_prefix("git+") {
        // An `@` before the path belongs to a user name.
        let path_start = if repository.contains("://") {
            repository.match_indices('/').nth(2).map_or(0, |(index, _)| index)
        } else {
            repository.find(':').unwrap_or(0)
        };
        let (url, rev) = (repository.rsplit_once('@'))
            .filter(|(url, rev)| url.len() >= path_start && !rev.is_empty())
            .ok_or_else(|| {
                invalid("a repository needs a commit, tag or branch: write git+URL@REV")
            })?;
        return Ok(SourceKind::Git { git: public(url)?, rev: rev.to_owned() });
    }
    if location.contains("://") {
        let url = public(location)?;
        sha256.ok_or_else(|| invalid("a URL needs its hash: write URL#sha256=HASH"))?;
        return Ok(SourceKind::Url { url, sha256, sha256_from: None, unpack: None });
    }
    let folder = fs_err::canonicalize(location).map_err(invalid)?;
    if !folder.is_dir() {
        return Err(invalid(format!(
            "{location} is not a folder: for an archive, write file://PATH#sha256=HASH"
        )));
    }
    Ok(SourceKind::Path { path: folder.display().to_string().into(), sha256 })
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
        if let Some(recipe) = source.recipe() {
            return Err(Error::usage(
                format!("source `{}` is another recipe's output", self.name),
                format!("--source cannot replace it: edit {recipe}"),
            ));
        }
        let rev = if let SourceKind::Git { rev, .. } = &self.kind { Some(rev) } else { None };
        source.version = source.version.take().and(rev.cloned());
        source.upstream = source.upstream.take().map(|it| it.with_version(rev.map(String::as_str)));
        let kept_whole = (!source.unpacks()).then_some(false);
        (source.kind, source.subdir) = (self.kind.clone(), self.subdir.clone().map(Into::into));
        if let SourceKind::Url { unpack, .. } = &mut source.kind {
            *unpack = kept_whole;
        }
        (source.lock, source.embed) = (None, false);
        source.license_files.clear();
        source.patches.retain(|_| self.keeps_patches);
        Ok(())
    }
}
