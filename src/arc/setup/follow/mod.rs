//! `--follow`: the systemd units that bring a runner back after each upgrade of Ollama.
//!
//! The system's service has two stages. A user of its own gets the runner, in a store that no one
//! else can write to, and then root installs it.

mod access;
mod attempts;
mod caches;

use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use attempts::Attempts;
pub use caches::CacheFlags;

use super::Survey;
use super::changes::own_command;
use crate::arc::host::{Manager, System};
use crate::arc::invocation::Invocation;
use crate::arc::units::{Program, commands};
use crate::arc::warm::KernelCache;
use crate::arc::{Error, Fault, Ollama, stamp};
use crate::install::stamp::Stamped;
use crate::progress;
use crate::store::{create_folders, remove_all, replace_file, sync_folder};
use crate::system::nearest;

const NAME: &str = "bundle-follow";
const WATCHER: &str = "bundle-follow.path";
const TIMER: &str = "bundle-follow.timer";
const SERVICE: &str = "bundle-follow.service";
const PRIVATE: &str = "bundle-follow.env";
/// The links that `systemctl enable` makes.
const ENABLED: [(&str, &str); 2] =
    [("paths.target.wants", WATCHER), ("timers.target.wants", TIMER)];

pub struct Follower<'a> {
    survey: &'a Survey,
    manager: Manager,
    flags: CacheFlags,
    units: [Stamped; 3],
}

