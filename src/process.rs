//! Supervises a child process: keeps what it prints, times it, and stops it when dropped.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::{NamedTempFile, TempPath};

use crate::http::redact;
use crate::progress::{self, Verbosity};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// Two looks are never further apart than this, unless we were stopped in between.
const LONGEST_GAP: Duration = Duration::from_secs(1);
const TIME_TO_STOP: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: u64 = 64 << 10;
const TAIL_BYTES: u64 = 8192;

pub struct Process {
    pub child: Child,
    /// Closes when the child ends.
    running: Receiver<()>,
    log: PathBuf,
    temporary: Option<TempPath>,
    copier: Option<JoinHandle<io::Result<()>>>,
}

/// Both stand still while we are stopped, as by Ctrl-Z, and can hear nothing.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub age: Duration,
    pub silence: Duration,
}

impl Process {
    /// Its output goes to a temporary file.
    pub fn start(command: &mut Command) -> io::Result<Self> {
        Self::start_with(command, None)
    }

    fn start_with(command: &mut Command, stdout: Option<Stdio>) -> io::Result<Self> {
        let (file, log) = NamedTempFile::new()?.into_parts();
        command.stdout(stdout.unwrap_or(file.try_clone()?.into())).stderr(file);
        let mut process = Self::spawn(command, &log)?;
        process.temporary = Some(log);
        Ok(process)
    }

    /// Its output passes through a pipe, so that it cannot rewrite `log`, and the pipe is closed after
    /// `most_bytes`. `--verbose` shows it.
    pub fn logged(
        mut command: Command,
        log: &Path,
        most_bytes: u64,
        name: String,
    ) -> io::Result<Self> {
        let ((reader, writer), file) = (io::pipe()?, fs_err::File::create(log)?);
        let mut process = Self::spawn(command.stdout(writer.try_clone()?).stderr(writer), log)?;
        process.copier =
            Some(std::thread::spawn(move || copy(reader.take(most_bytes), file, &name)));
        Ok(process)
    }

    fn spawn(command: &mut Command, log: &Path) -> io::Result<Self> {
        let child = announce(command).stdin(Stdio::null()).spawn()?;
        let (id, (sender, running)) = (Pid::from_child(&child), mpsc::channel());
        std::thread::spawn(move || {
            let ending = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(id), ending));
            drop(sender);
        });
        Ok(Self { child, running, log: log.to_owned(), temporary: None, copier: None })
    }

    /// `None` if it is still running after `limit`.
    pub fn wait(&mut self, limit: Duration) -> io::Result<Option<ExitStatus>> {
        match self.running.recv_timeout(limit) {
            Err(RecvTimeoutError::Timeout) => Ok(None),
            _ => self.child.wait().map(Some),
        }
    }

    /// Waits for its end, unless `look`, which is called twice a second, gives a reason to stop it.
    pub fn watch<R>(
        &mut self,
        mut look: impl FnMut(&Self, Clock) -> io::Result<Option<R>>,
    ) -> io::Result<Result<ExitStatus, R>> {
        let (mut clock, mut printed, mut looked) = (Clock::default(), 0, Instant::now());
        let ending = loop {
            if let Some(reason) = look(self, clock)? {
                break Err(reason);
            }
            if let Some(status) = self.wait(LOOK_INTERVAL)? {
                break Ok(status);
            }
            let passed = std::mem::replace(&mut looked, Instant::now()).elapsed().min(LONGEST_GAP);
            let before = std::mem::replace(&mut printed, self.printed()?);
            clock.age += passed;
            clock.silence = if printed == before { clock.silence + passed } else { Duration::ZERO };
        };
        self.stop().map(|()| ending)
    }

    /// The bytes of output so far.
    pub fn printed(&self) -> io::Result<u64> {
        Ok(fs_err::metadata(&self.log)?.len())
    }

    /// The output so far. A very long line comes in pieces.
    pub fn lines(&self) -> io::Result<impl Iterator<Item = String> + use<>> {
        Ok(lines_of(fs_err::File::open(&self.log)?))
    }

    /// The end of the output, to quote in a message.
    pub fn tail(&self) -> io::Result<String> {
        self.last_lines(8)
    }

    pub fn last_lines(&self, count: usize) -> io::Result<String> {
        let mut log = fs_err::File::open(&self.log)?;
        log.seek(SeekFrom::Start(self.printed()?.saturating_sub(TAIL_BYTES)))?;
        let lines: Vec<String> = lines_of(log.take(TAIL_BYTES)).collect();
        Ok(lines[lines.len().saturating_sub(count)..].join("\n"))
    }

    /// SIGTERM comes first, since a kill would leave a server's own children running.
    fn stop(&mut self) -> io::Result<()> {
        if self.wait(Duration::ZERO)?.is_none() {
            kill_process(Pid::from_child(&self.child), Signal::TERM)?;
            if self.wait(TIME_TO_STOP)?.is_none() {
                self.child.kill()?;
                self.wait(Duration::MAX)?;
            }
        }
        // The pipe closes once all that it started has ended too.
        self.copier.take().map_or(Ok(()), |copier| copier.join().expect("copying cannot panic"))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

/// Runs it to its end. `None` if it was stopped, since it wrote nothing to stderr for `limit`.
pub fn capture(command: &mut Command, limit: Duration) -> io::Result<Option<Output>> {
    let stdout = NamedTempFile::new()?;
    let mut process = Process::start_with(command, Some(stdout.reopen()?.into()))?;
    let ending = process.watch(|_, clock| Ok((clock.silence >= limit).then_some(())))?;
    let Ok(status) = ending else { return Ok(None) };
    Ok(Some(Output { status, stdout: fs_err::read(stdout)?, stderr: fs_err::read(&process.log)? }))
}

/// Shows a command under `--verbose`, less its variables and what may be secret in an address.
pub fn announce(command: &mut Command) -> &mut Command {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<String> = words.map(|word| shown(&word.to_string_lossy())).collect();
    progress::detail("Running", words.join(" "));
    command
}

fn shown(word: &str) -> String {
    if word.contains("://") {
        return word.parse().map_or_else(|_| "…".to_owned(), |url| redact(&url));
    }
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn copy(mut output: impl Read, mut log: fs_err::File, name: &str) -> io::Result<()> {
    let (mut buffer, mut unshown) = (vec![0; 64 << 10], Vec::new());
    loop {
        let count = output.read(&mut buffer)?;
        log.write_all(&buffer[..count])?;
        if progress::shows(Verbosity::Verbose) {
            unshown.extend(&buffer[..count]);
            let waits = count > 0 && unshown.len() < buffer.len();
            let partial = unshown.iter().rev().take_while(|byte| waits && **byte != b'\n').count();
            let whole: Vec<u8> = unshown.drain(..unshown.len() - partial).collect();
            lines_of(&*whole).for_each(|line| progress::detail(name, format_args!("| {line}")));
        }
        if count == 0 {
            return Ok(());
        }
    }
}

fn lines_of(output: impl Read) -> impl Iterator<Item = String> {
    let mut reader = BufReader::new(output);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let count = reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
        (count > 0).then(|| String::from_utf8_lossy(&line).trim_end().to_owned())
    })
}
