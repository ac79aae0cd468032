//! One pass over a file, in fixed memory: its digest, its holes, and the paths that it names.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::Path;

use memchr::memmem;

use super::mentions::{Lead, Mention};
use crate::store::{Digest, HOLE_BYTES, Hashing, is_hole};

/// The most of a path that is kept, after its folder.
const MAX_PATH: usize = 240;
/// What may stand before or after a path in a string, a script or a setting.
const DELIMITERS: &[u8] = b"\0\t\n\r \"'`=:;,!()<>[]";
/// What may also end one.
const ENDINGS: &[u8] = b"#$&*?\\{|}";

pub struct Scanned {
    pub digest: Digest,
    pub size: u64,
    /// Its runs of zeros, in whole blocks.
    pub holes: Vec<Range<u64>>,
    pub has_nul: bool,
}

/// Calls `visit` with each path in or at one of `folders`.
pub fn scan(file: &Path, folders: &[&str], mut visit: impl FnMut(Mention)) -> io::Result<Scanned> {
    let finders: Vec<_> = folders.iter().map(memmem::Finder::new).collect();
    let (mut file, mut hashing) = (fs_err::File::open(file)?, Hashing::new(io::sink()));
    let (mut holes, mut has_nul): (Vec<Range<u64>>, _) = (Vec::new(), false);
    // The end of one block stays for the next, and all before `searched` has been looked at.
    let overlap = folders.iter().map(|folder| folder.len() + MAX_PATH).max().unwrap_or_default();
    let (mut window, mut searched) = (Vec::with_capacity(HOLE_BYTES + 2 * overlap), 0);
    loop {
        let (kept, start) = (window.len(), hashing.size());
        let is_last = (&mut file).take(HOLE_BYTES as u64).read_to_end(&mut window)? < HOLE_BYTES;
        hashing.write_all(&window[kept..])?;
        has_nul = has_nul || memchr::memchr(0, &window[kept..]).is_some();
        if is_hole(&window[kept..]) {
            match holes.last_mut().filter(|hole| hole.end == start) {
                Some(hole) => hole.end = hashing.size(),
                None => holes.push(start..hashing.size()),
            }
        }
        let end = if is_last { window.len() } else { window.len() - overlap };
        for finder in &finders {
            let found = finder.find_iter(&window).filter(|at| (searched..end).contains(at));
            for at in found {
                if let Some(path) = path_at(&window, at, finder.needle()) {
                    visit(Mention {
                        at: start - kept as u64 + at as u64,
                        path: String::from_utf8_lossy(path).into_owned(),
                        length: finder.needle().len(),
                        lead: lead_of(&window[at.saturating_sub(MAX_PATH)..at]),
                    });
                }
            }
        }
        if is_last {
            let (digest, size) = hashing.finish();
            return Ok(Scanned { digest, size, holes, has_nul });
        }
        searched = overlap;
        window.drain(..end - searched);
    }
}

/// `None` where `folder` is only a part of some other name.
fn path_at<'a>(text: &'a [u8], at: usize, folder: &[u8]) -> Option<&'a [u8]> {
    let (before, rest) = text.split_at(at);
    let starts = before.last().is_none_or(|byte| DELIMITERS.contains(byte))
        || [&b"-I"[..], b"-L", b":-", b"file://"].iter().any(|lead| before.ends_with(lead))
        // One of several names does not turn up by chance, as `/env` does in `/usr/bin/env`.
        || folder[1..].contains(&b'/');
    let tail = &rest[folder.len()..rest.len().min(folder.len() + MAX_PATH)];
    let ends = |byte: &u8| DELIMITERS.contains(byte) || ENDINGS.contains(byte) || *byte < b' ';
    let length = tail.iter().position(ends).unwrap_or(tail.len());
    (starts && (length == 0 || tail[0] == b'/')).then(|| &rest[..folder.len() + length])
}

fn lead_of(before: &[u8]) -> Lead {
    let start =
        before.iter().rposition(|byte| DELIMITERS.contains(byte) || !byte.is_ascii_graphic());
    match &before[start.map_or(0, |start| start + 1)..] {
        [] if matches!(before, [.., b'='] | [.., b'=', b'"' | b'\'']) => Lead::Assignment,
        // As in `file://`.
        word if word.iter().all(|byte| *byte == b'/') => Lead::Nothing,
        [b'/', ..] => Lead::Path,
        word if word.contains(&b'/') => Lead::Word,
        // A flag such as `-I`, a manual page's font, or a default as in `${NAME-`.
        [b'-' | b'\\', ..] | [.., b'-' | b'@' | b'{' | b'*' | b'|' | b'#'] => Lead::Nothing,
        _ => Lead::Word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths_in(bytes: &[u8]) -> Vec<(u64, String)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(&file, bytes).unwrap();
        let mut found = Vec::new();
        let scanned = scan(file.path(), &["/env"], |it| found.push((it.at, it.path)));
        assert_eq!(scanned.unwrap().digest, Digest::of(bytes));
        found
    }

    #[test]
    fn a_path_is_found_once_wherever_the_blocks_end() {
        for at in (HOLE_BYTES - 2 * MAX_PATH - 9..HOLE_BYTES + 9).chain([0]) {
            let bytes =
                [&vec![0; at][..], b"/env/share/data", &vec![0; at % 2 * HOLE_BYTES]].concat();
            assert_eq!(paths_in(&bytes), [(at as u64, "/env/share/data".to_owned())]);
        }
    }

    #[test]
    fn a_part_of_another_name_is_no_path() {
        assert_eq!(paths_in(b"#!/usr/bin/env sh\n$HOME/env /environment ./env/x"), []);
        assert_eq!(paths_in(b"prefix=/env\ncc -I/env/include").len(), 2);
    }
}
