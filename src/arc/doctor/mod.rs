//! Walks the chain from the PCI bus to Ollama, and stops at the first broken link.

mod driver;
mod foreign;
mod gguf;
mod graph;
mod hardware;
mod listing;
mod llama_server;
mod model;
mod probe;
mod remedy;
mod runner;
mod settings;

use std::path::{Path, PathBuf};

pub use listing::{Listing, NO_DEVICE, Verdict};
use miette::Diagnostic;
pub use model::Model;
pub use probe::probe;
use serde::Serialize;

use super::host::{
    Choice, DEVICE, Devices, Gpu, Launch, Manager, Runner, SELECTOR, Service, System, Variables,
    library_path, value,
};
use super::invocation::Invocation;
use super::log::Listed;
use super::ollama::BACKEND;
use super::server::Server;
use super::setup::follow;
use super::warm::KernelCache;
use super::{Error, Fault, Ollama};

/// At level 2, ggml's scheduler logs where each node of a graph runs.
const VERBOSE: [(&str, &str); 2] = [("OLLAMA_DEBUG", "2"), ("GGML_SCHED_DEBUG", "2")];

/// The link of the driver's kernel cache.
pub const KERNELS: &str = "kernel-cache";

#[derive(Serialize)]
pub struct Diagnosis {
    pub healthy: bool,
    bundle: &'static str,
    distribution: String,
    kernel: String,
    gpus: Vec<Gpu>,
    prefix: Option<PathBuf>,
    /// Whether `settings` are the service's, and not the shell's.
    service: bool,
    settings: Variables,
    /// Those that hold only while the runner lists the GPU.
    #[serde(skip)]
    pub added: Variables,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Finding {
    pub link: &'static str,
    pub status: Status,
    pub detail: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Skipped,
    Warning,
    Broken,
}

/// The machine, and the way that Ollama runs on it.
struct Subject<'a> {
    system: &'a System,
    gpus: Vec<Gpu>,
    /// Why there is none is a finding, in its turn.
    ollama: Result<Ollama, Fault>,
    service: Option<Service>,
    /// The service's environment, or else our own.
    variables: Variables,
    /// What `--with ollama=` names.
    release: Option<String>,
    runner: Runner,
    /// What a runner that fits lists. It outranks every table and file name.
    listing: Option<Result<Listing, Fault>>,
}

impl<'a> Subject<'a> {
    fn new(system: &'a System, ollama: Result<Ollama, Fault>, given: Option<&Variables>) -> Self {
        let program = ollama.as_ref().ok().map(Ollama::program);
        let Launch { service, mut variables } = Launch::of(system, program.as_deref());
        variables.extend(given.filter(|_| service.is_none()).cloned().unwrap_or_default());
        let (gpus, runner) = (Gpu::all(system), Runner::default());
        Self { system, gpus, ollama, service, variables, release: None, runner, listing: None }
    }

    /// Returns what is added to the variables at a start: by the service, or by `setup`'s command.
    fn ask_runner(&mut self, is_setup: bool) -> Variables {
        let artifact = runner::artifact(self).and_then(Result::ok);
        let Some(ollama) = self.ollama.as_ref().ok().filter(|ollama| {
            ollama.runner().join(BACKEND).is_file()
                && artifact.as_ref().is_none_or(|artifact| ollama.check_fit(artifact).is_ok())
        }) else {
            return Variables::new();
        };
        self.runner = artifact.map(|artifact| Runner::of(&artifact.manifest)).unwrap_or_default();
        let listing = Listing::of(self.system, ollama, &self.variables);
        self.listing = Some(listing.map_err(|error| fault_of(&error)));
        let is_applied =
            self.service.as_ref().map_or(is_setup, |service| service.prestart.is_some());
        let listing = self.listed().filter(|_| is_applied);
        let added = listing.map(|it| it.additions(self.system, self.runner, &self.variables));
        let added = added.unwrap_or_default();
        self.variables.extend(added.clone());
        added
    }

    /// If the runner lists the chosen GPUs.
    fn listed(&self) -> Option<&Listing> {
        self.listing.as_ref()?.as_ref().ok().filter(|listing| listing.verdict == Verdict::Chosen)
    }

    /// The GPUs that the settings choose, or else those that `setup` would.
    fn chosen(&self) -> Result<Devices, Fault> {
        match &self.listing {
            Some(Ok(listing)) if !listing.devices.chosen.is_empty() => Ok(listing.devices.clone()),
            _ => {
                let choice = Choice::among(&self.variables, &self.gpus)?.unwrap_or_default();
                Devices::among(self.system, &choice, &self.gpus)
            }
        }
    }

