//! A tree as one file, to send to a cache or from a worker.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::{Digest, Error, Folder, Hashing, Store, TarWriter, TreeWriter};

impl Folder {
    /// Returns the file's digest and size.
    pub fn compress_to(&self, path: &Path) -> io::Result<(Digest, u64)> {
        let file = Hashing::new(BufWriter::new(fs_err::File::create(path)?));
        let mut tar = TarWriter::new(zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?);
        tar.append_folder(self)?;
        let mut file = tar.finish()?.finish()?;
        file.flush()?;
        Ok(file.finish())
    }
}

impl Store {
    pub fn decompress(&self, path: &Path) -> Result<TreeWriter, Error> {
        let mut writer = self.writer()?;
        writer.unpack_tar(zstd::Decoder::new(fs_err::File::open(path)?)?)?;
        Ok(writer)
    }
}
