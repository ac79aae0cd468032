//! Generated files that carry their own checksum, which tells whether someone has edited them.

use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::store::{Digest, remove_all, replace_file};
use crate::text;

const OPENING: &str = "# Written by bundle, which leaves this file alone once it is edited. ";
/// Far more than any file that is written here.
const MAX_BYTES: u64 = 1 << 20;

/// A file that is to be written.
pub struct Stamped {
    pub path: PathBuf,
    pub body: String,
}

impl Stamped {
    pub fn is_written(&self) -> bool {
        fs_err::read_to_string(&self.path).is_ok_and(|text| text == stamped(&self.body))
    }

    pub fn write(&self) -> io::Result<()> {
        super::disk::make_folders(self.path.parent().unwrap_or(&self.path))?;
        write(&self.path, &self.body)
    }
}

/// Returns whether it is gone: an edited one stays.
pub fn remove(path: &Path) -> io::Result<bool> {
    Ok(!is_users(path)? && remove_all(path).map(|()| true)?)
}

/// Whether writing `path` would lose something of the user's.
pub fn is_users(path: &Path) -> io::Result<bool> {
    match fs_err::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
        Ok(metadata) if !metadata.is_file() => Ok(true),
        Ok(_) => {
            let mut bytes = Vec::new();
            fs_err::File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
            // A power cut can leave a file empty, or all zeros.
            Ok(bytes.iter().any(|byte| *byte != 0) && !is_untouched(&text::decode_lossy(&bytes)))
        }
    }
}

pub fn write(path: &Path, body: &str) -> io::Result<()> {
    replace_file(path, |file| {
        file.set_permissions(std::fs::Permissions::from_mode(0o644))?;
        file.write_all(stamped(body).as_bytes())
    })
}

fn stamped(body: &str) -> String {
    format!("{OPENING}{}\n{body}", Digest::of(body).short())
}

fn is_untouched(text: &str) -> bool {
    text.split_once('\n').is_some_and(|(_, body)| stamped(body) == text)
}