    /// A fault that was read from a table is a warning if the runner lists that very GPU.
    fn unless_listed(
        &self,
        gpu: Option<&Gpu>,
        fault: Fault,
        warnings: &mut Warnings,
    ) -> Result<(), Fault> {
        let mut listed = self.listed().into_iter().flat_map(|listing| listing.probed.devices());
        if !listed.any(|one| {
            one.address.is_some()
                && gpu.is_none_or(|gpu| one.address.as_ref() == Some(&gpu.address))
        }) {
            return Err(fault);
        }
        warnings.push(Fault {
            problem: format!("{}; yet the runner lists it", fault.problem),
            ..fault
        });
        Ok(())
    }

    /// A `bundle` command for this Ollama, as a remedy quotes it.
    fn command(&self, words: &[&str]) -> String {
        let usual = Ollama::locate(self.system).ok().map(|usual| usual.prefix);
        let prefix = self.ollama().ok().map(|ollama| &ollama.prefix);
        let prefix = prefix.filter(|prefix| Some(*prefix) != usual.as_ref());
        let prefix = prefix.into_iter().flat_map(|prefix| [Path::new("--prefix"), prefix]);
        format!(
            "`{}`",
            Invocation::new("bundle").args(words).args(prefix).args(self.system.arguments())
        )
    }

    /// The service, unless it runs as this user.
    fn system_service(&self) -> Option<&Service> {
        self.service.as_ref().filter(|service| service.manager == Manager::System)
    }

    fn variable(&self, name: &str) -> Option<&str> {
        value(&self.variables, name)
    }

    fn ollama(&self) -> Result<&Ollama, Fault> {
        self.ollama.as_ref().map_err(Fault::clone)
    }

    fn library_path(&self) -> Vec<PathBuf> {
        library_path(&self.variables)
    }

    fn wants_cpu_device(&self) -> bool {
        self.variable(SELECTOR).is_some_and(|selector| selector.contains(":cpu"))
    }

    /// Where a remedy should say to change a variable.
    fn environment(&self) -> String {
        match &self.service {
            Some(service) => {
                format!("in the service (`{} edit ollama`)", service.manager.systemctl())
            }
            None => "where Ollama is started".to_owned(),
        }
    }
}

/// A link's warnings, which do not end the walk.
type Warnings = Vec<Fault>;

#[derive(Default)]
struct Chain(Vec<Finding>);

impl Chain {
    /// `check` describes a sound link. `None` ends the walk.
    fn link(
        &mut self,
        link: &'static str,
        check: impl FnOnce(&mut Warnings) -> Result<String, Error>,
    ) -> Option<()> {
        let mut warnings = Warnings::new();
        let outcome = check(&mut warnings);
        let mut add =
            |status, detail, remedy| self.0.push(Finding { link, status, detail, remedy });
        let is_sound = outcome.is_ok();
        match &outcome {
            Ok(detail) if !detail.is_empty() => add(Status::Ok, detail.clone(), None),
            _ => {}
        }
        for Fault { problem, remedy } in warnings {
            add(Status::Warning, problem, Some(remedy));
        }
        if let Err(error) = outcome {
            add(Status::Broken, error.to_string(), error.help().map(|help| help.to_string()));
        }
        is_sound.then_some(())
    }

    /// With `goes_on`, a broken link hides only those that depend on it.
    fn hardware(&mut self, subject: &Subject<'_>, goes_on: bool) -> Option<()> {
        let passed = |link: Option<()>| link.or(goes_on.then_some(()));
        if subject.gpus.is_empty() && subject.wants_cpu_device() {
            let detail = format!("there is no Intel GPU, and {SELECTOR} asks for the CPU device");
            self.0.push(Finding { link: "gpu", status: Status::Skipped, detail, remedy: None });
            return Some(());
        }
        if subject.gpus.is_empty() && subject.system.is_wsl() {
            passed(self.link("gpu", |_| hardware::wsl(subject)))?;
            return self.link("level-zero", |warnings| driver::level_zero(subject, &[], warnings));
        }
        self.link("gpu", |warnings| hardware::gpus(subject, warnings))?;
        let chosen = subject.chosen().ok()?.chosen;
        for gpu in &chosen {
            passed(self.link("resizable-bar", |warnings| {
                hardware::resizable_bar(subject, gpu, warnings)
            }))?;
            let taken = self.link("kernel-driver", |warnings| {
                hardware::kernel_driver(subject.system, gpu, warnings)
            });
            passed(
                taken.and_then(|()| {
                    self.link("render-node", |_| hardware::render_node(subject, gpu))
                }),
            )?;
        }
        self.link("level-zero", |warnings| driver::level_zero(subject, &chosen, warnings))
    }

