//! Pins Debian packages. A suite has one version of each, so there is nothing to solve.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::io::BufReader;

use deb822_fast::{Deb822, Paragraph};

use super::Error;
use crate::fetch::{self, Compression, Fetcher, Pin, address};
use crate::recipe::{Kind, Request};

struct Listed {
    pin: Pin,
    /// Each requirement, as the names that would satisfy it.
    depends: Vec<Vec<String>>,
    provides: Vec<String>,
}

/// A suite's `main` component.
pub struct Index(HashMap<String, Listed>);

impl Index {
    pub fn download(fetcher: &Fetcher<'_>, suite: &str) -> Result<Self, Error> {
        let url = address::below(
            &address::debian_mirror()?,
            &format!("dists/{suite}/main/binary-amd64/Packages.xz"),
        );
        let what = format!("the index of Debian {suite}");
        let bytes = fetcher.index(&what, &url, fetch::MAX_PAGE_BYTES)?;
        let mut packages = HashMap::new();
        for paragraph in Deb822::iter_paragraphs_from_reader(BufReader::new(
            Compression::Xz.decoder(&bytes[..])?,
        )) {
            let paragraph = paragraph.map_err(|error| fetch::Error::Network {
                address: fetch::redact(&url),
                cause: error.to_string(),
            })?;
            packages.extend(listed(&paragraph).map(|listed| (listed.pin.name.clone(), listed)));
        }
        Ok(Self(packages))
    }

    pub fn resolve(&self, request: &Request) -> Result<Vec<Pin>, Error> {
        let mut pending: VecDeque<Vec<String>> =
            request.terms.written().into_iter().map(|name| vec![name]).collect();
        let mut satisfied = BTreeSet::new();
        let mut chosen = BTreeMap::new();
        let mut named_left = pending.len();
        while let Some(alternatives) = pending.pop_front() {
            let named = named_left > 0;
            named_left = named_left.saturating_sub(1);
            if !named && alternatives.iter().any(|name| satisfied.contains(name)) {
                continue;
            }
            let package = self.satisfy(&alternatives).ok_or_else(|| Error::Unsolvable {
                request: request.terms.to_string(),
                cause: format!("the suite has no package `{}`", alternatives.join("` or `")),
            })?;
            chosen.insert(&package.pin.name, package.pin.clone());
            satisfied.extend(package.provides.iter().chain([&package.pin.name]));
            if request.depends {
                pending.extend(package.depends.iter().cloned());
            }
        }
        Ok(chosen.into_values().collect())
    }

    /// The first real package among the alternatives, else the first by name that provides one.
    fn satisfy(&self, alternatives: &[String]) -> Option<&Listed> {
        alternatives.iter().find_map(|name| self.0.get(name)).or_else(|| {
            let providers = self
                .0
                .values()
                .filter(|package| package.provides.iter().any(|name| alternatives.contains(name)));
            providers.min_by_key(|package| &package.pin.name)
        })
    }
}

fn listed(paragraph: &Paragraph) -> Option<Listed> {
    let relations = |field: &str| -> Vec<Vec<String>> {
        let name = |relation: &str| {
            relation.trim().split([' ', ':', '(']).next().unwrap_or_default().to_owned()
        };
        let requirements = paragraph.get(field).unwrap_or_default().split_terminator(',');
        requirements.map(|requirement| requirement.split('|').map(name).collect()).collect()
    };
    let pin = Pin {
        kind: Kind::Deb,
        name: paragraph.get("Package")?.to_owned(),
        version: paragraph.get("Version")?.to_owned(),
        file: paragraph.get("Filename")?.parse().ok()?,
        url: None,
        license: None,
        size: paragraph.get("Size")?.parse().ok()?,
        digest: paragraph.get("SHA256")?.parse().ok()?,
    };
    Some(Listed {
        pin,
        depends: [relations("Pre-Depends"), relations("Depends")].concat(),
        provides: relations("Provides").concat(),
    })
}
