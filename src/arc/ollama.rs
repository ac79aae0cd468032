//! An installed Ollama, and whether a runner fits it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::Diagnostic;

use super::host::{Service, System, children, file_name};
use super::library::{Library, Shortfall};
use super::{Error, Fault, some_of};
use crate::artifact::{Artifact, METADATA_FOLDER, Manifest, in_lib64};
use crate::install::RECORDS;
use crate::process::Process;
use crate::recipe::{Family, Place};
use crate::store::RelativePath;
use crate::system::Owner;
use crate::usage::Usage;

pub const RECIPE: &str = "ollama-sycl";
/// The output that brings Ollama.
pub const WHOLE: &str = "full";
pub const PROGRAM: &str = "bin/ollama";
/// In the official layout, which is also an artifact's. [`Ollama::place`] gives a prefix's own.
pub const LIBRARIES: &str = "lib/ollama";
pub const RUNNER: &str = "lib/ollama/sycl";
pub const BACKEND: &str = "libggml-sycl.so";
/// How the library's file name starts. The rest changes with the release.
const GGML_BASE: &str = "libggml-base.so";
/// Only a ggml that has Ollama's ABI patches exports this.
const PATCHED_ABI_MARK: &str = "ggml_backend_sched_set_batch_size";
/// What an Ollama that was built from source calls itself. `install` has its owner name it.
pub const UNNAMED: &str = "0.0.0";
const READ_ONLY: [&str; 2] = ["/snap", "/nix/store"];
const TIME_TO_ANSWER: Duration = Duration::from_mins(1);

/// Whose ggml a runner is built for: Ollama's patched copy, or llama.cpp's own.
#[derive(Clone, Copy, PartialEq)]
pub enum Abi {
    Patched,
    Stock,
}

impl Abi {
    /// `None` for a runner that does not say.
    pub fn of(manifest: &Manifest) -> Option<Self> {
        // The first release wrote no labels, but its runners carry the steps that built them.
        let ran = |step: &str| {
            let script = format!("{RUNNER}/{METADATA_FOLDER}/recipe/steps/{step}.sh");
            manifest.files.contains_key(script.as_str())
        };
        match manifest.identity.labels.get("ollama-abi").map(String::as_str) {
            Some("patched") => Some(Self::Patched),
            Some("stock") => Some(Self::Stock),
            None if ran("abi-gate") => Some(Self::Patched),
            None if ran("ggml-reference") => Some(Self::Stock),
            _ => None,
        }
    }
}

pub struct Ollama {
    pub prefix: PathBuf,
}

impl Ollama {
    /// The one in `prefix`, or else the one that [`Ollama::locate`] finds.
    pub fn find(system: &System, prefix: Option<&Path>) -> Result<Self, Error> {
        let ollama = match prefix {
            Some(prefix) => Self { prefix: std::path::absolute(prefix)? },
            None => Self::locate(system)?,
        };
        if system.is_mounted() {
            let places = [ollama.program(), ollama.libraries(), ollama.prefix.join(RECORDS)];
            places.iter().try_for_each(|place| system.require_inside(place))?;
        }
        Ok(ollama)
    }

    /// The one that the service runs, else the one on `PATH`, else one in a usual place.
    pub fn locate(system: &System) -> Result<Self, Fault> {
        let prefix = programs(system).find_map(|(_, real)| prefix_of(system, &real));
        prefix.map(|prefix| Self { prefix }).ok_or_else(|| {
            Self::out_of_reach(system).unwrap_or_else(|| {
                Fault::new(
                    "no Ollama is installed as a service, on PATH, in /usr/local, in /usr or in ~/.local",
                    "`bundle setup` installs one, or name the folder above its bin/ with --prefix",
                )
            })
        })
    }

    /// An Ollama that is there, and can take no runner.
    pub fn out_of_reach(system: &System) -> Option<Fault> {
        let (named, real) = programs(system).find(|(_, real)| prefix_of(system, real).is_none())?;
        let (named, real) = (named.display(), system.inside(&real));
        Some(Fault::new(
            format!(
                "Ollama is {named}, which runs {}: a snap, a wrapper or a read-only package takes no runner",
                real.display()
            ),
            "remove it and run `bundle setup`, which installs Ollama's own build, or name a prefix with --prefix",
        ))
    }

    pub fn lacks_runner(&self) -> Fault {
        let problem = format!("there is no runner in {}", self.runner().display());
        Fault::new(problem, "`bundle setup` installs one")
    }

