//! Reads the names and types of a GGUF file's tensors, and none of their data.

use std::io::{self, BufReader, Read, Seek};

const MAX_TENSORS: u64 = 100_000;
const MAX_METADATA_ITEMS: u64 = 10_000_000;
const MAX_NAME_BYTES: u64 = 1024;
const MAX_DIMENSIONS: u32 = 4;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// By ggml's number for the type. A dash is a number that is no longer used.
const TYPE_NAMES: &str = "F32 F16 Q4_0 Q4_1 - - Q5_0 Q5_1 Q8_0 Q8_1 Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K \
    IQ2_XXS IQ2_XS IQ3_XXS IQ1_S IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M BF16 - - - \
    TQ1_0 TQ2_0 - - - MXFP4";

pub struct Tensor {
    pub name: String,
    pub kind: String,
}

pub fn tensors(file: impl Read + Seek) -> io::Result<Vec<Tensor>> {
    let mut header = Header { reader: BufReader::new(file), items_left: MAX_METADATA_ITEMS };
    if header.bytes()? != *b"GGUF" {
        return Err(invalid("it does not start with GGUF"));
    }
    if !(2..=3).contains(&header.u32()?) {
        return Err(invalid("its version is neither 2 nor 3"));
    }
    let (tensors, keys) = (header.u64()?, header.u64()?);
    if tensors > MAX_TENSORS {
        return Err(invalid(&format!("it has over {MAX_TENSORS} tensors")));
    }
    header.spend(keys)?;
    for _ in 0..keys {
        header.skip_values(STRING, 1)?;
        match header.u32()? {
            ARRAY => {
                let (kind, count) = (header.u32()?, header.u64()?);
                header.skip_values(kind, count)?;
            }
            kind => header.skip_values(kind, 1)?,
        }
    }
    (0..tensors).map(|_| header.tensor()).collect()
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

struct Header<R> {
    reader: BufReader<R>,
    items_left: u64,
}

impl<R: Read + Seek> Header<R> {
    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.reader.read_exact(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.reader.seek_relative(count.try_into().map_err(|_| invalid("a length is too large"))?)
    }

    fn spend(&mut self, items: u64) -> io::Result<()> {
        let over = || invalid(&format!("its metadata has over {MAX_METADATA_ITEMS} items"));
        self.items_left = self.items_left.checked_sub(items).ok_or_else(over)?;
        Ok(())
    }

    fn skip_values(&mut self, kind: u32, count: u64) -> io::Result<()> {
        self.spend(count)?;
        match kind {
            0 | 1 | 7 => self.skip(count),
            2 | 3 => self.skip(count * 2),
            4..=6 => self.skip(count * 4),
            10..=12 => self.skip(count * 8),
            STRING => (0..count).try_for_each(|_| self.u64().and_then(|length| self.skip(length))),
            _ => Err(invalid("its metadata has a value of an unknown type")),
        }
    }

    fn tensor(&mut self) -> io::Result<Tensor> {
        let length = self.u64()?;
        if length > MAX_NAME_BYTES {
            return Err(invalid("a tensor's name is too long"));
        }
        let name = io::read_to_string(self.reader.by_ref().take(length))?;
        let dimensions = self.u32()?;
        if dimensions > MAX_DIMENSIONS {
            return Err(invalid("a tensor has too many dimensions"));
        }
        self.skip(u64::from(dimensions) * 8)?;
        let (number, _offset) = (self.u32()?, self.u64()?);
        let known = TYPE_NAMES.split(' ').nth(number as usize).filter(|name| *name != "-");
        Ok(Tensor { name, kind: known.map_or(format!("type {number}"), str::to_owned) })
    }
}
