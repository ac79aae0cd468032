//! The Arc product: all that knows of Ollama, SYCL and Intel GPUs.

pub mod bench;
mod channel;
pub mod compose;
pub mod doctor;
mod drop_in;
pub mod host;
pub mod image;
pub mod install;
mod invocation;
mod log;
mod ollama;
pub mod prestart;
pub mod publish;
mod server;
pub mod setup;
mod supplier;
pub mod testbed;
mod units;
mod wanted;
pub mod warm;

pub use channel::Channel;
pub use invocation::quote;
pub use ollama::{Ollama, RECIPE};
pub use supplier::Supplier;

use crate::install::stamp;
use crate::progress::some_of;
use crate::system::{Error, Fault, describe, library};

/// A plain transformer of half a gigabyte, under the Apache licence.
pub const SMALL_MODEL: &str = "qwen3:0.6b";
