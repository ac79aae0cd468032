//! Runs the user's own git, so that their credentials, proxies and other settings apply.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::fetch::{Error, Fetcher, mirrored};
use crate::http::stall_limit;
use crate::process::capture;
use crate::recipe::SourceUrl;
use crate::store::Scratch;

pub const REPOSITORY: &str = "repository";
pub const STALLED: &str = "the server stalled";
/// Git sets these for a hook, and they would lead ours into the hook's repository.
const OF_ANOTHER_REPOSITORY: [&str; 6] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_WORK_TREE",
];

/// An empty bare repository, and the remote that it may ask for `rev`.
pub struct Git {
    scratch: Scratch,
    url: SourceUrl,
    mirror: Option<Url>,
    rev: String,
}

impl Git {
    /// `what` names the thing that `--offline` forbids fetching.
    pub fn new(fetcher: &Fetcher<'_>, url: &Url, rev: &str, what: &str) -> Result<Self, Error> {
        let mirror = Some(mirrored(url)?).filter(|mirror| mirror != url);
        if mirror.as_ref().unwrap_or(url).scheme() != "file" {
            fetcher.http.require_network(what)?;
        }
        let (url, rev) = (SourceUrl(url.clone()), rev.to_owned());
        let git = Self { scratch: fetcher.store.scratch()?, url, mirror, rev };
        git.local(&["init", "--quiet", "--bare", "--template="])?;
        Ok(git)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    pub fn no_such_revision(&self) -> Error {
        Error::NoSuchRevision { url: self.url.to_string(), rev: self.rev.clone() }
    }

    pub fn local(&self, arguments: &[&str]) -> Result<String, Error> {
        self.run(self.command().arg("--git-dir").arg(REPOSITORY).args(arguments), Duration::MAX)
    }

    /// Runs `git ARGUMENTS -- ADDRESS OPERAND`, until the server has been silent for too long.
    pub fn remote(&self, arguments: &[&str], operand: &str) -> Result<String, Error> {
        let mut command = self.command();
        if arguments[0] != "clone" {
            command.arg("--git-dir").arg(REPOSITORY);
        }
        for file in self.settings_of_working_folder() {
            command.args(["-c", &format!("include.path={file}")]);
        }
        let address = match &self.mirror {
            Some(mirror) if mirror.scheme().starts_with("http") => hide(mirror, &mut command),
            Some(mirror) => mirror.to_string(),
            None => self.url.to_string(),
        };
        let limit = stall_limit().map_err(|cause| self.failure(&cause))?;
        // Git's HTTP helper would outlive it, so it gets a limit of its own.
        let seconds = limit.as_secs().saturating_add(2).min(i32::MAX as u64).to_string();
        command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", seconds);
        self.run(command.args(arguments).args(["--", &address, operand]), limit)
    }

    /// What `includeIf` gives the repository that the user is in, and would not give ours.
    fn settings_of_working_folder(&self) -> Vec<String> {
        let files = |command: &mut Command| -> Vec<String> {
            command.args([
                "config",
                "--global",
                "--includes",
                "--list",
                "--show-origin",
                "--name-only",
                "-z",
            ]);
            let listed = self.run(command, Duration::MAX).unwrap_or_default();
            listed
                .split('\0')
                .filter_map(|word| word.strip_prefix("file:"))
                .map(str::to_owned)
                .collect()
        };
        let ours = files(self.command().arg("--git-dir").arg(REPOSITORY));
        let mut theirs = files(self.command().current_dir("."));
        theirs.retain(|file| !ours.contains(file));
        theirs.dedup();
        theirs
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(self.scratch.path()).env("LC_ALL", "C");
        for name in OF_ANOTHER_REPOSITORY {
            command.env_remove(name);
        }
        command
    }

    fn run(&self, command: &mut Command, limit: Duration) -> Result<String, Error> {
        match capture(command, limit).map_err(|error| self.failure(&error.to_string()))? {
            Some(Output { status, stdout, .. }) if status.success() => {
                Ok(String::from_utf8_lossy(&stdout).trim().to_owned())
            }
            Some(Output { stderr, .. }) => {
                let stderr = String::from_utf8_lossy(&stderr);
                // Progress rewrites its line.
                let lines = stderr.lines().filter_map(|line| line.trim_end().rsplit('\r').next());
                Err(self.failure(&lines.collect::<Vec<_>>().join("\n")))
            }
            None => {
                let limit = humantime::format_duration(limit);
                Err(self
                    .failure(&format!("{STALLED} for {limit}, the limit of BUNDLE_HTTP_TIMEOUT")))
            }
        }
    }

    /// Git quotes a mirror's address, whose path may hold a token.
    fn failure(&self, cause: &str) -> Error {
        let path =
            self.mirror.as_ref().filter(|it| it.has_host()).map(|it| it.path().trim_matches('/'));
        let cause = path
            .filter(|path| !path.is_empty())
            .map_or(cause.to_owned(), |path| cause.replace(path, "…"));
        Error::Git { url: self.url.to_string(), rev: self.rev.clone(), cause }
    }
}

/// Every user of the machine can read a command line, so a mirror's address and its login go by
/// variables. Git would pass a remote's address to its helper, so an alias runs that by name.
fn hide(mirror: &Url, command: &mut Command) -> String {
    const LOGIN: &str =
        r#"!printf 'username=%s\npassword=%s\n' "$MIRROR_USER" "$MIRROR_PASSWORD" #"#;
    let mut address = mirror.clone();
    let _ = address.set_username("").and_then(|()| address.set_password(None));
    command.env("MIRROR", address.as_str()).arg("--config-env=remote.mirror.url=MIRROR");
    command.args(["-c", "alias.remote-mirror=!git remote-http mirror #"]);
    command.args(["-c", "protocol.mirror.allow=always"]);
    if address != *mirror {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        command.env("MIRROR_USER", decoded(mirror.username()));
        command.env("MIRROR_PASSWORD", decoded(mirror.password().unwrap_or_default()));
        // The empty one drops the user's own helpers, which would store this login.
        let helper = format!("credential.{}.helper=", mirror.origin().ascii_serialization());
        command.args(["-c", &helper, "-c", &format!("{helper}{LOGIN}")]);
    }
    "mirror::repository".to_owned()
}
