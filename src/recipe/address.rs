//! How a source's address is written, and the hash that may follow a URL.

use std::fmt;
use std::str::FromStr;

use url::Url;

use super::values::{InvalidValue, written_as_text};
use crate::store::Digest;

written_as_text!(SourceUrl);

/// Holds git's `HOST:PATH`, which is no URL, and which the user's `insteadOf` must see as it is.
const SCP: &str = "scp:";
/// Parts of the names under which servers take a secret in a query.
const SECRET_NAMES: [&str; 10] =
    ["access", "auth", "credential", "jwt", "key", "pass", "secret", "session", "sig", "token"];

/// A URL with no secret in it, because it is written to the lockfile and the artifact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceUrl(pub Url);

impl SourceUrl {
    pub(super) const PUBLISHED: &str = "a source's URL is published with the artifact, so it may \
        hold no credentials: put them in ~/.netrc, or in a mirror's address in BUNDLE_URL_MIRRORS";

    pub fn repository_name(&self) -> String {
        let last = self.0.path().rsplit(['/', ':']).find(|name| !["", ".git"].contains(name));
        last.unwrap_or("download").trim_end_matches(".git").to_owned()
    }

    /// Not refused on reading, since a lockfile that has one must open for `lock` to drop it.
    pub(super) fn has_secret(&self) -> bool {
        let fragment = self.0.fragment().unwrap_or_default().as_bytes();
        let pairs = self.0.query_pairs().chain(url::form_urlencoded::parse(fragment));
        let mut names = pairs.map(|(name, _)| name.to_ascii_lowercase());
        names.any(|name| SECRET_NAMES.iter().any(|part| name.contains(part)))
            || self.0.has_host() && crate::text::token_in_path(self.0.path()).is_some()
    }
}

impl FromStr for SourceUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_host = |host: &str| {
            !host.starts_with('-')
                && !host.contains('/')
                && !["file", "http", "https"].contains(&host)
        };
        let scp = text.split_once(':').filter(|(host, path)| {
            is_host(host) && !path.starts_with(':') && !path.starts_with("//")
        });
        let url = match scp {
            Some((_, path)) if path.split('/').next().is_some_and(|it| it.contains('@')) => {
                return Err(InvalidValue(Self::PUBLISHED.to_owned()));
            }
            Some(_) => return parse_url(&format!("{SCP}{text}")).map(Self),
            None if text.starts_with('/') => parse_url(&format!("file://{text}"))?,
            None => parse_url(text)?,
        };
        if !["https", "http", "file", "ssh", "git"].contains(&url.scheme()) {
            return Err(InvalidValue(format!(
                "`{}:` is not a scheme that a source can have",
                url.scheme()
            )));
        }
        if url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty()) {
            return Err(InvalidValue(Self::PUBLISHED.to_owned()));
        }
        Ok(Self(url))
    }
}

impl fmt::Display for SourceUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.0.as_str().strip_prefix(SCP).unwrap_or(self.0.as_str()))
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
