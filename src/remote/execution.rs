//! Follows one action on the server to its end, and cancels it if we end first.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, Once};
use std::time::{Duration, Instant};

use prost::Message;
use tonic::{Code, Status, Streaming};

use super::Remote;
use super::failure::fault;
use super::protocol::{
    self, ActionResult, BlobId, BlobQuery, ExecuteMetadata, ExecuteRequest, ExecuteResponse, Named,
    Operation,
};
use crate::http::{Attempts, retryable};
use crate::progress::{self, Task};
use crate::store::Cleanup;
use crate::threads::{Halt, locked};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A proxy that cuts quiet streams no sooner than this does not use up the attempts.
const HEALTHY_STREAM: Duration = Duration::from_secs(20);
const CANCEL_LIMIT: Duration = Duration::from_secs(5);

/// The operation that is under way, once the server has named it.
#[derive(Clone, Default)]
struct Current(Arc<Mutex<Option<String>>>);

impl Current {
    fn name(&self) -> MutexGuard<'_, Option<String>> {
        locked(&self.0)
    }
}

impl Remote {
    /// Some servers keep failures too, which may have been the machine's fault.
    pub(super) fn earlier_success(&self, action: &BlobId) -> io::Result<Option<ActionResult>> {
        let query =
            BlobQuery { instance: self.address.instance.clone(), blobs: vec![action.clone()] };
        match self.connection.call::<ActionResult>(protocol::CACHED_RESULT, query) {
            Ok(result) => Ok(Some(result).filter(|result| result.exit_code == 0)),
            Err(status) if matches!(status.code(), Code::NotFound | Code::Unimplemented) => {
                Ok(None)
            }
            Err(status) => Err(fault(status)),
        }
    }

    /// A dropped stream is picked up again, while the action runs on.
    pub(super) fn execute(
        &self,
        action: &BlobId,
        task: &Task,
        halt: &Halt,
    ) -> io::Result<ActionResult> {
        let current = Current::default();
        let _cancel = self.cancel_at_the_end(current.clone())?;
        let instance = self.address.instance.clone();
        let request = ExecuteRequest { instance, skip_cache_lookup: true, action: action.clone() };
        let mut stream = self.connection.open(protocol::EXECUTE, request);
        let mut attempts = Attempts::new();
        let last = loop {
            let opened = Instant::now();
            let status = match stream.and_then(|stream| self.follow(stream, &current, task, halt)) {
                Ok(last) => break last,
                Err(status) => status,
            };
            halt.check()?;
            // The caller starts again what the server does not know.
            let Some(name) = current.name().clone().filter(|_| status.code() != Code::NotFound)
            else {
                return Err(fault(status));
            };
            if opened.elapsed() > HEALTHY_STREAM {
                attempts.got_further();
            }
            attempts.failed(&self.address, fault(status))?;
            stream = self.connection.open(protocol::WAIT, Named { name });
        };
        *current.name() = None;
        last.error.into_result().map_err(fault)?;
        let response = ExecuteResponse::decode(&*last.response.value).map_err(io::Error::other)?;
        response.status.into_result().map_err(fault)?;
        response.result.ok_or_else(|| retryable("the action ended with no result"))
    }

    /// Returns the operation once it is done.
    fn follow(
        &self,
        mut stream: Streaming<Operation>,
        current: &Current,
        task: &Task,
        halt: &Halt,
    ) -> Result<Operation, Status> {
        let (mut is_queued, mut heard) = (true, Instant::now());
        let patience = self.connection.stall_limit / 2;
        loop {
            if let Some(next) = self.connection.within(LOOK_INTERVAL, stream.message()) {
                let operation =
                    next?.ok_or_else(|| Status::unavailable("it dropped the stream"))?;
                if operation.is_done {
                    return Ok(operation);
                }
                let metadata = ExecuteMetadata::decode(&*operation.metadata.value);
                is_queued = metadata.is_ok_and(|metadata| metadata.stage <= protocol::QUEUED);
                (*current.name(), heard) = (Some(operation.name), Instant::now());
            } else if heard.elapsed() > patience {
                // A stream is silent while its action runs, and servers hang up on frequent pings.
                if self.capabilities(patience).is_err_and(|it| it.code() == Code::DeadlineExceeded)
                {
                    return Err(self.connection.stalled());
                }
                heard = Instant::now();
            }
            halt.check()?;
            task.status(if is_queued { "waiting for a worker" } else { "on a worker" });
        }
    }

    fn cancel_at_the_end(&self, current: Current) -> io::Result<Cleanup> {
        let connection = Arc::clone(&self.connection);
        Cleanup::new(move || {
            let Some(name) = current.name().take() else { return };
            // A server that does not answer must not keep the user waiting.
            let request = tokio_stream::once(Named { name });
            let answer = connection.exchange::<()>(protocol::CANCEL, request, CANCEL_LIMIT);
            if answer.is_err_and(|status| status.code() == Code::Unimplemented) {
                static NOTE: Once = Once::new();
                let fate = "the server cannot cancel a step. It drops one that no client waits for, or else the step's limits end it";
                NOTE.call_once(|| progress::say("Note", fate));
            }
        })
    }
}
