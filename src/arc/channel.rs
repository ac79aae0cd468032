//! Where an owner's runners come from: the caches and keys that are given, else those that `setup`
//! remembers, else those that a release was built with.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::host::System;
use super::{Error, Fault};
use crate::cache::{Address, TrustedKey};
use crate::store::replace_file;

const FILE: &str = "bundle/publisher.json";
const FORMAT: u32 = 1;

/// As `--cache` and `--trust` take them.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub caches: Vec<String>,
    pub trust: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    format: u32,
    #[serde(flatten)]
    channel: Channel,
}

impl Channel {
    /// Each of the two is filled in alone, so that a mirror needs no key. An empty `--cache` is
    /// given, and stands for none.
    pub fn or(self, other: Self) -> Self {
        let has_keys = self.trust.iter().any(|key| !key.is_empty());
        Self {
            caches: if self.caches.is_empty() { other.caches } else { self.caches },
            trust: if has_keys { self.trust } else { other.trust },
        }
    }

    pub fn remembered(system: &System) -> Result<Self, Error> {
        let Some(file) = file(system) else { return Ok(Self::default()) };
        let text = match fs_err::read(&file) {
            // A service's user may have a home folder that it cannot enter.
            Err(_) if !file.exists() => Vec::new(),
            text => text?,
        };
        if text.is_empty() {
            return Ok(Self::default());
        }
        let found = serde_json::from_str::<Remembered>(&crate::text::decode_lossy(&text)).ok();
        let found = found.filter(|found| found.format == FORMAT).ok_or_else(|| {
            let problem = format!("{} is damaged, or is a later release's", file.display());
            Fault::new(problem, "delete it, and give --cache and --trust once more")
        });
        Ok(found?.channel)
    }

    /// Keeps what was given, in a form that holds in any folder and outlives a key's file.
    pub fn remember(mut self, system: &System) -> miette::Result<()> {
        self.caches.retain(|cache| !cache.is_empty());
        self.trust.retain(|key| !key.is_empty());
        for cache in &mut self.caches {
            if let Address::Folder(folder) = Address::parse(cache)? {
                *cache = std::path::absolute(folder).map_err(Error::from)?.display().to_string();
            }
        }
        for key in &mut self.trust {
            *key = TrustedKey::load(key)?.text();
        }
        let before = Self::remembered(system)?;
        let channel = self.or(before.clone());
        let Some(file) = file(system).filter(|_| channel != before) else { return Ok(()) };
        let text = serde_json::to_string_pretty(&Remembered { format: FORMAT, channel });
        let written = replace_file(&file, |file| {
            // An address may hold a secret.
            file.set_permissions(Permissions::from_mode(0o600))?;
            writeln!(file, "{}", text?)
        });
        Ok(written.map_err(Error::from)?)
    }
}

fn file(system: &System) -> Option<PathBuf> {
    Some(system.path(dirs::config_dir()?.join(FILE)))
}