impl<'a> Follower<'a> {
    /// Refuses a prefix that would let someone else choose what the units run.
    pub fn new(survey: &'a Survey, flags: CacheFlags) -> Result<Self, Error> {
        let Survey { system, ollama, launch, .. } = survey;
        let refused = |cause: String, remedy: &str| {
            Err(Fault::new(format!("--follow is refused: {cause}"), remedy).into())
        };
        let is_roots = fs_err::metadata(nearest(&ollama.prefix))?.uid() == 0;
        let by_owner = if is_roots { Manager::System } else { Manager::User };
        let manager = launch.service.as_ref().map_or(by_owner, |service| service.manager);
        if let Some(open) = access::first_open(system, ollama, manager)? {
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
        let written = service_text(system, manager);
        let runs = commands(&written).find_map(|words| words.into_iter().next());
        if let Some(other) = runs.filter(|other| system.resolve(Path::new(other)).exists())
            && !program(ollama).is_run_by(system, &written)
        {
            let remedy =
                "the units follow one prefix: uninstall that one's runner, or leave out --follow";
            return refused(format!("another prefix is followed already, by {other}"), remedy);
        }
        let units = units(survey, manager, &flags)?;
        for Stamped { path, .. } in &units {
            if stamp::is_users(path)? {
                let remedy = "move your settings to `systemctl edit bundle-follow`, and delete it";
                return refused(format!("{} has been edited", path.display()), remedy);
            }
        }
        Ok(Self { survey, manager, flags, units })
    }

    /// The units that follow this prefix already, so that they run this release of `bundle`.
    pub fn existing(survey: &'a Survey) -> Option<Result<Self, Error>> {
        let manager = managers(&survey.system, &survey.ollama).pop()?;
        Some(Self::new(survey, CacheFlags::of_unit(&service_text(&survey.system, manager))))
    }

    /// Those that put the units in place and start them; none if that is done.
    pub fn commands(&self) -> Result<Vec<Invocation>, Error> {
        let Survey { system, ollama, .. } = self.survey;
        let (folder, mut commands) = (self.manager.own_folder(system), Vec::new());
        // `DynamicUser=` would refuse a system call that the build's sandbox needs.
        if self.manager == Manager::System
            && !system.accounts("passwd").iter().any(|user| user[0] == NAME)
        {
            let add = Invocation::new("systemd-sysusers").args(system.arguments());
            commands.push(add.args(["--inline", &format!("u {NAME}")]).privileged(true));
        }
        if !(self.units.iter().all(Stamped::is_written)
            && self.flags.is_written(&folder.join(PRIVATE))
            && ENABLED.iter().all(|(wants, unit)| folder.join(wants).join(unit).is_symlink())
            && program(ollama).is_current())
        {
            let write = own_command(self.survey, &["setup", "--stage", "units"].map(Path::new))?;
            let write = write.input(serde_json::to_vec(&self.flags).map_err(io::Error::from)?);
            commands.push(write.privileged(self.manager == Manager::System));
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
        let folder = self.manager.own_folder(&self.survey.system);
        program(&self.survey.ollama).write()?;
        match self.flags.private_text() {
            Some(text) if text.is_empty() => remove_all(&folder.join(PRIVATE))?,
            Some(text) => replace_file(&folder.join(PRIVATE), |file| {
                file.set_permissions(std::fs::Permissions::from_mode(0o600))?;
                file.write_all(text.as_bytes())
            })?,
            None => {}
        }
        self.units.iter().try_for_each(Stamped::write)?;
        // Not by `systemctl enable`, so that a system that is not running gets them too.
        for (wants, unit) in ENABLED.map(|(wants, unit)| (folder.join(wants), unit)) {
            if !wants.join(unit).is_symlink() {
                create_folders(&wants)?;
                fs_err::os::unix::fs::symlink(Path::new("..").join(unit), wants.join(unit))?;
                sync_folder(&wants)?;
            }
        }
        Ok(())
    }
}

fn units(survey: &Survey, manager: Manager, flags: &CacheFlags) -> Result<[Stamped; 3], Fault> {
    let Survey { system, ollama, .. } = survey;
    let (setup, folder) = (program(ollama).line(system, "setup")?, manager.own_folder(system));
    let named = |path: &Path| system.inside(path).display().to_string().replace('%', "%%");
    let private = named(&folder.join(PRIVATE));
    // A new driver needs its kernel cache warmed.
    let paths = [ollama.program(), ollama.libraries()].into_iter();
    let paths = paths.chain(KernelCache::of(system, ollama).driver_files());
    let paths =
        paths.map(|path| format!("PathChanged={}\n", named(&path))).collect::<Vec<_>>().concat();
    let watcher = format!(
        "[Unit]\nDescription=Notice an upgrade of Ollama or of the GPU's driver\n\n\
         [Path]\n{paths}\n\
         [Install]\nWantedBy=paths.target\n"
    );
    let timer = "[Unit]\nDescription=Notice an upgrade of Ollama that was made before this boot\n\n\
                 [Timer]\nOnStartupSec=30s\n\n[Install]\nWantedBy=timers.target\n";
    // `+` runs a command as root.
    let (own_user, as_root) = match manager {
        Manager::System => (format!("User={NAME}\nEnvironment=BUNDLE_STORE=%C/{NAME}\n"), "+"),
        Manager::User => (String::new(), ""),
    };
    let service = format!(
        "[Unit]\nDescription=Give the upgraded Ollama its SYCL runner\nStartLimitIntervalSec=0\n\n\
         [Service]\nType=oneshot\nRestart=on-failure\nRestartSec=1min\nNice=10\nWorkingDirectory=/\n\
         RuntimeDirectory={NAME}\nCacheDirectory={NAME}\nEnvironmentFile=-{private}\n{own_user}\
         ExecStart=-{as_root}{setup} --stage vulkan\n\
         ExecStart={setup} --stage get{}\nExecStart={as_root}{setup} --stage install\n",
        flags.words()
    );
    let units = [(SERVICE, service), (WATCHER, watcher), (TIMER, timer.to_owned())];
    Ok(units.map(|(name, body)| Stamped { path: folder.join(name), body }))
}

fn service_text(system: &System, manager: Manager) -> String {
    fs_err::read_to_string(manager.own_folder(system).join(SERVICE)).unwrap_or_default()
}

/// Those whose units follow this prefix.
pub fn managers(system: &System, ollama: &Ollama) -> Vec<Manager> {
    let follows =
        |manager: &Manager| program(ollama).is_run_by(system, &service_text(system, *manager));
    Manager::BOTH.into_iter().filter(follows).collect()
}

/// Of the units that follow this prefix.
pub fn last_failure(system: &System, ollama: &Ollama) -> Option<Fault> {
    let manager = managers(system, ollama).pop()?;
    Attempts::of(system, manager).last_failure(manager)
}

pub fn remove(system: &System, manager: Manager) -> Result<(), Error> {
    let folder = manager.own_folder(system);
    for (wants, unit) in ENABLED {
        remove_all(&folder.join(wants).join(unit))?;
        // It stays if another unit is in it.
        let _ = fs_err::remove_dir(folder.join(wants));
    }
    if manager.is_running(system) {
        manager.order(&["stop", WATCHER, SERVICE]).run()?;
    }
    remove_all(&folder.join(PRIVATE))?;
    Attempts::of(system, manager).record(None)?;
    for file in
        [WATCHER, TIMER, SERVICE].map(|name| folder.join(name)).into_iter().filter(|it| it.exists())
    {
        if stamp::remove(&file)? {
            progress::say("Removed", file.display());
        } else {
            progress::warn(format_args!("{} has been edited, so it stays", file.display()));
        }
    }
    Ok(())
}

/// Where the first stage leaves a link to the runner for the second.
pub fn handover() -> Result<PathBuf, Fault> {
    let folder = crate::variables::RUNTIME_DIRECTORY
        .path()
        .ok_or_else(|| Fault::new(format!("--stage is for {SERVICE}"), "leave it out"))?;
    Ok(folder.join("runner"))
}

pub fn program(ollama: &Ollama) -> Program {
    Program::new(ollama, "follow")
}
