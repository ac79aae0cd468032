//! What `install`, `rollback` and `uninstall` add for a runner: its fit, settings and units.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::drop_in::DropIn;
use super::host::{
    Choice, Devices, Launch, Manager, Runner, Service, Settings, System, UNIT, Variables,
};
use super::library::Shortfall;
use super::ollama::{self, RECIPE, RUNNER};
use super::setup::follow;
use super::supplier::named_release;
use super::{Error, Fault, Ollama, quote, stamp};
use crate::artifact::{Artifact, in_lib64};
use crate::install::{self, Change, Moves, Version};
use crate::progress;
use crate::recipe::Name;
use crate::selection::Query;
use crate::store::RelativePath;
use crate::system::require_writable;
use crate::usage::Usage;

#[derive(Serialize)]
pub struct Installed {
    #[serde(flatten)]
    pub change: Change,
    /// The drop-in that was written or removed.
    pub drop_in: Option<PathBuf>,
    /// What Ollama's environment needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Variables>,
}

impl Installed {
    fn plain(change: Change) -> Self {
        Self { change, drop_in: None, settings: None }
    }

    pub fn is_runner(&self) -> bool {
        is_runners(&self.change.home)
    }
}

/// Refuses, before any download or build, options that cannot hold. One that is built already
/// takes none but the name of Ollama's release.
pub fn check_query(query: &Query, is_built: bool, ollama: &Ollama) -> miette::Result<()> {
    let named = named_release(query);
    let others = Query {
        settings: query.settings[usize::from(named.is_some())..].to_vec(),
        ..query.clone()
    };
    if is_built && !others.is_bare() {
        let message = "--with, --output and --source need a recipe";
        return Err(Usage::new(message, "leave them out, or name a recipe").into());
    }
    if query.recipe == RECIPE
        && query.output.as_deref() != Some(ollama::WHOLE)
        && ollama.program().exists()
    {
        ollama.release(named)?;
    }
    Ok(())
}

pub fn install(
    system: &System,
    ollama: &Ollama,
    artifact: &Artifact,
    query: &Query,
    choice: Option<Choice>,
    systemd: bool,
) -> miette::Result<Installed> {
    let (manifest, named) = (&artifact.manifest, named_release(query));
    let condition = |unpacked: &Artifact| admit(system, ollama, unpacked);
    let install = || install::install(system, artifact, &ollama.prefix, &condition);
    if !ollama::is_runner(manifest) {
        if systemd || choice.is_some() {
            let remedy = "leave out --systemd and --device";
            return Err(Usage::new("this artifact is no runner for Ollama", remedy).into());
        }
        return Ok(Installed { settings: Some(Variables::new()), ..Installed::plain(install()?) });
    }
    if !ollama::brings_ollama(manifest) {
        ollama.release(named)?;
    }
    ollama::check_named(manifest, named)?;
    let launch = Launch::of(system, Some(&ollama.program()));
    let choice = choice.unwrap_or_else(|| launch.earlier_choice(system));
    let devices = Devices::expected(system, &choice)?;
    let settings = Settings::new(Runner::of(manifest), &devices);
    let service = launch.service;
    if systemd && service.is_none() && Service::read(system).is_some() {
        let problem = format!("{UNIT} does not run {}", ollama.program().display());
        let remedy =
            "nothing was changed; name that program in its ExecStart=, or leave out --systemd";
        return Err(Fault::new(problem, remedy).into());
    }
    let manager = service.as_ref().map(|service| service.manager).unwrap_or_default();
    let drop_in = systemd.then(|| DropIn::new(system, ollama, manager, &devices)).transpose()?;
    drop_in.iter().try_for_each(DropIn::require_writable).map_err(Error::from)?;
    let change = install()?;
    drop_in.iter().try_for_each(DropIn::write)?;
    match service.filter(|_| systemd) {
        Some(service) => settings.conflicts(&service.own).into_iter().for_each(progress::warn),
        None if systemd => progress::warn(how_to_make_a_unit(system, &ollama.program())),
        None => {}
    }
    let drop_in = drop_in.map(|drop_in| drop_in.file.path);
    Ok(Installed { change, drop_in, settings: Some(settings.variables) })
}

pub fn roll_back(system: &System, ollama: &Ollama, name: Option<Name>) -> Result<Installed, Error> {
    install::roll_back(system, &ollama.prefix, name, &|kept| admit(system, ollama, kept))
        .map(Installed::plain)
}

/// A runner takes its drop-in and the units of `--follow` with it, unless they are to be kept.
pub fn uninstall(
    system: &System,
    ollama: &Ollama,
    name: Option<Name>,
    keep_units: bool,
) -> Result<Installed, Error> {
    let (prefix, programs) =
        (&ollama.prefix, [DropIn::program(ollama).path, follow::program(ollama).path]);
    // A failed attempt of `--follow` leaves units with no runner.
    let has_units = programs.iter().any(|program| program.exists());
    let left =
        RECIPE.parse().ok().filter(|own| has_units && name.as_ref().is_none_or(|name| name == own));
    let name = install::installed_name(prefix, name).or_else(|missing| left.ok_or(missing))?;
    let receipt = install::receipt(prefix, name.as_str())?;
    if keep_units || !(is_runners(&receipt.home) || name.as_str() == RECIPE) {
        return install::uninstall(prefix, &name, &[]).map(Installed::plain);
    }
    let drop_ins = DropIn::all_of(system, ollama, receipt.drop_in.as_ref());
    let following = follow::managers(system, ollama);
    let folders = drop_ins.iter().filter_map(|file| file.parent().map(Path::to_owned));
    for folder in folders.chain(following.iter().map(|manager| manager.own_folder(system))) {
        require_writable(&folder)?;
    }
    // The units wait for the files to be still, and are gone by then.
    let mut removed = Installed::plain(install::uninstall(prefix, &name, &programs)?);
    following.into_iter().try_for_each(|manager| follow::remove(system, manager))?;
    for file in drop_ins {
        if stamp::remove(&file)? {
            // It stays if another drop-in is in it.
            let _ = fs_err::remove_dir(file.parent().unwrap_or(&file));
            removed.drop_in = Some(file);
        } else {
            progress::warn(format_args!("{} has been edited, so it stays", file.display()));
        }
    }
    Ok(removed)
}

fn is_runners(home: &RelativePath) -> bool {
    let runner = RelativePath::fixed(RUNNER);
    [in_lib64(&runner), runner].contains(home)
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
