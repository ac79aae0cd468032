//! The commands that put a runner in use, and that take it back if Ollama then fails.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::{Survey, follow, unit};
use crate::arc::doctor::Diagnosis;
use crate::arc::drop_in::DropIn;
use crate::arc::host::{LEVEL_ZERO_DRIVER, Manager, Runner, Service, UNIT, Variables};
use crate::arc::invocation::{Invocation, quote};
use crate::arc::log::Listed;
use crate::arc::ollama::{RECIPE, brings_ollama};
use crate::arc::server::Server;
use crate::arc::{Error, Fault, stamp};
use crate::artifact::Manifest;
use crate::install::RECORDS;
use crate::progress;
use crate::system::require_writable;

/// Beside Ollama's libraries, where it does not look: the place for a runner that was edited.
const SET_ASIDE: &str = "ollama-sycl.edited";

/// What has to change for a runner to be in use.
pub struct Changes<'a> {
    survey: &'a Survey,
    /// What Ollama is to run with.
    pub variables: Variables,
    /// `None` with no service, or with a drop-in that the user has edited.
    pub drop_in: Option<DropIn>,
    pub installs: bool,
    /// The manager that is to restart the service.
    restarts: Option<Manager>,
}

impl<'a> Changes<'a> {
    /// `is_new` is false for the runner that is installed already.
    pub fn new(survey: &'a Survey, runner: Runner, is_new: bool) -> Result<Self, Error> {
        let Survey { system, ollama, launch, devices, .. } = survey;
        let manager = launch.service.as_ref().map(|service| service.manager);
        let file = manager.map(|manager| DropIn::path(system, manager));
        let is_edited = file.as_deref().map(stamp::is_users).transpose()? == Some(true);
        let drop_in = manager.filter(|_| !is_edited);
        let drop_in =
            drop_in.map(|manager| DropIn::new(system, ollama, manager, devices)).transpose()?;
        let installs = is_new || drop_in.as_ref().is_some_and(|drop_in| !drop_in.is_written());
        let mut restarts = manager.filter(|manager| manager.is_running(system));
        // A service that started before the driver came has not been given the runner.
        let driver =
            system.search(Vec::new())(LEVEL_ZERO_DRIVER).map(|it| it.path).unwrap_or_default();
        if let (Some(manager), Some(file), false) = (restarts, &file, installs)
            && unit::State::of(manager)
                .ok()
                .is_none_or(|state| state.is_current(&[&ollama.runner(), file, &driver]))
        {
            restarts = None;
        }
        Ok(Self { survey, variables: survey.effective(runner), drop_in, installs, restarts })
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
            let (Survey { system, launch, .. }, choice) =
                (self.survey, &self.survey.devices.choice);
            let is_new = *choice != launch.earlier_choice(system);
            install = install.arg("--systemd").args(is_new.then(|| format!("--device={choice}")));
        }
        let named = self.survey.release.as_ref().filter(|_| self.survey.is_named);
        install = install.args(named.map(|release| format!("--with=ollama={release}")));
        commands.push(install);
        Ok(commands)
    }

    fn bundle(&self, words: &[&Path]) -> Result<Invocation, Error> {
        let ollama = &self.survey.ollama;
        let mut places = vec![ollama.prefix.join(RECORDS), ollama.libraries()];
        places
            .extend(self.drop_in.as_ref().and_then(|it| it.file.path.parent()).map(Path::to_owned));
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
        let earlier = self.drop_in.as_ref().and_then(|it| fs_err::read(&it.file.path).ok());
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
            let mut variables = launch.own().clone();
            variables.extend(self.variables.clone());
            progress::say("Trying", "Ollama with this runner, on a private port");
            ollama
                .as_owner(|| Server::start(ollama, &variables, &[]).map(drop))
                .map_err(|error| undone(error, false))?;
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
            // Our probe has seen a GPU that Ollama does not, so it has neither SYCL nor Vulkan.
            Err(fault) if self.installs && DropIn::has_taken_vulkan(system, manager) => {
                return Err(undone(fault.into(), true));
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
        let run = |command: &str, more: Option<&str>| {
            Ok::<_, Error>(self.bundle(&[command.as_ref(), RECIPE.as_ref()])?.args(more).run()?)
        };
        let is_followed = !follow::managers(&self.survey.system, &self.survey.ollama).is_empty();
        match &self.survey.working {
            Some(earlier) if earlier.identity.key != new.identity.key => run("rollback", None)?,
            Some(_) => {}
            // Their Ollama would go with it.
            None if self.survey.release.is_some() && brings_ollama(new) => {}
            None => return run("uninstall", is_followed.then_some("--keep-units")),
        }
        let Some(path) = self.drop_in.as_ref().map(|drop_in| &drop_in.file.path) else {
            return Ok(());
        };
        let mut copy = tempfile::NamedTempFile::new()?;
        copy.write_all(drop_in.unwrap_or_default())?;
        // systemd reads no file of this name, and a power cut leaves the drop-in old or new.
        let draft = path.with_added_extension("draft");
        let restore = match drop_in {
            Some(_) => vec![
                Invocation::new("install").args(["-m", "644"]).args([copy.path(), &draft]),
                Invocation::new("sync").arg(&draft),
                Invocation::new("mv").args([&draft, path]),
            ],
            None => vec![Invocation::new("rm").arg(path)],
        };
        let needs_root = !may_write(path.parent().unwrap_or(path));
        Ok(restore.into_iter().try_for_each(|command| command.privileged(needs_root).run())?)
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
    pub fn next(&self, diagnosis: &Diagnosis, model: &str) -> Vec<String> {
        let Survey { system, ollama, launch, .. } = self.survey;
        if !diagnosis.healthy {
            let again = Invocation::new("bundle").args(["setup", "--prefix"]).arg(&ollama.prefix);
            return vec![again.args(system.arguments()).to_string()];
        }
        let real = |path: PathBuf| fs_err::canonicalize(path).ok();
        let is_on_path = which::which("ollama").ok().and_then(real) == real(ollama.program());
        let program = Invocation::new(if is_on_path { "ollama".into() } else { ollama.program() });
        let mut commands = Vec::new();
        if !launch.service.as_ref().is_some_and(|service| service.manager.is_running(system)) {
            let variables = self.variables.iter().chain(&diagnosis.added);
            let mut settings: Vec<_> =
                variables.map(|(name, value)| format!("{name}={} ", quote(value))).collect();
            settings.sort();
            settings.dedup();
            commands.push(format!("{}{program} serve &", settings.concat()));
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

fn may_write(folder: &Path) -> bool {
    require_writable(folder).is_ok()
}

fn explain(error: &Error, undoing: Option<Error>) -> Error {
    let remedy = miette::Diagnostic::help(error).map(|help| help.to_string()).unwrap_or_default();
    let outcome = match undoing {
        None => "The change is rolled back.".to_owned(),
        Some(second) => format!("Going back failed too, so the cause may lie elsewhere: {second}"),
    };
    Fault::new(format!("{error}\n{outcome}"), remedy).into()
}
