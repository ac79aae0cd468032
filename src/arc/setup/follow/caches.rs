//! The caches and keys that the units of `--follow` are given, kept where no secret shows.

use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::arc::Error;
use crate::arc::units::{commands, word};
use crate::cache::TrustedKey;
use crate::usage::Usage;
use crate::variables::BUNDLE_FOLLOW_CACHES;

const REQUIRE_CACHE: &str = "--require-cache";

#[derive(Default, Serialize, Deserialize)]
pub struct CacheFlags {
    /// Those of the unit's command line, which all users can read.
    public: Vec<String>,
    /// Web addresses with more than a host, any part of which may be a token. They go in a file
    /// that only the unit's manager can read. `None` leaves that file as it is.
    private: Option<Vec<String>>,
}

impl CacheFlags {
    pub fn new(caches: &[String], keys: &[String], may_build: bool) -> miette::Result<Self> {
        let mut flags = Self { private: Some(Vec::new()), ..Self::default() };
        flags.public.extend((!may_build).then(|| REQUIRE_CACHE.to_owned()));
        for cache in caches {
            match Url::parse(cache.trim()) {
                // It keeps the default cache out.
                _ if cache.is_empty() => flags.add_cache(cache),
                Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                    let remedy = "give the address without it, and put the login in a file that NETRC \
                                  names, with `systemctl edit bundle-follow.service`";
                    return Err(
                        Usage::new("--follow does not store a cache's login", remedy).into()
                    );
                }
                Ok(_) => flags.add_cache(cache),
                Err(_) => flags
                    .add_cache(&std::path::absolute(cache).map_err(Error::from)?.to_string_lossy()),
            }
        }
        // The key itself, since its file may be anyone's to replace.
        for key in keys.iter().filter(|key| !key.is_empty()) {
            flags.public.push(format!("--trust={}", TrustedKey::load(key)?.text()));
        }
        Ok(flags)
    }

    /// Those that a written unit has.
    pub fn of_unit(unit: &str) -> Self {
        let mut flags = Self::default();
        for word in commands(unit).flatten() {
            match word.split_once('=') {
                Some(("--cache", address)) => flags.add_cache(address),
                Some(("--trust", _)) => flags.public.push(word),
                _ if word == REQUIRE_CACHE => flags.public.push(word),
                _ => {}
            }
        }
        flags
    }

    fn add_cache(&mut self, address: &str) {
        let is_bare =
            |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
        match Url::parse(address.trim()) {
            Ok(url) if url.scheme().starts_with("http") && !is_bare(&url) => {
                self.private.get_or_insert_default().push(url.into());
            }
            _ => self.public.push(format!("--cache={address}")),
        }
    }

    /// Each with a space before it.
    pub fn words(&self) -> String {
        self.public.iter().flat_map(|flag| [" ".to_owned(), word(flag)]).collect()
    }

    /// The text of the private file, which is empty if there should be none.
    pub fn private_text(&self) -> Option<String> {
        let addresses = self.private.as_ref()?.join(" ");
        let escaped = ['\\', '"', '$', '`']
            .iter()
            .fold(addresses, |text, it| text.replace(*it, &format!("\\{it}")));
        Some(if escaped.is_empty() {
            escaped
        } else {
            format!("{BUNDLE_FOLLOW_CACHES}=\"{escaped}\"\n")
        })
    }

    pub fn is_written(&self, file: &Path) -> bool {
        let found =
            if file.exists() { fs_err::read_to_string(file).ok() } else { Some(String::new()) };
        self.private_text().is_none_or(|text| found == Some(text))
    }
}

#[cfg(test)]
mod tests {
    use super::CacheFlags;

    #[test]
    fn a_unit_keeps_the_choice_of_no_cache_and_of_no_build() {
        let words = CacheFlags::new(&[String::new()], &[], false).unwrap().words();
        assert!(words.contains("--require-cache") && words.contains("--cache="), "{words}");
        assert_eq!(
            CacheFlags::of_unit(&format!("[Service]\nExecStart=/a{words}\n")).words(),
            words
        );
    }
}
