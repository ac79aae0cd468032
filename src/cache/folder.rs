//! A cache in a folder, which any static file server can publish as it is.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::Blob;
use super::backend::{Backend, Record, blob_path, read_record, row_in, rows_path};
use crate::store::{Digest, IfPresent, write_atomically};

pub struct Folder(pub PathBuf);

impl Folder {
    fn file(&self, path: &str) -> io::Result<Option<fs_err::File>> {
        match fs_err::File::open(self.0.join(path)) {
            // A folder that is itself missing is mistyped or unmounted, which is worth a warning.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs_err::read_dir(&self.0).map(|_| None)
            }
            file => file.map(Some),
        }
    }

    fn put(
        &self,
        path: &str,
        if_present: IfPresent,
        write: impl FnOnce(&mut fs_err::File) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.0.join(path);
        let folder = path.parent().unwrap_or(&self.0);
        write_atomically(&path, folder, if_present, write)
    }
}

impl Backend for Folder {
    fn read(&self, record: Record<'_>) -> io::Result<Option<Vec<u8>>> {
        read_record(self.file(&record.path())?)
    }

    fn open(&self, blob: Digest) -> io::Result<Option<Box<dyn Read>>> {
        Ok(self.file(&blob_path(blob))?.map(|file| Box::new(file) as _))
    }

    /// Reading a folder is cheap, so a push also replaces what is damaged there.
    fn has(&self, blob: Blob) -> io::Result<bool> {
        let found = self.file(&blob_path(blob.digest))?.map(Digest::of_reader).transpose()?;
        Ok(found == Some((blob.digest, blob.size)))
    }

    fn upload(&self, blob: Blob, file: &Path) -> io::Result<()> {
        self.put(&blob_path(blob.digest), IfPresent::Replace, |draft| {
            io::copy(&mut fs_err::File::open(file)?.file(), draft.file_mut()).map(drop)
        })
    }

    fn list_rows(&self) -> io::Result<Vec<String>> {
        let files = match fs_err::read_dir(self.0.join(rows_path())) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            files => files?.collect::<io::Result<Vec<_>>>()?,
        };
        Ok(files.iter().filter_map(|file| row_in(file.file_name().to_str()?)).collect())
    }

    fn write(
        &self,
        record: Record<'_>,
        text: &str,
        _: &[Blob],
        if_present: IfPresent,
    ) -> io::Result<()> {
        self.put(&record.path(), if_present, |draft| draft.write_all(text.as_bytes()))
    }
}
