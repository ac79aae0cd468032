//! Runs a sandbox to its end, logging its output, and stops it when it hangs.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use std::{fmt, io};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

use crate::process::{Clock, Process};
use crate::progress::Task;

const SOURCE_EXTENSIONS: [&str; 9] = ["c", "cc", "cpp", "cxx", "cu", "f", "f90", "rs", "S"];
const TAIL_LINES: usize = 25;
pub const DEFAULT_LOG_LIMIT: u64 = 256_000_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub silence: Option<Duration>,
    pub compile: Option<Duration>,
    pub total: Duration,
    /// In bytes.
    pub log: u64,
}

impl Limits {
    fn overflow(self, sandbox: &Process) -> io::Result<Option<String>> {
        let limit = ByteSize(self.log).display().si();
        Ok((sandbox.printed()? > self.log)
            .then(|| format!("it printed more than its log-limit of {limit}")))
    }
}

/// A process inside the sandbox.
struct Running {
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

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source().iter().try_for_each(|source| write!(f, "\n  file:    {source}"))?;
        let spent = humantime::format_duration(Duration::from_secs(self.age.as_secs()));
        write!(f, "\n  command: {}\n  time:    {spent}", self.command.join(" "))
    }
}

/// How a sandbox ended, if not with success.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub ending: String,
    /// The last lines of output.
    pub tail: String,
}

/// Gives the last lines of output, or the failure. When this returns, no process of the sandbox
/// is left. `attend` is called twice a second, and its error stops the sandbox.
pub fn supervise(
    command: Command,
    log: &Path,
    limits: Limits,
    task: &Task,
    mut attend: impl FnMut() -> io::Result<()>,
) -> io::Result<Result<String, Failure>> {
    let system = System::new().map_err(io::Error::other)?;
    let mut watch = Watch { limits, system, first_seen: HashMap::new() };
    attend()?;
    let mut sandbox =
        Process::logged(command, log, limits.log.saturating_add(1), task.name().to_owned())?;
    let ending = sandbox.watch(|sandbox, clock| {
        if clock.age.is_zero() {
            return Ok(None);
        }
        let verdict = attend().and_then(|()| watch.look(sandbox, clock, task));
        if !matches!(verdict, Ok(None)) {
            watch.stop(sandbox);
        }
        verdict
    })?;
    let tail = sandbox.last_lines(TAIL_LINES)?;
    let ending = limits.overflow(&sandbox)?.map_or(ending, Err);
    Ok(match ending {
        Ok(status) if status.success() => Ok(tail),
        Ok(status) => Err(Failure { ending: format!("failed ({status})"), tail }),
        Err(reason) => Err(Failure { ending: format!("was stopped: {reason}"), tail }),
    })
}

struct Watch {
    limits: Limits,
    system: System,
    /// The sandbox's age when each of its processes was first seen.
    first_seen: HashMap<Pid, Duration>,
}

impl Watch {
    /// Updates the status line, and says why the sandbox must be stopped, if it must.
    fn look(&mut self, sandbox: &Process, clock: Clock, task: &Task) -> io::Result<Option<String>> {
        let processes = self.processes(sandbox, clock.age);
        // Of equally old processes this is the first, the driver that the script itself ran.
        let compiles = processes.iter().rev().filter(|process| process.source().is_some());
        let slowest = compiles.max_by_key(|process| process.age);
        task.status(&status(&sandbox.last_lines(TAIL_LINES)?, slowest));

        let Limits { silence, compile, total, .. } = self.limits;
        let compiling = slowest.map_or(Duration::ZERO, |compile| compile.age);
        let limits = [
            ("one compile outlived its compile-limit", compile, compiling),
            ("it printed nothing for its silence-limit", silence, clock.silence),
            ("it outlived its timeout", Some(total), clock.age),
        ];
        Ok(self.limits.overflow(sandbox)?.or(limits.into_iter().find_map(
            |(fault, limit, spent)| {
                let limit = humantime::format_duration(limit.filter(|limit| spent > *limit)?);
                let culprit = slowest.or(processes.last()).map(ToString::to_string);
                Some(format!("{fault} of {limit}{}", culprit.unwrap_or_default()))
            },
        )))
    }

    /// Kills process 1, which would outlive bubblewrap until it has started the script. Linux then
    /// kills the rest at once. Killed one by one, a shell could outlive its child and go on.
    fn stop(&mut self, sandbox: &Process) {
        if let Some(first) = self.family(sandbox).first().and_then(|id| self.system.process(*id)) {
            let _ = first.kill();
        }
    }

    /// Everything in the sandbox, parents first. The first is bubblewrap's own process 1.
    fn family(&mut self, sandbox: &Process) -> Vec<Pid> {
        let details = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        self.system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
        let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
        for (pid, process) in self.system.processes() {
            children.entry(process.parent().unwrap_or(*pid)).or_default().push(*pid);
        }
        let mut family = children.remove(&Pid::from_u32(sandbox.child.id())).unwrap_or_default();
        let mut visited = 0;
        while let Some(pid) = family.get(visited).copied() {
            family.extend(children.remove(&pid).unwrap_or_default());
            visited += 1;
        }
        family
    }

    /// The script and all that it runs, parents first.
    fn processes(&mut self, sandbox: &Process, now: Duration) -> Vec<Running> {
        let family = self.family(sandbox);
        let since = |pid: &Pid| (*pid, self.first_seen.get(pid).copied().unwrap_or(now));
        self.first_seen = family.iter().map(since).collect();
        let running = family.iter().skip(1).filter_map(|pid| {
            let words = self.system.process(*pid)?.cmd().iter();
            let command = words.map(|word| word.to_string_lossy().into_owned()).collect();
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
        let file = compile.source()?.rsplit('/').next()?;
        Some(format!("compiling {file} ({} s)", compile.age.as_secs()))
    });
    let parts: Vec<String> =
        done.map(|done| format!("{done} done")).into_iter().chain(compiling).collect();
    if parts.is_empty() {
        tail.lines().last().unwrap_or_default().to_owned()
    } else {
        parts.join(", ")
    }
}