    /// Root runs a user's Ollama, and loads their libraries, only with that user's rights.
    pub fn as_owner<T: Send>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        let places = [
            self.program(),
            self.prefix.join("bin"),
            self.runner(),
            self.libraries(),
            self.prefix.clone(),
        ];
        Owner::act(Owner::of(&places).as_ref(), work)
    }

    pub fn program(&self) -> PathBuf {
        self.prefix.join(PROGRAM)
    }

    /// Where this Ollama has, or expects, a path of the official layout. Fedora's keeps its
    /// libraries and runners in `lib64`.
    pub fn place(&self, path: &RelativePath) -> RelativePath {
        let official = RelativePath::fixed(LIBRARIES);
        let has_ggml = |folder: &RelativePath| bases_in(&self.prefix.join(folder)).next().is_some();
        let is_moved = path.strip_prefix(&official).is_some()
            && !has_ggml(&official)
            && has_ggml(&in_lib64(&official));
        if is_moved { in_lib64(path) } else { path.clone() }
    }

    /// The folder of its own libraries, and of one folder for each runner.
    pub fn libraries(&self) -> PathBuf {
        self.prefix.join(self.place(&RelativePath::fixed(LIBRARIES)))
    }

    /// The folder in which it finds our runner.
    pub fn runner(&self) -> PathBuf {
        self.prefix.join(self.place(&RelativePath::fixed(RUNNER)))
    }

    /// The `libggml-base` that the installed runner names, else the newest that is there.
    pub fn ggml_base(&self) -> PathBuf {
        let installed = Artifact::open(&self.runner()).ok();
        let named = installed.and_then(|runner| Some(self.place(base_of(&runner.manifest)?)));
        (named.map(|path| self.prefix.join(path)))
            .or_else(|| bases_in(&self.libraries()).max())
            .unwrap_or_else(|| self.libraries().join(GGML_BASE))
    }

    /// Its version, or `named` for one that was built from source and does not know its own.
    pub fn release(&self, named: Option<&str>) -> miette::Result<String> {
        let version = self.version()?;
        if version != UNNAMED {
            return Ok(version);
        }
        let message = format!("the Ollama in {} calls itself {UNNAMED}", self.prefix.display());
        let remedy = "name the release that it was built from, as in --with ollama=0.40.18";
        Ok(named.ok_or_else(|| Usage::new(message, remedy))?.trim_start_matches('v').to_owned())
    }

    pub fn version(&self) -> Result<String, Error> {
        self.as_owner(|| self.ask_version())
    }

    fn ask_version(&self) -> Result<String, Error> {
        let program = self.program();
        let silent = |cause: String| {
            Fault::new(
                format!("{} does not tell its version: {cause}", program.display()),
                "install Ollama there first, or name its folder with --prefix. \
                 `bundle build --output full` brings its own Ollama",
            )
        };
        let home = tempfile::tempdir()?;
        let mut command = Command::new(&program);
        // No server listens on port 0, so the answer is the file's and not a running server's.
        command.arg("--version").env("OLLAMA_HOST", "127.0.0.1:0").env("HOME", home.path());
        let mut process =
            Process::start(&mut command).map_err(|error| silent(error.to_string()))?;
        process.wait(TIME_TO_ANSWER)?;
        let version = |line: String| Some(line.split_once("version is ")?.1.trim().to_owned());
        match process.lines()?.filter_map(version).last() {
            Some(version) => Ok(version.trim_start_matches('v').to_owned()),
            None => Err(silent(process.tail()?).into()),
        }
    }

    /// Refuses an unpacked runner that was built for another ABI. A mismatch would show only as a
    /// crash, and every Ollama release may bring another ggml.
    pub fn check_fit(&self, runner: &Artifact) -> Result<(), Error> {
        let manifest = &runner.manifest;
        let found = self.version()?;
        let wanted = manifest.identity.version.as_deref().unwrap_or("an unnamed release");
        let place = self.prefix.display();
        if found != wanted && found != UNNAMED {
            let problem = format!("the runner is for Ollama {wanted}, and {place} has {found}");
            return Err(Fault::new(problem, right_build(&found, wanted)).into());
        }
        let unfit = |cause: String| {
            Fault::new(
                format!("the Ollama in {place} does not have the ABI of release {wanted}: {cause}"),
                format!(
                    "install the official Ollama {wanted}, or use `bundle build --output full`"
                ),
            )
        };
        let broken = |lack: &str| {
            let remedy = "build it with `bundle build`, or give the artifact another `home`";
            Fault::new(format!("the artifact lies in {RUNNER}, and {lack}"), remedy)
        };
        let base = base_of(manifest).ok_or_else(|| broken("names no libggml-base of Ollama's"))?;
        let path = self.place(base);
        let base = Library::open(&self.prefix.join(&path))
            .ok_or_else(|| unfit(format!("{path} is missing or unusable")))?;
        let is_patched = base.lacking([PATCHED_ABI_MARK]).is_empty();
        if Abi::of(manifest).is_some_and(|abi| is_patched != (abi == Abi::Patched)) {
            let has = if is_patched { "has" } else { "lacks" };
            return Err(unfit(format!("its ggml {has} Ollama's changes to the ABI")).into());
        }
        let backend = (runner.on_disk(&manifest.identity.home.join(&RelativePath::fixed(BACKEND))))
            .and_then(|file| Library::open(&file))
            .ok_or_else(|| broken(&format!("has no library {BACKEND}")))?;
        let mut lacking =
            base.lacking(backend.imports().into_iter().filter(|name| name.starts_with("ggml_")));
        lacking.sort_unstable();
        if !lacking.is_empty() {
            return Err(unfit(format!("its ggml lacks {}", some_of(&lacking))).into());
        }
        Ok(())
    }
}

