//! `--base`: someone else's image, from a layout, an archive or a registry.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use oci_spec::distribution::Reference;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::files::Files;
use super::layer::{Blob, Layer};
use super::oci::MANIFEST_TYPES;
use super::unpack::{apply, decompress};
use crate::cache::registry::{Access, MAX_JSON_BYTES, Registry};
use crate::fetch::Fetcher;
use crate::store::{self, Area, Digest, RelativePath, Scratch, TreeWriter};
use crate::system::{Error, Fault};
use crate::{http, progress};

const MAX_NESTED_INDEXES: usize = 4;

#[derive(Clone)]
pub enum BaseSource {
    Local(PathBuf),
    Remote(Reference, Digest),
}

impl FromStr for BaseSource {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if Path::new(text).exists() {
            return Ok(Self::Local(text.into()));
        }
        let reference = text.trim().parse::<Reference>().ok();
        let pinned = reference.and_then(|name| Some((name.digest()?.parse().ok()?, name)));
        pinned.map(|(digest, name)| Self::Remote(name, digest)).ok_or(
            "there is no such file or folder, and since a tag can move, an image in a registry \
             needs its digest: NAME@sha256:HASH",
        )
    }
}

#[derive(Default)]
pub struct Base {
    pub config: Value,
    pub layers: Vec<Layer>,
    /// Only its shared libraries can be read.
    pub files: Files,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: Digest,
    size: u64,
    platform: Option<Value>,
}

/// An index or a manifest.
#[derive(Deserialize)]
struct Listing {
    #[serde(default)]
    manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

/// An entry of the `manifest.json` that `docker save` and `podman save` write.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: RelativePath,
    layers: Vec<RelativePath>,
}

/// An image's configuration and its layers.
type Blobs = (Blob, Vec<Blob>);

impl Base {
    /// What is unpacked lies in `scratch`.
    pub fn open(source: &BaseSource, fetcher: &Fetcher<'_>, scratch: &Path) -> Result<Self, Error> {
        let (config, blobs) = match source {
            BaseSource::Local(folder) if folder.is_dir() => from_folder(folder)?,
            BaseSource::Local(archive) => {
                let fault = |error| unusable(format!("{}: {error}", archive.display()));
                let mut unpacked = TreeWriter::new(Scratch::new_in(scratch)?);
                unpacked.unpack_tar(decompress(archive)?.1).map_err(fault)?;
                let folder = scratch.join("base");
                fs_err::rename(&unpacked.folder().root, &folder)?;
                from_folder(&folder)?
            }
            BaseSource::Remote(name, digest) => {
                let fetch = |digest, size| download(fetcher, name, digest, size);
                descend(read_json(&fetch(*digest, None)?.path)?, &fetch)?
            }
        };
        let config: Value = read_json(&config.path)?;
        if !is_our_platform(&config) {
            let (os, architecture) = (&config["os"], &config["architecture"]);
            return Err(unusable(format!("it is for {os} on {architecture}, not Linux on amd64")));
        }
        let mut base = Self { config, ..Self::default() };
        for blob in blobs {
            let fault = |error| unusable(format!("its layer {}: {error}", blob.digest));
            let (media_type, tar) = decompress(&blob.path)?;
            let diff_id = apply(tar, &mut base.files, scratch).map_err(fault)?;
            base.layers.push(Layer { name: "base", media_type, blob, diff_id });
        }
        Ok(base)
    }
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    let remedy =
        "give an OCI layout or archive of one image, such as `skopeo copy` or `docker save` writes";
    Fault::new(format!("cannot use the base image: {cause}"), remedy).into()
}

fn is_our_platform(platform: &Value) -> bool {
    platform["os"] == "linux" && platform["architecture"] == "amd64"
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let reader = io::BufReader::new(fs_err::File::open(path)?.take(MAX_JSON_BYTES));
    serde_json::from_reader(reader)
        .map_err(|error| unusable(format!("{}: {error}", path.display())))
}

