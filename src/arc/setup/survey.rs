//! What `setup` finds on a machine: its GPUs, its Ollama, and the runners that are at hand.

use std::path::{Path, PathBuf};

use crate::arc::Ollama;
use crate::arc::host::{
    Choice, DEVICE, Devices, Gpu, Launch, Runner, Settings, System, Variables, value,
};
use crate::arc::install::recorded_runner;
use crate::arc::ollama::{PROGRAM, RUNNER, UNNAMED, brings_ollama};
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
    /// What `--device` or the last `setup` chose.
    pub devices: Devices,
    /// The same, unless the owner's own variable chooses otherwise.
    pub in_effect: Devices,
    /// Whether the Ollama does not know its release, so that each command must be told.
    pub is_named: bool,
    /// The installed runner, if it is intact and fits.
    pub working: Option<Manifest>,
    /// That one, unless it is outdated.
    pub installed: Option<Manifest>,
}

impl Survey {
    /// `named` is the release that `--with` names.
    pub fn new(
        system: System,
        prefix: Option<&Path>,
        choice: Option<Choice>,
        named: Option<&str>,
    ) -> miette::Result<Self> {
        let is_missing = prefix.is_none()
            && Ollama::locate(&system).is_err()
            && Ollama::out_of_reach(&system).is_none();
        let own =
            dirs::home_dir().filter(|_| is_missing).map(|home| system.path(home.join(OWN_PREFIX)));
        let ollama = Ollama::find(&system, prefix.or(own.as_deref()))?;
        // One that we brought may be too damaged to tell its version.
        let asked = || ollama.program().exists().then(|| ollama.version()).transpose();
        let mut release = brought(&ollama).map_or_else(asked, |release| Ok(Some(release)))?;
        let is_named = release.as_deref() == Some(UNNAMED);
        if is_named {
            // Its runner was named when it was installed.
            let runner =
                Artifact::open(&ollama.runner()).ok().and_then(|it| it.manifest.identity.version);
            release = Some(ollama.release(named.or(runner.as_deref()))?);
        }
        let mut launch = Launch::of(&system, Some(&ollama.program()));
        if release.is_none() {
            launch = Launch::by_hand();
        }
        if launch.service.is_none() && choice.is_some() {
            // The command that `setup` prints sets it.
            launch.variables.remove(DEVICE);
        }
        let gpus = Gpu::all(&system);
        let choice = choice.unwrap_or_else(|| launch.earlier_choice(&system));
        let owners =
            Choice::among(launch.own(), &gpus)?.filter(|_| value(launch.own(), DEVICE).is_some());
        let devices = Devices::among(&system, &choice, &gpus)?;
        let in_effect = Devices::among(&system, &owners.unwrap_or(choice), &gpus)?;
        let (working, installed) = (None, None);
        let mut survey = Self {
            system,
            gpus,
            ollama,
            release,
            launch,
            devices,
            in_effect,
            is_named,
            working,
            installed,
        };
        survey.working = survey.sound(&survey.ollama.runner());
        survey.installed = survey.working.clone().filter(|runner| !is_outdated(runner));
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
        self.working.is_none()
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
        let manifest = self.sound(&folder).filter(|runner| !is_outdated(runner))?;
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
        Settings::new(runner, &self.in_effect)
    }

    /// What Ollama will run with: what the user has set, and ours for the rest.
    pub fn effective(&self, runner: Runner) -> Variables {
        self.settings(runner).under(self.launch.own())
    }

    /// A line for each of the owner's settings that wins over ours.
    pub fn conflicts(&self, runner: Runner) -> Vec<String> {
        Settings::new(runner, &self.devices).conflicts(self.launch.own())
    }
}

/// One that our recipe made before a runner picked its own GPU.
fn is_outdated(runner: &Manifest) -> bool {
    runner.identity.options.contains_key("ollama") && !Runner::of(runner).picks_gpu
}

/// The release of an Ollama that came with the prefix's last runner.
fn brought(ollama: &Ollama) -> Option<String> {
    let last = Artifact::open(&recorded_runner(ollama)?.1).ok()?.manifest;
    let is_same = last.files.get(PROGRAM)?.entry == Entry::read(&ollama.program()).ok()?;
    last.identity.version.filter(|_| is_same)
}