    fn walk(&mut self, subject: &Subject<'_>, model: Option<&Model>) -> Option<()> {
        self.hardware(subject, false)?;
        self.link("host-libraries", |_| runner::host_libraries(subject))?;
        self.link("runner", |warnings| runner::present(subject, warnings))?;
        self.link("loading", |_| runner::loads(subject))?;
        self.link("devices", |_| runner::devices(subject))?;
        self.link("settings", |warnings| settings::check(subject, warnings))?;
        let mut server = None;
        self.link("discovery", |_| {
            let server =
                server.insert(Server::start(subject.ollama()?, &subject.variables, &VERBOSE)?);
            Ok(Listed::describe_sycl(&Listed::all_in(server.process.lines()?))?)
        })?;
        self.link(KERNELS, |warnings| {
            let choice = subject.chosen().unwrap_or_default().choice;
            let changed =
                KernelCache::of(subject.system, subject.ollama()?).choosing(&choice).changed();
            warnings.extend(changed.map(|what| {
                let problem = format!(
                    "the {what} has changed, so the first answers will wait for new kernels"
                );
                Fault::new(problem, format!("{} compiles them now", subject.command(&["setup"])))
            }));
            Ok(String::new())
        })?;
        let Some(model) = model else { return Some(()) };
        let server = server?;
        self.link("model", |warnings| model.check(subject, server, warnings))
    }
}

impl Diagnosis {
    /// Adds a link that was found broken by other means.
    pub fn add_broken(&mut self, link: &'static str, fault: Fault) {
        let Fault { problem: detail, remedy } = fault;
        self.findings.push(Finding { link, status: Status::Broken, detail, remedy: Some(remedy) });
        self.healthy = false;
    }
}

fn fault_of(error: &Error) -> Fault {
    Fault::new(error.to_string(), error.help().map(|help| help.to_string()).unwrap_or_default())
}

/// All that the host lacks for these GPUs, and that installing a runner will not give it.
pub fn host_lacks(system: &System, ollama: &Ollama, runner: Runner, choice: &Choice) -> Vec<Fault> {
    let ollama = Ollama { prefix: ollama.prefix.clone() };
    let mut subject = Subject { runner, ..Subject::new(system, Ok(ollama), None) };
    // As with the drop-in.
    if let Some(service) = &mut subject.service {
        let groups = subject.gpus.iter().filter_map(|gpu| gpu.group(system));
        service.groups.extend(groups.filter(|group| *group != 0).map(|group| group.to_string()));
        subject.variables.clone_from(&service.own);
    }
    subject.variables.insert(DEVICE.to_owned(), choice.to_string());
    let mut chain = Chain::default();
    chain.hardware(&subject, true);
    let broken = chain.0.into_iter().filter(|finding| finding.status == Status::Broken);
    broken.map(|finding| Fault::new(finding.detail, finding.remedy.unwrap_or_default())).collect()
}

/// `release` is what `--with ollama=` names. After `setup`, an Ollama with no service is taken to
/// be started with `given`, and with the diagnosis's `added`.
pub fn examine(
    system: &System,
    prefix: Option<&Path>,
    model: Option<&Path>,
    release: Option<String>,
    given: Option<&Variables>,
) -> Result<Diagnosis, Error> {
    let model = model.map(Model::open).transpose()?;
    let ollama = match Ollama::find(system, prefix) {
        Err(Error::Fault(missing)) if prefix.is_none() => Err(missing),
        found => Ok(found?),
    };
    let mut chain = Chain::default();
    chain.link("follow", |warnings| {
        warnings.extend(ollama.as_ref().ok().and_then(|found| follow::last_failure(system, found)));
        Ok(String::new())
    });
    let place = Ollama { prefix: ollama.as_ref().map_or("/".into(), |found| found.prefix.clone()) };
    let mut subject = Subject { release, ..Subject::new(system, ollama, given) };
    let (added, healthy) = place.as_owner(|| {
        let added = subject.ask_runner(given.is_some());
        Ok((added, chain.walk(&subject, model.as_ref()).is_some()))
    })?;
    Ok(Diagnosis {
        healthy,
        bundle: env!("CARGO_PKG_VERSION"),
        distribution: system.release("PRETTY_NAME"),
        kernel: system.kernel(),
        settings: settings::worth_reporting(&subject.variables),
        added,
        service: subject.service.is_some(),
        prefix: subject.ollama.ok().map(|ollama| ollama.prefix),
        gpus: subject.gpus,
        findings: chain.0,
    })
}
