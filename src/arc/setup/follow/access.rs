//! Whether someone else could choose what the units of `--follow` run.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use crate::arc::Ollama;
use crate::arc::host::{Manager, System};
use crate::system::nearest;

/// Among Ollama's program, each of its libraries, the units' own program, and the folders above.
pub fn first_open(
    system: &System,
    ollama: &Ollama,
    manager: Manager,
) -> io::Result<Option<PathBuf>> {
    let libraries = walkdir::WalkDir::new(ollama.libraries()).follow_links(true).into_iter();
    let libraries = libraries.flatten().map(walkdir::DirEntry::into_path);
    let own = [ollama.program(), ollama.libraries(), super::program(ollama).path];
    let mut found =
        own.into_iter().chain(libraries).map(|path| open_to_others(system, &path, manager));
    found.find_map(Result::transpose).transpose()
}

/// The first place, from `path` up, where someone other than root or the unit's user can write.
fn open_to_others(system: &System, path: &Path, manager: Manager) -> io::Result<Option<PathBuf>> {
    const GROUP_WRITES: u32 = 0o020;
    const ALL_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;
    let (user, group) = match manager {
        Manager::System => (0, 0),
        Manager::User => (geteuid().as_raw(), getegid().as_raw()),
    };
    // A link can be replaced where it lies, and its target where that does.
    let (named, top) = (nearest(path), system.path("/"));
    let real = fs_err::canonicalize(&named)?;
    let up =
        |path| Path::ancestors(path).take_while(|place| !top.starts_with(place) || *place == top);
    for place in up(&named).chain(up(&real)) {
        let found = fs_err::metadata(place)?;
        // In a sticky folder, others can only add.
        let guards_its_own = found.mode() & STICKY != 0 && place != named;
        let writers = if found.gid() == group { ALL_WRITE } else { ALL_WRITE | GROUP_WRITES };
        if ![0, user].contains(&found.uid()) || (found.mode() & writers != 0 && !guards_its_own) {
            return Ok(Some(place.to_owned()));
        }
    }
    Ok(None)
}
