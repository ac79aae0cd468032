//! Files that are mostly zeros, kept small in an archive and on disk.

use std::io::{self, Read, Seek, Write};
use std::ops::Range;

use tar::{EntryType, GnuExtSparseHeader, GnuSparseHeader, Header};

/// The shortest run of zeros that is worth leaving out.
pub const HOLE_BYTES: usize = 64 << 10;

pub fn is_hole(bytes: &[u8]) -> bool {
    static ZEROS: [u8; HOLE_BYTES] = [0; HOLE_BYTES];
    bytes.len() >= HOLE_BYTES && bytes.chunks(HOLE_BYTES).all(|chunk| ZEROS.starts_with(chunk))
}

/// Writes a new file, and skips what is a hole. It has its whole length once it is flushed.
pub struct Sparse<'a>(pub &'a fs_err::File);

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !is_hole(bytes) {
            return self.0.write(bytes);
        }
        self.0.seek_relative(bytes.len().try_into().map_err(io::Error::other)?)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let length = self.0.stream_position()?;
        self.0.set_len(length)
    }
}

/// Makes `header`, of a whole file, that of a GNU sparse file, and gives the bytes that follow it.
/// `holes` are in order, and start and end at multiples of 512.
pub(super) fn without_holes<'a>(
    header: &mut Header,
    content: impl Read + 'a,
    holes: &'a [Range<u64>],
) -> io::Result<impl Read + 'a> {
    let size = header.size()?;
    let starts = [0].into_iter().chain(holes.iter().map(|hole| hole.end));
    let ends = holes.iter().map(|hole| hole.start).chain([size]);
    // The last piece tells the file's length, even if it is empty.
    let pieces = starts.zip(ends).filter(|(start, end)| start < end || *end == size);
    header.set_entry_type(EntryType::GNUSparse);
    header.set_size(pieces.clone().map(|(start, end)| end - start).sum());

    let mut pieces = pieces.peekable();
    // Says whether there are more.
    let mut fill = |slots: &mut [GnuSparseHeader]| {
        for (slot, (start, end)) in slots.iter_mut().zip(&mut pieces) {
            slot.set_offset(start);
            slot.set_length(end - start);
        }
        pieces.peek().is_some()
    };
    let gnu = header.as_gnu_mut().expect("the header is GNU's");
    gnu.set_real_size(size);
    let mut has_more = fill(&mut gnu.sparse);
    gnu.set_is_extended(has_more);
    let mut map = Vec::new();
    while has_more {
        let mut block = GnuExtSparseHeader::new();
        has_more = fill(block.sparse_mut());
        block.set_is_extended(has_more);
        map.extend(block.as_bytes());
    }
    Ok(io::Cursor::new(map).chain(Skipping { content, holes, position: 0 }))
}

/// Reads all of `content`, so that it can be checked, and passes on what is not in a hole.
struct Skipping<'a, R> {
    content: R,
    holes: &'a [Range<u64>],
    position: u64,
}

impl<R: Read> Read for Skipping<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some((hole, later)) =
            self.holes.split_first().filter(|(it, _)| it.start == self.position)
        {
            io::copy(&mut (&mut self.content).take(hole.end - hole.start), &mut io::sink())?;
            (self.position, self.holes) = (hole.end, later);
        }
        let until_next = self.holes.first().map_or(u64::MAX, |hole| hole.start - self.position);
        let count = (&mut self.content).take(until_next).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
