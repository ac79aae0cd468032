//! From an artifact to a running server. The only module that knows of Ollama, SYCL and Intel GPUs.

pub mod bench;
pub mod compose;
pub mod doctor;
mod error;
pub mod host;
pub mod image;
pub mod install;
mod invocation;
mod library;
mod log;
mod ollama;
mod process;
mod server;
pub mod setup;
mod stamp;
pub mod testbed;

pub use error::{Error, Fault};
pub use invocation::quote;
pub use ollama::{Ollama, is_runner};

use crate::artifact::{Artifact, Verdict};
use crate::store::TreeWriter;

/// Unpacks an artifact and judges the copy, so that what was verified is what gets used.
fn unpack_verified(artifact: &Artifact, writer: &mut TreeWriter) -> Result<(), Error> {
    artifact.unpack(writer)?;
    let mut found = writer.folder().tree.clone();
    found.entries.remove(&artifact.manifest.path());
    let verdict = Verdict::between(&artifact.manifest.tree(), &found);
    if verdict.is_intact() {
        return Ok(());
    }
    let problem = format!("the artifact does not match its manifest: {}", describe(&verdict));
    Err(Fault::new(problem, "download or build it again").into())
}

fn describe(verdict: &Verdict) -> String {
    let Verdict { changed, missing, extra } = verdict;
    let faults = [("missing", missing), ("changed", changed), ("extra", extra)];
    let found = faults.iter().filter(|(_, paths)| !paths.is_empty());
    found.map(|(fault, paths)| format!("{fault} {}", some_of(paths))).collect::<Vec<_>>().join("; ")
}

/// The first few items, and a count of the rest.
fn some_of(items: &[impl std::fmt::Display]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}
