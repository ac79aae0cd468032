//! Today's Ollama, the real one, as `tests/tools/ollama/release.sh` builds and publishes it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::server::{Answer, Server};
use super::{BUNDLE, Runs, Workspace, checkout, tools};

/// What it calls itself: the listed release whose `llama-server` it runs.
pub const VERSION: &str = "0.40.18";
pub const WITH: &str = "--with=ollama=0.40.18";
const DOWNLOADS: &str = "https://github.com/ollama/ollama/releases/download";

fn release() -> PathBuf {
    tools::once(&format!("ollama-{VERSION}"), |folder| {
        let workspace = Workspace::shared();
        let mut script = workspace.program(checkout("tests/tools/ollama/release.sh"));
        script.arg(VERSION).arg(folder).env("BUNDLE", BUNDLE).run().succeeds();
    })
}

/// The unpacked tarball, with `bin/ollama` and `lib/ollama`. Never write into it.
pub fn tree() -> PathBuf {
    release().join("dist")
}

/// Does what Ollama's installer does, down to deleting `lib/ollama`. Returns the program.
pub fn install(prefix: &Path) -> PathBuf {
    let script =
        r#"rm -rf "$1/lib/ollama"; mkdir -p "$1"; cp -rP --remove-destination "$0"/. "$1""#;
    Command::new("sh").args(["-ec", script]).arg(tree()).arg(prefix).run().succeeds();
    prefix.join("bin/ollama")
}

/// The `runner` artifact that fits it.
pub fn runner() -> PathBuf {
    Workspace::shared().build(&[WITH])
}

/// As [`install`], with [`runner`] unpacked over it.
pub fn install_with_runner(prefix: &Path) -> PathBuf {
    let program = install(prefix);
    Command::new("tar").arg("-xf").arg(runner()).arg("-C").arg(prefix).run().succeeds();
    program
}

/// Serves its tarball and the list of hashes. Use it with [`Workspace::with_own_pins`], or the
/// user's store would take ours for the official one.
pub struct Downloads(Server);

impl Downloads {
    pub fn start() -> Self {
        Self::with_ending(b"")
    }

    /// The tarball has more bytes than were hashed.
    pub fn damaged() -> Self {
        Self::with_ending(b"more")
    }

    fn with_ending(ending: &'static [u8]) -> Self {
        let folder = release();
        Self(Server::start(move |request, _| {
            match fs_err::read(folder.join(request.path.trim_start_matches('/'))) {
                Ok(bytes) if request.path.contains(".tar") => {
                    Answer::File([&bytes, ending].concat())
                }
                Ok(bytes) => Answer::File(bytes),
                Err(_) => Answer::Status("404 Not Found".to_owned()),
            }
        }))
    }

    /// The variable that sends `bundle` here, and its value.
    pub fn mirror(&self) -> (&'static str, String) {
        ("BUNDLE_URL_MIRRORS", format!("{DOWNLOADS}={}", self.0.address))
    }
}
