//! Answers a request of any kind with pins.

use std::collections::HashSet;
use std::collections::btree_map::{BTreeMap, Entry};

use url::Url;

use super::{Error, conda, debian, python, wheel};
use crate::fetch::{Fetcher, Package, Pin, crates, in_parallel, mirrored};
use crate::recipe::{CrateSpec, Kind, PythonSpec, Request, SourceUrl, Terms};
use crate::store::{self, Digest, RelativePath};
use crate::{progress, text};

/// Downloads each registry's index at most once.
pub struct Resolver<'a> {
    fetcher: &'a Fetcher<'a>,
    conda: Option<conda::Index>,
    debian: BTreeMap<String, debian::Index>,
}

impl<'a> Resolver<'a> {
    pub fn new(fetcher: &'a Fetcher<'a>) -> Self {
        Self { fetcher, conda: None, debian: BTreeMap::new() }
    }

    pub(super) fn conda(&mut self) -> Result<&conda::Index, Error> {
        Ok(match &mut self.conda {
            Some(index) => index,
            empty => empty.insert(conda::Index::download(self.fetcher)?),
        })
    }

    /// Reuses pins in `earlier` where they still fit, so that one edit makes a small diff.
    pub fn resolve(&mut self, request: &Request, earlier: &[Pin]) -> Result<Vec<Pin>, Error> {
        let (fetcher, terms) = (self.fetcher, &request.terms);
        progress::say("Resolving", format_args!("{} {terms}", terms.kind()));
        let mut pins = match terms {
            Terms::Conda(_) => self.conda()?.solve(
                &terms.written(),
                &earlier.iter().map(|pin| pin.file.as_str()).collect::<HashSet<_>>(),
            )?,
            Terms::Debs(_) => match self.debian.entry(request.at.clone().unwrap_or_default()) {
                Entry::Occupied(index) => index.get().resolve(request)?,
                Entry::Vacant(slot) => {
                    let index = debian::Index::download(fetcher, slot.key())?;
                    slot.insert(index).resolve(request)?
                }
            },
            Terms::Wheels(specs) => in_parallel(specs.iter().collect(), |spec| {
                pin_python(fetcher, request, spec, earlier)
            })?,
            Terms::Sdist(spec) => vec![pin_python(fetcher, request, spec, earlier)?],
            Terms::Crate(spec) => vec![pin_crate(fetcher, spec, None)?],
            Terms::Crates(crates) => in_parallel(crates.iter().collect(), |locked| match earlier
                .iter()
                .find(|pin| pin.digest == locked.checksum)
            {
                Some(pin) => Ok(pin.clone()),
                None => pin_crate(fetcher, &locked.spec, Some(locked.checksum)),
            })?,
            Terms::Url(address) | Terms::Git(address) => {
                vec![pin_address(fetcher, request, &address.0)?]
            }
        };
        pins.sort();
        Ok(pins)
    }
}

/// A pin that [`Fetcher::pin`] has yet to give a size and a digest.
fn draft(kind: Kind, name: &str, version: &str, file: &str) -> Result<Pin, Error> {
    let file: RelativePath = file.parse().map_err(store::Error::from)?;
    Ok(Pin {
        kind,
        name: name.to_owned(),
        version: version.to_owned(),
        file,
        url: None,
        license: None,
        size: 0,
        digest: Digest::of([]),
    })
}

fn with_license(
    fetcher: &Fetcher<'_>,
    pin: Pin,
    stated: fn(&Package<'_>) -> Option<String>,
) -> Result<Pin, Error> {
    let license = stated(&fetcher.package(&pin)?);
    Ok(Pin { license, ..pin })
}

fn pin_python(
    fetcher: &Fetcher<'_>,
    request: &Request,
    spec: &PythonSpec,
    earlier: &[Pin],
) -> Result<Pin, Error> {
    let (name, version) = (spec.name.as_str(), spec.version.as_str());
    let kind = request.terms.kind();
    let mut same =
        earlier.iter().filter(|pin| pin.kind == kind && pin.name == name && pin.version == version);
    if let Some(pin) = same.find(|pin| wheel::fits(pin, request)) {
        return Ok(pin.clone());
    }
    let file = python::choose(&fetcher.http, request, spec)?;
    let pin = fetcher.pin(draft(kind, name, version, &file.name)?, &file.url, file.digest)?;
    with_license(fetcher, pin, python::stated_license)
}

/// Without a `checksum`, the index's holds.
fn pin_crate(
    fetcher: &Fetcher<'_>,
    spec: &CrateSpec,
    checksum: Option<Digest>,
) -> Result<Pin, Error> {
    let (name, version) = (spec.name.as_str(), spec.version.as_str());
    let (url, digest) = crates::locate(&fetcher.http, name, version)?;
    let pin = fetcher.pin(
        draft(Kind::Crate, name, version, &format!("{name}-{version}.crate"))?,
        &url,
        checksum.or(Some(digest)),
    )?;
    with_license(fetcher, pin, |package| {
        let path = package.top.join(&RelativePath::fixed("Cargo.toml"));
        let manifest: toml::Table = package.folder.text(&path).ok()??.parse().ok()?;
        manifest.get("package")?.get("license")?.as_str().map(str::to_owned)
    })
}

fn pin_address(fetcher: &Fetcher<'_>, request: &Request, url: &Url) -> Result<Pin, Error> {
    let last = url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or("download");
    let (draft, expected) = match (request.terms.kind(), &request.at) {
        (Kind::Git, Some(rev)) => {
            let name = SourceUrl(url.clone()).repository_name();
            (draft(Kind::Git, &name, rev, &format!("{name}.tar"))?, None)
        }
        (_, Some(hashes)) => {
            let hashes = Url::parse(hashes).map_err(|error| Error::Unsolvable {
                request: hashes.clone(),
                cause: error.to_string(),
            })?;
            (draft(Kind::Url, last, "", last)?, Some(listed_hash(fetcher, &hashes, last)?))
        }
        (_, None) => (draft(Kind::Url, last, "", last)?, request.sha256),
    };
    Ok(fetcher.pin(Pin { url: Some(url.clone()), ..draft }, url, expected)?)
}

/// The hash that a list, as `sha256sum` writes it, gives for `file`.
fn listed_hash(fetcher: &Fetcher<'_>, list: &Url, file: &str) -> Result<Digest, Error> {
    let (bytes, _) =
        fetcher.http.get(&format!("the list of hashes for {file}"), &mirrored(list)?)?;
    let hash = |line: &str| {
        let (hash, path) = line.trim().split_once(char::is_whitespace)?;
        // A star marks a file that was read as binary.
        let name = path.trim_start().trim_start_matches('*').trim_start_matches("./");
        hash.parse().ok().filter(|_| name == file)
    };
    text::decode_lossy(&bytes).lines().find_map(hash).ok_or_else(|| Error::Unsolvable {
        request: file.to_owned(),
        cause: format!("{list} has no hash for it"),
    })
}
