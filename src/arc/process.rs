//! Runs the user's Ollama and our own probe, neither of which can be trusted to end.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: u64 = 64 << 10;
const TAIL_LINES: usize = 8;

/// A child whose output goes to a temporary file. It is stopped when dropped.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let log = NamedTempFile::new()?;
        let output = || log.as_file().try_clone();
        let child = command.stdin(Stdio::null()).stdout(output()?).stderr(output()?).spawn()?;
        Ok(Self { child, log })
    }

    /// `None` if it is still running after `limit`.
    pub fn wait(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        let started = Instant::now();
        loop {
            let status = self.child.try_wait()?;
            if status.is_some() || started.elapsed() >= limit {
                return Ok(status);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// The output so far. A very long line comes in pieces.
    pub fn lines(&self) -> io::Result<impl Iterator<Item = String> + use<>> {
        let mut reader = BufReader::new(self.log.reopen()?);
        Ok(std::iter::from_fn(move || {
            let mut line = Vec::new();
            let count = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
            (count > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
        }))
    }

    /// The last lines of output, to quote in a message.
    pub fn tail(&self) -> io::Result<String> {
        let mut last = std::collections::VecDeque::new();
        for line in self.lines()?.filter(|line| !line.is_empty()) {
            if last.len() == TAIL_LINES {
                last.pop_front();
            }
            last.push_back(line);
        }
        Ok(Vec::from(last).join("\n"))
    }
}

impl Drop for Process {
    /// Ollama stops its runners on SIGTERM, and a kill would leave them.
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = self.wait(TIME_TO_STOP);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
