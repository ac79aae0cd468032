//! Runs steps: in this machine's sandbox, or in the same sandbox on a build farm.

mod action;
mod farm;
mod local;
mod probe;
mod sandbox;
mod variation;
mod watchdog;
pub mod worker;

use std::path::Path;
use std::time::Duration;

pub use action::{ACTION_FILE, Action};
pub use farm::Farm;
pub use local::{Local, with_fixed_umask};
pub use probe::probe;
pub use sandbox::{Bubblewrap, ETC_FILES, SYSROOT, Sandbox, write_etc};
use serde::{Deserialize, Serialize};
pub use variation::{Variation, can_vary_cores};
pub use watchdog::{DEFAULT_LOG_LIMIT, Failure, Limits, supervise};

use super::pool::{Allowance, Needs};
use super::{Error, Origin};
use crate::recipe::Name;
use crate::store::{Digest, Scratch, Store, TreeWriter};
use crate::threads::Halt;

pub trait Executor: Sync {
    /// Whether steps run elsewhere, and so take none of this machine's jobs.
    fn is_remote(&self) -> bool;

    /// Called before a step's inputs are fetched, so that a fault here costs no download.
    fn require_ready(&self, _store: &Store, _halt: &Halt) -> Result<(), Error> {
        Ok(())
    }

    fn execute(&self, request: &Request<'_>) -> Result<Executed, Error>;
}

/// An action, and how it is to be run.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub action: Action,
    pub limits: Limits,
    pub needs: Needs,
}

pub struct Request<'a> {
    pub job: Job,
    /// What messages call the step and its environment.
    pub name: &'a Name,
    pub env_name: &'a Name,
    /// Holds the action's trees, and `bubblewrap`.
    pub store: &'a Store,
    /// The pinned one's tree, unless the host's is to be used.
    pub bubblewrap: Option<Digest>,
    /// Whether a farm's earlier result for the same action will do.
    pub may_reuse: bool,
    pub log: &'a Path,
    pub allowance: &'a Allowance,
    /// What it took last time.
    pub estimate: Option<Duration>,
    pub halt: &'a Halt,
}

pub enum Executed {
    Made(TreeWriter, Origin),
    /// With the sandbox's folders as the script left them, if they are on this machine.
    Failed(Failure, Option<Scratch>),
}
