//! Judges a download that no hash vouches for, before it becomes a pin.

use std::io::Read;
use std::path::Path;

use super::{Error, archive, http};
use crate::store::RelativePath;

/// Why it may not be the file that was meant.
pub fn objection(
    arrived: &http::Arrived,
    name: &RelativePath,
    file: &Path,
) -> Result<Option<String>, Error> {
    let mut start = Vec::new();
    fs_err::File::open(file)?.take(1024).read_to_end(&mut start)?;
    let start = crate::text::decode_lossy(&start).trim_start().to_ascii_lowercase();
    let is_page = start.starts_with("<!doctype html") || start.starts_with("<html");
    Ok(if arrived.size == 0 {
        Some("it is empty".to_owned())
    } else if is_page && !name.file_name().to_ascii_lowercase().contains(".htm") {
        Some("it is a web page, such as a login's or an error's".to_owned())
    } else {
        match archive::read_through(file, name) {
            Err(cause) => Some(format!("it is no whole archive: {cause}")),
            Ok(false) if !arrived.is_whole => {
                Some("the server does not say how long it is".to_owned())
            }
            Ok(_) => None,
        }
    })
}
