//! Files with holes in a pax archive, which the tar library would hand over as they are stored:
//! under a made-up name, as a list of the stretches that hold data and then that data.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use super::{Error, MAX_ENTRIES, RelativePath};

const BLOCK_BYTES: usize = 512;

/// The real name and size, if the entry is such a file.
pub fn stated(entry: &mut tar::Entry<'_, impl Read>) -> Result<Option<(RelativePath, u64)>, Error> {
    let records = entry.pax_extensions()?.into_iter().flatten().flatten();
    let fields: BTreeMap<&str, &str> = records
        .filter_map(|record| {
            Some((record.key().ok()?.strip_prefix("GNU.sparse.")?, record.value().ok()?))
        })
        .collect();
    if fields.is_empty() {
        return Ok(None);
    }
    let size = fields.get("realsize").and_then(|size| size.parse().ok());
    match (fields.get("major"), fields.get("name"), size) {
        (Some(&"1"), Some(name), Some(size)) => Ok(Some((name.parse()?, size))),
        _ => Err(malformed(
            "is not in version 1.0 of the format; pack it again without --sparse-version",
        )
        .into()),
    }
}

fn malformed(fault: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("a sparse file {fault}"))
}

pub struct Expanded<R> {
    stored: R,
    /// In order, and ending with an empty one at the file's end.
    stretches: VecDeque<Range<u64>>,
    position: u64,
}

impl<R: Read> Expanded<R> {
    pub fn new(mut stored: R, size: u64) -> io::Result<Self> {
        let bad_list = || malformed("has a faulty list of its data");
        // Lines of digits: the count, then each offset and length. They fill whole blocks.
        let (mut numbers, mut number, mut block) = (Vec::<u64>::new(), 0_u64, [0; BLOCK_BYTES]);
        let is_whole = |numbers: &[u64]| {
            numbers.first().is_some_and(|count| numbers.len() as u64 > count.saturating_mul(2))
        };
        while !is_whole(&numbers) {
            stored.read_exact(&mut block)?;
            for byte in block {
                match byte {
                    _ if is_whole(&numbers) => break,
                    b'\n' if numbers.len() <= 2 * MAX_ENTRIES => {
                        numbers.push(std::mem::take(&mut number));
                    }
                    b'0'..=b'9' => {
                        number = number.saturating_mul(10).saturating_add((byte - b'0').into());
                    }
                    _ => return Err(bad_list()),
                }
            }
        }
        let stretches = numbers[1..].chunks(2).map(|pair| pair[0]..pair[0].saturating_add(pair[1]));
        let stretches: Vec<_> = stretches.chain(std::iter::once(size..size)).collect();
        if !stretches.is_sorted_by(|first, second| first.end <= second.start) {
            return Err(bad_list());
        }
        Ok(Self { stored, stretches: stretches.into(), position: 0 })
    }
}

impl<R: Read> Read for Expanded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.stretches.pop_front_if(|data| data.end <= self.position).is_some() {}
        let Some(data) = self.stretches.front() else { return Ok(0) };
        let count = match data.start.checked_sub(self.position) {
            Some(hole @ 1..) => io::repeat(0).take(hole).read(buffer)?,
            _ => (&mut self.stored).take(data.end - self.position).read(buffer)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}
