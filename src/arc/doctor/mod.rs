//! Walks the chain from the PCI bus to Ollama, and stops at the first broken link.

mod driver;
mod foreign;
mod gguf;
mod graph;
mod hardware;
mod model;
mod probe;
mod remedy;
mod runner;
mod settings;

use std::path::{Path, PathBuf};

use miette::Diagnostic;
pub use model::Model;
pub use probe::probe;
use serde::Serialize;

use super::host::{Gpu, Launch, Manager, SELECTOR, Service, System, Variables};
use super::invocation::Invocation;
use super::log::Listed;
use super::server::Server;
use super::{Error, Fault, Ollama};

/// At level 2, ggml's scheduler logs where each node of a graph runs.
const VERBOSE: [(&str, &str); 2] = [("OLLAMA_DEBUG", "2"), ("GGML_SCHED_DEBUG", "2")];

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
}

impl<'a> Subject<'a> {
    fn new(system: &'a System, ollama: Result<Ollama, Fault>, given: &Variables) -> Self {
        let program = ollama.as_ref().ok().map(Ollama::program);
        let Launch { service, variables } = Launch::of(system, program.as_deref()).given(given);
        Self { system, gpus: Gpu::all(system), ollama, service, variables }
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
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn ollama(&self) -> Result<&Ollama, Fault> {
        self.ollama.as_ref().map_err(Fault::clone)
    }

    fn library_path(&self) -> Vec<PathBuf> {
        self.variable("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths).collect()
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
        let gpu = hardware::in_use(subject);
        if gpu.is_none() && subject.system.is_wsl() {
            passed(self.link("gpu", |_| hardware::wsl(subject)))?;
        } else {
            self.link("gpu", |warnings| hardware::gpus(subject, warnings))?;
            let gpu = gpu?;
            passed(self.link("resizable-bar", |warnings| hardware::resizable_bar(gpu, warnings)))?;
            let taken = self.link("kernel-driver", |warnings| {
                hardware::kernel_driver(subject.system, gpu, warnings)
            });
            passed(
                taken.and_then(|()| {
                    self.link("render-node", |_| hardware::render_node(subject, gpu))
                }),
            )?;
        }
        self.link("level-zero", |warnings| driver::level_zero(subject, gpu, warnings))
    }

    fn walk(&mut self, subject: &Subject<'_>, model: Option<&Model>) -> Option<()> {
        self.hardware(subject, false)?;
        self.link("host-libraries", |_| runner::host_libraries(subject))?;
        self.link("runner", |warnings| runner::present(subject, warnings))?;
        let mut probed = None;
        self.link("loading", |_| runner::loads(subject, &mut probed))?;
        let probed = probed?;
        self.link("devices", |_| runner::devices(subject, &probed))?;
        self.link("settings", |warnings| settings::check(subject, warnings))?;
        let mut server = None;
        self.link("discovery", |_| {
            let server =
                server.insert(Server::start(subject.ollama()?, &subject.variables, &VERBOSE)?);
            Ok(Listed::describe_sycl(&Listed::all_in(server.process.lines()?))?)
        })?;
        let Some(model) = model else { return Some(()) };
        let server = server?;
        self.link("model", |_| model.check(subject, &server))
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

/// All that the host lacks for its GPU, and that installing a runner will not give it.
pub fn host_lacks(system: &System, ollama: &Ollama) -> Vec<Fault> {
    let ollama = Ollama { prefix: ollama.prefix.clone() };
    let mut subject = Subject::new(system, Ok(ollama), &Variables::new());
    if let Some(service) = &mut subject.service {
        // As the drop-in will.
        let groups = subject.gpus.iter().filter_map(|gpu| gpu.group(system));
        service.groups.extend(groups.filter(|group| *group != 0).map(|group| group.to_string()));
    }
    let mut chain = Chain::default();
    chain.hardware(&subject, true);
    let broken = chain.0.into_iter().filter(|finding| finding.status == Status::Broken);
    broken.map(|finding| Fault::new(finding.detail, finding.remedy.unwrap_or_default())).collect()
}

/// An Ollama with no service is taken to be started with `given`.
pub fn examine(
    system: &System,
    prefix: Option<&Path>,
    model: Option<&Path>,
    given: &Variables,
) -> Result<Diagnosis, Error> {
    let model = model.map(Model::open).transpose()?;
    let ollama = match prefix {
        Some(prefix) => Ok(Ollama { prefix: std::path::absolute(prefix)? }),
        None => Ollama::locate(system),
    };
    let subject = Subject::new(system, ollama, given);

    let mut chain = Chain::default();
    let healthy = chain.walk(&subject, model.as_ref()).is_some();
    Ok(Diagnosis {
        healthy,
        bundle: env!("CARGO_PKG_VERSION"),
        distribution: system.release("PRETTY_NAME"),
        kernel: system.kernel(),
        settings: settings::worth_reporting(&subject.variables),
        service: subject.service.is_some(),
        prefix: subject.ollama.ok().map(|ollama| ollama.prefix),
        gpus: subject.gpus,
        findings: chain.0,
    })
}
