//! Runs a sandbox to its end, logging its output, and stops it when it hangs.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::progress::Task;

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Two looks are never further apart than this, unless we were stopped in between.
const LONGEST_GAP: Duration = Duration::from_secs(1);
const SOURCE_EXTENSIONS: [&str; 9] = ["c", "cc", "cpp", "cxx", "cu", "f", "f90", "rs", "S"];
const TAIL_LINES: usize = 25;
const TAIL_BYTES: usize = 8192;

#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Limits {
    pub silence: Option<Duration>,
    pub compile: Option<Duration>,
    pub total: Option<Duration>,
}

/// A process inside the sandbox.
#[derive(Clone)]
pub struct Running {
    command: Vec<String>,
    age: Duration,
}

impl Running {
    /// A command that names exactly one source file is taken to compile it.
    fn source(&self) -> Option<&str> {
        let is_source = |word: &&String| {
            !word.contains(' ')
                && word
                    .rsplit_once('.')
                    .is_some_and(|(_, ending)| SOURCE_EXTENSIONS.contains(&ending))
        };
        let mut sources = self.command.iter().skip(1).filter(is_source);
        sources.next().filter(|_| sources.next().is_none()).map(String::as_str)
    }
}

pub enum Ending {
    Exited(ExitStatus),
    SlowCompile(Duration, Running),
    Silent(Duration, Option<Running>),
    TimedOut(Duration, Option<Running>),
}

pub struct Outcome {
    pub ending: Ending,
    /// The last lines of output.
    pub tail: String,
}

impl Ending {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Exited(status) if status.success())
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (fault, limit, running) = match self {
            Self::Exited(status) => return write!(f, "failed ({status})"),
            Self::SlowCompile(limit, running) => {
                ("one compile outlived its compile-limit", limit, Some(running))
            }
            Self::Silent(limit, running) => {
                ("it printed nothing for its silence-limit", limit, running.as_ref())
            }
            Self::TimedOut(limit, running) => ("it outlived its timeout", limit, running.as_ref()),
        };
        write!(f, "was stopped: {fault} of {}", humantime::format_duration(*limit))?;
        let Some(running) = running else { return Ok(()) };
        if let Some(source) = running.source() {
            write!(f, "\n  file:    {source}")?;
        }
        let spent = humantime::format_duration(Duration::from_secs(running.age.as_secs()));
        write!(f, "\n  command: {}\n  time:    {spent}", running.command.join(" "))
    }
}

/// When this returns, no process of the sandbox is left. `attend` is called at least twice a
/// second, and its error stops the sandbox.
pub fn supervise(
    mut command: Command,
    log: &Path,
    limits: Limits,
    task: &Task,
    mut attend: impl FnMut() -> io::Result<()>,
) -> io::Result<Outcome> {
    let mut log = fs_err::File::create(log)?;
    let system = System::new().map_err(io::Error::other)?;
    let (mut reader, writer) = io::pipe()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe's other end open.
    drop(command);
    let (sender, output) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(count @ 1..) = reader.read(&mut buffer)
            && sender.send(buffer[..count].to_vec()).is_ok()
        {}
    });

    let mut watch = Watch::new(Pid::from_u32(child.id()), limits, system);
    let stopped = loop {
        if let Err(error) = attend() {
            break Some(Err(error));
        }
        match output.recv_timeout(LOOK_INTERVAL) {
            Ok(bytes) => {
                if let Err(error) = log.write_all(&bytes) {
                    break Some(Err(error));
                }
                watch.hear(&bytes);
            }
            Err(RecvTimeoutError::Timeout) => {}
            // bubblewrap keeps the pipe open for as long as anything runs in it.
            Err(RecvTimeoutError::Disconnected) => break None,
        }
        if let Some(ending) = watch.look(task) {
            break Some(Ok(ending));
        }
    };
    if stopped.is_some() {
        // Its death takes the sandbox's process 1, and so the whole namespace, with it.
        child.kill()?;
        output.iter().for_each(drop);
    }
    let status = child.wait()?;
    Ok(Outcome {
        ending: stopped.transpose()?.unwrap_or(Ending::Exited(status)),
        tail: watch.tail(),
    })
}

