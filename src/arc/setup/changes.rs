//! The commands that put a runner in use, and that take it back if Ollama then fails.

use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::{Survey, unit};
use crate::arc::drop_in::DropIn;
use crate::arc::host::{Manager, Runner, Service, UNIT, Variables};
use crate::arc::invocation::{Invocation, quote};
use crate::arc::log::Listed;
use crate::arc::ollama::{RECIPE, brings_ollama};
use crate::arc::server::Server;
use crate::arc::{Error, Fault, stamp};
use crate::artifact::Manifest;
use crate::install::RECORDS;
use crate::install::stamp::Stamped;
use crate::progress;

/// Beside Ollama's libraries, where it does not look: the place for a runner that was edited.
const SET_ASIDE: &str = "ollama-sycl.edited";

/// What has to change for a runner to be in use.
pub struct Changes<'a> {
    survey: &'a Survey,
    /// What Ollama is to run with.
    pub variables: Variables,
    /// `None` with no service, or with a drop-in that the user has edited.
    pub drop_in: Option<Stamped>,
    pub installs: bool,
    /// The manager that is to restart the service.
    restarts: Option<Manager>,
}

impl<'a> Changes<'a> {
    /// `is_new` is false for the runner that is installed already.
    pub fn new(survey: &'a Survey, runner: Runner, is_new: bool) -> Result<Self, Error> {
        let Survey { system, gpus, ollama, launch, .. } = survey;
        let settings = survey.settings(runner);
        let manager = launch.service.as_ref().map(|service| service.manager);
        let file = manager.map(|manager| DropIn::path(system, manager));
        let is_edited = file.as_deref().map(stamp::is_users).transpose()? == Some(true);
        let drop_in = manager.filter(|_| !is_edited);
        let drop_in =
            drop_in.map(|manager| DropIn::file(system, manager, gpus, &settings)).transpose()?;
        let installs = is_new || drop_in.as_ref().is_some_and(|drop_in| !drop_in.is_written());
        let mut restarts = manager.filter(|manager| manager.is_running(system));
        if let (Some(manager), Some(file), false) = (restarts, &file, installs)
            && unit::State::of(manager)
                .ok()
                .is_none_or(|state| state.is_current(&[&ollama.runner(), file]))
        {
            restarts = None;
        }
        Ok(Self { survey, variables: survey.effective(&settings), drop_in, installs, restarts })
    }

    /// Whoever is not there to be asked may have stopped the service for a reason.
    pub fn leave_stopped(&mut self) -> Result<(), Fault> {
        if let Some(manager) = self.restarts
            && unit::State::of(manager)?.is_stopped()
        {
            self.restarts = None;
        }
        Ok(())
    }

    /// In the order in which [`Changes::make`] runs them.
    pub fn commands(&self, artifact: &Path) -> Result<Vec<String>, Error> {
        let restart = self.restarts.into_iter().flat_map(unit::restart);
        Ok(self
            .install(artifact)?
            .into_iter()
            .chain(restart)
            .map(|command| command.to_string())
            .collect())
    }

    fn install(&self, artifact: &Path) -> Result<Vec<Invocation>, Error> {
        let (ollama, mut commands) = (&self.survey.ollama, Vec::new());
        if !self.installs {
            return Ok(commands);
        }
        if self.survey.has_edited_runner() {
            let aside = ollama.libraries().with_file_name(SET_ASIDE);
            let keep = Invocation::new("mv")
                .args(["-T", "--backup=numbered"])
                .args([&ollama.runner(), &aside]);
            commands.push(keep.privileged(!may_write(&ollama.libraries()) || !may_write(&aside)));
        }
        let mut install = self.bundle(&["install".as_ref(), artifact])?;
        if self.drop_in.is_some() {
            let device = self.survey.choice.argument().into_iter();
            install = install.arg("--systemd").args(device.flat_map(|device| ["--device", device]));
        }
        commands.push(install);
        Ok(commands)
    }

    fn bundle(&self, words: &[&Path]) -> Result<Invocation, Error> {
        let ollama = &self.survey.ollama;
        let mut places = vec![ollama.prefix.join(RECORDS), ollama.libraries()];
        places
            .extend(self.drop_in.as_ref().and_then(|file| file.path.parent()).map(Path::to_owned));
        Ok(own_command(self.survey, words)?
            .privileged(!places.iter().all(|place| may_write(place))))
    }

