//! The levels of x86-64 processors that a file can be marked as needing.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProcessorLevel {
    #[serde(rename = "x86-64-v2")]
    V2,
    #[serde(rename = "x86-64-v3")]
    V3,
    #[serde(rename = "x86-64-v4")]
    V4,
}

macro_rules! has {
    ($($feature:tt),+) => { $(std::arch::is_x86_feature_detected!($feature))&&+ };
}

impl ProcessorLevel {
    /// A mark has a bit for each level, the lowest for what every such processor has.
    pub(super) fn highest_in(bits: u32) -> Option<Self> {
        [(8, Self::V4), (4, Self::V3), (2, Self::V2)]
            .into_iter()
            .find_map(|(bit, level)| (bits & bit != 0).then_some(level))
    }

    pub fn is_met_here(self) -> bool {
        match self {
            Self::V2 => has!("cmpxchg16b", "popcnt", "sse3", "ssse3", "sse4.1", "sse4.2"),
            Self::V3 => has!("avx2", "bmi1", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
            Self::V4 => has!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
        }
    }
}

impl fmt::Display for ProcessorLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
