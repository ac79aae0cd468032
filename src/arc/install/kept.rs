//! The copy of its newest runner that a prefix keeps, which outlives Ollama's upgrades.

use std::path::{Path, PathBuf};

use super::installation::RECORDS;
use super::recorded_runner;
use crate::arc::ollama::RECIPE;

pub fn kept_runner(prefix: &Path) -> Option<PathBuf> {
    Some(records(prefix).join(RECIPE).join("versions").join(recorded_runner(prefix)?.id.hex()))
}

/// The prefix's folder of receipts.
pub fn records(prefix: &Path) -> PathBuf {
    prefix.join(RECORDS)
}
