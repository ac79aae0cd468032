//! The places where a tree names its old prefix, and how a new one is written there.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::manifest::FileRecord;
use super::{Error, Manifest};
use crate::store::{self, Entry, Hashing, MAX_TEXT_BYTES, RelativePath, TreeWriter};

/// conda builds for a prefix of this length, and pads each string in a binary as it shortens that.
const CONDA_PREFIX_BYTES: usize = 255;
/// No prefix is shorter than an image's, `/opt/app`.
const SHORTEST_PREFIX: usize = 8;
const LONGEST_PATH: usize = 4095;
/// What Linux reads of a `#!` line.
const INTERPRETER_BYTES: usize = 253;
/// Beside letters and digits, what no script or settings file takes for anything but a path.
const PLAIN_IN_TEXT: &str = "/._-+@~";
/// In a program's string, these would end a path in a list, start a format, or stand for
/// bytes that are not UTF-8.
const SPECIAL_IN_PROGRAMS: [char; 3] = [':', '%', char::REPLACEMENT_CHARACTER];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Site {
    pub at: u64,
    pub length: usize,
    pub fit: Fit,
    /// The longest prefix that it takes.
    pub room: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fit {
    /// The file grows or shrinks.
    Text,
    /// The rest of the string moves, within the zeros after it.
    Padded,
    /// Leading slashes keep the length, on which the program's code may rely.
    Fixed,
}

impl Site {
    /// `interpreter` is the length of the path that starts here, if this is a `#!` line.
    pub(super) fn in_text(at: u64, length: usize, interpreter: Option<usize>) -> Self {
        let room = interpreter.map(|whole| (INTERPRETER_BYTES + length).saturating_sub(whole));
        Self { at, length, fit: Fit::Text, room: room.unwrap_or(LONGEST_PATH) }
    }

    pub(super) fn in_program(at: u64, length: usize) -> Option<Self> {
        (length >= SHORTEST_PREFIX).then_some(Self { at, length, fit: Fit::Fixed, room: length })
    }

    /// Of the offsets and lengths in `mentions`, those in strings that conda has padded.
    pub(super) fn padded(file: &Path, mut mentions: &[(u64, usize)]) -> io::Result<Vec<Self>> {
        let (mut file, mut sites) = (BufReader::new(fs_err::File::open(file)?), Vec::new());
        while let Some(&(start, _)) = mentions.first() {
            file.seek(SeekFrom::Start(start))?;
            let end = start + file.skip_until(0)? as u64;
            let in_string;
            (in_string, mentions) =
                mentions.split_at(mentions.partition_point(|it| it.0 < end).max(1));
            let spare = |(_, length): &(u64, usize)| CONDA_PREFIX_BYTES.saturating_sub(*length);
            let padding: usize = in_string.iter().map(spare).sum();
            let after = (&mut file).take(padding as u64).bytes();
            if after.take_while(|byte| matches!(byte, Ok(0))).count() == padding && padding > 0 {
                let site =
                    |&(at, length)| Self { at, length, fit: Fit::Padded, room: CONDA_PREFIX_BYTES };
                sites.extend(in_string.iter().map(site));
            }
        }
        Ok(sites)
    }

    fn refuses(&self, prefix: &str) -> bool {
        let is_special = |letter: char| match self.fit {
            Fit::Text => !letter.is_alphanumeric() && !PLAIN_IN_TEXT.contains(letter),
            Fit::Padded | Fit::Fixed => {
                SPECIAL_IN_PROGRAMS.contains(&letter) || letter.is_control()
            }
        };
        prefix.len() > self.room || prefix.contains(is_special)
    }
}

impl Manifest {
    /// Those that name the prefix.
    pub fn tied_files(&self) -> impl Iterator<Item = (&RelativePath, &FileRecord)> {
        self.files.iter().filter(|(_, record)| !record.prefix.is_empty())
    }

    /// The longest place for the artifact's root that they all take.
    pub(super) fn room(&self) -> Option<usize> {
        self.tied_files().flat_map(|(_, record)| &record.prefix).map(|site| site.room).min()
    }

    /// Refuses a place for the artifact's root that cannot be written into its files.
    pub fn require_room(&self, place: &Path) -> Result<(), Error> {
        let prefix = place.to_string_lossy();
        let refuses =
            |(_, record): &(_, &FileRecord)| record.prefix.iter().any(|it| it.refuses(&prefix));
        let files: Vec<_> = self.tied_files().filter(refuses).map(|(path, _)| path).collect();
        let Some(room) = self.room().filter(|_| !files.is_empty()) else {
            return Ok(());
        };
        let need = if prefix.len() > room {
            format!("has at most {room} bytes, where this one has {}", prefix.len())
        } else {
            format!("has only letters, digits and `{PLAIN_IN_TEXT}`")
        };
        Err(Error::NoRoom {
            place: prefix.into_owned(),
            files: crate::progress::some_of(&files),
            need,
        })
    }

    /// Rewrites the copy in `writer` for `place`. Returns its new manifest, which is also in the copy.
    pub(super) fn rewrite_for(&self, place: &Path, writer: &mut TreeWriter) -> Result<Self, Error> {
        self.require_room(place)?;
        let (mut new, prefix) = (self.clone(), place.to_string_lossy());
        // So that hard links stay hard links.
        let mut done: HashMap<(u64, &Entry), &RelativePath> = HashMap::new();
        for (path, record) in self.tied_files() {
            let Entry::File { executable, .. } = record.entry else { continue };
            let original = fs_err::File::open(writer.folder().root.join(path))?;
            let first = *done.entry((original.metadata()?.ino(), &record.entry)).or_insert(path);
            let mut sites = new.files[first].prefix.clone();
            if first == path {
                writer.write_file(path, executable, |file| {
                    sites = rewrite(BufReader::new(original), file, &record.prefix, &prefix)?;
                    Ok::<_, store::Error>(())
                })?;
            } else {
                writer.add_hard_link(path, first)?;
            }
            let entry = writer.folder().tree.entries[path].clone();
            new.files.insert(path.clone(), FileRecord { entry, prefix: sites, ..record.clone() });
        }
        new.findings.retain(|finding| !finding.rewritten);
        new.rewritten_for = Some(prefix.into_owned());
        writer.add_bytes(&new.path(), new.render()?.as_bytes(), false)?;
        Ok(new)
    }
}

/// Returns the sites as they are in the new file.
fn rewrite<W: Write>(
    mut from: impl BufRead,
    to: &mut Hashing<W>,
    sites: &[Site],
    prefix: &str,
) -> io::Result<Vec<Site>> {
    // The bytes that the open string has gained and lost, which its padding must make up for.
    let (mut moved, mut position, mut gained, mut lost) = (Vec::new(), 0, 0, 0);
    for site in sites.iter().map(Some).chain([None]) {
        let gap = site.map_or(u64::MAX, |site| site.at.saturating_sub(position));
        let (mut before, mut rest) = ((&mut from).take(gap), Vec::new());
        if gained != lost {
            (&mut before).take(MAX_TEXT_BYTES).read_until(0, &mut rest)?;
            to.write_all(&rest)?;
        }
        if rest.ends_with(&[0]) {
            io::copy(&mut (&mut before).take(u64::saturating_sub(gained, lost)), &mut io::sink())?;
            io::copy(&mut io::repeat(0).take(u64::saturating_sub(lost, gained)), to)?;
            (gained, lost) = (0, 0);
        }
        io::copy(&mut before, to)?;
        let Some(site) = site else { break };
        let length = io::copy(&mut (&mut from).take(site.length as u64), &mut io::sink())?;
        position = site.at.saturating_add(length);
        let slashes =
            if site.fit == Fit::Fixed { length.saturating_sub(prefix.len() as u64) } else { 0 };
        let at = to.size();
        io::copy(&mut io::repeat(b'/').take(slashes).chain(prefix.as_bytes()), to)?;
        if site.fit == Fit::Padded {
            (gained, lost) = (gained + prefix.len() as u64, lost + length);
        }
        moved.push(Site {
            at,
            length: if slashes > 0 { site.length } else { prefix.len() },
            ..*site
        });
    }
    Ok(moved)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(bytes: &[u8], sites: &[Site], prefix: &str) -> (Vec<u8>, Vec<Site>) {
        let mut new = Vec::new();
        let sites = rewrite(bytes, &mut Hashing::new(&mut new), sites, prefix).unwrap();
        (new, sites)
    }

    #[test]
    fn a_padded_string_grows_and_shrinks_in_place_and_comes_back() {
        let old = [&b"a\0/old/lib:/old/bin\0"[..], &[0; 2 * 251], b"z/old\0z"].concat();
        let file = tempfile::NamedTempFile::new().unwrap();
        fs_err::write(&file, &old).unwrap();
        let sites = Site::padded(file.path(), &[(2, 4), (11, 4), (523, 4)]).unwrap();
        assert_eq!(sites.len(), 2);
        for prefix in ["/x".to_owned(), "/new".to_owned(), "/long".repeat(51)] {
            let (new, moved) = rewritten(&old, &sites, &prefix);
            assert!(new.starts_with(format!("a\0{prefix}/lib:{prefix}/bin\0").as_bytes()));
            assert!(new.len() == old.len() && new.ends_with(b"\0z/old\0z"));
            assert_eq!(rewritten(&new, &moved, "/old").0, old);
        }
    }

    #[test]
    fn text_takes_any_length_and_a_program_keeps_its_own() {
        let old = b"x=/old/place/a y=/old/place";
        let text = [2, 17].map(|at| Site::in_text(at, 10, None));
        assert_eq!(rewritten(old, &text, "/b").0, b"x=/b/a y=/b");
        let program = [Site::in_program(2, 10).unwrap()];
        assert_eq!(rewritten(old, &program, "/opt/app").0, b"x=///opt/app/a y=/old/place");
    }
}
