//! `--follow`: the systemd units that bring a runner back after each upgrade of Ollama.
//!
//! The system's service has two stages. A user of its own gets the runner, in a store that no one
//! else can write to, and then root installs it.

use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{getegid, geteuid};

use super::Survey;
use super::changes::{nearest, own_command};
use crate::arc::host::{Manager, System};
use crate::arc::invocation::Invocation;
use crate::arc::{Error, Fault, Ollama, stamp};
use crate::install::RECORDS;
use crate::progress;
use crate::store::{Digest, remove_all, replace_file};

const NAME: &str = "bundle-follow";
const WATCHER: &str = "bundle-follow.path";
const SERVICE: &str = "bundle-follow.service";
const WANTED: &str = "paths.target.wants";
/// An upgrade unpacks as it downloads. It has ended when nothing has changed for this long.
const QUIET: Duration = Duration::from_secs(10);

pub struct Follower<'a> {
    survey: &'a Survey,
    manager: Manager,
    /// The cache flags, as the units pass them on.
    arguments: Vec<String>,
}

impl<'a> Follower<'a> {
    /// Refuses a prefix that would let someone else choose what the units run.
    pub fn new(survey: &'a Survey, arguments: Vec<String>) -> Result<Self, Error> {
        let Survey { system, ollama, launch, .. } = survey;
        let refused = |cause: String, remedy: &str| {
            Err(Fault::new(format!("--follow is refused: {cause}"), remedy).into())
        };
        let is_plain =
            |text: &str| !text.contains(|c: char| c.is_control() || "\"'\\$".contains(c));
        if !ollama.prefix.to_str().is_some_and(is_plain) {
            let cause = format!("a unit cannot run a program in {}", ollama.prefix.display());
            return refused(cause, "use a prefix with no quote, backslash or $ in its name");
        }
        let is_roots = fs_err::metadata(nearest(&ollama.prefix))?.uid() == 0;
        let by_owner = if is_roots { Manager::System } else { Manager::User };
        let manager = launch.service.as_ref().map_or(by_owner, |service| service.manager);
        for path in [ollama.program(), ollama.libraries(), program(ollama)] {
            if let Some(open) = open_to_others(system, &path, manager)? {
                let (who, remedy) = match manager {
                    Manager::System => {
                        ("root", "give it to root, and take away others' right to write")
                    }
                    Manager::User => ("you", "use a prefix that only you can write to"),
                };
                let cause =
                    format!("its unit runs as {who}, and others can write to {}", open.display());
                return refused(cause, remedy);
            }
        }
        let follower = Self { survey, manager, arguments };
        for (file, _) in follower.units() {
            if stamp::is_users(&file)? {
                let remedy = "move your settings to `systemctl edit bundle-follow`, and delete it";
                return refused(format!("{} has been edited", file.display()), remedy);
            }
        }
        Ok(follower)
    }

    fn units(&self) -> [(PathBuf, String); 2] {
        let Survey { system, ollama, .. } = self.survey;
        let text = |path: &Path| system.inside(path).display().to_string();
        let [program_line, libraries_line] =
            [ollama.program(), ollama.libraries()].map(|path| text(&path).replace('%', "%%"));
        let watcher = format!(
            "[Unit]\nDescription=Notice an upgrade of Ollama\n\n\
             [Path]\nPathChanged={program_line}\nPathChanged={libraries_line}\n\n\
             [Install]\nWantedBy=paths.target\n"
        );
        let setup = format!(
            "{} setup --prefix {}",
            word(&text(&program(ollama))),
            word(&text(&ollama.prefix))
        );
        let caches: Vec<String> =
            self.arguments.iter().map(|one| format!(" {}", word(one))).collect();
        // `+` runs a command as root.
        let (own_user, as_root) = match self.manager {
            Manager::System => (
                format!("User={NAME}\nCacheDirectory={NAME}\nEnvironment=BUNDLE_STORE=%C/{NAME}\n"),
                "+",
            ),
            Manager::User => (String::new(), ""),
        };
        let service = format!(
            "[Unit]\nDescription=Give the upgraded Ollama its SYCL runner\n\n\
             [Service]\nType=oneshot\nNice=10\nWorkingDirectory=/\nRuntimeDirectory={NAME}\n{own_user}\
             ExecStart={setup} --stage get{}\nExecStart={as_root}{setup} --stage install\n",
            caches.concat()
        );
        let folder = self.manager.own_folder(system);
        [(folder.join(WATCHER), watcher), (folder.join(SERVICE), service)]
    }

    /// Those that put the units in place and start them; none if that is done.
    pub fn commands(&self) -> Result<Vec<Invocation>, Error> {
        let Survey { system, ollama, .. } = self.survey;
        let digest = |file: &Path| Digest::of_file(file).ok();
        let is_written = |(file, text): &(PathBuf, String)| {
            fs_err::read_to_string(file).is_ok_and(|found| found.ends_with(text))
        };
        let mut commands = Vec::new();
        // `DynamicUser=` would refuse a system call that the build's sandbox needs.
        if self.manager == Manager::System
            && !system.accounts("passwd").iter().any(|user| user[0] == NAME)
        {
            let add = Invocation::new("systemd-sysusers").args(system.arguments());
            commands.push(add.args(["--inline", &format!("u {NAME}")]).privileged(true));
        }
        if !(self.units().iter().all(is_written)
            && self.manager.own_folder(system).join(WANTED).join(WATCHER).is_symlink()
            && digest(&program(ollama)) == digest(&std::env::current_exe()?))
        {
            let write = own_command(self.survey, &["setup", "--stage", "units"].map(Path::new))?;
            commands.push(write.args(&self.arguments).privileged(self.manager == Manager::System));
        }
        let state = self.manager.ask("systemctl").args(["show", WATCHER, "-P", "ActiveState"]);
        // Without D-Bus, only root may ask.
        let is_active = || state.output().ok().is_none_or(|state| state.trim() == "active");
        if self.manager.is_running(system) && !(commands.is_empty() && is_active()) {
            commands.push(self.manager.order(&["daemon-reload"]));
            commands.push(self.manager.order(&["restart", WATCHER]));
        }
        Ok(commands)
    }

