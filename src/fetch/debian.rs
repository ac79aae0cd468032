//! Debian packages: their files and their control file, without their maintainer scripts.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use deb822_fast::Paragraph;

use super::archive::malformed;
use super::{Compression, Fetcher, Package, Pin, PinnedSource};
use crate::recipe::{Kind, SourceKind};
use crate::store::{Error, MAX_TEXT_BYTES, Member, TreeWriter, read_tar};

pub struct Control {
    pub name: String,
    pub version: String,
    pub text: String,
    fields: Paragraph,
}

impl Fetcher<'_> {
    /// What scanners need in a package URL: Debian files advisories by suite and source package.
    pub fn qualifiers(
        &self,
        source: &PinnedSource<'_>,
        package: &Package<'_>,
    ) -> Result<BTreeMap<String, String>, super::Error> {
        let (SourceKind::Debs { suite, .. }, Some(pin)) = (&source.source.kind, package.pin) else {
            return Ok(BTreeMap::new());
        };
        let Control { fields, .. } = self.control(pin)?;
        // `NAME (VERSION)`, where the source's version is not the package's.
        let upstream =
            fields.get("Source").map(|name| name.trim_end_matches(')').replace(" (", "@"));
        let qualifiers = [
            ("arch", fields.get("Architecture").map(str::to_owned)),
            ("distro", Some(suite.to_string())),
            ("upstream", upstream),
        ];
        Ok(qualifiers
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .collect())
    }

    /// A plain download, to be read as a package.
    pub fn as_debian(&self, download: Pin) -> Result<Pin, super::Error> {
        let file = self.download(&download)?;
        let package = Pin { kind: Kind::Deb, url: None, ..download };
        if !self.store.has_download(package.download_key(), package.digest) {
            let scratch = self.store.scratch()?;
            fs_err::hard_link(file, scratch.path().join("package"))?;
            self.keep(&scratch.path().join("package"), &package)?;
        }
        Ok(package)
    }

    pub fn control(&self, pin: &Pin) -> Result<Control, super::Error> {
        read_control(&self.download(pin)?)
            .map_err(|cause| super::Error::unpacking(pin.file.to_string(), cause))
    }
}

pub(super) fn unpack(download: &Path, writer: &mut TreeWriter) -> Result<(), Error> {
    read_part(download, "data", |tar| writer.unpack_tar(tar))
}

fn read_control(download: &Path) -> Result<Control, Error> {
    let mut text = String::new();
    read_part(download, "control", |tar| {
        read_tar(tar, |path, member| {
            if let ("control", Member::File { content, .. }) = (path.as_str(), member) {
                text = io::read_to_string(content.take(MAX_TEXT_BYTES))?;
            }
            Ok(())
        })
    })?;
    let fields: Paragraph = text.parse().map_err(malformed)?;
    let field = |name: &str| {
        let value = fields.get(name).map(str::to_owned);
        value.ok_or_else(|| malformed(format!("its control file has no {name}")))
    };
    Ok(Control { name: field("Package")?, version: field("Version")?, text, fields })
}

fn read_part(
    download: &Path,
    part: &str,
    read: impl FnOnce(&mut dyn Read) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut archive = ar::Archive::new(fs_err::File::open(download)?);
    while let Some(member) = archive.next_entry() {
        let member = member?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if let Some(compression) = Compression::of_tar(&name).filter(|_| name.starts_with(part)) {
            return read(&mut compression.decoder(member)?);
        }
    }
    Err(malformed(format!("it has no {part}.tar, so it is not a Debian package")))
}
