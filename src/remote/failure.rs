//! What a server's refusal means: whether to try again, when, and for how long.

use std::io::{self, ErrorKind};
use std::time::Duration;

use prost::Message;
use tonic::{Code, Status};

use super::protocol::{self, RetryInfo};
use crate::http::{retryable, root_cause, stall_limit, unavailable};

/// A pool that has shrunk to nothing takes this many times as long as a server to come back.
const NO_WORKER_FACTOR: u32 = 5;

/// As the HTTP client would class it, so that both retry by one rule.
#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
pub fn fault(status: Status) -> io::Error {
    let restart = stall_limit().unwrap_or_default();
    // A proxy refuses with a web page, which tonic reports as a message that it cannot read.
    if let Some((_, answer)) = status.message().split_once("response with status: ") {
        let cause = format!("it answered {answer}");
        return match answer.get(..3) {
            Some("401" | "403") => io::Error::new(ErrorKind::PermissionDenied, cause),
            Some("429" | "502" | "503" | "504") => unavailable(cause, None, restart),
            _ => retryable(cause),
        };
    }
    let mentions = |text: &str, word| text.to_ascii_lowercase().contains(word);
    let cause = match std::error::Error::source(&status).map(root_cause) {
        // No wait makes a certificate good.
        Some(broken) if mentions(&broken, "certificate") => return retryable(broken),
        Some(broken) => return unavailable(broken, None, restart),
        None if status.message().is_empty() => status.code().description().to_owned(),
        None => format!("{} ({:?})", status.message(), status.code()),
    };
    // As Buildbarn and BuildBuddy word it.
    let lacks_worker =
        mentions(&cause, "no workers") || mentions(&cause, "no registered executors");
    let pause = asked_pause(&status);
    match status.code() {
        Code::Unauthenticated | Code::PermissionDenied => {
            io::Error::new(ErrorKind::PermissionDenied, cause)
        }
        Code::DeadlineExceeded => io::Error::new(ErrorKind::TimedOut, cause),
        Code::InvalidArgument => io::Error::new(ErrorKind::InvalidInput, cause),
        Code::Unimplemented | Code::OutOfRange | Code::Cancelled => io::Error::other(cause),
        _ if lacks_worker => unavailable(cause, pause, restart.saturating_mul(NO_WORKER_FACTOR)),
        Code::Unavailable | Code::ResourceExhausted => unavailable(cause, pause, restart),
        _ => unavailable(cause, pause, Duration::ZERO),
    }
}

fn asked_pause(status: &Status) -> Option<Duration> {
    let details = protocol::Status::decode(status.details()).ok()?.details;
    let advice =
        details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    Some(RetryInfo::decode(&*advice.value).ok()?.delay.into())
}

/// If the server refused an action for its timeout: the longest that it takes. Zero asks for the
/// server's own, which is its longest unless it says otherwise, as Buildbarn does.
pub fn longest_timeout(error: &io::Error) -> Option<Duration> {
    let text = error.to_string();
    let is_refusal = error.kind() == ErrorKind::InvalidInput && text.contains("timeout");
    let stated = || humantime::parse_duration(text.split_once("[0s, ")?.1.split_once(']')?.0).ok();
    is_refusal.then(|| stated().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_timeout_gives_way_to_the_longest_that_the_server_takes() {
        let longest = |text: &str| longest_timeout(&fault(Status::invalid_argument(text)));
        let buildbarn = "Execution timeout of 12h10m0s is outside permitted range [0s, 2h0m0s]";
        let nativelink = "Action timeout of 43800 seconds is greater than the maximum allowed timeout of 1200 seconds";
        assert_eq!(longest(buildbarn), Some(Duration::from_hours(2)));
        assert_eq!(longest(nativelink), Some(Duration::ZERO));
        assert_eq!(longest("Unknown platform property"), None);
    }
}
