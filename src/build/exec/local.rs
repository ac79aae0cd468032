//! Runs a step's script in this machine's sandbox. A build farm's worker does the same.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use rustix::fs::{CWD, Mode, mkfifoat};

use super::action::SCRIPT;
use super::{Action, Bubblewrap, Executed, Executor, Failure, Job, Request, Variation, supervise};
use crate::build::pool::Allowance;
use crate::build::{Error, Origin, bubblewrap};
use crate::progress::Task;
use crate::store::{self, Area, Digest, Scratch, Store, TreeWriter};
use crate::threads::{Halt, locked};

const JOBSERVER: &str = "/jobserver";
/// A pipe of the smallest size holds this many.
const MOST_TOKENS: usize = 4096;

#[derive(Default)]
pub struct Local {
    variation: Variation,
    bubblewrap: OnceLock<Bubblewrap>,
    /// The trees whose times and modes have been seen to.
    sealed: Mutex<BTreeSet<Digest>>,
}

impl Local {
    pub fn varied(bubblewrap: Bubblewrap, variation: Variation) -> Self {
        Self { variation, bubblewrap: bubblewrap.into(), sealed: Mutex::default() }
    }

    /// The folders that the action starts with.
    pub fn prepare(&self, store: &Store, action: &Action) -> Result<Scratch, Error> {
        let mut sealed = locked(&self.sealed);
        for tree in action.trees() {
            if sealed.insert(tree) {
                store.folder(tree)?.seal()?;
            }
        }
        let work = store.scratch()?;
        action.prepare(work.path(), self.variation)?;
        Ok(work)
    }
}

impl Executor for Local {
    fn is_remote(&self) -> bool {
        false
    }

    fn execute(&self, request: &Request<'_>) -> Result<Executed, Error> {
        let Request { ref job, store, log, allowance, halt, .. } = *request;
        let work = self.prepare(store, &job.action)?;
        let start = || bubblewrap::start(store, request.bubblewrap);
        let found = self.bubblewrap.get().cloned().map_or_else(start, Ok)?;
        let bubblewrap = self.bubblewrap.get_or_init(|| found);
        let site =
            Site { trees: &store.area(Area::Trees), bubblewrap, variation: self.variation, halt };
        let task = Task::expecting("Building", request.name, request.estimate);
        if let Some(failure) = site.run(job, work.path(), log, allowance, &task)? {
            return Ok(Executed::Failed(failure, Some(work)));
        }
        let writer = Site::output(work.path(), store.scratch()?)?;
        task.finish();
        Ok(Executed::Made(writer, Origin::Build))
    }
}

/// Where a script runs.
pub struct Site<'a> {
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

impl Site<'_> {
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
        let ending = self.variation.run(allowance.jobs(), |jobs| {
            let mut sandbox = job.action.sandbox(self.trees, work, jobs);
            let mut tokens = job.needs.grows.then(|| Tokens::new(&pipe)).transpose()?;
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
        Ok(ending.err())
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
