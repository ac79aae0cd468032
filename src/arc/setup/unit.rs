//! `ollama.service` while it runs: whether it has what is installed, and whether it comes back.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crate::arc::host::{Manager, Service, UNIT, Variables};
use crate::arc::invocation::Invocation;
use crate::arc::log::Listed;
use crate::arc::server::TIME_TO_START;
use crate::arc::{Error, Fault, Ollama};
use crate::process::Process;
use crate::progress;

const SHOW: [&str; 2] = ["show", UNIT];
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
/// The journal may be a moment behind the service.
const JOURNAL_ATTEMPTS: usize = 8;

pub struct State(Variables);

impl State {
    /// With no more rights than we have, which on a host without D-Bus are too few.
    pub fn of(manager: Manager) -> Result<Self, Fault> {
        Self::read(&manager.ask("systemctl").args(SHOW))
    }

    fn read(show: &Invocation) -> Result<Self, Fault> {
        let text = show.output()?;
        let pairs = text.lines().filter_map(|line| line.split_once('='));
        Ok(Self(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn is_stopped(&self) -> bool {
        self.get("ActiveState") == "inactive"
    }

    fn is_active(&self) -> bool {
        self.get("ActiveState") == "active"
    }

    /// Whether it runs, and was started after these last changed. A killed `setup` leaves it not so.
    pub fn is_current(&self, files: &[&Path]) -> bool {
        // Such as `Sun 2026-12-27 06:02:24 UTC`.
        let time = self.get("ExecMainStartTimestamp").split_once(' ').unwrap_or_default().1;
        let started = humantime::parse_rfc3339_weak(time.trim_end_matches(" UTC")).ok();
        let started = started.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let changed = files.iter().filter_map(|file| fs_err::metadata(file).ok());
        let changed = changed.map(|file| file.ctime().unsigned_abs()).max();
        self.is_active()
            && self.get("NeedDaemonReload") != "yes"
            && started.map(|time| time.as_secs()) >= changed
    }
}

pub fn restart(manager: Manager) -> [Invocation; 2] {
    [manager.order(&["daemon-reload"]), manager.order(&["restart", UNIT])]
}

/// Ollama answers only once it has looked for GPUs.
pub fn wait(ollama: &Ollama, service: &Service) -> Result<State, Error> {
    let show = service.manager.order(&SHOW);
    progress::say("Waiting", format_args!("for an answer, and asking `{show}`"));
    let started = Instant::now();
    // Its own client knows every form of address that it takes.
    let ask = || {
        let (mut client, home) = (Command::new(ollama.program()), tempfile::tempdir()?);
        client.arg("ps").env_clear().env("HOME", home.path());
        client.envs(service.variables.get_key_value("OLLAMA_HOST"));
        Ok(Process::start(&mut client)?.wait(TIME_TO_ANSWER)?)
    };
    loop {
        let status = ollama.as_owner(ask)?;
        let state = State::read(&show)?;
        if state.is_active() && status.is_some_and(|status| status.success()) {
            return Ok(state);
        }
        let has_ended = ["dead", "failed", "auto-restart"].contains(&state.get("SubState"));
        if has_ended || started.elapsed() > TIME_TO_START {
            let what = if has_ended { "has ended" } else { "does not answer" };
            let log = journal(service.manager).args(["--unit", UNIT, "--lines", "50"]);
            return Err(Fault::new(format!("{UNIT} {what}"), format!("`{log}` shows why")).into());
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// The devices that it found. None if its log goes elsewhere, or may not be read.
pub fn devices(manager: Manager, state: &State) -> Vec<Listed> {
    let run = format!("_SYSTEMD_INVOCATION_ID={}", state.get("InvocationID"));
    let read = journal(manager).args(["--output", "cat", &run]);
    progress::say("Running", &read);
    for _ in 0..JOURNAL_ATTEMPTS {
        let Ok(log) = read.output() else { break };
        let listed = Listed::all_in(log.lines());
        if !listed.is_empty() {
            return listed;
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    Vec::new()
}

fn journal(manager: Manager) -> Invocation {
    manager.ask("journalctl").privileged(manager == Manager::System)
}
