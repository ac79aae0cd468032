//! A cache in an OCI registry: each record is a tagged manifest, which also keeps its blobs alive.

use std::io::{self, Read};
use std::path::Path;

use serde_json::{Value, json};

use super::Blob;
use super::backend::{Backend, Record};
use super::registry::{CONFIG_TYPE, MANIFEST_TYPE, Registry, TAR_TYPE};
use crate::store::{Digest, IfPresent};

/// The annotation that holds the record's text, so that reading it takes one request.
const RECORD: &str = "bundle.cache.record";
/// A record has the media types of a plain image, since GitLab refuses any that it does not know.
const CONFIG: &str =
    r#"{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":[]}}"#;

pub struct Repository(pub Registry);

impl Backend for Repository {
    fn read(&self, record: Record<'_>) -> io::Result<Option<Vec<u8>>> {
        let manifest = self.0.manifest(&record.tag(), &[MANIFEST_TYPE])?;
        // Any other manifest reads as an empty record, which is a damaged one.
        Ok(manifest.map(|bytes| {
            let manifest: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            manifest["annotations"][RECORD].as_str().unwrap_or_default().into()
        }))
    }

    fn open(&self, blob: Digest) -> io::Result<Option<Box<dyn Read>>> {
        self.0.open_blob(blob)
    }

    fn has(&self, blob: Blob) -> io::Result<bool> {
        self.0.has_blob(blob.digest)
    }

    fn upload(&self, blob: Blob, file: &Path) -> io::Result<()> {
        self.0.put_file("a blob", blob, file)
    }

    fn list_rows(&self) -> io::Result<Vec<String>> {
        let (tags, start) = (self.0.tags()?, Record::Row("").tag());
        Ok(tags.iter().filter_map(|tag| tag.strip_prefix(&start)).map(str::to_owned).collect())
    }

    fn write(
        &self,
        record: Record<'_>,
        text: &str,
        names: &[Blob],
        if_present: IfPresent,
    ) -> io::Result<()> {
        let config = Blob { digest: Digest::of(CONFIG), size: CONFIG.len() as u64 };
        if !self.has(config)? {
            self.0.put_text(CONFIG)?;
        }
        // Registries have no conditional write, so the best to be done is a last look.
        if if_present == IfPresent::Keep && self.read(record)?.is_some() {
            return Ok(());
        }
        let describe = |media_type, blob: Blob| json!({ "mediaType": media_type, "digest": blob.digest, "size": blob.size });
        let layers = if names.is_empty() { &[config] } else { names };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": describe(CONFIG_TYPE, config),
            "layers": layers.iter().map(|blob| describe(TAR_TYPE, *blob)).collect::<Value>(),
            "annotations": { RECORD: text },
        });
        self.0.put_manifest(&record.tag(), &manifest.to_string())
    }
}
