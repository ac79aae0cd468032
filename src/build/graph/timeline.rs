//! When each node ran, in the Trace Event format that Perfetto opens.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};

use super::estimates::CriticalPath;
use super::{Graph, NodeId};
use crate::build::Origin;
use crate::store::{self, replace_file, require_replaceable};

const FORMAT: u32 = 1;
const START: &[u8] = br#"{"traceEvents":["#;

pub struct Span {
    pub id: NodeId,
    pub started: Instant,
    pub time: Duration,
    pub jobs: usize,
    /// `None` if it failed or was stopped.
    pub origin: Option<Origin>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    trace_events: Vec<Value>,
    other_data: Summary,
}

#[derive(Serialize)]
struct Summary {
    bundle_trace: u32,
    critical_path: CriticalPath,
}

impl Default for Timeline {
    fn default() -> Self {
        Self::new(&Graph::default(), &[])
    }
}

impl Timeline {
    pub fn new(graph: &Graph<'_>, spans: &[Span]) -> Self {
        let mut spans: Vec<&Span> = spans.iter().collect();
        spans.sort_by_key(|span| span.started);
        // Events of one row must not overlap, so each takes the first row that is free.
        let mut rows: Vec<Instant> = Vec::new();
        let events = spans.iter().map(|span| {
            let row = rows.iter().position(|busy_until| *busy_until <= span.started);
            let row = row.unwrap_or(rows.len());
            rows.resize(rows.len().max(row + 1), span.started);
            rows[row] = span.started + span.time;
            let node = &graph.nodes[span.id];
            json!({
                "name": node.label(), "cat": node.kind(), "ph": "X", "pid": 1, "tid": row + 1,
                "ts": (span.started - spans[0].started).as_micros(), "dur": span.time.as_micros(),
                "args": { "from": span.origin, "jobs": span.jobs },
            })
        });
        let trace_events = events.collect();
        let path = graph.critical_path(&spans.iter().map(|span| (span.id, span.time)).collect());
        Self { trace_events, other_data: Summary { bundle_trace: FORMAT, critical_path: path } }
    }

    /// Only an earlier trace may be replaced.
    pub fn require_room(path: &Path) -> Result<(), store::Error> {
        require_replaceable(path, |old| {
            let mut start = [0; START.len()];
            fs_err::File::open(old).and_then(|mut old| old.read_exact(&mut start)).is_ok()
                && start == *START
        })
    }

    pub fn write(&self, path: &Path) -> io::Result<()> {
        replace_file(path, |file| file.write_all(&serde_json::to_vec(self)?))
    }
}
