//! systemd's two managers: where each keeps its units, and how to address it.

use std::path::{Path, PathBuf};

use super::System;
use crate::arc::invocation::Invocation;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Manager {
    #[default]
    System,
    User,
}

impl Manager {
    pub const BOTH: [Self; 2] = [Self::System, Self::User];

    /// The one that reads this drop-in.
    pub fn of_drop_in(file: &Path) -> Self {
        let is_users = file.ancestors().nth(2).is_some_and(|folder| folder.ends_with("user"));
        if is_users { Self::User } else { Self::System }
    }

    /// In order of precedence.
    pub fn unit_folders(self, system: &System) -> Vec<PathBuf> {
        let (own, kind) = match self {
            Self::System => (None, "system"),
            Self::User => (dirs::config_dir(), "user"),
        };
        let shared = ["etc", "run", "usr/local/lib", "usr/lib", "lib"].map(PathBuf::from);
        let folders = own.into_iter().chain(shared);
        folders.map(|folder| system.path(folder).join("systemd").join(kind)).collect()
    }

    /// Where units and drop-ins are written.
    pub fn own_folder(self, system: &System) -> PathBuf {
        system.resolve(&system.inside(&self.unit_folders(system)[0]))
    }

    /// Not so in most containers, nor in a system that is only mounted.
    pub fn is_running(self, system: &System) -> bool {
        let folder = match self {
            Self::System => Some(PathBuf::from("run/systemd/system")),
            Self::User => dirs::runtime_dir().map(|folder| folder.join("systemd")),
        };
        // `systemctl` would reach the running system's manager, and not the mounted one's.
        folder.is_some_and(|folder| {
            system.path(&folder).is_dir()
                && !(system.is_mounted() && Path::new("/").join(folder).is_dir())
        })
    }

    /// `systemctl` or `journalctl`, with no more rights than we have.
    pub fn ask(self, program: &str) -> Invocation {
        Invocation::new(program).args((self == Self::User).then_some("--user"))
    }

    pub fn order(self, arguments: &[&str]) -> Invocation {
        self.ask("systemctl").args(arguments).privileged(self == Self::System)
    }

    /// How a remedy spells `systemctl`.
    pub fn systemctl(self) -> &'static str {
        match self {
            Self::System => "sudo systemctl",
            Self::User => "systemctl --user",
        }
    }
}
