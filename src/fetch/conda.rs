//! Conda packages: both archive formats, and the placeholder prefix that their files carry.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;

use memchr::memmem;
use rattler_conda_types::package::{FileMode, PathsJson};

use super::Compression;
use super::archive::{malformed, open_zip, unpack_any};
use crate::store::{Entry, Error, MAX_TEXT_BYTES, RelativePath, TreeWriter};

/// Where a step's environment is in the sandbox.
pub const PREFIX: &str = "/env";
/// The package's own metadata, which is not installed.
pub const INFO_FOLDER: &str = "info";
const CHUNK_BYTES: u64 = 1 << 20;

pub fn unpack(download: &Path, name: &RelativePath, writer: &mut TreeWriter) -> Result<(), Error> {
    if Compression::of_tar(name.as_str()).is_some() {
        unpack_any(download, name, writer)?;
    } else {
        let mut zip = open_zip(download)?;
        for index in 0..zip.len() {
            let member = zip.by_index(index).map_err(malformed)?;
            if let Some(compression) = Compression::of_tar(&member.name().map_err(malformed)?) {
                writer.unpack_tar(compression.decoder(member)?)?;
            }
        }
    }
    replace_placeholders(writer)
}

fn replace_placeholders(writer: &mut TreeWriter) -> Result<(), Error> {
    let listing = (writer.folder().text(&RelativePath::fixed("info/paths.json"))?)
        .ok_or_else(|| malformed("it has no info/paths.json, so it is not a conda package"))?;
    let listing: PathsJson = serde_json::from_str(&listing).map_err(malformed)?;
    for listed in listing.paths {
        let Some(prefix) = listed.prefix_placeholder else { continue };
        let path = RelativePath::from_path(&listed.relative_path)?;
        let Some(&Entry::File { executable, .. }) = writer.folder().tree.get(&path) else {
            continue;
        };
        if prefix.placeholder.len() < PREFIX.len() {
            return Err(malformed(format!("the placeholder in `{path}` is shorter than {PREFIX}")));
        }
        let original = BufReader::new(fs_err::File::open(writer.folder().root.join(&path))?);
        writer.write_file(&path, executable, |file| {
            rewrite(original, file, prefix.placeholder.as_bytes(), prefix.file_mode)
        })?;
    }
    Ok(())
}

/// Works in chunks that end where a C string or a line does, so none splits a placeholder.
fn rewrite(
    mut from: impl BufRead,
    to: &mut impl Write,
    placeholder: &[u8],
    mode: FileMode,
) -> Result<(), Error> {
    let terminator = if mode == FileMode::Binary { 0 } else { b'\n' };
    let mut chunk = Vec::new();
    while (&mut from).take(CHUNK_BYTES).read_to_end(&mut chunk)? > 0 {
        let mut rest_of_line = (&mut from).take(MAX_TEXT_BYTES);
        rest_of_line.read_until(terminator, &mut chunk)?;
        if rest_of_line.limit() == 0 {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(malformed(format!("a line to relocate is over the limit of {limit} MiB")));
        }
        to.write_all(&replace(&chunk, placeholder, mode))?;
        chunk.clear();
    }
    Ok(())
}

/// In a binary, each C string is padded back to its length so that no offset moves.
fn replace(mut rest: &[u8], placeholder: &[u8], mode: FileMode) -> Vec<u8> {
    let finder = memmem::Finder::new(placeholder);
    let mut replaced = Vec::with_capacity(rest.len());
    let mut padding = 0;
    loop {
        let found = finder.find(rest);
        let mut before = &rest[..found.unwrap_or(rest.len())];
        if padding > 0
            && let Some(end) = memchr::memchr(0, before).or(found.is_none().then_some(before.len()))
        {
            replaced.extend(&before[..end]);
            replaced.resize(replaced.len() + std::mem::take(&mut padding), 0);
            before = &before[end..];
        }
        replaced.extend(before);
        let Some(start) = found else { return replaced };
        replaced.extend(PREFIX.as_bytes());
        if mode == FileMode::Binary {
            padding += placeholder.len() - PREFIX.len();
        }
        rest = &rest[start + placeholder.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_twice_in_one_c_string_is_replaced_twice_and_keeps_the_length() {
        let replaced =
            replace(b"a\0/holder/lib:/holder/bin\0/holder\0z", b"/holder", FileMode::Binary);
        assert_eq!(replaced, b"a\0/env/lib:/env/bin\0\0\0\0\0\0\0/env\0\0\0\0z");
    }

    #[test]
    fn an_endless_line_is_refused() {
        let endless = BufReader::new(std::io::repeat(b'x'));
        let error = rewrite(endless, &mut Vec::new(), b"/holder", FileMode::Text).unwrap_err();
        assert!(error.to_string().contains("over the limit of 64 MiB"));
    }

    #[test]
    fn text_is_not_padded() {
        assert_eq!(replace(b"#!/holder/bin/sh\n", b"/holder", FileMode::Text), b"#!/env/bin/sh\n");
    }

    #[test]
    fn a_placeholder_across_a_chunk_boundary_is_replaced() {
        let filler = vec![b'x'; usize::try_from(CHUNK_BYTES).unwrap() - 3];
        let mut rewritten = Vec::new();
        let original = [&filler[..], b"/holder/a\0b"].concat();
        rewrite(&original[..], &mut rewritten, b"/holder", FileMode::Binary).unwrap();
        assert_eq!(rewritten[filler.len()..], *b"/env/a\0\0\0\0b");
    }
}
