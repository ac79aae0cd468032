//! An image's signature, SBOM and provenance, under the tags and in the forms that cosign reads.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use oci_spec::distribution::Reference;
use serde::Serialize;
use serde_json::{Value, json};

use super::oci::{Image, MANIFEST_TYPES, descriptor};
use crate::artifact::sbom;
use crate::build::provenance::{self, resource};
use crate::cache::SecretKey;
use crate::cache::registry::{CONFIG_TYPE, MANIFEST_TYPE, Registry};
use crate::progress;
use crate::store::Digest;

const CLAIM_TYPE: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const ENVELOPE_TYPE: &str = "application/vnd.dsse.envelope.v1+json";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const SBOM: &str = "https://cyclonedx.org/bom";

/// A layer of a signature's or an attestation's manifest.
struct Attachment {
    media_type: &'static str,
    text: String,
    annotations: Value,
}

impl Image {
    pub(super) fn attest(
        &self,
        registry: &Registry,
        name: &Reference,
        signer: &SecretKey,
    ) -> io::Result<()> {
        let repository = format!("{}/{}", name.registry(), name.repository());
        progress::say("Signing", format_args!("{repository}@{}", self.digest()));
        let claim = json!({
            "critical": {
                "identity": { "docker-reference": repository },
                "image": { "docker-manifest-digest": self.digest() },
                "type": "cosign container image signature",
            },
            "optional": null,
        });
        let text = claim.to_string();
        let annotations = json!({ SIGNATURE: signer.sign_bare(text.as_bytes()) });
        self.attach(registry, "sig", &[Attachment { media_type: CLAIM_TYPE, text, annotations }])?;

        let subject = resource(&repository, self.digest());
        let attestations = [
            attestation(&subject, SBOM, &sbom::describe(&self.contents), signer),
            attestation(&subject, provenance::PREDICATE_TYPE, &self.provenance(), signer),
        ];
        self.attach(registry, "att", &attestations)
    }

    /// From the manifest alone, which was verified. A statement beside the archive was not.
    fn provenance(&self) -> Value {
        let packages = self.contents.packages.iter();
        let packages = packages
            .map(|it| resource(format!("{} {}", it.name, it.version).trim_end(), it.digest));
        let layers =
            self.layers.iter().map(|it| resource(&format!("layer/{}", it.name), it.blob.digest));
        provenance::of_image(&self.contents.identity, &packages.chain(layers).collect::<Vec<_>>())
    }

    /// Adds to what that tag has already, since others may have signed the same image.
    fn attach(
        &self,
        registry: &Registry,
        ending: &str,
        attachments: &[Attachment],
    ) -> io::Result<()> {
        let tag = format!("sha256-{}.{ending}", self.digest().hex());
        let earlier = registry.manifest(&tag, &MANIFEST_TYPES)?;
        let earlier: Option<Value> =
            earlier.map(|bytes| serde_json::from_slice(&bytes)).transpose()?;
        let mut layers =
            earlier.and_then(|it| it["layers"].as_array().cloned()).unwrap_or_default();
        for Attachment { media_type, text, annotations } in attachments {
            let mut layer = descriptor(media_type, Digest::of(text), text.len() as u64);
            layer["annotations"] = annotations.clone();
            if !layers.contains(&layer) {
                registry.put_text(text)?;
                layers.push(layer);
            }
        }
        let digests: Vec<&Value> = layers.iter().map(|layer| &layer["digest"]).collect();
        let config = json!({ "architecture": "", "os": "", "rootfs": { "type": "layers", "diff_ids": digests } }).to_string();
        registry.put_text(&config)?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": descriptor(CONFIG_TYPE, Digest::of(&config), config.len() as u64),
            "layers": layers,
        });
        registry.put_manifest(&tag, &manifest.to_string())
    }
}

/// An in-toto statement in a DSSE envelope, whose signature also covers the payload's type.
fn attestation(
    subject: &Value,
    kind: &str,
    predicate: &impl Serialize,
    signer: &SecretKey,
) -> Attachment {
    let statement = provenance::statement(subject, kind, predicate).to_string();
    let covered =
        format!("DSSEv1 {} {STATEMENT_TYPE} {} {statement}", STATEMENT_TYPE.len(), statement.len());
    let envelope = json!({
        "payloadType": STATEMENT_TYPE,
        "payload": BASE64_STANDARD.encode(&statement),
        "signatures": [{ "keyid": "", "sig": signer.sign_bare(covered.as_bytes()) }],
    });
    let annotations = json!({ SIGNATURE: "", "predicateType": kind });
    Attachment { media_type: ENVELOPE_TYPE, text: envelope.to_string(), annotations }
}
