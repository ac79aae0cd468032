//! Layers: a set of files as a gzipped tar whose bytes depend on nothing else.

use std::io::{self, Write};
use std::path::PathBuf;

use flate2::write::GzEncoder;

use super::files::Files;
use crate::progress;
use crate::store::{self, Digest, Entry, FIXED_TIME, Hashing, RelativePath, Store, TarWriter};

pub const TAR: &str = crate::cache::registry::TAR_TYPE;
pub const GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";
pub const ZSTD: &str = "application/vnd.oci.image.layer.v1.tar+zstd";
const GZIP_LEVEL: u32 = 6;

/// A file that an image names by its digest.
#[derive(Clone)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
    pub path: PathBuf,
}

#[derive(Clone)]
pub struct Layer {
    pub name: &'static str,
    pub media_type: &'static str,
    pub blob: Blob,
    /// The digest of the tar before compression.
    pub diff_id: Digest,
}

impl Layer {
    /// Kept in the store, so that a new backend compresses only its own layer.
    pub fn of(store: &Store, name: &'static str, files: &Files) -> Result<Self, store::Error> {
        let [blob, diff_id] = ["layer.tar.gz", "diff-id"].map(RelativePath::fixed);
        let key = Digest::of_work("image layer", &(&files.tree, &files.shared));
        let tree = store.memoize(key, || {
            progress::say("Compressing", format_args!("the {name} layer"));
            let (mut writer, mut uncompressed) = (store.writer()?, String::new());
            writer.write_file(&blob, false, |file| {
                uncompressed = compress(files, file)?.to_string();
                Ok::<_, store::Error>(())
            })?;
            writer.add_bytes(&diff_id, uncompressed.as_bytes(), false)?;
            Ok::<_, store::Error>(writer)
        })?;
        let folder = store.folder(tree)?;
        let damaged = || store::Error::Damaged(folder.root.clone());
        let Some((path, &Entry::File { digest, size, .. })) = folder.file(&blob) else {
            return Err(damaged());
        };
        let diff_id = fs_err::read_to_string(folder.root.join(diff_id))?;
        let diff_id = diff_id.parse().map_err(|_| damaged())?;
        Ok(Self { name, media_type: GZIP, blob: Blob { digest, size, path }, diff_id })
    }
}

fn compress(files: &Files, out: impl Write) -> io::Result<Digest> {
    let mut gzip = GzEncoder::new(out, flate2::Compression::new(GZIP_LEVEL));
    let mut hashing = Hashing::new(&mut gzip);
    for path in &files.shared {
        hashing.write_all(shared_folder(path)?.as_bytes())?;
    }
    let mut tar = TarWriter::new(io::BufWriter::with_capacity(store::BUFFER_SIZE, &mut hashing));
    for (path, entry) in files.tree.entries.iter().filter(|(path, _)| !files.shared.contains(*path))
    {
        tar.append(path, entry, || files.open(path))?;
    }
    tar.finish()?.flush()?;
    let (diff_id, _) = hashing.finish();
    gzip.finish()?;
    Ok(diff_id)
}

fn shared_folder(path: &RelativePath) -> io::Result<tar::Header> {
    let mut header = tar::Header::new_gnu();
    header.set_path(format!("{path}/"))?;
    header.set_entry_type(tar::EntryType::Directory);
    header.set_mode(0o1777);
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header.set_mtime(FIXED_TIME);
    header.set_cksum();
    Ok(header)
}
