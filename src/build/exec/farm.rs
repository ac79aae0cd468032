//! Runs a step on a Remote Execution server. The action's command is this very program, sent along
//! with the sandbox, so that a worker needs nothing installed and treats a step just as we do.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::worker::{self, Verdict};
use super::{Executed, Executor, Request};
use crate::build::{Error, Origin, step_label};
use crate::closure::Elf;
use crate::progress::{self, Task};
use crate::remote::{Blobs, Command, Properties, Remote};
use crate::store::{Area, Digest, Store};
use crate::threads::{Halt, locked};

const PROGRAM_FOLDER: &str = "program";
const PROGRAM: &str = "bundle";
/// For the worker to check the inputs and pack the output, so that our own timeout comes first.
const TIME_AROUND_A_STEP: Duration = Duration::from_mins(10);

pub struct Farm {
    remote: Remote,
    worker_properties: Mutex<Option<Properties>>,
}

impl Executor for Farm {
    fn is_remote(&self) -> bool {
        true
    }

    fn require_ready(&self, store: &Store, halt: &Halt) -> Result<(), Error> {
        self.properties(store, halt).map(drop)
    }

    /// The server may have the result already.
    fn execute(&self, request: &Request<'_>) -> Result<Executed, Error> {
        let Request { name, store, log, halt, .. } = *request;
        let (results, command) = (store.scratch()?, self.command(request)?);
        let start = || Task::expecting("Building", name, request.estimate);
        let task = self.remote.run(&command, results.path(), start, halt)?;
        let [verdict, their_log, output] = worker::OUTPUTS.map(|file| results.path().join(file));
        if their_log.exists() {
            fs_err::rename(their_log, log)?;
        }
        let verdict = serde_json::from_slice(&fs_err::read(verdict)?).map_err(io::Error::from)?;
        match verdict {
            Verdict::Made => {}
            Verdict::Failed(failure) => return Ok(Executed::Failed(failure, None)),
            Verdict::Unable { cause, remedy } => {
                return Err(Error::Worker { step: name.clone(), cause, remedy });
            }
        }
        let writer = store.decompress(&output)?;
        let Some(task) = task else {
            progress::say("Fetched", format_args!("{} from the server", step_label(name)));
            return Ok(Executed::Made(writer, Origin::Cache));
        };
        task.finish();
        Ok(Executed::Made(writer, Origin::Build))
    }
}

impl Farm {
    pub fn new(remote: Remote) -> Self {
        Self { remote, worker_properties: Mutex::default() }
    }

    /// buildbox runs an action as a root without capabilities, unless it is told a user. Other
    /// servers refuse properties that they do not know, so a worker is asked first, once.
    fn properties(&self, store: &Store, halt: &Halt) -> Result<Properties, Error> {
        let mut known = locked(&self.worker_properties);
        if let Some(properties) = *known {
            return Ok(properties);
        }
        let results = store.scratch()?;
        let start = || Task::quiet("looking for a worker", None);
        self.remote.run(&bare_command(&self.remote)?, results.path(), start, halt)?;
        let needs_user = fs_err::read(results.path().join(worker::OUTPUTS[0]))? == b"true";
        Ok(*known.insert(if needs_user {
            &[("unixGID", "1000"), ("unixUID", "1000")]
        } else {
            &[]
        }))
    }

    fn command(&self, request: &Request<'_>) -> Result<Command<'static>, Error> {
        let Request { ref job, store, may_reuse, .. } = *request;
        let sandbox = request.bubblewrap.expect("a farm's steps take it as an input");
        let order = serde_json::to_vec(&(job, sandbox)).map_err(io::Error::from)?;
        let mut command = Command {
            properties: self.properties(store, request.halt)?,
            timeout: job.limits.total.saturating_add(TIME_AROUND_A_STEP),
            may_reuse,
            ..bare_command(&self.remote)?
        };
        command.arguments.push(Digest::of(&order).hex());
        command.files.insert(worker::JOB.to_owned(), order);
        let inputs = job.action.inputs.iter().chain([(request.env_name, &job.action.env)]);
        let inputs = inputs.map(|(name, tree)| (name.as_str(), *tree));
        for (label, tree) in [("bubblewrap", sandbox)].into_iter().chain(inputs) {
            let describe = || store.folder(tree).map(|folder| Blobs::of_folder(&folder));
            command.folders.insert(tree.hex(), self.remote.folder(&tree.hex(), label, describe)?);
            command
                .files
                .insert(worker::listing_of(tree), fs_err::read(store.path(Area::Listings, tree))?);
        }
        Ok(command)
    }
}

/// The worker, with no job.
fn bare_command(remote: &Remote) -> io::Result<Command<'static>> {
    let program = own_files()?;
    let folder = remote.folder(PROGRAM_FOLDER, PROGRAM, || Blobs::of_programs(&program))?;
    Ok(Command {
        arguments: invocation(&program),
        folders: [(PROGRAM_FOLDER.to_owned(), folder)].into(),
        files: BTreeMap::new(),
        outputs: &worker::OUTPUTS,
        properties: &[],
        timeout: Duration::ZERO,
        may_reuse: true,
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
