//! What `install`, `rollback` and `uninstall` add for a runner: its fit, settings and units.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::drop_in::DropIn;
use super::host::{
    Choice, Driver, Gpu, Manager, Runner, Service, Settings, System, UNIT, Variables,
};
use super::library::Shortfall;
use super::ollama::{self, RECIPE, RUNNER};
use super::setup::follow;
use super::{Error, Ollama, quote};
use crate::artifact::{Artifact, in_lib64};
use crate::install::{self, Change, Moves, Version};
use crate::progress;
use crate::recipe::Name;
use crate::store::RelativePath;
use crate::usage::Usage;

#[derive(Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub change: Change,
    /// What Ollama's environment needs.
    pub settings: Variables,
}

pub fn install(
    system: &System,
    ollama: &Ollama,
    artifact: &Artifact,
    choice: Option<Choice>,
    systemd: bool,
) -> miette::Result<Installed> {
    let condition = |unpacked: &Artifact| admit(system, ollama, unpacked);
    let install = |drop_in| install::install(system, artifact, &ollama.prefix, &condition, drop_in);
    if !ollama::is_runner(&artifact.manifest) {
        if systemd || choice.is_some() {
            let remedy = "leave out --systemd and --device";
            return Err(Usage::new("this artifact is no runner for Ollama", remedy).into());
        }
        return Ok(Installed { change: install(None)?, settings: Variables::new() });
    }
    let gpus = Gpu::all(system);
    let driver = Driver::on_host(&system.search(Vec::new())).unwrap_or_default();
    let devices = choice.unwrap_or_default().on_host(&gpus, driver)?;
    let settings = Settings::new(Runner::of(&artifact.manifest), &devices);
    let service =
        Service::running(system, Some(&ollama.program())).or_else(|| Service::read(system));
    let manager = service.as_ref().map(|service| service.manager).unwrap_or_default();
    let drop_in = systemd.then(|| DropIn::file(system, manager, &gpus, &settings)).transpose()?;
    let change = install(drop_in.as_ref())?;
    if systemd && service.is_none() {
        progress::warn(how_to_make_a_unit(system, &ollama.program()));
    }
    Ok(Installed { change, settings: settings.variables })
}

pub fn roll_back(system: &System, ollama: &Ollama, name: Option<Name>) -> Result<Change, Error> {
    install::roll_back(system, &ollama.prefix, name, &|kept| admit(system, ollama, kept))
}

pub fn uninstall(system: &System, ollama: &Ollama, name: Option<Name>) -> Result<Change, Error> {
    // First, or the units would take the removal for an upgrade.
    if name.as_ref().is_none_or(|name| name.as_str() == RECIPE) {
        follow::remove(system, ollama)?;
    }
    install::uninstall(&ollama.prefix, name)
}

pub fn is_of_runner(change: &Change) -> bool {
    let runner = RelativePath::fixed(RUNNER);
    [in_lib64(&runner), runner].contains(&change.home)
}

/// The prefix's newest runner, whether or not it is still in use, and its kept copy.
pub fn recorded_runner(ollama: &Ollama) -> Option<(Version, PathBuf)> {
    install::recorded(&ollama.prefix, RECIPE)
}

fn admit(system: &System, ollama: &Ollama, artifact: &Artifact) -> Result<Moves, Error> {
    let manifest = &artifact.manifest;
    if !ollama::is_runner(manifest) || ollama::brings_ollama(manifest) {
        return Ok(Moves::new());
    }
    if let Some(lack) = Shortfall::of(manifest, &system.search(vec![ollama.prefix.join("lib")])) {
        return Err(ollama::unmet_floor(&lack).into());
    }
    ollama.check_fit(artifact)?;
    let paths = manifest.host.provided.iter().chain([&manifest.identity.home]);
    Ok(paths.map(|path| (path.clone(), ollama.place(path))).collect())
}

fn how_to_make_a_unit(system: &System, program: &Path) -> String {
    let program = system.inside(program).display().to_string().replace('%', "%%");
    let start = quote(format!("ExecStart=\"{program}\" serve"));
    let file = quote(Manager::System.own_folder(system).join(UNIT));
    format!(
        "there is no {UNIT} to read these settings. Ollama's install script makes one, and so does:\n\
         printf '%s\\n' '[Service]' {start} \"User=$USER\" '[Install]' WantedBy=multi-user.target | sudo tee {file}\n\
         sudo systemctl enable --now ollama"
    )
}
