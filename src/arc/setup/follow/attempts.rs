//! When the service of `--follow` makes its next attempt, and what `doctor` learns of the last.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::{NAME, SERVICE};
use crate::arc::host::{Manager, System};
use crate::arc::{Error, Fault, Ollama, RECIPE};
use crate::install;
use crate::store::{remove_all, replace_file};
use crate::system::Owner;

/// An upgrade unpacks as it downloads. It has ended when nothing has changed for this long.
const QUIET: Duration = Duration::from_secs(10);
/// The same, for an installer that has plainly not finished.
const STALLED: Duration = Duration::from_mins(2);
const LONGEST_PAUSE: Duration = Duration::from_hours(6);

/// A run of failures. It is written before each attempt, since a kill writes nothing.
#[derive(Serialize, Deserialize)]
struct Failures {
    first: SystemTime,
    last: SystemTime,
    boot: String,
    problem: String,
}

pub struct Attempts {
    file: PathBuf,
    boot: String,
}

impl Attempts {
    pub fn of(system: &System, manager: Manager) -> Self {
        let caches = dirs::cache_dir().filter(|_| manager == Manager::User);
        let folder = system.resolve(&caches.unwrap_or("/var/cache".into()).join(NAME));
        Self {
            file: folder.join("failure.json"),
            boot: system.read("proc/sys/kernel/random/boot_id"),
        }
    }

    fn read(&self) -> Option<Failures> {
        serde_json::from_slice(&fs_err::read(&self.file).ok()?).ok()
    }

    pub fn last_failure(&self, manager: Manager) -> Option<Fault> {
        let Failures { last, problem, .. } = self.read()?;
        let journal = manager.ask("journalctl").args(["--unit", SERVICE]);
        Some(Fault::new(
            format!(
                "--follow last tried at {}: {problem}",
                humantime::format_rfc3339_seconds(last)
            ),
            format!(
                "it tries again by itself, and `bundle setup` does so now; `{journal}` shows more"
            ),
        ))
    }

    /// `None` is a success. The folder is the service's user's, even in root's stage.
    pub fn record(&self, problem: Option<String>) -> Result<(), Error> {
        Owner::act(
            Owner::of(&[self.file.parent().unwrap_or(&self.file).to_owned()]).as_ref(),
            || {
                let Some(problem) = problem else { return Ok(remove_all(&self.file)?) };
                let (last, boot) = (SystemTime::now(), self.boot.clone());
                let earlier = self.read().filter(|earlier| earlier.boot == boot);
                let failures =
                    Failures { first: earlier.map_or(last, |it| it.first), last, boot, problem };
                Ok(replace_file(&self.file, |file| {
                    file.set_permissions(PermissionsExt::from_mode(0o644))?;
                    Ok::<_, std::io::Error>(serde_json::to_writer(file, &failures)?)
                })?)
            },
        )
    }

    /// Until the pause after a failure is over and Ollama's files are still. A boot or another
    /// upgrade ends the pause, and starts its growth afresh.
    pub fn wait(&self, ollama: &Ollama) -> Result<(), Error> {
        let failures = self.read().filter(|failures| failures.boot == self.boot);
        let due = failures
            .map(|it| it.last + pause(it.last.duration_since(it.first).unwrap_or_default()));
        self.wait_until(ollama, due)
    }

    pub fn wait_until(&self, ollama: &Ollama, mut due: Option<SystemTime>) -> Result<(), Error> {
        let (mut before, mut changed) = (files_of(ollama), Instant::now());
        loop {
            std::thread::sleep(QUIET);
            if std::mem::replace(&mut before, files_of(ollama)) != before {
                changed = Instant::now();
                due.take().map(|_| self.record(None)).transpose()?;
            } else if due.is_none_or(|due| SystemTime::now() >= due)
                && (changed.elapsed() >= STALLED || !is_half_upgraded(ollama))
            {
                return Ok(());
            }
        }
    }
}

/// systemd lets a pause grow only from release 254, so it grows here, with the time of failing.
fn pause(failing: Duration) -> Duration {
    (failing / 4).min(LONGEST_PAUSE)
}

fn files_of(ollama: &Ollama) -> Vec<(u64, u64)> {
    let files = [ollama.program(), ollama.libraries()].into_iter().flat_map(walkdir::WalkDir::new);
    let files = files.flatten().filter_map(|file| fs_err::metadata(file.path()).ok());
    files.map(|file| (file.ino(), file.len())).collect()
}

/// Ollama's installer deletes the libraries first, and replaces the program when it gets to it.
fn is_half_upgraded(ollama: &Ollama) -> bool {
    let facts = |path: &Path| fs_err::metadata(path).ok();
    let is_old_beside_new = || {
        let installed = facts(&install::record(&ollama.prefix, RECIPE))?;
        let is_wiped = facts(&ollama.libraries())?.created().ok()? > installed.modified().ok()?;
        let program = facts(&ollama.program())?;
        Some(
            is_wiped
                && (program.ctime(), program.ctime_nsec())
                    < (installed.mtime(), installed.mtime_nsec()),
        )
    };
    !ollama.program().exists() || !ollama.ggml_base().exists() || is_old_beside_new() == Some(true)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    #[test]
    fn pauses_grow_to_a_quarter_of_an_hour_in_the_first_and_stop_at_six_hours() {
        let pause = |hours| super::pause(Duration::from_hours(hours));
        assert_eq!([0, 1, 1000].map(pause), [0, 15, 360].map(Duration::from_mins));
    }
}
