//! What the drop-in and the units of `--follow` share: the copy of `bundle` that each runs.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::host::{System, split_words};
use super::{Error, Fault, Ollama};
use crate::install::RECORDS;
use crate::store::{Digest, replace_file};
use crate::system::Owner;

/// Still there if its file has been replaced, and for a user who may not enter its folder.
pub const THIS_PROGRAM: &str = "/proc/self/exe";

/// A unit has its own copy, since the `bundle` that is running may be anyone's to replace.
pub struct Program {
    pub path: PathBuf,
    prefix: PathBuf,
}

impl Program {
    pub fn new(ollama: &Ollama, name: &str) -> Self {
        Self { path: ollama.prefix.join(RECORDS).join(name), prefix: ollama.prefix.clone() }
    }

    /// `PROGRAM COMMAND --prefix PREFIX`, as a unit spells it.
    pub fn line(&self, system: &System, command: &str) -> Result<String, Fault> {
        let is_plain =
            |text: &&str| !text.contains(|c: char| c.is_control() || "\"'\\$".contains(c));
        let [program, prefix] = [&self.path, &self.prefix]
            .map(|path| system.inside(path).to_str().filter(is_plain).map(word));
        let (program, prefix) = program.zip(prefix).ok_or_else(|| {
            let problem = format!("a unit cannot run a program in {}", self.prefix.display());
            Fault::new(problem, "use a prefix with no quote, backslash or $ in its name")
        })?;
        Ok(format!("{program} {command} --prefix {prefix}"))
    }

    /// Whether a unit's text runs this copy, by whatever name of the prefix.
    pub fn is_run_by(&self, system: &System, unit: &str) -> bool {
        let own = system.resolve(&system.inside(&self.path));
        let runs = |words: Vec<String>| {
            words.first().is_some_and(|it| system.resolve(Path::new(it)) == own)
        };
        commands(unit).any(runs)
    }

    pub fn is_current(&self) -> bool {
        let digest = |file: &Path| Digest::of_file(file).ok();
        digest(&self.path) == digest(Path::new(THIS_PROGRAM))
    }

    pub fn write(&self) -> Result<(), Error> {
        if self.is_current() {
            return Ok(());
        }
        let mut this = fs_err::File::open(THIS_PROGRAM)?;
        Owner::act(Owner::of(std::slice::from_ref(&self.prefix)).as_ref(), || {
            Ok(replace_file(&self.path, |copy| {
                io::copy(&mut this, copy)?;
                copy.set_permissions(std::fs::Permissions::from_mode(0o755))
            })?)
        })
    }
}

/// The words of each command in a unit that [`word`] has quoted.
pub fn commands(unit: &str) -> impl Iterator<Item = Vec<String>> {
    let lines = unit.lines().filter(|line| line.starts_with("ExecStart"));
    lines.filter_map(|line| line.split_once('=')).map(|(_, command)| {
        split_words(&command.trim_start_matches(['-', '+']).replace("%%", "%").replace("$$", "$"))
    })
}

/// One word of a unit's command line.
pub fn word(text: &str) -> String {
    let escaped =
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
    format!("\"{}\"", escaped.replace('%', "%%").replace('$', "$$"))
}
