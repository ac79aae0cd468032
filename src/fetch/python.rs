//! Python packages: the simple index's pages, and the layout of a wheel.

use std::path::Path;

use url::Url;

use super::address::{below, python_index};
use super::archive::unpack_zip;
use super::{Error, Http, Package, Pin, redact};
use crate::http::redact_base;
use crate::recipe::parse_hash;
use crate::store::{self, Digest, RelativePath, TreeWriter};

pub struct IndexedFile {
    pub name: String,
    pub url: Url,
    pub digest: Option<Digest>,
    /// Why its author withdrew it, which may be empty.
    pub yanked: Option<String>,
}

/// Every file of a project. HTML is the one form of the index that all mirrors serve.
pub fn indexed_files(http: &Http, project: &str) -> Result<Vec<IndexedFile>, Error> {
    let address = below(&python_index()?, &format!("{project}/"));
    let (page, page_url) = http.get(project, &address)?;
    let page = String::from_utf8_lossy(&page);
    let dom = tl::parse(&page, tl::ParserOptions::default())
        .map_err(|error| Error::Network { address: redact(&address), cause: error.to_string() })?;
    let anchors = dom
        .nodes()
        .iter()
        .filter_map(tl::Node::as_tag)
        .filter(|tag| tag.name().as_bytes().eq_ignore_ascii_case(b"a"));
    let files = anchors.filter_map(|anchor| {
        let href = anchor.attributes().get("href")??.as_utf8_str().replace("&amp;", "&");
        let mut url = page_url
            .join(&href)
            .ok()
            .filter(|url| url.scheme() != "file" || address.scheme() == "file")?;
        if url.origin() == address.origin() && !address.username().is_empty() {
            url.set_username(address.username())
                .and_then(|()| url.set_password(address.password()))
                .ok()?;
        }
        let digest = url.fragment().and_then(|fragment| parse_hash(fragment).ok());
        let yanked = anchor.attributes().get("data-yanked");
        let yanked = yanked
            .map(|reason| reason.map(|text| text.as_utf8_str().into_owned()).unwrap_or_default());
        let name = anchor.inner_text(dom.parser()).trim().to_owned();
        Some(IndexedFile { name, url, digest, yanked })
    });
    Ok(files.collect())
}

pub fn locate(http: &Http, pin: &Pin) -> Result<Url, Error> {
    match indexed_files(http, &pin.name)?.into_iter().find(|file| file.name == pin.file.as_str()) {
        Some(file) => Ok(file.url),
        None => Err(Error::NotFound {
            what: pin.file.to_string(),
            address: redact_base(&python_index()?),
        }),
    }
}

impl Package<'_> {
    /// The rest of the line that starts so, in a wheel's or an sdist's metadata.
    pub fn python_field(&self, start: &str) -> Option<String> {
        let (path, _) = self.installed().find(|(path, _)| {
            path.as_str() == "PKG-INFO" || path.as_str().ends_with(".dist-info/METADATA")
        })?;
        let metadata = self.folder.text(&self.top.join(&path)).ok()??;
        let mut head = metadata.lines().take_while(|line| !line.is_empty());
        Some(head.find_map(|line| line.strip_prefix(start))?.trim().to_owned())
    }
}

/// Lays a wheel out as an installer lays out a prefix: `*.data/data/` becomes the root.
pub fn unpack_wheel(download: &Path, writer: &mut TreeWriter) -> Result<(), store::Error> {
    unpack_zip(download, writer, |path| lift_data(&path).unwrap_or(path))
}

fn lift_data(path: &RelativePath) -> Option<RelativePath> {
    let (top, rest) = path.as_str().split_once('/')?;
    top.strip_suffix(".data")?;
    rest.parse::<RelativePath>().ok()?.strip_prefix(&RelativePath::fixed("data"))
}
