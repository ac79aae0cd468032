//! Trees as tar streams: one canonical way to write them, and a guarded way to read anyone's.

use std::cell::Cell;
use std::io::{self, Read, Write};

use std::ops::Range;

use tar::{EntryType, Header};

use super::sparse::without_holes;
use super::tree::{is_executable, link_text};
use super::{
    Budget, Checked, Entry, Error, FIXED_TIME, Folder, RelativePath, TreeWriter, pax_sparse,
};

/// The tar library holds an entry's names and attributes in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// As many as leave a sparse file's map within that.
const MAX_HOLES: usize = 40_000;

/// Writes entries with no trace of the owner, the time or the file system.
pub struct TarWriter<W: Write>(tar::Builder<W>);

impl<W: Write> TarWriter<W> {
    pub fn new(writer: W) -> Self {
        Self(tar::Builder::new(writer))
    }

    /// `open` is called for a regular file only, and must give the bytes that `entry` names.
    pub fn append<R: Read>(
        &mut self,
        path: &RelativePath,
        entry: &Entry,
        open: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<()> {
        self.append_sparse(path, entry, &[], open)
    }

    /// Like [`TarWriter::append`], leaving out `holes`, which are runs of zeros in whole blocks.
    pub fn append_sparse<R: Read>(
        &mut self,
        path: &RelativePath,
        entry: &Entry,
        holes: &[Range<u64>],
        open: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<()> {
        let mut header = header_of(entry);
        match entry {
            Entry::Directory => self.0.append_data(&mut header, format!("{path}/"), io::empty()),
            Entry::Link { target } => {
                // The library tidies a short target, so `a//b` would come back changed.
                if header.set_link_name_literal(target).is_ok() {
                    self.0.append_data(&mut header, path, io::empty())
                } else {
                    self.0.append_link(&mut header, path, target)
                }
            }
            Entry::File { size, digest, .. } => {
                let content = Checked::new(open()?.take(*size), path.as_ref(), *digest);
                let content = io::BufReader::with_capacity(super::BUFFER_SIZE, content);
                if holes.is_empty() {
                    return self.0.append_data(&mut header, path, content);
                }
                let holes = &holes[..holes.len().min(MAX_HOLES)];
                let content = without_holes(&mut header, content, holes)?;
                self.0.append_data(&mut header, path, content)
            }
        }
    }

    /// Another name for the file `entry`, which is already in the stream as `existing`.
    pub fn append_hard_link(
        &mut self,
        path: &RelativePath,
        entry: &Entry,
        existing: &RelativePath,
    ) -> io::Result<()> {
        let mut header = header_of(entry);
        header.set_entry_type(EntryType::Link);
        header.set_size(0);
        self.0.append_link(&mut header, path, existing)
    }

    pub fn append_folder(&mut self, folder: &Folder) -> io::Result<()> {
        folder.tree.entries.iter().try_for_each(|(path, entry)| {
            self.append(path, entry, || fs_err::File::open(folder.root.join(path)))
        })
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()
    }
}

fn header_of(entry: &Entry) -> Header {
    let (kind, mode) = match entry {
        Entry::Directory => (EntryType::Directory, 0o755),
        Entry::Link { .. } => (EntryType::Symlink, 0o777),
        Entry::File { executable, .. } => {
            (EntryType::Regular, if *executable { 0o755 } else { 0o644 })
        }
    };
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(FIXED_TIME);
    header.set_size(entry.size());
    header
}

/// One entry of a tar stream.
pub enum Member<'a> {
    Directory,
    File { content: &'a mut dyn Read, size: u64, executable: bool },
    Link { target: String },
    HardLink { existing: RelativePath },
}

/// Hands each entry to `visit`, then reads to the end so that a decompressor checks its trailer.
pub fn read_tar<E: From<Error>>(
    reader: impl Read,
    mut visit: impl FnMut(RelativePath, Member<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut archive = tar::Archive::new(Rationed { reader, allowance: &allowance });
    let mut budget = Budget::default();
    for entry in archive.entries().map_err(Error::from)? {
        let mut entry = entry.map_err(Error::from)?;
        budget.add_content(entry.size())?;
        if entry.header().entry_type().is_pax_global_extensions() {
            continue;
        }
        allowance.set(entry.size().saturating_add(MAX_HEADER_BYTES));
        if let Some((path, size)) = pax_sparse::stated(&mut entry)? {
            budget.add_content(size)?;
            budget.add_entry(&path)?;
            let executable = is_executable(entry.header().mode().map_err(Error::from)?);
            let content = &mut pax_sparse::Expanded::new(&mut entry, size).map_err(Error::from)?;
            visit(path, Member::File { content, size, executable })?;
        } else {
            let (path, member) = describe(&mut entry)?;
            budget.add_entry(&path)?;
            if let Member::Link { target } = &member {
                budget.add_text(target.len())?;
            }
            visit(path, member)?;
        }
        io::copy(&mut entry, &mut io::sink()).map_err(Error::from)?;
        allowance.set(MAX_HEADER_BYTES);
    }
    let mut padding = archive.into_inner().reader.take(MAX_HEADER_BYTES);
    io::copy(&mut padding, &mut io::sink()).map_err(Error::from)?;
    Ok(())
}

fn describe<'a>(
    entry: &'a mut tar::Entry<'_, impl Read>,
) -> Result<(RelativePath, Member<'a>), Error> {
    let path = RelativePath::from_path(&entry.path()?)?;
    let link = entry.link_name()?.unwrap_or_default().into_owned();
    let member = match entry.header().entry_type() {
        // GNU tar's incremental archives have a type of their own, and the oldest only a slash.
        kind if matches!(kind.as_byte(), b'5' | b'D') => Member::Directory,
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => Member::Directory,
        EntryType::Symlink => Member::Link { target: link_text(&link)? },
        EntryType::Link => Member::HardLink { existing: RelativePath::from_path(&link)? },
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Member::File {
            size: entry.size(),
            executable: is_executable(entry.header().mode()?),
            content: entry,
        },
        _ => return Err(Error::SpecialFile(path.to_string())),
    };
    Ok((path, member))
}

impl TreeWriter {
    pub fn unpack_tar(&mut self, reader: impl Read) -> Result<(), Error> {
        read_tar(reader, |path, member| match member {
            Member::Directory => {
                // As for tar, it takes the place of what an earlier entry put there.
                if self.folder().tree.get(&path).is_some_and(|it| *it != Entry::Directory) {
                    self.remove_file(&path)?;
                }
                self.add_directory(&path)
            }
            Member::File { content, size, executable } => {
                self.add_file(&path, content, size, executable)
            }
            Member::Link { target } => self.add_link(&path, &target),
            Member::HardLink { existing } => self.add_hard_link(&path, &existing),
        })
    }
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a, R> {
    reader: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidData, "a tar header is over the limit of 1 MiB")
        })?;
        self.allowance.set(left);
        Ok(count)
    }
}
