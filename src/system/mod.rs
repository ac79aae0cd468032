//! The system that an artifact is put on: its files and libraries, and what can be wrong there.

mod error;
pub mod library;

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use error::{Error, Fault, describe, some_of, unpack_verified};
use library::Library;

use crate::closure::library_folders;
use crate::text;

const MAX_SETTINGS_BYTES: u64 = 16 << 20;

/// The running system, or one that is mounted or made up in a folder.
#[derive(Clone)]
pub struct System {
    root: PathBuf,
}

impl System {
    pub fn at(root: &Path) -> std::io::Result<Self> {
        Ok(Self { root: fs_err::canonicalize(root)? })
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The reverse of [`System::path`]: a path as the system itself names it.
    pub fn inside(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.root).unwrap_or(path))
    }

    /// What a command needs to act on this system.
    pub fn arguments(&self) -> Vec<&OsStr> {
        if self.root == Path::new("/") {
            Vec::new()
        } else {
            vec!["--root".as_ref(), self.root.as_ref()]
        }
    }

    /// Empty for a file that is missing or unreadable, as much of `/sys` may be.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        read_text(&self.path(path))
    }

    /// A field of `os-release`.
    pub fn release(&self, field: &str) -> String {
        let text = self.read("etc/os-release") + "\n" + &self.read("usr/lib/os-release");
        let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix('='));
        value.unwrap_or_default().trim().trim_matches(['"', '\'']).to_owned()
    }

    pub fn kernel(&self) -> String {
        self.read("proc/sys/kernel/osrelease")
    }

    /// The fields of each line of `/etc/passwd` or `/etc/group`.
    pub fn accounts(&self, file: &str) -> Vec<Vec<String>> {
        let fields = |line: &str| line.split(':').map(str::to_owned).collect::<Vec<_>>();
        let text = self.read(Path::new("etc").join(file));
        text.lines().map(fields).filter(|fields| fields.len() >= 4).collect()
    }

    /// Finds libraries as the loader would, with `first` searched before the system's folders.
    pub fn search(&self, first: Vec<PathBuf>) -> impl Fn(&str) -> Option<Library> + use<> {
        let mut settings = children(&self.path("etc/ld.so.conf.d"));
        settings.push(self.path("etc/ld.so.conf"));
        let mut folders = first;
        for text in settings.iter().map(|file| read_text(file)) {
            let named = text.lines().map(str::trim).filter(|line| line.starts_with('/'));
            folders.extend(named.map(|folder| self.path(folder)));
        }
        folders.extend(library_folders().map(|folder| self.path(&folder)));
        // NixOS keeps its drivers here.
        folders.push(self.path("run/opengl-driver/lib"));
        move |name| Library::first_in(&folders, name)
    }
}

pub fn read_text(path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = fs_err::File::open(path)
        .and_then(|file| file.take(MAX_SETTINGS_BYTES).read_to_end(&mut bytes));
    text::decode_lossy(&bytes).trim().to_owned()
}

/// In order of name, and none for a missing folder.
pub fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs_err::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
