//! What a check really opened, and what it asked the loader for in vain.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use serde::Serialize;

use crate::store::{Folder, RelativePath};

/// Notes which files of a tree are opened, through any mount of it.
pub struct OpenWatch {
    events: OwnedFd,
    files: BTreeMap<i32, Vec<RelativePath>>,
}

impl OpenWatch {
    /// Each watch ends with its first event, so the kernel's queue holds one event a file at most.
    pub fn start<'a>(
        folder: &Folder,
        files: impl Iterator<Item = &'a RelativePath>,
    ) -> io::Result<Self> {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watched: BTreeMap<i32, Vec<RelativePath>> = BTreeMap::new();
        for path in files {
            let watch = inotify::add_watch(
                &events,
                folder.root.join(path),
                WatchFlags::OPEN | WatchFlags::ONESHOT,
            )?;
            watched.entry(watch).or_default().push(path.clone());
        }
        Ok(Self { events, files: watched })
    }

    pub fn never_opened(mut self) -> io::Result<BTreeSet<RelativePath>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        loop {
            match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => {
                    return Err(io::Error::other(
                        "more files were opened than fs.inotify.max_queued_events allows",
                    ));
                }
                Ok(event) => drop(self.files.remove(&event.wd())),
                Err(rustix::io::Errno::AGAIN) => {
                    return Ok(self.files.into_values().flatten().collect());
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Absent {
    pub library: String,
    pub wanted_by: String,
}

/// Reads the files that `LD_DEBUG=files` wrote into `folder`, one a process.
pub fn absent_libraries(folder: &Path) -> io::Result<BTreeSet<Absent>> {
    let mut absent = BTreeSet::new();
    for trace in fs_err::read_dir(folder)? {
        absent.extend(absent_in(&String::from_utf8_lossy(&fs_err::read(trace?.path())?)));
    }
    Ok(absent)
}

/// A library is absent if no request for its name succeeded: a caller may try several folders.
fn absent_in(trace: &str) -> Vec<Absent> {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let events: Vec<(&str, &str)> = (trace.lines())
        .filter_map(|line| line.split_once("file=")?.1.split_once("];"))
        .filter_map(|(subject, event)| Some((subject.rsplit_once(" [")?.0, event.trim())))
        .collect();
    let mut loaded = BTreeSet::new();
    let mut failed = Vec::new();
    for (index, (library, event)) in events.iter().enumerate() {
        let next = events.get(index + 1).map(|(_, event)| *event);
        // The loader says nothing more when a name turns out to be a file that it has loaded.
        let (caller, found) = if let Some(caller) = event.strip_prefix("needed by ") {
            (caller, next.is_some_and(|next| next != "destroying link map"))
        } else if let Some(caller) = event.strip_prefix("dynamically loaded by ") {
            (
                caller,
                next.is_some_and(|next| {
                    next == "generating link map" || next.starts_with("direct_opencount")
                }),
            )
        } else {
            continue;
        };
        if found {
            loaded.insert(file_name(library));
        } else {
            failed.push(Absent {
                library: file_name(library),
                wanted_by: file_name(caller.rsplit_once(" [").map_or(caller, |(path, _)| path)),
            });
        }
    }
    failed.retain(|request| !loaded.contains(&request.library));
    failed
}
