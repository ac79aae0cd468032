//! How large a tree may be.

pub const MAX_ENTRIES: usize = 500_000;
pub const MAX_BYTES: u64 = 64 << 30;
/// A listing is held in memory, and long names compress to almost nothing.
pub const MAX_NAME_BYTES: usize = 64 << 20;
/// The most of one file that is held in memory, to patch or parse it.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;
