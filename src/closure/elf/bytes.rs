//! Reads numbers and names out of untrusted bytes, checking every bound.

/// What is wrong with a file that claims to be a program or library of this machine.
#[derive(Clone, Copy, Debug)]
pub struct Damage(pub &'static str);

pub const TRUNCATED: Damage = Damage("it is truncated, or a table points outside it");

/// Bytes to write at a file offset, which may lie past the end. Later patches win.
pub type Patch = (u64, Vec<u8>);

/// A number from the file as an index. One too large for that fails the next bounds check.
pub fn index(number: impl TryInto<usize>) -> usize {
    number.try_into().unwrap_or(usize::MAX)
}

pub fn slice(bytes: &[u8], start: usize, length: usize) -> Result<&[u8], Damage> {
    bytes.get(start..start.saturating_add(length)).ok_or(TRUNCATED)
}

fn array_at<const N: usize>(bytes: &[u8], start: usize) -> Result<[u8; N], Damage> {
    slice(bytes, start, N)?.try_into().map_err(|_| TRUNCATED)
}

pub fn u16_at(bytes: &[u8], start: usize) -> Result<u16, Damage> {
    array_at(bytes, start).map(u16::from_le_bytes)
}

pub fn u32_at(bytes: &[u8], start: usize) -> Result<u32, Damage> {
    array_at(bytes, start).map(u32::from_le_bytes)
}

pub fn u64_at(bytes: &[u8], start: usize) -> Result<u64, Damage> {
    array_at(bytes, start).map(u64::from_le_bytes)
}

pub fn text_at(bytes: &[u8], start: usize) -> Result<&str, Damage> {
    let rest = bytes.get(start..).ok_or(TRUNCATED)?;
    let length = memchr::memchr(0, rest).ok_or(TRUNCATED)?;
    str::from_utf8(&rest[..length]).map_err(|_| Damage("a name in it is not UTF-8"))
}
