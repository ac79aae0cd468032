//! Root's work in a place that is another user's, who may have put any program or link there.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use super::{System, nearest};

/// A user, as the running system knows them.
pub struct Owner {
    uid: u32,
    pub gid: u32,
    groups: Vec<Gid>,
    pub home: PathBuf,
}

impl Owner {
    /// Whoever, other than root, owns the first of `paths`. `None` unless we are root.
    pub fn of(paths: &[PathBuf]) -> Option<Self> {
        let files = paths.iter().filter_map(|path| fs_err::metadata(nearest(path)).ok());
        let uid = files.map(|file| file.uid()).find(|uid| *uid != 0 && geteuid().is_root())?;
        let known = Self::named(&System::at(Path::new("/")).ok()?, &uid.to_string(), &[]);
        known.or(Some(Self { uid, gid: uid, groups: Vec::new(), home: "/".into() }))
    }

    /// The user and each of the `further` groups are given by name or by number.
    pub fn named(system: &System, name: &str, further: &[String]) -> Option<Self> {
        let mut users = system.accounts("passwd").into_iter();
        let user = users.find(|user| user[0] == name || user[2] == name)?;
        let known = system.accounts("group");
        let theirs = known.iter().filter(|group| {
            further.contains(&group[0]) || group[3].split(',').any(|member| member == user[0])
        });
        let numbers = theirs.map(|group| &group[2]).chain(further);
        Some(Self {
            uid: user[2].parse().ok()?,
            gid: user[3].parse().ok()?,
            groups: numbers.filter_map(|number| number.parse().ok().map(Gid::from_raw)).collect(),
            home: user.get(5).map_or("/", String::as_str).into(),
        })
    }

    pub fn is_root(&self) -> bool {
        self.uid == 0
    }

    /// Linux keeps rights for each thread, so only `work` and what it starts lose root's.
    pub fn act<T: Send, E: From<io::Error> + Send>(
        owner: Option<&Self>,
        work: impl FnOnce() -> Result<T, E> + Send,
    ) -> Result<T, E> {
        let Some(owner) = owner else { return work() };
        let as_owner = || {
            let (uid, gid) = (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
            (set_thread_groups(&owner.groups))
                .and_then(|()| set_thread_res_gid(gid, gid, gid))
                .and_then(|()| set_thread_res_uid(uid, uid, uid))
                .map_err(|errno| io::Error::other(format!("cannot act as user {uid}: {errno}")))?;
            work()
        };
        std::thread::scope(|scope| scope.spawn(as_owner).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
