//! Runs a step on a Remote Execution server. The action's command is this very program, sent along
//! with the sandbox, so that a worker needs nothing installed and treats a step just as we do.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::local::Job;
use super::step::Failure;
use super::worker::{self, Verdict};
use super::{Builder, Error, Origin, bubblewrap, step_label};
use crate::closure::Elf;
use crate::progress::{self, Task};
use crate::recipe::{Name, Run};
use crate::remote::{Blobs, Command, Properties, Remote};
use crate::store::{Digest, TreeWriter};
use crate::threads::locked;

const PROGRAM_FOLDER: &str = "program";
const PROGRAM: &str = "bundle";

impl Builder<'_> {
    pub(super) fn run_remotely(
        &self,
        remote: &Remote,
        run: &Run<'_>,
        job: &Job,
        log: &Path,
        estimate: Option<Duration>,
    ) -> Result<Result<(TreeWriter, Origin), Failure>, Error> {
        let (results, name) = (self.store().scratch()?, &run.name);
        let command = self.command(remote, &run.step.env, job)?;
        let start = || Task::expecting("Building", name, estimate);
        let task = remote.run(&command, results.path(), start, self.halt())?;
        let [verdict, their_log, output] = worker::OUTPUTS.map(|file| results.path().join(file));
        if their_log.exists() {
            fs_err::rename(their_log, log)?;
        }
        let verdict = serde_json::from_slice(&fs_err::read(verdict)?).map_err(io::Error::from)?;
        match verdict {
            Verdict::Made { inputs_were_sealed } => {
                if !inputs_were_sealed {
                    static WARNING: std::sync::Once = std::sync::Once::new();
                    WARNING.call_once(|| progress::warn(
                        "the server does not keep the times and modes of input files, so a step that \
                         reads them gives other bytes than here. `--rebuild` compares",
                    ));
                }
            }
            Verdict::Failed(failure) => return Ok(Err(failure)),
            Verdict::Unable { cause, remedy } => {
                return Err(Error::Worker { step: name.clone(), cause, remedy });
            }
        }
        let writer = self.store().decompress(&output)?;
        let Some(task) = task else {
            progress::say("Fetched", format_args!("{} from the server", step_label(name)));
            return Ok(Ok((writer, Origin::Cache)));
        };
        task.finish();
        Ok(Ok((writer, Origin::Build)))
    }

    /// buildbox runs an action as a root without capabilities, unless it is told a user. Other
    /// servers refuse properties that they do not know, so a worker is asked first, once.
    fn properties(&self, remote: &Remote) -> Result<Properties, Error> {
        let mut known = locked(&self.worker_properties);
        if let Some(properties) = *known {
            return Ok(properties);
        }
        let results = self.store().scratch()?;
        let start = || Task::quiet("looking for a worker", None);
        remote.run(&bare_command(remote)?, results.path(), start, self.halt())?;
        let needs_user = fs_err::read(results.path().join(worker::OUTPUTS[0]))? == b"true";
        Ok(*known.insert(if needs_user {
            &[("unixGID", "1000"), ("unixUID", "1000")]
        } else {
            &[]
        }))
    }

    fn command(&self, remote: &Remote, env: &Name, job: &Job) -> Result<Command<'static>, Error> {
        let mut command = Command {
            files: [(worker::JOB.to_owned(), serde_json::to_vec(job).map_err(io::Error::from)?)]
                .into(),
            properties: self.properties(remote)?,
            ..bare_command(remote)?
        };
        let mut add = |name: String, label: &str, tree: &dyn Fn() -> Result<Digest, Error>| {
            let describe = || Ok::<_, Error>(Blobs::of_folder(&self.store().folder(tree()?)?));
            command.folders.insert(name.clone(), remote.folder(&name, describe)?);
            command.labels.insert(name, label.to_owned());
            Ok::<_, Error>(())
        };
        add(worker::SANDBOX.to_owned(), "bubblewrap", &|| bubblewrap::pinned(&self.fetcher))?;
        for (name, tree) in job.action.inputs.iter().chain([(env, &job.action.env)]) {
            add(tree.hex(), name.as_str(), &|| Ok(*tree))?;
        }
        Ok(command)
    }
}

/// The worker, with no job.
fn bare_command(remote: &Remote) -> io::Result<Command<'static>> {
    let program = own_files()?;
    let folder = remote.folder(PROGRAM_FOLDER, || Blobs::of_programs(&program))?;
    Ok(Command {
        arguments: invocation(&program),
        folders: [(PROGRAM_FOLDER.to_owned(), folder)].into(),
        labels: [(PROGRAM_FOLDER.to_owned(), PROGRAM.to_owned())].into(),
        files: BTreeMap::new(),
        outputs: &worker::OUTPUTS,
        properties: &[],
    })
}

/// This program and the libraries that it has loaded, by the names that the loader asks for.
fn own_files() -> io::Result<BTreeMap<String, PathBuf>> {
    let mut files = BTreeMap::from([(PROGRAM.to_owned(), PathBuf::from("/proc/self/exe"))]);
    for mapping in fs_err::read_to_string("/proc/self/maps")?.lines() {
        let Some(path) = mapping.find('/').map(|start| Path::new(&mapping[start..])) else {
            continue;
        };
        // Other threads map the libraries that they pack, but never as code.
        let is_code = mapping.split(' ').nth(1).is_some_and(|mode| mode.contains('x'));
        if is_code && let Ok(Ok(Elf { soname: Some(soname), .. })) = Elf::open(path) {
            files.insert(soname, path.to_owned());
        }
    }
    Ok(files)
}

/// A static program has no loader among its files.
fn invocation(files: &BTreeMap<String, PathBuf>) -> Vec<String> {
    let inside = |name: &str| format!("./{PROGRAM_FOLDER}/{name}");
    let loader = files.keys().find(|name| name.starts_with("ld-"));
    let before = loader.map(|loader| [inside(loader), "--library-path".to_owned(), inside("")]);
    before.into_iter().flatten().chain([inside(PROGRAM), worker::ARGUMENT.to_owned()]).collect()
}
