//! The caches and keys that the units of `--follow` are given, kept where no secret shows.

use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use crate::arc::Error;
use crate::arc::units::{commands, word};
use crate::cache::TrustedKey;
use crate::usage::Usage;
use crate::variables::BUNDLE_FOLLOW_CACHES;

#[derive(Default, Serialize, Deserialize)]
pub struct CacheFlags {
    /// Those of the unit's command line, which all users can read.
    public: Vec<String>,
    /// Web addresses with more than a host, any part of which may be a token. They go in a file
    /// that only the unit's manager can read. `None` leaves that file as it is.
    private: Option<Vec<String>>,
}

impl CacheFlags {
    pub fn new(caches: &[String], keys: &[String]) -> miette::Result<Self> {
        let mut flags = Self { private: Some(Vec::new()), ..Self::default() };
        for cache in caches.iter().filter(|cache| !cache.is_empty()) {
            match Url::parse(cache.trim()) {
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