/// Each `ollama` that there is, as it is named and as it really is, in the order of preference.
fn programs(system: &System) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let in_service = Service::read(system).and_then(|service| service.program);
    let path = crate::variables::inherited().remove("PATH").unwrap_or_default();
    let on_path: Vec<_> =
        std::env::split_paths(&path).filter_map(|at| std::path::absolute(at).ok()).collect();
    let usual = ["/usr/local/bin", "/usr/bin", "/snap/bin"].map(PathBuf::from);
    let own = dirs::home_dir().map(|home| home.join(".local/bin"));
    let in_folders =
        on_path.into_iter().chain(usual).chain(own).map(|folder| folder.join("ollama"));
    let named = in_service.into_iter().chain(in_folders).map(|program| system.inside(&program));
    named.map(|named| (named.clone(), system.resolve(&named))).filter(|(_, real)| real.is_file())
}

fn prefix_of(system: &System, program: &Path) -> Option<PathBuf> {
    let is_read_only = READ_ONLY.iter().any(|folder| system.inside(program).starts_with(folder));
    Some(program.parent()?.parent()?.to_owned())
        .filter(|_| program.ends_with(PROGRAM) && !is_read_only)
}

/// With the build that would run on this host.
pub fn unmet_floor(shortfall: &Shortfall) -> Fault {
    let mut fault = shortfall.on_host();
    if let Shortfall::TooOld { library: "libstdc++.so.6", .. } = shortfall {
        fault.remedy = "`bundle build --output full` carries Ollama and a newer libstdc++".into();
    }
    fault
}

/// Refuses a runner that is for another release than `--with ollama=` names.
pub fn check_named(runner: &Manifest, named: Option<&str>) -> Result<(), Fault> {
    let wanted = runner.identity.version.as_deref().unwrap_or_default();
    let named = named.map(|named| named.trim_start_matches('v'));
    match named.filter(|named| *named != wanted && !named.eq_ignore_ascii_case("latest")) {
        Some(named) => {
            let problem =
                format!("the runner is for Ollama {wanted}, and this one is named {named}");
            Err(Fault::new(problem, right_build(named, wanted)))
        }
        None => Ok(()),
    }
}

pub fn is_runner(manifest: &Manifest) -> bool {
    manifest.identity.home.as_str() == RUNNER
}

pub fn brings_ollama(manifest: &Manifest) -> bool {
    manifest.files.contains_key(PROGRAM)
}

/// The `libggml-base` that a runner expects of its Ollama, or brings with its own.
fn base_of(manifest: &Manifest) -> Option<&RelativePath> {
    let mut paths = manifest.host.provided.iter().chain(manifest.files.keys());
    paths
        .find(|path| path.parent().as_str() == LIBRARIES && path.file_name().starts_with(GGML_BASE))
}

fn bases_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    children(folder).into_iter().filter(|file| file_name(file).starts_with(GGML_BASE))
}

fn right_build(found: &str, wanted: &str) -> String {
    let setting = format!("ollama={found}");
    let offered =
        Family::open(Place::shipped(RECIPE)).and_then(|family| family.options.parse(&[&setting]));
    match offered {
        Ok(_) => format!("install the runner that `bundle build --with {setting}` makes"),
        Err(refusal) => format!(
            "install Ollama {wanted} (its install script takes OLLAMA_VERSION={wanted}), or use \
             `bundle build --output full`, which brings its own Ollama\n\
             no runner can be built for {found}: {}",
            refusal.help().map_or(refusal.to_string(), |choices| choices.to_string())
        ),
    }
}
