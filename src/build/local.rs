//! Runs a step's script in this machine's sandbox. A build farm's worker does the same.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde::{Deserialize, Serialize};

use super::budget::{Allowance, Appetite};
use super::sandbox::Bubblewrap;
use super::step::{Action, Failure, SCRIPT};
use super::variation::Variation;
use super::watchdog::{Limits, supervise};
use crate::progress::Task;
use crate::store::{self, Scratch, TreeWriter};
use crate::threads::Halt;

const JOBSERVER: &str = "/jobserver";
/// A pipe of the smallest size holds this many.
const MOST_TOKENS: usize = 4096;

/// An action, and how it is to be run.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub action: Action,
    pub limits: Limits,
    pub appetite: Appetite,
}

pub struct Local<'a> {
    /// Holds each of the action's trees, under its digest.
    pub trees: &'a Path,
    pub bubblewrap: &'a Bubblewrap,
    pub variation: Variation,
    pub halt: &'a Halt,
}

/// bubblewrap passes the user's umask on, so a shell resets it first.
pub fn with_fixed_umask<'a>(program: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    ["/bin/bash", "-c", r#"umask 022 && exec "$@""#, "bash"].into_iter().chain(program).collect()
}

impl Local<'_> {
    /// `work` is as [`Action::prepare`] left it.
    pub fn run(
        &self,
        job: &Job,
        work: &Path,
        log: &Path,
        allowance: &Allowance,
        task: &Task,
    ) -> io::Result<Option<Failure>> {
        let program = with_fixed_umask(["/bin/bash", "-euo", "pipefail", SCRIPT]);
        let pipe = work.join("jobserver");
        let outcome = self.variation.run(allowance.jobs(), |jobs| {
            let mut sandbox = job.action.sandbox(self.trees, work, jobs);
            let mut tokens = job.appetite.grows.then(|| Tokens::new(&pipe)).transpose()?;
            if tokens.is_some() {
                sandbox.writable(&pipe, JOBSERVER);
                let own = job.action.variables.get("MAKEFLAGS").map_or("", String::as_str);
                sandbox.set("MAKEFLAGS", with_jobserver(own, jobs));
            }
            let command = sandbox.detach().command(self.bubblewrap, "/build", &program);
            supervise(command, log, job.limits, task, || {
                tokens.iter_mut().try_for_each(|tokens| tokens.raise_to(allowance.jobs()))?;
                self.halt.check()
            })
        })?;
        store::remove_all(&pipe)?;
        let failed = !outcome.ending.is_success();
        Ok(failed.then(|| Failure { ending: outcome.ending.to_string(), tail: outcome.tail }))
    }

    /// Moves what the script left in `/out` to `place`, on the same file system.
    pub fn output(work: &Path, place: Scratch) -> Result<TreeWriter, store::Error> {
        fs_err::set_permissions(work.join("out"), Permissions::from_mode(0o755))?;
        fs_err::rename(work.join("out"), place.path())?;
        TreeWriter::adopt(place)
    }
}

/// Letters without a dash count only at the start, and no option counts after `--`.
fn with_jobserver(flags: &str, jobs: usize) -> String {
    let spaced = format!(" {flags}");
    let (options, variables) = spaced.split_at(spaced.find(" -- ").unwrap_or(spaced.len()));
    format!("{options} -j{jobs} --jobserver-auth=fifo:{JOBSERVER}{variables}").trim().to_owned()
}

/// GNU make's jobserver: a pipe that holds a byte for each job after the first.
struct Tokens {
    pipe: fs_err::File,
    jobs: usize,
}

impl Tokens {
    fn new(path: &Path) -> io::Result<Self> {
        mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?;
        Ok(Self { pipe: fs_err::OpenOptions::new().read(true).write(true).open(path)?, jobs: 1 })
    }

    fn raise_to(&mut self, jobs: usize) -> io::Result<()> {
        let more = jobs.min(MOST_TOKENS).saturating_sub(self.jobs);
        self.jobs += more;
        self.pipe.write_all(&vec![b'+'; more])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_jobserver_keeps_a_recipes_own_flags() {
        let ours = "-j2 --jobserver-auth=fifo:/jobserver";
        assert_eq!(with_jobserver("", 2), ours);
        assert_eq!(with_jobserver("ks V=1", 2), format!("ks V=1 {ours}"));
        assert_eq!(with_jobserver("-k -- V=1", 2), format!("-k {ours} -- V=1"));
        assert_eq!(with_jobserver("-- V=1", 2), format!("{ours} -- V=1"));
    }
}
