//! What `bundle` does as an action's command, on a build farm's worker. Its working folder holds
//! the job, and each tree with its listing. It holds all of them to their digests.

use std::collections::BTreeMap;
use std::io;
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
use crate::store::{Digest, Folder, Scratch, Tree, TreeWriter};
use crate::threads::Halt;

/// No part of the command line that users have: both ends are always the same build. The job's
/// digest follows it.
pub const ARGUMENT: &str = "--as-remote-worker";
pub const JOB: &str = "job.json";
pub const OUTPUTS: [&str; 3] = ["verdict.json", "log", "output.tar.zst"];

#[derive(Serialize, Deserialize)]
pub enum Verdict {
    Made,
    Failed(Failure),
    Unable { cause: String, remedy: Option<String> },
}

pub fn listing_of(tree: Digest) -> String {
    format!("{}.json", tree.hex())
}

/// Only success may be kept by the server, so anything else exits with failure. With no job, it
/// only says whether it has to be run as another user.
pub fn serve() -> ExitCode {
    let Some(job) = std::env::args().nth(2).and_then(|digest| digest.parse().ok()) else {
        let written = fs_err::write(OUTPUTS[0], is_powerless_root().to_string());
        return written.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    };
    let verdict = work(job).unwrap_or_else(|error| Verdict::Unable {
        cause: error.to_string(),
        remedy: error.help().map(|help| help.to_string()),
    });
    let written = serde_json::to_vec(&verdict)
        .map_err(io::Error::from)
        .and_then(|text| fs_err::write(OUTPUTS[0], text));
    match (written, verdict) {
        (Ok(()), Verdict::Made) => ExitCode::SUCCESS,
        _ => ExitCode::FAILURE,
    }
}

/// Linux lets any user start our sandbox, except a root that lacks this capability.
fn is_powerless_root() -> bool {
    let has_it =
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SETFCAP));
    rustix::process::geteuid().is_root() && !has_it
}

fn work(expected: Digest) -> Result<Verdict, Error> {
    let [_, log, output] = OUTPUTS.map(Path::new);
    let order = fs_err::read(JOB)?;
    if Digest::of(&order) != expected {
        return Err(Error::WorkersCopy {
            input: JOB.to_owned(),
            fault: "it has changed".to_owned(),
        });
    }
    let (job, sandbox): (Job, Digest) = serde_json::from_slice(&order).map_err(io::Error::from)?;
    let mut inputs = Inputs { folder: Scratch::temporary()?, staged: Vec::new() };
    let here = std::env::current_dir()?;
    let named = job.action.inputs.iter().map(|(name, tree)| (*tree, name.as_str()));
    let trees: BTreeMap<_, _> =
        named.chain([(job.action.env, "env"), (sandbox, "bubblewrap")]).collect();
    trees.into_iter().try_for_each(|(tree, name)| inputs.add(&here, name, tree))?;
    let trees = inputs.folder.path();

    // The worker may have no C library, and every step's environment has one.
    let libraries = trees.join(job.action.env.hex()).join(SYSROOT).join("lib64");
    let loader = libraries.join("ld-linux-x86-64.so.2");
    let program = trees.join(sandbox.hex()).join(bubblewrap::PROGRAM);
    let start = [loader, "--library-path".into(), libraries, program];
    let probe = |keeps_outer_proc| {
        super::probe(Bubblewrap { start: start.iter().map(Into::into).collect(), keeps_outer_proc })
    };
    let bubblewrap = probe(false).or_else(|_| probe(true))?;

    let (work, variation) = (Scratch::temporary()?, Variation::default());
    job.action.prepare(work.path(), variation)?;
    let allowance = Pool::new(cores()).alone(job.needs);
    let site = Site { trees, bubblewrap: &bubblewrap, variation, halt: &Halt::default() };
    if let Some(failure) =
        site.run(&job, work.path(), log, &allowance, &Task::quiet("step", None))?
    {
        return Ok(Verdict::Failed(failure));
    }
    Site::output(work.path(), Scratch::temporary()?)?.folder().compress_to(output)?;
    Ok(Verdict::Made)
}

/// The trees of a step, each under its digest and just as a store would hold it.
struct Inputs {
    folder: Scratch,
    /// The server's own copies, which `folder` links to where it can.
    staged: Vec<Folder>,
}

impl Inputs {
    fn add(&mut self, here: &Path, name: &str, digest: Digest) -> Result<(), Error> {
        let damaged = |fault| Error::WorkersCopy { input: format!("`{name}`"), fault };
        let listing =
            serde_json::from_slice::<Tree>(&fs_err::read(here.join(listing_of(digest)))?).ok();
        let tree = listing.filter(|tree| tree.digest() == digest);
        let tree = tree.ok_or_else(|| damaged("its listing has changed".to_owned()))?;
        let staged = Folder { root: here.join(digest.hex()), tree };
        staged.fault(&mut |_| true).map_or(Ok(()), |fault| Err(damaged(fault)))?;

        let place = self.folder.path().join(digest.hex());
        // Its files may be links into the server's cache, where others rely on what is executable.
        if staged.wrongly_executable().is_none() && staged.seal().is_ok() && staged.is_sealed() {
            fs_err::os::unix::fs::symlink(&staged.root, place)?;
        } else {
            let mut copy = TreeWriter::new(Scratch::new_in(self.folder.path())?);
            copy.copy_tree(&staged.tree, |path| fs_err::File::open(staged.root.join(path)))?;
            fs_err::rename(&copy.folder().root, &place)?;
            Folder { root: place, tree: copy.finish().1 }.seal()?;
        }
        self.staged.push(staged);
        Ok(())
    }
}

impl Drop for Inputs {
    /// The server has yet to remove its copies.
    fn drop(&mut self) {
        self.staged.iter().for_each(|folder| drop(folder.unlock()));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_input_gets_a_stores_times_and_modes_and_is_copied_only_if_it_must_be() {
        for (mode, is_copied) in [(0o644, false), (0o755, true)] {
            let here = Scratch::temporary().unwrap();
            let mut writer = TreeWriter::new(Scratch::new_in(here.path()).unwrap());
            writer.add_bytes(&"a/text".parse().unwrap(), b"text", false).unwrap();
            let (scratch, tree) = writer.finish();
            let (digest, staged) = (tree.digest(), here.path().join(tree.digest().hex()));
            fs_err::rename(scratch.path(), &staged).unwrap();
            let text = fs_err::File::open(staged.join("a/text")).unwrap();
            text.set_permissions(std::fs::Permissions::from_mode(mode)).unwrap();
            text.set_modified(std::time::SystemTime::now()).unwrap();
            let listing = serde_json::to_vec(&tree).unwrap();
            fs_err::write(here.path().join(listing_of(digest)), listing).unwrap();

            let mut inputs = Inputs { folder: Scratch::temporary().unwrap(), staged: Vec::new() };
            inputs.add(here.path(), "data", digest).unwrap();
            let place = inputs.folder.path().join(digest.hex());
            assert_eq!(place.is_symlink(), !is_copied);
            let seen = Folder { root: fs_err::canonicalize(place).unwrap(), tree };
            assert!(seen.is_sealed() && seen.fault(&mut |_| true).is_none());
            assert_eq!(text.metadata().unwrap().permissions().mode() & 0o100, mode & 0o100);
        }
    }
}
