//! Runs one model through the user's Ollama on each backend, and measures it.

mod download;
mod timing;

use std::path::Path;

pub use download::download;
use serde::Serialize;
pub use timing::{Spread, Workload};

use super::host::{
    Choice, Devices, FLASH_ATTENTION, Gpu, Launch, Runner, SELECTOR, Settings, System, VULKAN,
    Variables,
};
use super::log::{Listed, Loaded};
use super::server::{SEE_THE_LOG, Server};
use super::{Error, Fault, Ollama};
use crate::artifact::Artifact;
use crate::progress::Task;

/// The first words of an answer that must be the CPU's.
const COMPARED_TOKENS: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    Sycl,
    Vulkan,
    Cpu,
}

impl Backend {
    /// As ggml starts its devices' names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sycl => "SYCL",
            Self::Vulkan => "Vulkan",
            Self::Cpu => "CPU",
        }
    }
}

#[derive(Serialize)]
pub struct Comparison {
    pub ollama: String,
    pub workload: Workload,
    /// SYCL ran on the processor, so its figures are no GPU's.
    pub sycl_on_cpu: bool,
    pub results: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub backend: Backend,
    #[serde(flatten)]
    pub measured: Option<Measured>,
    /// Whether its first tokens are the CPU's.
    pub agrees: Option<bool>,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Measured {
    /// Those that Ollama's log says held the weights.
    pub devices: Vec<String>,
    pub layers: Option<String>,
    pub graph_splits: Option<usize>,
    pub prompt_tokens: u64,
    pub prompt_per_second: Spread,
    pub generated_per_second: Spread,
    /// With the model unloaded and no kernel compiled.
    pub cold_first_token_seconds: f64,
    pub warm_first_token_seconds: Spread,
    pub first_tokens: String,
}

pub struct Bench {
    pub ollama: Ollama,
    release: String,
    /// The user's own, and ours for those that they have not set.
    variables: Variables,
}

impl Bench {
    pub fn new(system: &System, ollama: Ollama) -> Result<Self, Error> {
        let release = ollama.version()?;
        let runner = Artifact::open(&ollama.runner()).map_err(|_| {
            let problem = format!("there is no runner in {}", ollama.runner().display());
            Fault::new(problem, "`bundle setup` installs one")
        })?;
        ollama.check_fit(&runner)?;
        let mut variables = Launch::of(system, Some(&ollama.program())).variables;
        let choice = Choice::among(&variables, &Gpu::all(system))?.unwrap_or_default();
        let devices = Devices::expected(system, &choice)?;
        variables.extend(Settings::new(Runner::of(&runner.manifest), &devices).under(&variables));
        Ok(Self { ollama, release, variables })
    }

    pub fn compare(&self, model: &Path, workload: Workload) -> Comparison {
        let has_vulkan = self.ollama.libraries().join("vulkan").is_dir();
        let backends = [Backend::Sycl, Backend::Vulkan, Backend::Cpu].into_iter();
        let run = |backend| {
            let result = self.measure(backend, model, workload);
            let error = result.as_ref().err().map(ToString::to_string);
            Outcome { backend, measured: result.ok(), agrees: None, error }
        };
        let mut results: Vec<Outcome> =
            backends.filter(|backend| *backend != Backend::Vulkan || has_vulkan).map(run).collect();
        if let Some((Outcome { measured: Some(cpu), .. }, others)) = results.split_last_mut() {
            for other in others {
                other.agrees =
                    other.measured.as_ref().map(|one| one.first_tokens == cpu.first_tokens);
            }
        }
        let sycl_on_cpu = self.variables.get(SELECTOR).is_some_and(|one| one.contains(":cpu"));
        Comparison { ollama: self.release.clone(), workload, sycl_on_cpu, results }
    }

