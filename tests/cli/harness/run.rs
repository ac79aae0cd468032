//! Finished commands, and servers that run beside a test.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Only a hang should reach this, however busy the machine is.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct Run {
    command: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub trait Runs {
    fn run(&mut self) -> Run;
}

impl Runs for Command {
    fn run(&mut self) -> Run {
        let output = self.output().unwrap_or_else(|error| {
            panic!("{self:?}: {error}; scripts/test installs the programs that tests use")
        });
        Run {
            command: format!("{self:?}"),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

impl Run {
    #[track_caller]
    fn require(self, holds: bool, expected: &str) -> Self {
        let Self { command, code, stdout, stderr } = &self;
        assert!(holds, "expected {expected}\n{command}\nexit: {code:?}\n{stdout}\n{stderr}");
        self
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let holds = self.code == Some(code);
        self.require(holds, &format!("exit {code}"))
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// On stdout or on stderr.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let holds = self.stdout.contains(text) || self.stderr.contains(text);
        self.require(holds, &format!("`{text}`"))
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let holds = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.require(holds, &format!("no `{text}`"))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| {
            panic!("stdout is not one JSON document: {error}\n{}", self.stdout)
        })
    }

    pub fn last_line(&self) -> &str {
        self.stdout.lines().last().unwrap_or_default()
    }
}

/// A process that is killed when dropped, with its output in a file.
pub struct Background {
    pub child: Child,
    log: PathBuf,
}

impl Background {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = fs_err::File::create(log).unwrap().into_file();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, log: log.to_owned() }
    }

    /// Returns once the process listens on that port of loopback.
    pub fn listening(command: &mut Command, log: &Path, port: u16) -> Self {
        let mut server = Self::start(command, log);
        server.wait_for("open port", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        server
    }

    pub fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub fn log(&self) -> String {
        read_log(&self.log)
    }

    /// Fails with the log if the process ends first.
    pub fn wait_for(&mut self, what: &str, mut ready: impl FnMut() -> bool) {
        wait_until(what, || {
            assert!(self.child.try_wait().unwrap().is_none(), "no {what}:\n{}", self.log());
            ready()
        });
    }

    /// Returns once the log holds `text` that many times.
    pub fn wait_to_hear(&mut self, text: &str, times: usize) {
        let log = self.log.clone();
        self.wait_for(&format!("`{text}`"), || read_log(&log).matches(text).count() >= times);
    }
}

fn read_log(log: &Path) -> String {
    String::from_utf8_lossy(&fs_err::read(log).unwrap()).into_owned()
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let started = Instant::now();
    while !ready() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Runs `bundle` once for each call that it makes of `calls`, killing it there, and then to the
/// end. `prepare` resets the state and gives a bare `strace` command. Returns the number of kills.
pub fn kill_at_every(
    calls: &[&str],
    arguments: &[&str],
    prepare: impl Fn() -> Command,
    check: impl Fn(),
) -> usize {
    let mut kills = 0;
    for call in calls {
        for nth in 1.. {
            let mut strace = prepare();
            strace.args([
                "-o",
                "/dev/null",
                "-e",
                &format!("inject=?{call}:signal=KILL:when={nth}"),
            ]);
            let run = strace.arg(super::BUNDLE).args(arguments).run();
            check();
            if run.code.is_some() {
                run.succeeds();
                break;
            }
            kills += 1;
        }
    }
    kills
}
