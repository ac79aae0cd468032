//! What every kind of cache must be able to do, and the names that things have in it.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Once;

use super::Blob;
use crate::progress;
use crate::store::{Digest, IfPresent};

/// The layout's version, so that releases with different layouts can share a cache.
const LAYOUT: &str = "v1";
const ROWS: &str = "rows";
/// A longer record is cut here, and then fails to parse.
pub const MAX_RECORD_BYTES: u64 = 64 << 10;

/// A small text in a cache.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    Entry {
        key: Digest,
    },
    /// Named by what it signs, so that no two pushes can leave it beside another text.
    Signature {
        text: Digest,
        signer: &'a str,
    },
    Input {
        download_key: Digest,
    },
    Index,
    /// One row of the index, by its name.
    Row(&'a str),
}

impl Record<'_> {
    /// The name, with its folder, and the extension.
    fn parts(self) -> (String, &'static str) {
        match self {
            Self::Entry { key } => (format!("entries/{}", key.hex()), "json"),
            Self::Signature { text, signer } => {
                (format!("signatures/{}-{signer}", text.hex()), "minisig")
            }
            Self::Input { download_key } => (format!("inputs/{}", download_key.hex()), "json"),
            Self::Index => ("index".to_owned(), "json"),
            Self::Row(name) => (format!("{ROWS}/{name}"), "json"),
        }
    }

    pub fn path(self) -> String {
        let (name, extension) = self.parts();
        format!("{LAYOUT}/{name}.{extension}")
    }

    pub fn tag(self) -> String {
        format!("{LAYOUT}-{}", self.parts().0.replace('/', "-"))
    }
}

pub fn rows_path() -> String {
    format!("{LAYOUT}/{ROWS}")
}

/// The name of the row in a file of that folder.
pub fn row_in(file: &str) -> Option<String> {
    file.strip_suffix(".json").map(str::to_owned)
}

pub fn blob_path(digest: Digest) -> String {
    format!("{LAYOUT}/blobs/{}", digest.hex())
}

/// To a reader who may not list a bucket, S3 answers 403 for a key that is not there.
pub struct DeniedReads {
    cache: String,
    warned: Once,
}

impl DeniedReads {
    pub fn new(cache: String) -> Self {
        Self { cache, warned: Once::new() }
    }

    /// Takes a 403 for a miss. It may be a refusal after all, so the user is told once.
    pub fn missing<T>(&self, remedy: &str) -> Option<T> {
        self.warned.call_once(|| {
            progress::warn(format_args!(
                "{} answers 403, which is taken to mean that it lacks the file. If it has it, {remedy}",
                self.cache
            ));
        });
        None
    }
}

/// An error that `http` calls retryable gets another attempt. No error may hold a secret.
pub trait Backend: Send + Sync {
    fn read(&self, record: Record<'_>) -> io::Result<Option<Vec<u8>>>;

    /// The caller checks what it reads.
    fn open(&self, blob: Digest) -> io::Result<Option<Box<dyn Read>>>;

    fn has(&self, blob: Blob) -> io::Result<bool>;

    /// A reader sees the whole blob or none of it.
    fn upload(&self, blob: Blob, file: &Path) -> io::Result<()>;

    /// The name of each [`Record::Row`].
    fn list_rows(&self) -> io::Result<Vec<String>>;

    /// `names` are the blobs that the record is about.
    fn write(
        &self,
        record: Record<'_>,
        text: &str,
        names: &[Blob],
        if_present: IfPresent,
    ) -> io::Result<()>;
}

pub fn read_record(body: Option<impl Read>) -> io::Result<Option<Vec<u8>>> {
    let Some(body) = body else { return Ok(None) };
    let mut bytes = Vec::new();
    body.take(MAX_RECORD_BYTES).read_to_end(&mut bytes)?;
    Ok(Some(bytes))
}