    fn measure(
        &self,
        backend: Backend,
        model: &Path,
        workload: Workload,
    ) -> Result<Measured, Error> {
        let task = Task::start("Measuring", backend.name());
        let mut variables = self.variables.clone();
        if backend != Backend::Sycl {
            // Ollama decides that for the backends that it knows.
            variables.remove(FLASH_ATTENTION);
        }
        let folder = backend.name().to_ascii_lowercase();
        let overrides = [
            ("OLLAMA_LLM_LIBRARY", folder.as_str()),
            (VULKAN, if backend == Backend::Vulkan { "1" } else { "0" }),
            // Ollama's own engine tells its graph splits only at this level.
            ("OLLAMA_DEBUG", "1"),
            ("OLLAMA_NUM_PARALLEL", "1"),
            ("OLLAMA_KEEP_ALIVE", "-1"),
        ];
        let server = Server::start(&self.ollama, &variables, &overrides)?;
        server.add_model(model)?;
        let listed = Listed::all_in(server.process.lines()?);
        if backend != Backend::Cpu && !listed.iter().any(|one| one.name.starts_with(backend.name()))
        {
            return Err(Fault::new(format!("Ollama finds no {} device", backend.name()), "").into());
        }

        let on_cpu = backend == Backend::Cpu;
        task.status("the first answer");
        let cold = workload.answer(&server, 0, on_cpu)?;
        let loaded = Loaded::in_log(server.process.lines()?);
        let devices = prove(backend, &loaded, &listed)?;
        let mut runs = Vec::new();
        for run in 1..=workload.runs {
            task.status(&format!("run {run} of {}", workload.runs));
            runs.push(workload.answer(&server, run, on_cpu)?);
        }
        task.finish();
        Ok(Measured {
            devices,
            layers: loaded.layers,
            graph_splits: loaded.splits,
            prompt_tokens: cold.prompt_tokens,
            prompt_per_second: Spread::of(runs.iter().map(|run| run.prompt_per_second)),
            generated_per_second: Spread::of(runs.iter().map(|run| run.generated_per_second)),
            cold_first_token_seconds: cold.first_token_seconds,
            warm_first_token_seconds: Spread::of(runs.iter().map(|run| run.first_token_seconds)),
            first_tokens: cold.tokens.into_iter().take(COMPARED_TOKENS).collect(),
        })
    }
}

/// Names the devices that hold the model. Ollama falls back to the CPU without a word, and that
/// must not pass for a GPU's speed.
fn prove(backend: Backend, loaded: &Loaded, listed: &[Listed]) -> Result<Vec<String>, Fault> {
    let Loaded { devices, has_weights, .. } = loaded;
    let refused = |problem: String| Err(Fault::new(problem, SEE_THE_LOG));
    if !has_weights {
        return refused("Ollama's log does not say where the model went".to_owned());
    }
    if let Some(other) = devices.iter().find(|device| !device.starts_with(backend.name())) {
        return refused(format!("Ollama put the model on {other}"));
    }
    let describe = |device: &String| match listed.iter().find(|one| one.name == *device) {
        Some(one) => format!("{device}: {}", one.description),
        None => device.clone(),
    };
    match backend {
        Backend::Cpu => Ok(vec![backend.name().to_owned()]),
        _ if devices.is_empty() => refused("Ollama put the model on the CPU".to_owned()),
        _ => Ok(devices.iter().map(describe).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::{Backend, Loaded, prove};

    #[test]
    fn a_run_counts_only_on_the_device_that_it_is_named_after() {
        let on = |backend, buffer: &str| {
            let line = format!("load_tensors: {buffer} model buffer size = 1 MiB");
            prove(backend, &Loaded::in_log(line.lines()), &[]).map_err(|fault| fault.problem)
        };
        assert_eq!(on(Backend::Vulkan, "Vulkan0").unwrap(), ["Vulkan0"]);
        assert!(on(Backend::Sycl, "CPU_Mapped").unwrap_err().ends_with("on the CPU"));
        assert!(on(Backend::Sycl, "Vulkan0").unwrap_err().ends_with("on Vulkan0"));
        assert!(on(Backend::Cpu, "SYCL0").unwrap_err().ends_with("on SYCL0"));
        assert!(prove(Backend::Cpu, &Loaded::default(), &[]).is_err());
    }
}
