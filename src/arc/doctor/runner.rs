//! The links from the host's libraries to the devices that the runner sees.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::probe::{self, Probed, Stage};
use super::{Patient, Warnings, foreign};
use crate::arc::host::{SELECTOR, Variables};
use crate::arc::library::{Library, Shortfall};
use crate::arc::ollama::BACKEND;
use crate::arc::{Error, Fault, describe, install, some_of};
use crate::artifact::{self, Artifact, METADATA_FOLDER};

/// Each of these can hide a device from SYCL.
const DEVICE_FILTERS: [&str; 3] = [SELECTOR, "ZE_AFFINITY_MASK", "SYCL_DEVICE_ALLOWLIST"];

/// `None` for a runner that is missing, or that `bundle` did not build.
pub fn artifact(patient: &Patient<'_>) -> Option<Result<Artifact, artifact::Error>> {
    let runner = patient.ollama().ok()?.runner();
    runner.join(METADATA_FOLDER).is_dir().then(|| Artifact::open(&runner))
}

/// The host's libraries, after those of a conda prefix and of the library path.
fn search(patient: &Patient<'_>) -> impl Fn(&str) -> Option<Library> + use<> {
    let in_prefix = patient.ollama().ok().map(|ollama| ollama.prefix.join("lib"));
    patient.system.search(in_prefix.into_iter().chain(patient.library_path()).collect())
}

pub fn host_libraries(patient: &Patient<'_>) -> Result<String, Error> {
    let search = search(patient);
    if let Some(Ok(artifact)) = artifact(patient)
        && let Some(shortfall) = Shortfall::of(&artifact.manifest, &search)
    {
        return Err(shortfall.on_host().into());
    }
    let newest = |library: &str, series: &str| {
        let version = search(library).and_then(|library| library.newest(series));
        version.map_or(format!("no {library}"), |version| format!("{series} {version}"))
    };
    Ok(format!("{}, {}", newest("libc.so.6", "GLIBC"), newest("libstdc++.so.6", "GLIBCXX")))
}

pub fn present(patient: &Patient<'_>, warnings: &mut Warnings) -> Result<String, Error> {
    let ollama = patient.ollama();
    let setup = || patient.command(&["setup"]);
    let ollama = ollama.map_err(|missing| {
        Fault::new(missing.problem, format!("{} installs one, or {}", setup(), missing.remedy))
    })?;
    let runner = ollama.runner();
    let Some(artifact) = artifact(patient).transpose()? else {
        let place = runner.display();
        if runner.join(BACKEND).is_file() {
            let problem =
                format!("bundle did not build {place}, so its files and ABI go unchecked");
            warnings.push(Fault::new(problem, format!("move it away, and run {}", setup())));
            return Ok(String::new());
        }
        let problem = match install::recorded_runner(&ollama.prefix) {
            Some(version) => {
                format!("the runner {version} is gone from {place}: an Ollama upgrade wipes it")
            }
            None => format!("there is no runner in {place}"),
        };
        return Err(Fault::new(problem, setup()).into());
    };
    let verdict = artifact::verify(&artifact)?;
    if !verdict.is_intact() {
        let problem = format!("the runner is not as it was built: {}", describe(&verdict));
        return Err(Fault::new(problem, setup()).into());
    }
    ollama.check_fit(&artifact)?;
    let version = artifact.manifest.identity.version.unwrap_or_default();
    Ok(format!("{}, intact and built for this Ollama {version}", runner.display()))
}

pub fn loads(patient: &Patient<'_>, probed: &mut Option<Probed>) -> Result<String, Error> {
    let listing = probed.insert(run_probe(patient, &patient.variables, false)?);
    let foreign = foreign::copies(&patient.ollama()?.runner(), &listing.libraries)?;
    let paths = ["LD_LIBRARY_PATH", "LD_PRELOAD"].into_iter();
    let paths =
        paths.filter(|name| patient.variable(name).is_some()).collect::<Vec<_>>().join(" and ");
    if !foreign.is_empty() {
        let shown: Vec<_> = foreign.iter().map(|file| file.display()).collect();
        let problem = format!(
            "another release's libraries get into the runner, which gives crashes or wrong text: {}",
            some_of(&shown)
        );
        let remedy = if paths.is_empty() {
            "take their folder out of /etc/ld.so.conf.d, and run `sudo ldconfig`".to_owned()
        } else {
            format!(
                "take them out of {paths} {}; the runner needs no setvars.sh",
                patient.environment()
            )
        };
        return Err(Fault::new(problem, remedy).into());
    }
    let outcome = run_probe(patient, &patient.variables, true)?;
    let problem = match &outcome.stage {
        Some(Stage::Loaded | Stage::Listed(_)) => {
            return Ok("the backend and its own adapters load, with every symbol bound".to_owned());
        }
        Some(Stage::Refused(message)) => format!("the runner does not load: {message}"),
        None => format!("loading the runner ended the process: {}", outcome.ending),
    };
    let mut remedy =
        format!("move the runner's folder away, and run {}", patient.command(&["setup"]));
    if !paths.is_empty() {
        remedy = format!("unset {paths} {}, or {remedy}", patient.environment());
    }
    Err(Fault::new(problem, remedy).into())
}

fn run_probe(
    patient: &Patient<'_>,
    variables: &Variables,
    only_load: bool,
) -> Result<Probed, Error> {
    let prefix = &patient.ollama()?.prefix;
    Ok(probe::run(prefix, variables, carried_libraries(patient, prefix), only_load)?)
}

/// The folder that the `full` output's launcher adds on a host with an old libstdc++.
fn carried_libraries(patient: &Patient<'_>, prefix: &Path) -> Option<PathBuf> {
    Library::open(&prefix.join("libexec/ollama"))?.unmet_need("ollama", &search(patient))?;
    Some(prefix.join("lib/ollama/compat"))
}

pub fn devices(patient: &Patient<'_>, probed: &Probed) -> Result<String, Error> {
    if let Some(seen) = seen(probed) {
        return Ok(seen);
    }
    let filters = DEVICE_FILTERS
        .iter()
        .filter_map(|name| Some(format!("{name}={}", patient.variable(name)?)));
    let filters = filters.collect::<Vec<_>>().join(" and ");
    if !filters.is_empty() {
        let mut unfiltered = patient.variables.clone();
        unfiltered.retain(|name, _| !DEVICE_FILTERS.contains(&name.as_str()));
        if let Some(hidden) = seen(&run_probe(patient, &unfiltered, false)?) {
            let remedy = format!("correct or unset that {}", patient.environment());
            return Err(
                Fault::new(format!("with {filters}, the runner misses {hidden}"), remedy).into()
            );
        }
    }
    let problem = match probed.stage {
        Some(Stage::Listed(_)) => "the runner sees no device",
        _ => "the runner failed while it looked for devices",
    };
    let remedy = format!(
        "the GPU driver may be too old for this GPU or kernel: {}. ZE_ENABLE_LOADER_DEBUG_TRACE=1 shows what Level Zero tries",
        super::remedy::Distribution::of(patient.system).newer_driver()
    );
    Err(Fault::new(format!("{problem}: {}", probed.ending), remedy).into())
}

fn seen(probed: &Probed) -> Option<String> {
    let Some(Stage::Listed(devices)) = &probed.stage else { return None };
    let lines = devices
        .iter()
        .map(|one| format!("{}, {}", one.name.trim(), ByteSize(one.memory).display().iec()));
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty())
}
