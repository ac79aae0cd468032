//! A command that is shown as it could be typed, and run with `sudo` only if it needs root.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::Write;
use std::process::{Command, Stdio};

use super::Fault;
use crate::process::announce;
use crate::progress;

#[derive(Clone)]
pub struct Invocation {
    words: Vec<OsString>,
    input: Option<Vec<u8>>,
}

impl Invocation {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![program.as_ref().to_owned()], input: None }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().to_owned()));
        self
    }

    /// For stdin, which other users cannot read as they can a command line.
    pub fn input(self, bytes: Vec<u8>) -> Self {
        Self { input: Some(bytes), ..self }
    }

    pub fn privileged(mut self, needs_root: bool) -> Self {
        if needs_root && !rustix::process::geteuid().is_root() {
            self.words.insert(0, "sudo".into());
        }
        self
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        // What `setup` hands to `install` is its own build, or was verified when it arrived.
        command.args(&self.words[1..]).env_remove("BUNDLE_TRUST");
        // systemctl prints times in the reader's zone.
        command.env("TZ", "UTC");
        command
    }

    /// Shows it, and lets only its errors and questions through.
    pub fn run(&self) -> Result<(), Fault> {
        progress::say("Running", self);
        let run = || {
            let stdin = if self.input.is_some() { Stdio::piped() } else { Stdio::inherit() };
            let mut child = self.command().stdin(stdin).stdout(Stdio::null()).spawn()?;
            if let Some((mut stdin, input)) = child.stdin.take().zip(self.input.as_ref()) {
                // One that does not read it has failed, and its status says so.
                let _ = stdin.write_all(input);
            }
            child.wait()
        };
        match run() {
            Ok(status) if status.success() => Ok(()),
            Ok(status) => Err(self.failed(&status)),
            Err(error) => Err(self.failed(&error)),
        }
    }

    pub fn output(&self) -> Result<String, Fault> {
        let output = announce(&mut self.command()).output().map_err(|error| self.failed(&error))?;
        if !output.status.success() {
            return Err(self.failed(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn failed(&self, cause: &dyn fmt::Display) -> Fault {
        let remedy = if self.words[0] == "sudo" {
            "it needs root: if sudo is missing or refuses, have root run the rest of that command"
        } else {
            "fix what it reports, and try again"
        };
        Fault::new(format!("`{self}` failed: {cause}"), remedy)
    }
}

/// One word for a shell.
pub fn quote(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::Quoter::new().allow_nul(true).quote(&word).unwrap_or_default().into_owned()
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words.iter().map(quote).collect::<Vec<_>>().join(" "))
    }
}
