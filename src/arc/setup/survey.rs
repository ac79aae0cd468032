//! What `setup` finds on a machine: its GPUs, its Ollama, and the runners that are at hand.

use std::path::{Path, PathBuf};

use crate::arc::drop_in::DropIn;
use crate::arc::host::{
    Choice, Devices, Driver, Gpu, Launch, PCI_ORDER, Runner, SELECTOR, Settings, System, Variables,
};
use crate::arc::install::recorded_runner;
use crate::arc::ollama::{PROGRAM, RUNNER, brings_ollama};
use crate::arc::{Error, Fault, Ollama};
use crate::artifact::{self, Artifact, Manifest};
use crate::store::Entry;

/// Below the home folder, where an Ollama for one user goes.
const OWN_PREFIX: &str = ".local";

pub struct Survey {
    pub system: System,
    pub gpus: Vec<Gpu>,
    pub ollama: Ollama,
    /// `None` if there is no Ollama yet.
    pub release: Option<String>,
    pub launch: Launch,
    pub choice: Choice,
    devices: Devices,
    /// Whether `choice` was asked for, and not inferred.
    is_chosen: bool,
    /// The installed runner, if it is intact and fits.
    pub installed: Option<Manifest>,
}

impl Survey {
    pub fn new(
        system: System,
        prefix: Option<&Path>,
        choice: Option<Choice>,
    ) -> Result<Self, Error> {
        let ollama = match prefix {
            Some(prefix) => Ollama { prefix: std::path::absolute(prefix)? },
            None => Ollama::locate(&system).or_else(|missing| {
                let home = dirs::home_dir().ok_or(missing)?;
                Ok::<_, Fault>(Ollama { prefix: system.path(home.join(OWN_PREFIX)) })
            })?,
        };
        // One that we brought may be too damaged to tell its version.
        let asked = || ollama.program().exists().then(|| ollama.version()).transpose();
        let release = brought(&ollama).map_or_else(asked, |release| Ok(Some(release)))?;
        let mut launch = Launch::of(&system, Some(&ollama.program()));
        if release.is_none() {
            launch = Launch::by_hand();
        }
        let gpus = Gpu::all(&system);
        let driver = Driver::on_host(&system.search(Vec::new())).unwrap_or_default();
        let is_chosen = choice.is_some();
        let earlier = || {
            let variables = DropIn::variables(&system, launch.service.as_ref()?.manager);
            Some(Choice::behind(&variables, &gpus, driver))
        };
        let choice = choice.or_else(earlier).unwrap_or_default();
        let devices = choice.on_host(&gpus, driver)?;
        let mut survey = Self {
            system,
            gpus,
            ollama,
            release,
            launch,
            choice,
            devices,
            is_chosen,
            installed: None,
        };
        survey.installed = survey.sound(&survey.ollama.runner());
        Ok(survey)
    }

    fn sound(&self, folder: &Path) -> Option<Manifest> {
        let runner = Artifact::open(folder).ok()?;
        let fits = runner.manifest.identity.version == self.release
            && (brings_ollama(&runner.manifest) || self.ollama.check_fit(&runner).is_ok());
        (fits && artifact::verify(&runner).ok()?.is_intact()).then_some(runner.manifest)
    }

    /// Whether files were changed or added in a runner of ours, so that `install` would refuse.
    pub fn has_edited_runner(&self) -> bool {
        let verdict = || {
            recorded_runner(&self.ollama)?;
            artifact::verify(&Artifact::open(&self.ollama.runner()).ok()?).ok()
        };
        self.installed.is_none()
            && verdict().is_some_and(|found| {
                found
                    .changed
                    .iter()
                    .chain(&found.extra)
                    .any(|path| path.as_str().starts_with(RUNNER))
            })
    }

    /// Where the prefix keeps a copy of this runner, if `install` put it there.
    pub fn kept_folder(&self, runner: &Manifest) -> Option<PathBuf> {
        let folder = recorded_runner(&self.ollama)?.1;
        (Artifact::open(&folder).ok()?.manifest.identity.key == runner.identity.key)
            .then_some(folder)
    }

    /// The prefix's own copy of its last runner, if that is intact and still fits.
    pub fn kept(&self) -> Option<(PathBuf, Manifest)> {
        let folder = recorded_runner(&self.ollama)?.1;
        let manifest = self.sound(&folder)?;
        (brings_ollama(&manifest) == self.needs_whole()).then_some((folder, manifest))
    }

    /// Whether Ollama itself is ours to bring: there is none, or it came with the last runner.
    pub fn needs_whole(&self) -> bool {
        self.release.is_none() || brought(&self.ollama).is_some()
    }

    /// The options of the last runner here, as `--with` takes them.
    pub fn earlier_options(&self) -> Vec<String> {
        let options = recorded_runner(&self.ollama).map(|(last, _)| last.options);
        options.into_iter().flatten().map(|(name, value)| format!("{name}={value}")).collect()
    }

    pub fn settings(&self, runner: Runner) -> Settings {
        Settings::new(runner, &self.devices)
    }

    /// What Ollama will run with: what the user has set, and `settings` for the rest.
    pub fn effective(&self, settings: &Settings) -> Variables {
        let mut own = self.launch.variables.clone();
        if self.is_chosen {
            own.remove(SELECTOR);
            own.remove(PCI_ORDER);
        }
        settings.under(&own)
    }
}

/// The release of an Ollama that came with the prefix's last runner.
fn brought(ollama: &Ollama) -> Option<String> {
    let last = Artifact::open(&recorded_runner(ollama)?.1).ok()?.manifest;
    let is_same = last.files.get(PROGRAM)?.entry == Entry::read(&ollama.program()).ok()?;
    last.identity.version.filter(|_| is_same)
}