struct Watch {
    root: Pid,
    limits: Limits,
    system: System,
    /// How long the sandbox has been watched. The other times are on this clock, which stands
    /// still while we are stopped, as by Ctrl-Z, and can hear nothing.
    watched: Duration,
    first_seen: HashMap<Pid, Duration>,
    recent_output: Vec<u8>,
    last_heard: Duration,
    last_looked: Instant,
}

impl Watch {
    fn new(root: Pid, limits: Limits, system: System) -> Self {
        Self {
            root,
            limits,
            system,
            first_seen: HashMap::new(),
            recent_output: Vec::new(),
            watched: Duration::ZERO,
            last_heard: Duration::ZERO,
            last_looked: Instant::now(),
        }
    }

    fn hear(&mut self, bytes: &[u8]) {
        self.last_heard = self.watched + self.unwatched();
        self.recent_output.extend(bytes);
        self.recent_output.drain(..self.recent_output.len().saturating_sub(TAIL_BYTES));
    }

    /// The time since the last look, less any pause.
    fn unwatched(&self) -> Duration {
        self.last_looked.elapsed().min(LONGEST_GAP)
    }

    fn tail(&self) -> String {
        let text = String::from_utf8_lossy(&self.recent_output);
        let lines: Vec<&str> = text.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }

    /// Updates the status line, and says why the sandbox must be stopped, if it must.
    fn look(&mut self, task: &Task) -> Option<Ending> {
        if self.last_looked.elapsed() < LOOK_INTERVAL {
            return None;
        }
        self.watched += self.unwatched();
        self.last_looked = Instant::now();
        let processes = self.processes();
        // Of equally old processes this is the first, the driver that the script itself ran.
        let slowest = processes
            .iter()
            .rev()
            .filter(|process| process.source().is_some())
            .max_by_key(|process| process.age);
        task.status(&status(&self.tail(), slowest));

        let culprit = || slowest.or(processes.last()).cloned();
        let passed =
            |limit: Option<Duration>, spent: Duration| limit.filter(|limit| spent > *limit);
        (slowest.and_then(|compile| {
            Some(Ending::SlowCompile(passed(self.limits.compile, compile.age)?, compile.clone()))
        }))
        .or_else(|| {
            Some(Ending::Silent(
                passed(self.limits.silence, self.watched.saturating_sub(self.last_heard))?,
                culprit(),
            ))
        })
        .or_else(|| Some(Ending::TimedOut(passed(self.limits.total, self.watched)?, culprit())))
    }

    /// Everything that runs in the sandbox, parents first.
    fn processes(&mut self) -> Vec<Running> {
        let details = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for (pid, process) in self.system.processes() {
            children.entry(process.parent().unwrap_or(*pid)).or_default().push(*pid);
        }
        let mut family = children.remove(&self.root).unwrap_or_default();
        let mut visited = 0;
        while let Some(pid) = family.get(visited).copied() {
            family.extend(children.remove(&pid).unwrap_or_default());
            visited += 1;
        }
        let now = self.watched;
        self.first_seen = family
            .iter()
            .map(|pid| (*pid, self.first_seen.get(pid).copied().unwrap_or(now)))
            .collect();
        // The first is bubblewrap's own process 1.
        let running = family.iter().skip(1).filter_map(|pid| {
            let command = self
                .system
                .process(*pid)?
                .cmd()
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect();
            Some(Running { command, age: now.saturating_sub(self.first_seen[pid]) })
        });
        running.collect()
    }
}

/// Ninja's count of files done, and the compile that has run longest.
fn status(tail: &str, slowest: Option<&Running>) -> String {
    let is_count =
        |text: &&str| text.split('/').map(|part| part.parse::<u32>().is_ok()).eq([true, true]);
    let done = tail
        .lines()
        .rev()
        .find_map(|line| Some(line.strip_prefix('[')?.split_once(']')?.0).filter(is_count));
    let compiling = slowest.and_then(|compile| {
        Some(format!(
            "compiling {} ({} s)",
            compile.source()?.rsplit('/').next()?,
            compile.age.as_secs()
        ))
    });
    let parts: Vec<String> =
        done.map(|done| format!("{done} done")).into_iter().chain(compiling).collect();
    if parts.is_empty() {
        tail.lines().last().unwrap_or_default().to_owned()
    } else {
        parts.join(", ")
    }
}
