//! Which failures are retryable, and how often and when a request is repeated.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use super::stall_limit;
use crate::progress;

/// Failures in a row, with no new byte between them, before giving up.
const ATTEMPTS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const DOUBLINGS: u32 = 5;
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const RETRYABLE: ErrorKind = ErrorKind::ConnectionAborted;

#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Busy {
    cause: String,
    /// What the server asked for.
    pause: Option<Duration>,
    outage: Duration,
}

/// A retryable error that is not given up on before the pauses add up to `outage`.
pub fn unavailable(cause: String, pause: Option<Duration>, outage: Duration) -> io::Error {
    io::Error::new(RETRYABLE, Busy { cause, pause, outage })
}

/// An error that is worth another attempt.
pub fn retryable(cause: impl Into<String>) -> io::Error {
    io::Error::new(RETRYABLE, cause.into())
}

/// Whether it is the connection's fault or the server's, and has not been given up on.
fn is_retryable(error: &io::Error) -> bool {
    matches!(error.kind(), RETRYABLE | ErrorKind::TimedOut)
}

pub(super) fn stalled() -> io::Error {
    let limit = humantime::format_duration(stall_limit().unwrap_or_default());
    io::Error::new(ErrorKind::TimedOut, format!("the server stalled for {limit}"))
}

pub(super) fn unless_busy(status: StatusCode, headers: &HeaderMap) -> io::Result<()> {
    if !matches!(status.as_u16(), 408 | 429 | 500 | 502..) {
        return Ok(());
    }
    let asked = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let pause = asked.and_then(|text| pause_of(text, SystemTime::now()));
    Err(unavailable(format!("the server answered {status}"), pause, Duration::ZERO))
}

/// `Retry-After` is a number of seconds or a date.
fn pause_of(text: &str, now: SystemTime) -> Option<Duration> {
    let until =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(now).unwrap_or_default());
    text.parse().map(Duration::from_secs).ok().or_else(until)
}

pub struct Attempts {
    failures: u32,
    paused: Duration,
    retries_stalls: bool,
}

impl Attempts {
    /// A stall has cost minutes already, so it is final.
    pub fn new() -> Self {
        Self { failures: 0, paused: Duration::ZERO, retries_stalls: false }
    }

    /// For a download, which a build cannot do without.
    pub fn for_download() -> Self {
        Self { failures: 0, paused: Duration::ZERO, retries_stalls: true }
    }

    pub fn got_further(&mut self) {
        (self.failures, self.paused) = (0, Duration::ZERO);
    }

    /// Waits until the next attempt is due, or returns an error that no caller will repeat.
    pub fn failed(&mut self, server: impl Display, error: io::Error) -> io::Result<()> {
        if !is_retryable(&error) || (error.kind() == ErrorKind::TimedOut && !self.retries_stalls) {
            return Err(error);
        }
        self.failures += 1;
        let busy = error.get_ref().and_then(|cause| cause.downcast_ref::<Busy>());
        if self.failures >= ATTEMPTS && busy.is_none_or(|busy| self.paused >= busy.outage) {
            return Err(io::Error::other(format!("{error} ({} attempts)", self.failures)));
        }
        let usual = FIRST_PAUSE * (1 << (self.failures - 1).min(DOUBLINGS));
        let pause = busy.and_then(|busy| busy.pause).unwrap_or(usual).min(LONGEST_PAUSE);
        self.paused += pause.max(FIRST_PAUSE);
        let shown = humantime::format_duration(pause);
        progress::say("Retrying", format_args!("{server} in {shown}: {error}"));
        std::thread::sleep(pause);
        Ok(())
    }
}

pub fn retry<T>(server: impl Display, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut attempts = Attempts::new();
    loop {
        match attempt() {
            Err(error) => attempts.failed(&server, error)?,
            done => return done,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_date() {
        let pause = |text| pause_of(text, SystemTime::UNIX_EPOCH).map(|pause| pause.as_secs());
        assert_eq!(pause("7"), Some(7));
        assert_eq!(pause("Thu, 01 Jan 1970 00:00:09 GMT"), Some(9));
        assert_eq!(pause("soon"), None);
    }
}
