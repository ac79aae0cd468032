//! The links from the host's libraries to the devices that the runner sees.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use super::probe::{self, Probed, Reached};
use super::{Subject, Warnings, foreign};
use crate::arc::host::{SELECTOR, Variables};
use crate::arc::library::{Library, Shortfall};
use crate::arc::ollama::{self, BACKEND};
use crate::arc::{Error, Fault, describe, install, some_of};
use crate::artifact::{self, Artifact, METADATA_FOLDER};

/// Each of these can hide a device from SYCL.
const DEVICE_FILTERS: [&str; 3] = [SELECTOR, "ZE_AFFINITY_MASK", "SYCL_DEVICE_ALLOWLIST"];

/// `None` for a runner that is missing, or that `bundle` did not build.
pub fn artifact(subject: &Subject<'_>) -> Option<Result<Artifact, artifact::Error>> {
    let runner = subject.ollama().ok()?.runner();
    runner.join(METADATA_FOLDER).is_dir().then(|| Artifact::open(&runner))
}

/// The host's libraries, after those of a conda prefix and of the library path.
fn search(subject: &Subject<'_>) -> impl Fn(&str) -> Option<Library> + use<> {
    let in_prefix = subject.ollama().ok().map(|ollama| ollama.prefix.join("lib"));
    subject.system.search(in_prefix.into_iter().chain(subject.library_path()).collect())
}

pub fn host_libraries(subject: &Subject<'_>) -> Result<String, Error> {
    let search = search(subject);
    if let Some(Ok(artifact)) = artifact(subject)
        && let Some(shortfall) = Shortfall::of(&artifact.manifest, &search)
    {
        return Err(ollama::unmet_floor(&shortfall).into());
    }
    let newest = |library: &str, series: &str| {
        let version = search(library).and_then(|library| library.newest(series));
        version.map_or(format!("no {library}"), |version| format!("{series} {version}"))
    };
    Ok(format!("{}, {}", newest("libc.so.6", "GLIBC"), newest("libstdc++.so.6", "GLIBCXX")))
}

pub fn present(subject: &Subject<'_>, warnings: &mut Warnings) -> Result<String, Error> {
    let ollama = subject.ollama();
    let setup = || subject.command(&["setup"]);
    let ollama = ollama.map_err(|missing| {
        Fault::new(missing.problem, format!("{} installs one, or {}", setup(), missing.remedy))
    })?;
    let runner = ollama.runner();
    let Some(artifact) = artifact(subject).transpose()? else {
        let place = runner.display();
        if runner.join(BACKEND).is_file() {
            let problem =
                format!("bundle did not build {place}, so its files and ABI go unchecked");
            warnings.push(Fault::new(problem, format!("move it away, and run {}", setup())));
            return Ok(String::new());
        }
        let problem = match install::recorded_runner(ollama) {
            Some((version, _)) => {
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

pub fn loads(subject: &Subject<'_>, probed: &mut Option<Probed>) -> Result<String, Error> {
    let listing = probed.insert(run_probe(subject, &subject.variables, false)?);
    let foreign = foreign::copies(&subject.ollama()?.runner(), &listing.libraries)?;
    let paths = ["LD_LIBRARY_PATH", "LD_PRELOAD"].into_iter();
    let paths =
        paths.filter(|name| subject.variable(name).is_some()).collect::<Vec<_>>().join(" and ");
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
                subject.environment()
            )
        };
        return Err(Fault::new(problem, remedy).into());
    }
    let outcome = run_probe(subject, &subject.variables, true)?;
    let problem = match &outcome.reached {
        Some(Reached::Loaded | Reached::Listed(_)) => {
            return Ok("the backend and its own adapters load, with every symbol bound".to_owned());
        }
        Some(Reached::Refused(message)) => format!("the runner does not load: {message}"),
        None => format!("loading the runner ended the process: {}", outcome.ending),
    };
    let mut remedy =
        format!("move the runner's folder away, and run {}", subject.command(&["setup"]));
    if !paths.is_empty() {
        remedy = format!("unset {paths} {}, or {remedy}", subject.environment());
    }
    Err(Fault::new(problem, remedy).into())
}

fn run_probe(
    subject: &Subject<'_>,
    variables: &Variables,
    only_load: bool,
) -> Result<Probed, Error> {
    let prefix = &subject.ollama()?.prefix;
    Ok(probe::run(prefix, variables, carried_libraries(subject, prefix), only_load)?)
}

/// The folder that the `full` output's launcher adds on a host with an old libstdc++.
fn carried_libraries(subject: &Subject<'_>, prefix: &Path) -> Option<PathBuf> {
    Library::open(&prefix.join("libexec/ollama"))?.unmet_need("ollama", &search(subject))?;
    Some(prefix.join("lib/ollama/compat"))
}

pub fn devices(subject: &Subject<'_>, probed: &Probed) -> Result<String, Error> {
    if let Some(seen) = seen(probed) {
        return Ok(seen);
    }
    let filters = DEVICE_FILTERS
        .iter()
        .filter_map(|name| Some(format!("{name}={}", subject.variable(name)?)));
    let filters = filters.collect::<Vec<_>>().join(" and ");
    if !filters.is_empty() {
        let mut unfiltered = subject.variables.clone();
        unfiltered.retain(|name, _| !DEVICE_FILTERS.contains(&name.as_str()));
        if let Some(hidden) = seen(&run_probe(subject, &unfiltered, false)?) {
            let remedy = format!("correct or unset that {}", subject.environment());
            return Err(
                Fault::new(format!("with {filters}, the runner misses {hidden}"), remedy).into()
            );
        }
    }
    let problem = match probed.reached {
        Some(Reached::Listed(_)) => "the runner sees no device",
        _ => "the runner failed while it looked for devices",
    };
    let remedy = format!(
        "the GPU driver may be too old for this GPU or kernel: {}. ZE_ENABLE_LOADER_DEBUG_TRACE=1 shows what Level Zero tries",
        super::remedy::Distribution::of(subject.system).newer_driver()
    );
    Err(Fault::new(format!("{problem}: {}", probed.ending), remedy).into())
}

fn seen(probed: &Probed) -> Option<String> {
    let Some(Reached::Listed(devices)) = &probed.reached else { return None };
    let lines = devices
        .iter()
        .map(|one| format!("{}, {}", one.name.trim(), ByteSize(one.memory).display().iec()));
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty())
}
