//! A cache's signed index, which leads from a recipe's name, options and output to a thin artifact.
//! A reader needs neither the recipe nor the release of `bundle` that published it.

mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

pub use read::Lookup;
pub(super) use read::Serial;
use serde::{Deserialize, Serialize};
pub use write::Indexer;

use super::Blob;
use crate::artifact::Manifest;
use crate::closure::Version;
use crate::lock::PLATFORM;
use crate::store::Digest;

/// The text that is signed.
#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    /// The time of its making, which tells it from other indexes. It stays the same in each later copy, and at each address.
    id: u64,
    /// That of its newest row.
    serial: u64,
    #[serde(with = "humantime_serde")]
    expires: SystemTime,
    /// A JSON list. It is no part of this text, since registries take only short ones.
    rows: Blob,
}

impl Index {
    /// One that was made afresh, perhaps without its newest row, is still later than the one before.
    fn reached(&self) -> u64 {
        self.serial.max(self.id)
    }
}

/// One artifact that passed its checks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    /// The time of publishing, in milliseconds, or more if the index had reached that already.
    pub serial: u64,
    pub platform: String,
    pub name: String,
    pub output: String,
    pub is_default_output: bool,
    pub options: BTreeMap<String, String>,
    /// The options that are not at the publisher's default.
    pub chosen: BTreeSet<String>,
    pub key: Digest,
    /// Changes with the recipe and the epoch. Unlike the key, it needs no source to work out.
    pub revision: Option<Digest>,
    /// Of the whole artifact's archive.
    pub digest: Digest,
    pub thin: Blob,
    pub checks: Vec<Passed>,
    /// What a later release wrote, which must outlive an earlier one's publishing.
    #[serde(flatten)]
    pub unknown: BTreeMap<String, serde_json::Value>,
}

/// The checks that passed on one device.
#[derive(Clone, Serialize, Deserialize)]
pub struct Passed {
    pub device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<String>,
    pub names: Vec<String>,
}

impl Row {
    /// A later row takes the place of one with the same slot.
    fn slot(&self) -> Digest {
        Digest::of_value("row 1", &(&self.platform, &self.name, &self.output, &self.options))
    }

    pub(super) fn describes(&self, manifest: &Manifest) -> bool {
        let identity = &manifest.identity;
        (&identity.name, identity.output.as_ref(), &identity.options, identity.key)
            == (&self.name, Some(&self.output), &self.options, Some(self.key))
    }
}

/// What to look for. Whatever it leaves out is as the publisher has it by default.
#[derive(Clone, Default)]
pub struct Wanted {
    pub name: String,
    pub output: Option<String>,
    pub options: BTreeMap<String, String>,
    /// An option whose values are releases, of which the newest is wanted.
    pub newest: Option<String>,
    /// For a recipe that may have been edited, nothing else will do.
    pub key: Option<Digest>,
}

impl Wanted {
    fn admits(&self, row: &Row) -> bool {
        let is_open = |option: &String| {
            self.options.contains_key(option) || self.newest.as_ref() == Some(option)
        };
        let is_named = row.name == self.name
            && self.output.as_ref().map_or(row.is_default_output, |output| *output == row.output)
            && self.options.iter().all(|(name, value)| row.options.get(name) == Some(value))
            && row.chosen.iter().all(is_open);
        row.platform == PLATFORM && self.key.map_or(is_named, |key| key == row.key)
    }

    fn choose<'a>(&self, rows: &'a [Row]) -> Option<&'a Row> {
        // A release candidate is no version, and so comes last.
        let release = |row: &Row| row.options.get(self.newest.as_ref()?)?.parse::<Version>().ok();
        rows.iter().filter(|row| self.admits(row)).max_by_key(|row| (release(row), row.serial))
    }
}

/// Why nothing is taken from an index.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not signed by a trusted key")]
    Unsigned,

    #[error("it is unreadable: {0}")]
    Unreadable(String),

    #[error("it expired at {}", humantime::format_rfc3339_seconds(*.0))]
    Expired(SystemTime),

    #[error("it is older than one seen before: its serial is {found}, and that one's was {seen}")]
    Older { found: u64, seen: u64 },

    #[error("it names other bytes than those that arrived: {0}")]
    OtherBytes(String),
}

impl Refusal {
    fn remedy(&self) -> &'static str {
        match self {
            Self::Unsigned => "check that --trust names its publisher's key",
            Self::Unreadable(_) => "check the address, or upgrade bundle",
            Self::Expired(_) => "check this machine's clock, or ask its publisher to publish again",
            Self::Older { .. } => "a mirror may be behind, so try again later",
            Self::OtherBytes(_) => "ask its publisher to publish that artifact again",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An option with a `!` is not at its default.
    fn row(serial: u64, output: &str, settings: &str) -> Row {
        let chosen = settings.split(' ').filter_map(|it| it.strip_prefix('!')?.split('=').next());
        let digest = Digest::of(serial.to_string());
        Row {
            serial,
            platform: PLATFORM.into(),
            name: "tool".into(),
            output: output.into(),
            is_default_output: output == "small",
            options: options(&settings.replace('!', "")),
            chosen: chosen.map(str::to_owned).collect(),
            key: digest,
            revision: None,
            digest,
            thin: Blob { digest, size: 1 },
            checks: Vec::new(),
            unknown: BTreeMap::new(),
        }
    }

    fn options(settings: &str) -> BTreeMap<String, String> {
        let pairs = settings.split(' ').filter_map(|setting| setting.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn what_is_not_asked_for_is_the_publishers_default() {
        let rows = [
            row(1, "small", "release=1.9 math=fast"),
            row(2, "small", "!release=1.10 math=fast"),
            row(3, "small", "!release=1.10 math=fast added=later"),
            row(4, "small", "!release=1.10 !math=exact"),
            row(5, "large", "!release=1.10 math=fast"),
            row(6, "small", "!release=1.11-rc1 math=fast"),
        ];
        let found = |settings, change: fn(&mut Wanted)| {
            let mut wanted =
                Wanted { name: "tool".into(), options: options(settings), ..Wanted::default() };
            change(&mut wanted);
            wanted.choose(&rows).map(|row| row.serial)
        };
        assert_eq!(found("", |_| ()), Some(1));
        assert_eq!(found("release=1.10", |_| ()), Some(3));
        assert_eq!(found("release=1.10 math=exact", |_| ()), Some(4));
        assert_eq!(found("release=1.9 math=exact", |_| ()), None);
        assert_eq!(found("release=1.10", |it| it.output = Some("large".into())), Some(5));
        assert_eq!(found("", |it| it.newest = Some("release".into())), Some(3));
        assert_eq!(found("", |it| it.name = "other".into()), None);
        assert_eq!(found("", |it| it.key = Some(Digest::of("4"))), Some(4));
        assert_eq!(found("", |it| it.key = Some(Digest::of("edited"))), None);
    }
}
