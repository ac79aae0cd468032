//! A client of Bazel's Remote Execution API: it runs a command on a folder, and brings back files.

mod address;
mod connection;
mod execution;
mod failure;
mod inputs;
mod protocol;
mod transfer;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use address::Address;
use connection::Connection;
pub use inputs::Blobs;
use prost::Message;
use protocol::{ActionResult, BlobId, TimeSpan};

use crate::http::{retry, retryable};
use crate::progress::{self, Task};
use crate::store::{self, from_io_error};
use crate::threads::{Halt, locked};
use crate::usage::Usage;

/// More than this of a command's own complaints is not worth showing.
const MAX_STDERR_BYTES: u64 = 8192;

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error(transparent)]
    #[diagnostic(transparent)]
    Usage(#[from] Usage),

    #[error("cannot use the server {address}: {cause}")]
    Server {
        address: String,
        cause: String,
        #[help]
        remedy: &'static str,
    },

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);

pub struct Remote {
    address: Address,
    is_forbidden: bool,
    connection: Arc<Connection>,
    batch_limit: OnceLock<u64>,
    /// Known once the server has refused a longer one.
    longest_timeout: OnceLock<Duration>,
    /// The folders that have been described, by the names that the caller gave them.
    described: Mutex<BTreeMap<String, Arc<Blobs>>>,
    /// The roots of the sets that the server is known to have.
    sent: Mutex<BTreeSet<BlobId>>,
}

pub type Properties = &'static [(&'static str, &'static str)];

/// A command, the folder that it starts in, and the files that it leaves there.
pub struct Command<'a> {
    pub arguments: Vec<String>,
    pub folders: BTreeMap<String, Arc<Blobs>>,
    pub files: BTreeMap<String, Vec<u8>>,
    /// The first is always written. Without it, the command is taken to have been killed.
    pub outputs: &'a [&'a str],
    /// Asked of the worker, unless the address says otherwise.
    pub properties: Properties,
    /// Zero leaves it to the server.
    pub timeout: Duration,
    /// Whether a result that the server has kept will do.
    pub may_reuse: bool,
}

impl Remote {
    /// Uses no network until there is something to run.
    pub fn new(address: &str, offline: bool) -> Result<Self, Error> {
        let address = Address::parse(address)?;
        let (connection, is_forbidden) =
            (Connection::new(&address)?.into(), offline && !address.is_socket());
        let (batch_limit, longest_timeout, described, sent) = Default::default();
        Ok(Self {
            address,
            is_forbidden,
            connection,
            batch_limit,
            longest_timeout,
            described,
            sent,
        })
    }

    /// A folder of that name always holds the same, so `describe` is called once for it.
    pub fn folder<E>(
        &self,
        name: &str,
        label: &str,
        describe: impl FnOnce() -> Result<Blobs, E>,
    ) -> Result<Arc<Blobs>, E> {
        let mut described = locked(&self.described);
        if !described.contains_key(name) {
            described
                .insert(name.to_owned(), Blobs { label: label.to_owned(), ..describe()? }.into());
        }
        Ok(Arc::clone(&described[name]))
    }

    /// Brings the command's outputs into `results`. `start` is called if it has to run, which it
    /// does not if the server has its result.
    pub fn run(
        &self,
        command: &Command<'_>,
        results: &Path,
        start: impl Fn() -> Task,
        halt: &Halt,
    ) -> Result<Option<Task>, Error> {
        if self.is_forbidden {
            return Err(self.error(
                "--offline forbids reaching it",
                "leave out --offline, or build here with --remote ''",
            ));
        }
        let (mut task, mut trusts_earlier) = (None, command.may_reuse);
        let mut attempt = |timeout| {
            halt.check()?;
            let action = self.action(command, timeout);
            let earlier = if trusts_earlier { self.earlier_success(&action.root)? } else { None };
            let execute = || {
                self.send(command, &action, halt)?;
                self.execute(&action.root, task.get_or_insert_with(&start), halt)
            };
            // After a failure, the server may lack blobs that it had.
            let forget = |_: &io::Error| locked(&self.sent).clear();
            let result = earlier.map_or_else(execute, Ok).inspect_err(forget)?;
            // A result whose blobs are gone or damaged is made again.
            trusts_earlier = false;
            self.receive_outputs(command, &result, results, halt)
        };
        let timeout =
            || self.longest_timeout.get().map_or(command.timeout, |it| command.timeout.min(*it));
        let asked = timeout();
        let mut outcome = retry(&self.address, || attempt(asked));
        if let Some(longest) = outcome.as_ref().err().and_then(failure::longest_timeout) {
            if self.longest_timeout.set(longest).is_ok() {
                progress::say("Note", "the server allows a step less time than its `timeout`");
            }
            outcome = retry(&self.address, || attempt(timeout()));
        }
        outcome.map(|()| task).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => error.into(),
            ErrorKind::PermissionDenied => self.error(error, "set BUNDLE_REMOTE_TOKEN, BUNDLE_REMOTE_HEADERS, or BUNDLE_REMOTE_CERT and BUNDLE_REMOTE_KEY, to a login that it accepts"),
            _ => self.error(error, "what has finished is kept. Fix the server or the login (docs/sharing.md), or build here with --remote ''"),
        })
    }

    fn error(&self, cause: impl std::fmt::Display, remedy: &'static str) -> Error {
        Error::Server { address: self.address.to_string(), cause: cause.to_string(), remedy }
    }

    fn action(&self, command: &Command<'_>, timeout: Duration) -> Blobs {
        let mut outputs: Vec<String> = command.outputs.iter().map(ToString::to_string).collect();
        outputs.sort();
        let (mut blobs, platform) = (Blobs::default(), self.address.platform(command.properties));
        let message = protocol::Command {
            arguments: command.arguments.clone(),
            output_files: outputs.clone(),
            output_paths: outputs,
            platform: platform.clone(),
        };
        let input_root = blobs.add_top(&command.folders, &command.files);
        let command = blobs.add_bytes(message.encode_to_vec());
        let timeout = Some(TimeSpan { seconds: timeout.as_secs(), nanoseconds: 0 })
            .filter(|it| it.seconds > 0);
        let action = protocol::Action { command, input_root, timeout, platform };
        blobs.root = blobs.add_bytes(action.encode_to_vec());
        blobs
    }

    fn send(&self, command: &Command<'_>, action: &Blobs, halt: &Halt) -> io::Result<()> {
        command.folders.values().try_for_each(|folder| self.send_missing(folder, halt))?;
        self.send_missing(action, halt)
    }

    fn receive_outputs(
        &self,
        command: &Command<'_>,
        result: &ActionResult,
        results: &Path,
        halt: &Halt,
    ) -> io::Result<()> {
        let blob_of = |name: &str| result.output_files.iter().find(|file| file.path == name);
        if blob_of(command.outputs[0]).is_none() {
            let mut said = result.stderr.clone();
            if let Some(blob) =
                result.stderr_blob.as_ref().filter(|blob| blob.size <= MAX_STDERR_BYTES)
            {
                self.receive(blob, &results.join("stderr"), halt)?;
                said = fs_err::read(results.join("stderr"))?;
            }
            let (code, said) = (result.exit_code, String::from_utf8_lossy(&said));
            return Err(retryable(
                format!("its worker ended early, with exit code {code}\n{said}").trim_end(),
            ));
        }
        for name in command.outputs {
            store::remove_all(&results.join(name))?;
            blob_of(name)
                .iter()
                .try_for_each(|file| self.receive(&file.blob, &results.join(name), halt))?;
        }
        Ok(())
    }
}
