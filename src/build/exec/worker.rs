//! What `bundle` does as an action's command, on a build farm's worker. Its working folder holds
//! the job, the sandbox and each tree, under its digest.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::ExitCode;

use miette::Diagnostic;
use rustix::thread::{CapabilitySet, capabilities};
use serde::{Deserialize, Serialize};

use super::local::Site;
use super::{Bubblewrap, Failure, Job, SYSROOT, Variation};
use crate::build::pool::Pool;
use crate::build::{Error, bubblewrap, cores};
use crate::progress::Task;
use crate::store::{FIXED_TIME, Scratch, fix_time};
use crate::threads::Halt;

/// No part of the command line that users have: both ends are always the same build.
pub const ARGUMENT: &str = "--as-remote-worker";
pub const JOB: &str = "job.json";
pub const SANDBOX: &str = "bubblewrap";
pub const OUTPUTS: [&str; 3] = ["verdict.json", "log", "output.tar.zst"];

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Made { inputs_were_sealed: bool },
    Failed(Failure),
    Unable { cause: String, remedy: Option<String> },
}

/// Only success may be kept by the server, so anything else exits with failure. With no job, it
/// only says whether it has to be run as another user.
pub fn serve() -> ExitCode {
    if !Path::new(JOB).exists() {
        let written = fs_err::write(OUTPUTS[0], is_powerless_root().to_string());
        return written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let verdict = work().unwrap_or_else(|error| Verdict::Unable {
        cause: error.to_string(),
        remedy: error.help().map(|help| help.to_string()),
    });
    let written = serde_json::to_vec(&verdict)
        .map_err(io::Error::from)
        .and_then(|text| fs_err::write(OUTPUTS[0], text));
    match (written, verdict) {
        (Ok(()), Verdict::Made { .. }) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// Linux lets any user start our sandbox, except a root that lacks this capability.
fn is_powerless_root() -> bool {
    let has_it =
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SETFCAP));
    rustix::process::geteuid().is_root() && !has_it
}

fn work() -> Result<Verdict, Error> {
    let [_, log, output] = OUTPUTS.map(Path::new);
    let job: Job = serde_json::from_slice(&fs_err::read(JOB)?).map_err(io::Error::from)?;
    let here = std::env::current_dir()?;
    let env = here.join(job.action.env.hex());
    // The worker may have no C library, and every step's environment has one.
    let libraries = env.join(SYSROOT).join("lib64");
    let loader = libraries.join("ld-linux-x86-64.so.2");
    let program = here.join(SANDBOX).join(bubblewrap::PROGRAM);
    let start = [loader, "--library-path".into(), libraries, program];
    let probe = |keeps_outer_proc| {
        super::probe(Bubblewrap { start: start.iter().map(Into::into).collect(), keeps_outer_proc })
    };
    let bubblewrap = probe(false).or_else(|_| probe(true))?;

    // Servers give links no time. Unlike a file, a link is never shared with the server's own store.
    let inputs = job.action.inputs.values().flat_map(|tree| walkdir::WalkDir::new(tree.hex()));
    let links = inputs.flatten().filter(walkdir::DirEntry::path_is_symlink);
    links.for_each(|link| drop(fix_time(link.path())));

    let (work, variation) = (Scratch::temporary()?, Variation::default());
    job.action.prepare(work.path(), variation)?;
    let allowance = Pool::new(cores()).alone(job.needs);
    let site = Site { trees: &here, bubblewrap: &bubblewrap, variation, halt: &Halt::default() };
    if let Some(failure) =
        site.run(&job, work.path(), log, &allowance, &Task::quiet("step", None))?
    {
        return Ok(Verdict::Failed(failure));
    }
    Site::output(work.path(), Scratch::temporary()?)?.folder().compress_to(output)?;
    let shell = fs_err::metadata(env.join("bin/bash"))?;
    let inputs_were_sealed =
        (shell.mtime(), shell.mode() & 0o777) == (FIXED_TIME.cast_signed(), 0o555);
    Ok(Verdict::Made { inputs_were_sealed })
}
