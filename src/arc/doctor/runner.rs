//! The links from the host's libraries to the devices that the runner sees.

use bytesize::ByteSize;

use super::listing::{self, Listing, Verdict};
use super::probe::{Device, Probed, Reached};
use super::{Subject, Warnings, foreign};
use crate::arc::host::{FILTERS, SELECTOR, Variables};
use crate::arc::library::{Library, Shortfall};
use crate::arc::ollama::{self, BACKEND};
use crate::arc::{Error, Fault, describe, install, some_of};
use crate::artifact::{self, Artifact, METADATA_FOLDER};
use crate::recipe::list;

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
    let (ollama, setup) = (subject.ollama()?, || subject.command(&["setup"]));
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
    ollama::check_named(&artifact.manifest, subject.release.as_deref())?;
    let version = artifact.manifest.identity.version.unwrap_or_default();
    Ok(format!("{}, intact and built for this Ollama {version}", runner.display()))
}

pub fn loads(subject: &Subject<'_>) -> Result<String, Error> {
    let foreign =
        foreign::copies(&subject.ollama()?.runner(), &listing(subject)?.probed.libraries)?;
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
    listing::run(subject.system, subject.ollama()?, variables, only_load)
}

fn listing<'a>(subject: &'a Subject<'_>) -> Result<&'a Listing, Fault> {
    let changed = || Fault::new("the runner changed while it was examined", "run this again");
    subject.listing.as_ref().ok_or_else(changed)?.as_ref().map_err(Fault::clone)
}

pub fn devices(subject: &Subject<'_>) -> Result<String, Error> {
    let Listing { probed, devices, verdict } = listing(subject)?;
    let filters =
        FILTERS.iter().filter_map(|name| Some(format!("{name}={}", subject.variable(name)?)));
    let filters = filters.collect::<Vec<_>>().join(" and ");
    let service = subject.service.as_ref();
    let is_ours = service.is_some_and(|it| it.own.get(SELECTOR) != it.variables.get(SELECTOR));
    let newer_driver = super::remedy::Distribution::of(subject.system).newer_driver();
    let remedy = if is_ours
        || (filters.is_empty() && !subject.runner.picks_gpu && *verdict == Verdict::Another)
    {
        format!(
            "{} replaces the runner and the settings of an earlier release",
            subject.command(&["setup"])
        )
    } else if filters.is_empty() {
        format!(
            "the GPU driver may be too old for this GPU or kernel: {newer_driver}. ZE_ENABLE_LOADER_DEBUG_TRACE=1 shows what Level Zero tries"
        )
    } else {
        format!("correct or unset that {}", subject.environment())
    };
    let with = if filters.is_empty() { String::new() } else { format!("with {filters}, ") };
    let problem = match seen(probed) {
        Some(seen) if *verdict == Verdict::Chosen => return Ok(seen),
        Some(seen) => {
            let chosen = list(devices.chosen.iter().map(|gpu| &gpu.address));
            format!(
                "{with}the runner lists the wrong GPU: {chosen} is chosen, and it lists\n{seen}"
            )
        }
        None => {
            let unfiltered = listing::unfiltered(&subject.variables);
            match (seen(&run_probe(subject, &unfiltered, false)?), &probed.reached) {
                (Some(hidden), _) => {
                    format!("{with}the runner misses the chosen GPU, and could list\n{hidden}")
                }
                (_, Some(Reached::Listed(_))) => {
                    format!("{with}the runner sees no device: {}", probed.ending)
                }
                _ => format!("the runner failed while it looked for devices: {}", probed.ending),
            }
        }
    };
    Err(Fault::new(problem, remedy).into())
}

fn seen(probed: &Probed) -> Option<String> {
    let line = |one: &Device| {
        let address = one.address.as_ref().map(|address| format!("{address} ")).unwrap_or_default();
        format!("{address}{}, {}", one.name.trim(), ByteSize(one.memory).display().iec())
    };
    let lines: Vec<String> = probed.devices().iter().map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
