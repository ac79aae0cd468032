//! The epoch, which keeps one key to one result when the builder itself changes.

use serde::Serialize;

use super::Digest;

/// Raise it whenever the same recipe and pins would give other bytes: a change to unpacking,
/// patching, the sandbox, the closure, the manifest, tar or zstd.
pub const EPOCH: u32 = 4;

impl Digest {
    /// The key of something that the builder makes from `inputs`. A download is not made, so its
    /// key has no epoch.
    pub fn of_work(kind: &str, inputs: &impl Serialize) -> Self {
        Self::of_value(kind, &(EPOCH, inputs))
    }
}
