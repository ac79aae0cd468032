//! A finished image, and its two ways out: an archive and a registry.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use oci_spec::distribution::Reference;
use serde_json::{Value, json};

use super::files::Files;
use super::layer::Layer;
use crate::artifact::Manifest;
use crate::cache::registry::{Access, CONFIG_TYPE, MANIFEST_TYPE, MAX_JSON_BYTES, Registry};
use crate::cache::{Blob, SecretKey};
use crate::progress;
use crate::store::{
    self, BUFFER_SIZE, Digest, Entry, Member, RelativePath, TarWriter, read_tar, replace_file,
};
use crate::system::{Error, Fault};

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
/// Tells our archives from those that an engine saved, which `-o` must not replace.
const MARK: &str = "bundle.archive";
pub const MANIFEST_TYPES: [&str; 4] = [
    MANIFEST_TYPE,
    INDEX_TYPE,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

pub struct Image {
    pub layers: Vec<Layer>,
    config: String,
    manifest: String,
    /// The artifact's manifest, with the packages of the layers that were added below it.
    pub(super) contents: Manifest,
}

impl Image {
    pub fn new(config: &Value, layers: Vec<Layer>, contents: Manifest) -> Self {
        let config = config.to_string();
        let described: Vec<Value> = (layers.iter())
            .map(|layer| descriptor(layer.media_type, layer.blob.digest, layer.blob.size))
            .collect();
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": descriptor(CONFIG_TYPE, Digest::of(&config), config.len() as u64),
            "layers": described,
        });
        Self { layers, config, manifest: manifest.to_string(), contents }
    }

    pub fn digest(&self) -> Digest {
        Digest::of(&self.manifest)
    }

    /// An OCI layout in a tar, with the `manifest.json` that Docker's classic image store reads.
    pub fn write(&self, archive: &Path, name: &Reference) -> io::Result<()> {
        let mut manifest = descriptor(MANIFEST_TYPE, self.digest(), self.manifest.len() as u64);
        manifest["platform"] = json!({ "architecture": "amd64", "os": "linux" });
        manifest["annotations"] = json!({
            "io.containerd.image.name": name.whole(),
            "org.opencontainers.image.ref.name": name.tag(),
        });
        let layers: Vec<_> = self.layers.iter().map(|layer| place(layer.blob.digest)).collect();
        let config = place(Digest::of(&self.config));
        let mut files = Files::default();
        for (name, document) in [
            ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
            (
                "index.json",
                json!({ "schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": [manifest], "annotations": { MARK: "1" } }),
            ),
            (
                "manifest.json",
                json!([{ "Config": config, "RepoTags": [name.whole()], "Layers": layers }]),
            ),
        ] {
            files.add_bytes(RelativePath::fixed(name), document.to_string());
        }
        for document in [&self.config, &self.manifest] {
            files.add_bytes(place(Digest::of(document)), document.as_str());
        }
        for Layer { blob, .. } in &self.layers {
            let entry = Entry::File { digest: blob.digest, size: blob.size, executable: false };
            files.add(place(blob.digest), entry, blob.path.clone());
        }
        replace_file(archive, |file| {
            let mut tar = TarWriter::new(BufWriter::with_capacity(BUFFER_SIZE, file));
            for (path, entry) in &files.tree.entries {
                tar.append(path, entry, || files.open(path))?;
            }
            tar.finish()?.flush()
        })
    }

    /// Whether `archive` is one that [`Self::write`] made, and has had nothing added or changed.
    pub fn wrote(archive: &Path) -> bool {
        let mut is_ours = false;
        let is_sound = |path: RelativePath, member: Member<'_>| match (path.as_str(), member) {
            (_, Member::Directory) | ("oci-layout" | "manifest.json", _) => Ok(()),
            ("index.json", Member::File { content, .. }) => {
                let saved: Value =
                    serde_json::from_reader(content.take(MAX_JSON_BYTES)).unwrap_or_default();
                is_ours |= saved["annotations"][MARK] == "1" && saved["manifests"][1].is_null();
                Ok(())
            }
            (_, Member::File { content, .. }) => {
                let is_blob = place(Digest::of_reader(content)?.0) == path;
                is_blob.then_some(()).ok_or_else(|| store::Error::NotOurs(archive.to_owned()))
            }
            _ => Err(store::Error::NotOurs(archive.to_owned())),
        };
        let file = fs_err::File::open(archive).map(io::BufReader::new);
        file.is_ok_and(|file| read_tar(file, is_sound).is_ok()) && is_ours
    }

    /// Sends only the layers that the registry lacks. The tag comes last, so it never names an
    /// image that is yet to be signed.
    pub fn push(&self, name: &Reference, signer: Option<&SecretKey>) -> Result<(), Error> {
        let send = || {
            let registry = Registry::new(name, Access::Push)?;
            let distinct: BTreeMap<_, _> =
                self.layers.iter().map(|layer| (layer.blob.digest, layer)).collect();
            for Layer { name, blob, .. } in distinct.into_values() {
                if !registry.has_blob(blob.digest)? {
                    progress::say("Pushing", format_args!("the {name} layer"));
                    registry.put_file(
                        name,
                        Blob { digest: blob.digest, size: blob.size },
                        &blob.path,
                    )?;
                }
            }
            registry.put_text(&self.config)?;
            if let Some(signer) = signer {
                registry.put_manifest(&self.digest().to_string(), &self.manifest)?;
                self.attest(&registry, name, signer)?;
            }
            registry.put_manifest(name.tag().unwrap_or("latest"), &self.manifest)
        };
        send().map_err(|error: io::Error| {
            let remedy = "check the name and the network; a second push sends only what is missing";
            Fault::new(format!("cannot push {name}: {error}"), remedy).into()
        })
    }
}

pub(super) fn descriptor(media_type: &str, digest: Digest, size: u64) -> Value {
    json!({ "mediaType": media_type, "digest": digest, "size": size })
}

fn place(digest: Digest) -> RelativePath {
    format!("blobs/sha256/{}", digest.hex()).parse().expect("a digest is a valid name")
}
