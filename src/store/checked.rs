//! Reads a file whose digest is known, and fails unless those are the bytes that it read.

use std::io::{self, ErrorKind, Read, Sink, Write};
use std::path::{Path, PathBuf};

use super::{Digest, Hashing};

/// The cause of the file error that [`Checked`] gives.
#[derive(Debug, thiserror::Error)]
#[error("`{}` has changed: its bytes no longer hash to {expected}", path.display())]
pub struct Changed {
    pub path: PathBuf,
    pub expected: Digest,
}

impl From<Changed> for io::Error {
    fn from(changed: Changed) -> Self {
        Self::new(ErrorKind::InvalidData, changed)
    }
}

/// The verdict takes the place of the end, so no one who reads to the end can miss it.
pub struct Checked<R> {
    reader: R,
    hashing: Hashing<Sink>,
    path: PathBuf,
    expected: Digest,
}

impl<R: Read> Checked<R> {
    pub fn new(reader: R, path: &Path, expected: Digest) -> Self {
        Self { reader, hashing: Hashing::new(io::sink()), path: path.to_owned(), expected }
    }
}

impl Checked<fs_err::File> {
    pub fn open(path: &Path, expected: Digest) -> io::Result<Self> {
        Ok(Self::new(fs_err::File::open(path)?, path, expected))
    }
}

impl<R: Read> Read for Checked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hashing.write_all(&buffer[..count])?;
        if count == 0 && !buffer.is_empty() && self.hashing.digest() != self.expected {
            return Err(Changed { path: self.path.clone(), expected: self.expected }.into());
        }
        Ok(count)
    }
}
