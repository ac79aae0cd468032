//! The system that an artifact is put on: its files and libraries, and what can be wrong there.

mod error;
pub mod library;
mod owner;

use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use error::{Error, Fault, describe, unpack_verified};
use library::Library;
pub use owner::Owner;

use crate::closure::library_folders;
use crate::text;

const MAX_SETTINGS_BYTES: u64 = 16 << 20;
/// As in Linux.
const MAX_LINKS: usize = 40;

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

    /// As [`System::path`], with each link followed as the system itself would, and so never out
    /// of its folder. What is not there is kept as it is named.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        let parts = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
        let (mut pending, mut reached, mut links) = (parts(path), PathBuf::from("/"), 0);
        while let Some(part) = pending.pop() {
            match fs_err::read_link(self.path(reached.join(&part))) {
                _ if part == ".." => drop(reached.pop()),
                _ if part == "/" => reached = part.into(),
                Ok(target) if links < MAX_LINKS => {
                    pending.extend(parts(&target));
                    links += 1;
                }
                _ if part == "." => {}
                _ => reached.push(part),
            }
        }
        self.path(reached)
    }

    pub fn is_mounted(&self) -> bool {
        self.root != Path::new("/")
    }

    /// Refuses a path of the running system that lies, or leads, outside this one.
    pub fn require_inside(&self, path: &Path) -> Result<(), Fault> {
        let real = Self { root: "/".into() }.resolve(path);
        real.starts_with(&self.root).then_some(()).ok_or_else(|| {
            let problem = format!("{} is outside --root {}", real.display(), self.root.display());
            Fault::new(
                problem,
                "nothing was changed; give --prefix a folder below the root, by its real path",
            )
        })
    }

    /// The reverse of [`System::path`]: a path as the system itself names it.
    pub fn inside(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.root).unwrap_or(path))
    }

    /// What a command needs to act on this system.
    pub fn arguments(&self) -> Vec<&OsStr> {
        if self.is_mounted() { vec!["--root".as_ref(), self.root.as_ref()] } else { Vec::new() }
    }

    /// Empty for a file that is missing or unreadable, as much of `/sys` may be.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        read_text(&self.resolve(path.as_ref()))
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

/// The path, or else the nearest folder above it that is there.
pub fn nearest(path: &Path) -> PathBuf {
    path.ancestors().find(|place| place.exists()).unwrap_or(path).to_owned()
}

/// Whether files can be made in `folder`, once it has been made itself.
pub fn require_writable(folder: &Path) -> std::io::Result<()> {
    rustix::fs::access(nearest(folder), rustix::fs::Access::WRITE_OK).map_err(|errno| {
        std::io::Error::new(errno.kind(), format!("{}: {errno}", folder.display()))
    })
}
