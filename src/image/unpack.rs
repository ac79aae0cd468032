//! Reads a base image's layers, to learn which libraries it has.

use std::io::{self, Read, Seek};
use std::path::Path;

use tar::EntryType;

use super::files::Files;
use super::layer::{GZIP, TAR, ZSTD};
use crate::fetch::Compression;
use crate::store::{Budget, Digest, Entry, Error, MAX_BYTES, RelativePath, link_text};

const WHITEOUT: &str = ".wh.";
const OPAQUE_WHITEOUT: &str = ".wh..wh..opq";

/// The media type and the tar, told by the first bytes: `docker save` records no type.
pub fn decompress(path: &Path) -> io::Result<(&'static str, Box<dyn Read>)> {
    let (media_type, compression) = match Compression::of_file(path)? {
        Compression::Gzip => (GZIP, Compression::Gzip),
        Compression::Zstd => (ZSTD, Compression::Zstd),
        _ => (TAR, Compression::None),
    };
    Ok((media_type, compression.decoder(fs_err::File::open(path)?)?))
}

/// Lays a layer over `image`, and returns the tar's digest. Only shared libraries are written
/// to `scratch`. The store's own reader would refuse the device nodes that a base may hold.
pub fn apply(tar: impl Read, image: &mut Files, scratch: &Path) -> Result<Digest, Error> {
    let mut plain = tempfile::tempfile_in(scratch)?;
    let mut hashing = crate::store::Hashing::new(&mut plain);
    if hashing.copy_from(tar.take(MAX_BYTES + 1))? > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    let (diff_id, _) = hashing.finish();
    plain.rewind()?;

    let (mut layer, mut budget) = (Files::default(), Budget::default());
    for (index, member) in tar::Archive::new(plain).entries_with_seek()?.enumerate() {
        let mut member = member?;
        // A name that is not UTF-8 is no library's.
        let Some(path) = inside(&member.path()?) else { continue };
        let target = member.link_name()?.unwrap_or_default().into_owned();
        budget.add_entry(&path)?;
        budget.add_text(target.as_os_str().len())?;
        match (path.file_name().strip_prefix(WHITEOUT), member.header().entry_type()) {
            _ if path.file_name() == OPAQUE_WHITEOUT => image.remove_below(&path.parent()),
            (Some(name), _) => {
                let hidden = path.parent().join(&name.parse()?);
                image.remove_below(&hidden);
                image.tree.entries.remove(&hidden);
            }
            (_, EntryType::Directory) => layer.add_folder(path),
            (_, EntryType::Symlink) => layer.add_link(path, link_text(&target).unwrap_or_default()),
            (_, EntryType::Link) => {
                layer.add_link(path, format!("/{}", inside(&target).unwrap_or_default()));
            }
            (_, EntryType::Regular) if path.file_name().contains(".so") => {
                let copy = scratch.join(format!("{}-{index}", diff_id.short()));
                let size = io::copy(&mut member, &mut fs_err::File::create(&copy)?)?;
                // This view is never packed, so nothing reads the digest.
                layer.add(path, Entry::File { digest: diff_id, size, executable: false }, copy);
            }
            _ => layer.add_bytes(path, []),
        }
    }
    image.stack(&layer);
    Ok(diff_id)
}

fn inside(path: &Path) -> Option<RelativePath> {
    RelativePath::from_path(path.strip_prefix("/").unwrap_or(path)).ok()
}
