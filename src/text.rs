//! Text as people's editors save it: line ends and a byte order mark make no difference.

use std::path::Path;

/// `Err` has the text with U+FFFD for each stretch of bytes that is none.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n");
    if malformed { Err(text) } else { Ok(text) }
}

/// A diff's line ends are those of the files that it is about, so they stay. Only if its own
/// header has Windows's was the whole converted, which is then undone.
pub fn decode_patch(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let header =
        text.split('\n').find(|line| line.starts_with("+++ ") || line.starts_with("diff "));
    if malformed || header.is_none_or(|line| line.ends_with('\r')) {
        decode(bytes)
    } else {
        Ok(text.into_owned())
    }
}

pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|text| text)
}

/// Another program's settings, if the file is there.
pub fn read_settings(file: impl AsRef<Path>) -> Option<String> {
    fs_err::read(file).ok().map(|bytes| decode_lossy(&bytes))
}
