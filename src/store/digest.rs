//! SHA-256 digests, which name everything in the store.

use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// Large enough that system calls vanish beside hashing.
pub const BUFFER_SIZE: usize = 256 * 1024;

/// Written as `sha256:HEX`. Parsing also takes bare hex, as other tools print it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest([u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a sha256 digest, which is 64 hexadecimal digits")]
pub struct InvalidDigest(String);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    fn finish(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }

    /// Hashes a description as JSON; `domain` keeps different kinds of key apart.
    pub fn of_value(domain: &str, value: &impl Serialize) -> Self {
        let mut hasher = Hashing::new(io::sink());
        serde_json::to_writer(&mut hasher, &(domain, value)).expect("keys are plain data");
        hasher.finish().0
    }

    /// The digest and the length of everything in `reader`.
    pub fn of_reader(reader: impl Read) -> io::Result<(Self, u64)> {
        let mut hasher = Hashing::new(io::sink());
        hasher.copy_from(reader)?;
        Ok(hasher.finish())
    }

    pub fn of_file(path: &Path) -> io::Result<(Self, u64)> {
        Self::of_reader(fs_err::File::open(path)?)
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }

    /// Enough digits to tell digests apart in a file name or a message.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.trim().to_ascii_lowercase();
        let mut bytes = [0; 32];
        hex::decode_to_slice(lower.strip_prefix("sha256:").unwrap_or(&lower), &mut bytes)
            .map_err(|_| InvalidDigest(text.to_owned()))?;
        Ok(Self(bytes))
    }
}

impl TryFrom<String> for Digest {
    type Error = InvalidDigest;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A writer that hashes and counts what passes through it.
pub struct Hashing<W> {
    inner: W,
    hasher: Sha256,
    size: u64,
}

impl<W: Write> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Sha256::new(), size: 0 }
    }

    pub fn copy_from(&mut self, reader: impl Read) -> io::Result<u64> {
        io::copy(&mut BufReader::with_capacity(BUFFER_SIZE, reader), self)
    }

    /// Keeps the running hash and sends further bytes to `inner`.
    pub fn redirect<V>(self, inner: V) -> Hashing<V> {
        Hashing { inner, hasher: self.hasher, size: self.size }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Of all that has passed so far.
    pub fn digest(&self) -> Digest {
        Digest::finish(self.hasher.clone())
    }

    pub fn finish(self) -> (Digest, u64) {
        (Digest::finish(self.hasher), self.size)
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