fn blob(path: PathBuf, expected: Option<Digest>) -> Result<Blob, Error> {
    let (digest, size) = Digest::of_file(&path).map_err(unusable)?;
    match expected {
        Some(expected) if expected != digest => Err(unusable(format!("{expected} is damaged"))),
        _ => Ok(Blob { digest, size, path }),
    }
}

fn from_folder(folder: &Path) -> Result<Blobs, Error> {
    let (index, saved) = (folder.join("index.json"), folder.join("manifest.json"));
    if index.is_file() {
        let find =
            |digest: Digest, _| blob(folder.join("blobs/sha256").join(digest.hex()), Some(digest));
        return descend(read_json(&index)?, &find);
    }
    if !saved.is_file() {
        return Err(unusable("it has neither index.json nor manifest.json"));
    }
    let images: Vec<Saved> = read_json(&saved)?;
    let [image] = images.as_slice() else {
        return Err(unusable(format!("it holds {} images", images.len())));
    };
    let find = |path| blob(folder.join(path), None);
    Ok((find(&image.config)?, image.layers.iter().map(find).collect::<Result<_, _>>()?))
}

/// Follows indexes to our platform's manifest. `find` gets a size for all but a manifest.
fn descend(
    mut listing: Listing,
    find: &dyn Fn(Digest, Option<u64>) -> Result<Blob, Error>,
) -> Result<Blobs, Error> {
    for _ in 0..=MAX_NESTED_INDEXES {
        if let Some(config) = &listing.config {
            let find = |blob: &Descriptor| find(blob.digest, Some(blob.size));
            return Ok((find(config)?, listing.layers.iter().map(find).collect::<Result<_, _>>()?));
        }
        let ours = listing
            .manifests
            .iter()
            .filter(|one| one.platform.as_ref().is_none_or(is_our_platform));
        let ours: BTreeSet<Digest> = ours.map(|one| one.digest).collect();
        let (Some(digest), 1) = (ours.first(), ours.len()) else {
            return Err(unusable(format!("it holds {} images for Linux on amd64", ours.len())));
        };
        listing = read_json(&find(*digest, None)?.path)?;
    }
    Err(unusable(format!("its indexes are nested more than {MAX_NESTED_INDEXES} deep")))
}

/// Kept with the store's downloads, so that the next image needs no network.
fn download(
    fetcher: &Fetcher<'_>,
    image: &Reference,
    digest: Digest,
    size: Option<u64>,
) -> Result<Blob, Error> {
    let place = fetcher.store.path(Area::Downloads, digest);
    if fetcher.store.has_download(digest, digest) {
        return blob(place, Some(digest));
    }
    fetcher.http.require_network(&format!("{digest} of the base image"))?;
    let scratch = fetcher.store.scratch()?;
    let draft = scratch.path().join("blob");
    let transfer = || {
        let registry = Registry::new(image, Access::Pull)?;
        let content = match size {
            Some(_) => registry.open_blob(digest)?,
            None => (registry.manifest(&digest.to_string(), &MANIFEST_TYPES)?)
                .map(|bytes| Box::new(io::Cursor::new(bytes)) as Box<dyn Read>),
        };
        let content = content.ok_or_else(|| io::Error::other(format!("it has no {digest}")))?;
        let limit = size.unwrap_or(MAX_JSON_BYTES).min(store::MAX_BYTES);
        let mut content = progress::transfer(&digest.short(), size).wrap_read(content.take(limit));
        io::copy(&mut content, &mut fs_err::File::create(&draft)?)
    };
    http::retry(image.registry(), transfer).map_err(|error| {
        let problem =
            format!("cannot pull from {}/{}: {error}", image.registry(), image.repository());
        Fault::new(problem, "check the name, the digest and the network")
    })?;
    let verified = blob(draft, Some(digest))?;
    fetcher.store.keep_download(&verified.path, digest, digest)?;
    Ok(Blob { path: place, ..verified })
}