    pub fn enable(&self) -> Result<(), Error> {
        Ok(self.commands()?.iter().try_for_each(Invocation::run)?)
    }

    /// Writes the units, and the copy of this program that they run.
    pub fn write(&self) -> Result<(), Error> {
        replace_file(&program(&self.survey.ollama), |copy| {
            io::copy(&mut fs_err::File::open(std::env::current_exe()?)?, copy)?;
            copy.set_permissions(std::fs::Permissions::from_mode(0o755))
        })?;
        self.units().iter().try_for_each(|(file, text)| stamp::write(file, text))?;
        // What `systemctl enable` makes, which this also does for a system that is not running.
        let wanted = self.manager.own_folder(&self.survey.system).join(WANTED);
        fs_err::create_dir_all(&wanted)?;
        remove_all(&wanted.join(WATCHER))?;
        Ok(fs_err::os::unix::fs::symlink(Path::new("..").join(WATCHER), wanted.join(WATCHER))?)
    }
}

/// Takes away the units that follow this prefix, if there are any.
pub fn remove(system: &System, ollama: &Ollama) -> Result<(), Error> {
    let copy = program(ollama);
    if !copy.exists() {
        return Ok(());
    }
    let runs_it = format!("ExecStart={} ", word(&system.inside(&copy).display().to_string()));
    for manager in Manager::BOTH {
        let folder = manager.own_folder(system);
        if !fs_err::read_to_string(folder.join(SERVICE)).is_ok_and(|unit| unit.contains(&runs_it)) {
            continue;
        }
        remove_all(&folder.join(WANTED).join(WATCHER))?;
        // It stays if another unit is in it.
        let _ = fs_err::remove_dir(folder.join(WANTED));
        if manager.is_running(system) {
            manager.order(&["stop", WATCHER]).run()?;
        }
        for file in [WATCHER, SERVICE].map(|name| folder.join(name)) {
            if stamp::is_users(&file)? {
                progress::warn(format_args!("{} has been edited, so it stays", file.display()));
            } else {
                remove_all(&file)?;
                progress::say("Removed", file.display());
            }
        }
    }
    Ok(remove_all(&copy)?)
}

/// Where the first stage leaves a link to the runner for the second.
pub fn handover() -> Result<PathBuf, Fault> {
    let folder = crate::variables::RUNTIME_DIRECTORY
        .path()
        .ok_or_else(|| Fault::new(format!("--stage is for {SERVICE}"), "leave it out"))?;
    Ok(folder.join("runner"))
}

pub fn wait_for_the_upgrade(ollama: &Ollama) {
    let look = || {
        let files =
            [ollama.program(), ollama.libraries()].into_iter().flat_map(walkdir::WalkDir::new);
        let files = files.flatten().filter_map(|file| fs_err::metadata(file.path()).ok());
        files.map(|file| (file.ino(), file.len())).collect::<Vec<_>>()
    };
    let mut before = look();
    loop {
        std::thread::sleep(QUIET);
        if std::mem::replace(&mut before, look()) == before {
            return;
        }
    }
}

/// The units' own copy of `bundle`, since the one that is running may be anyone's to replace.
fn program(ollama: &Ollama) -> PathBuf {
    ollama.prefix.join(RECORDS).join("follow")
}

/// The first place, from `path` up, where someone other than root or the unit's user can write.
fn open_to_others(system: &System, path: &Path, manager: Manager) -> io::Result<Option<PathBuf>> {
    const GROUP_WRITES: u32 = 0o020;
    const ALL_WRITE: u32 = 0o002;
    const STICKY: u32 = 0o1000;
    let (user, group) = match manager {
        Manager::System => (0, 0),
        Manager::User => (geteuid().as_raw(), getegid().as_raw()),
    };
    // A link can be replaced where it lies, and its target where that does.
    let (named, top) = (nearest(path), system.path("/"));
    let real = fs_err::canonicalize(&named)?;
    let up =
        |path| Path::ancestors(path).take_while(|place| !top.starts_with(place) || *place == top);
    for place in up(&named).chain(up(&real)) {
        let found = fs_err::metadata(place)?;
        // In a sticky folder, others can only add.
        let guards_its_own = found.mode() & STICKY != 0 && place != named;
        let writers = if found.gid() == group { ALL_WRITE } else { ALL_WRITE | GROUP_WRITES };
        if ![0, user].contains(&found.uid()) || (found.mode() & writers != 0 && !guards_its_own) {
            return Ok(Some(place.to_owned()));
        }
    }
    Ok(None)
}

/// One word of a unit's command line.
fn word(text: &str) -> String {
    let escaped =
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('\r', "\\r");
    format!("\"{}\"", escaped.replace('%', "%%").replace('$', "$$"))
}
