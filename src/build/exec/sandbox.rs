//! The sandbox: an empty root with every namespace unshared, and only what is added to it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use crate::store::FIXED_TIME;

/// Where conda's `sysroot_linux-64` keeps glibc.
pub const SYSROOT: &str = "x86_64-conda-linux-gnu/sysroot";
const USER: &str = "builder";
const HOST: &str = "bundle";
const USER_ID: &str = "1000";

#[rustfmt::skip]
const ISOLATION: [&str; 17] = [
    "--unshare-all", "--unshare-user", "--die-with-parent",
    "--cap-drop", "ALL",
    "--uid", USER_ID, "--gid", USER_ID,
    "--hostname", HOST,
    "--dev", "/dev",
    "--perms", "1777", "--tmpfs", "/tmp",
];

pub const ETC_FILES: [&str; 4] = ["passwd", "group", "hosts", "nsswitch.conf"];

/// Writes the files that name the sandbox's user and its host.
pub fn write_etc(etc: &Path, home: &str) -> std::io::Result<()> {
    let texts = [
        format!("{USER}:x:{USER_ID}:{USER_ID}::{home}:/bin/bash\n"),
        format!("{USER}:x:{USER_ID}:\n"),
        format!("127.0.0.1 localhost {HOST}\n::1 localhost\n"),
        "passwd: files\ngroup: files\nhosts: files\n".to_owned(),
    ];
    ETC_FILES.iter().zip(texts).try_for_each(|(name, text)| fs_err::write(etc.join(name), text))
}

#[derive(Clone)]
pub struct Bubblewrap {
    /// Its path, after a loader's if it needs one of its own.
    pub start: Vec<OsString>,
    /// Linux refuses a new `/proc` inside a sandbox that has covered parts of its own.
    pub keeps_outer_proc: bool,
}

pub struct Sandbox {
    arguments: Vec<OsString>,
    variables: BTreeMap<String, String>,
}

impl Sandbox {
    pub fn new() -> Self {
        let fixed = [
            ("HOME", "/tmp"),
            ("USER", USER),
            ("LC_ALL", "C"),
            ("TZ", "UTC"),
            ("SOURCE_DATE_EPOCH", &FIXED_TIME.to_string()),
        ];
        let variables =
            fixed.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { arguments: ISOLATION.map(OsString::from).into(), variables }
    }

    fn add(&mut self, option: &str, from: impl AsRef<OsStr>, at: &str) -> &mut Self {
        self.arguments.extend([option.into(), from.as_ref().to_owned(), at.into()]);
        self
    }

    pub fn read_only(&mut self, host: &Path, at: &str) -> &mut Self {
        self.add("--ro-bind", host, at)
    }

    /// A folder of the host at its own path, if the host has it.
    pub fn host_folder(&mut self, path: &str) -> &mut Self {
        self.add("--ro-bind-try", path, path)
    }

    /// Likewise a device, or a folder of them.
    pub fn host_devices(&mut self, path: &str) -> &mut Self {
        self.add("--dev-bind-try", path, path)
    }

    pub fn writable(&mut self, host: &Path, at: &str) -> &mut Self {
        self.add("--bind", host, at)
    }

    pub fn link(&mut self, at: &str, target: &str) -> &mut Self {
        self.add("--symlink", target, at)
    }

    /// Links the programs that `#!` lines name to those in `prefix`.
    pub fn link_shell(&mut self, prefix: &str) -> &mut Self {
        for (at, program) in [("/bin/sh", "bash"), ("/bin/bash", "bash"), ("/usr/bin/env", "env")] {
            self.link(at, &format!("{prefix}/bin/{program}"));
        }
        self
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.variables.insert(name.to_owned(), value.into());
        self
    }

    pub fn set_all(&mut self, variables: BTreeMap<String, String>) -> &mut Self {
        self.variables.extend(variables);
        self
    }

    /// Cuts the sandbox off from the user's terminal, which only an interactive shell needs.
    pub fn detach(&mut self) -> &mut Self {
        self.arguments.push("--new-session".into());
        self
    }

    pub fn command(
        &self,
        Bubblewrap { start, keeps_outer_proc }: &Bubblewrap,
        folder: &str,
        program: &[impl AsRef<OsStr>],
    ) -> Command {
        let mut command = Command::new(&start[0]);
        let proc: &[&str] =
            if *keeps_outer_proc { &["--ro-bind", "/proc", "/proc"] } else { &["--proc", "/proc"] };
        // bubblewrap is process 1 inside, where its own environment can be read.
        command.env_clear().args(&start[1..]).args(proc).args(&self.arguments);
        for (name, value) in &self.variables {
            command.args(["--setenv", name, value]);
        }
        command.args(["--remount-ro", "/", "--chdir", folder, "--"]).args(program);
        command
    }
}