    /// Returns why the service, though it came back, does not use the GPU. With `on_trial`, a
    /// private Ollama must start first, so that the running one is stopped only for a sound one.
    pub fn make(
        &self,
        artifact: &Path,
        manifest: &Manifest,
        on_trial: bool,
    ) -> Result<Option<Fault>, Error> {
        let earlier = self.drop_in.as_ref().and_then(|file| fs_err::read(&file.path).ok());
        self.install(artifact)?.iter().try_for_each(Invocation::run)?;
        let Survey { system, ollama, launch, .. } = self.survey;
        // With what the drop-in has added.
        let service =
            || launch.service.as_ref().and(Service::running(system, Some(&ollama.program())));
        let undone = |error: Error, was_restarted: bool| {
            let undoing = self.undo(manifest, earlier.as_deref()).and_then(|()| {
                let Some(manager) = self.restarts.filter(|_| was_restarted) else {
                    return Ok(None);
                };
                // After several failed starts, systemd refuses another.
                manager.order(&["reset-failed", UNIT]).run()?;
                self.restart(service().as_ref())
            });
            explain(&error, undoing.err())
        };
        if self.installs && on_trial {
            let mut variables = service().map_or(launch.variables.clone(), |now| now.variables);
            if launch.service.is_none() {
                variables.extend(self.variables.clone());
            }
            progress::say("Trying", "Ollama with this runner, on a private port");
            Server::start(ollama, &variables, &[]).map_err(|error| undone(error, false))?;
        }
        let state = self.restart(service().as_ref());
        let state =
            state.map_err(|error| if self.installs { undone(error, true) } else { error })?;
        let Some((manager, state)) = self.restarts.zip(state) else { return Ok(None) };
        let listed = unit::devices(manager, &state);
        match Listed::describe_sycl(&listed) {
            Ok(devices) => progress::say("Restarted", format_args!("{UNIT}: {devices}")),
            Err(_) if listed.is_empty() => {
                progress::warn(format_args!("{UNIT} answers, and its journal names no device"));
            }
            Err(fault) => return Ok(Some(fault)),
        }
        Ok(None)
    }

    fn restart(&self, service: Option<&Service>) -> Result<Option<unit::State>, Error> {
        let Some((manager, service)) = self.restarts.zip(service) else { return Ok(None) };
        unit::restart(manager).iter().try_for_each(Invocation::run)?;
        Ok(Some(unit::wait(&self.survey.ollama, service)?))
    }

    /// Puts back the runner and the drop-in that were there.
    fn undo(&self, new: &Manifest, drop_in: Option<&[u8]>) -> Result<(), Error> {
        let run = |command: &str| {
            Ok::<_, Error>(self.bundle(&[command.as_ref(), RECIPE.as_ref()])?.run()?)
        };
        match &self.survey.installed {
            Some(earlier) if earlier.identity.key != new.identity.key => run("rollback")?,
            Some(_) => {}
            // Their Ollama would go with it.
            None if self.survey.release.is_some() && brings_ollama(new) => {}
            None => return run("uninstall"),
        }
        let Some(Stamped { path, .. }) = &self.drop_in else { return Ok(()) };
        let mut copy = tempfile::NamedTempFile::new()?;
        copy.write_all(drop_in.unwrap_or_default())?;
        let restore = match drop_in {
            Some(_) => Invocation::new("install").args(["-m", "644"]).arg(copy.path()),
            None => Invocation::new("rm"),
        };
        Ok(restore.arg(path).privileged(!may_write(path.parent().unwrap_or(path))).run()?)
    }

    pub fn edited_drop_in(&self) -> Option<Fault> {
        let manager =
            self.survey.launch.service.as_ref().filter(|_| self.drop_in.is_none())?.manager;
        Some(Fault::new(
            format!(
                "{} has been edited, so it stays as it is",
                DropIn::path(&self.survey.system, manager).display()
            ),
            format!(
                "move your settings to `{} edit ollama`, and delete the file",
                manager.systemctl()
            ),
        ))
    }

    /// What to type to reach a chat with `model`, or else to try again.
    pub fn next(&self, is_healthy: bool, model: &str) -> Vec<String> {
        let Survey { system, ollama, launch, .. } = self.survey;
        if !is_healthy {
            let again = Invocation::new("bundle").args(["setup", "--prefix"]).arg(&ollama.prefix);
            return vec![again.args(system.arguments()).to_string()];
        }
        let real = |path: PathBuf| fs_err::canonicalize(path).ok();
        let is_on_path = which::which("ollama").ok().and_then(real) == real(ollama.program());
        let program = Invocation::new(if is_on_path { "ollama".into() } else { ollama.program() });
        let mut commands = Vec::new();
        if !launch.service.as_ref().is_some_and(|service| service.manager.is_running(system)) {
            let settings =
                self.variables.iter().map(|(name, value)| format!("{name}={}", quote(value)));
            commands.push(format!("{} {program} serve &", settings.collect::<Vec<_>>().join(" ")));
        }
        commands.push(program.args(["run", model]).to_string());
        commands
    }
}

/// This program, for the survey's prefix.
pub fn own_command(survey: &Survey, words: &[&Path]) -> Result<Invocation, Error> {
    let command = Invocation::new(std::env::current_exe()?).args(words);
    Ok(command.arg("--prefix").arg(&survey.ollama.prefix).args(survey.system.arguments()))
}

/// The path, or else the nearest folder above it that is there.
pub fn nearest(path: &Path) -> PathBuf {
    path.ancestors().find(|place| place.exists()).unwrap_or(path).to_owned()
}

fn may_write(folder: &Path) -> bool {
    rustix::fs::access(nearest(folder), Access::WRITE_OK).is_ok()
}

fn explain(error: &Error, undoing: Option<Error>) -> Error {
    let remedy = miette::Diagnostic::help(error).map(|help| help.to_string()).unwrap_or_default();
    let outcome = match undoing {
        None => "The change is rolled back.".to_owned(),
        Some(second) => format!("Going back failed too, so the cause may lie elsewhere: {second}"),
    };
    Fault::new(format!("{error}\n{outcome}"), remedy).into()
}
