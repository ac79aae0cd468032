//! Runs one model through the user's Ollama on each backend, and measures it.

mod download;
mod fastest;
mod timing;

use std::path::Path;

pub use download::download;
pub use fastest::Fastest;
use serde::Serialize;
use serde_json::{Value, json};
pub use timing::{Spread, Workload};

use super::host::{
    FLASH_ATTENTION, Gpu, LIBRARY, Launch, Runner, SELECTOR, System, VULKAN, Variables,
};
use super::log::{Listed, Loaded};
use super::server::{MODEL, SEE_THE_LOG, Server};
use super::{Error, Fault, Ollama};
use crate::artifact::Artifact;
use crate::progress::Task;

/// The first words of an answer that must be the CPU's.
const COMPARED_TOKENS: usize = 8;
/// The largest that Ollama ever picks. It reads long prompts faster, and takes more memory.
const LARGE_BATCH: u32 = 2048;
/// Ollama's default context is never smaller.
const LEAST_CONTEXT: u32 = 4096;
/// Admits an integrated GPU to Vulkan. Ollama takes every SYCL device for a card.
const INTEGRATED_VULKAN: &str = "OLLAMA_IGPU_ENABLE";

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
    /// With the batch that Ollama picks.
    pub results: Vec<Outcome>,
    /// Those that ran on a device, again with a larger batch.
    pub large_batch: Vec<Outcome>,
    pub fastest: Option<Fastest>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub backend: Backend,
    /// `None` leaves it to Ollama.
    pub batch: Option<u32>,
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
    /// For a prompt.
    pub graph_splits: Option<usize>,
    pub token_graph_splits: Option<usize>,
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
    /// What Ollama needs to use Vulkan on this machine.
    vulkan: Vec<(&'static str, &'static str)>,
}

impl Bench {
    pub fn new(system: &System, ollama: Ollama) -> Result<Self, Error> {
        let release = ollama.version()?;
        let runner = Artifact::open(&ollama.runner()).map_err(|_| ollama.lacks_runner())?;
        ollama.check_fit(&runner)?;
        let launch = Launch::of(system, Some(&ollama.program()));
        let variables = launch.with_settings(system, Runner::of(&runner.manifest))?;
        let mut vulkan = vec![(LIBRARY, "vulkan"), (VULKAN, "1")];
        let gpus = Gpu::all(system);
        if !gpus.is_empty() && !gpus.iter().any(|gpu| gpu.discrete) {
            vulkan.push((INTEGRATED_VULKAN, "1"));
        }
        Ok(Self { ollama, release, variables, vulkan })
    }

    pub fn compare(&self, model: &Path, workload: Workload) -> Comparison {
        let has_vulkan = self.ollama.libraries().join("vulkan").is_dir();
        let backends = [Backend::Sycl, Backend::Vulkan, Backend::Cpu].into_iter();
        let run = |backend, batch| {
            let result = self.ollama.as_owner(|| self.measure(backend, batch, model, workload));
            let error = result.as_ref().err().map(ToString::to_string);
            Outcome { backend, batch, measured: result.ok(), agrees: None, error }
        };
        let backends = backends.filter(|backend| *backend != Backend::Vulkan || has_vulkan);
        let mut results = backends.map(|backend| run(backend, None)).collect::<Vec<_>>();
        let on_devices =
            results.iter().filter(|one| one.backend != Backend::Cpu && one.measured.is_some());
        let mut large_batch =
            on_devices.map(|one| run(one.backend, Some(LARGE_BATCH))).collect::<Vec<_>>();
        if let Some((Outcome { measured: Some(cpu), .. }, others)) = results.split_last_mut() {
            for other in others.iter_mut().chain(&mut large_batch) {
                other.agrees =
                    other.measured.as_ref().map(|one| one.first_tokens == cpu.first_tokens);
            }
        }
        let fastest = Fastest::of(&results, &large_batch, workload, &self.vulkan);
        let sycl_on_cpu = self.variables.get(SELECTOR).is_some_and(|one| one.contains(":cpu"));
        Comparison {
            ollama: self.release.clone(),
            workload,
            sycl_on_cpu,
            results,
            large_batch,
            fastest,
        }
    }

    /// No more options than the run needs, so that Ollama loads the model as it would for anyone.
    fn loading(&self, backend: Backend, batch: Option<u32>, workload: Workload) -> Value {
        let own = self.variables.get("OLLAMA_CONTEXT_LENGTH");
        let context = own.and_then(|tokens| tokens.trim().parse().ok()).unwrap_or(LEAST_CONTEXT);
        let options = [
            ("num_ctx", Some(workload.context()).filter(|needed| *needed > context)),
            ("num_batch", batch),
            ("num_gpu", (backend == Backend::Cpu).then_some(0)),
        ];
        options.into_iter().filter_map(|(name, value)| Some((name, json!(value?)))).collect()
    }

    fn measure(
        &self,
        backend: Backend,
        batch: Option<u32>,
        model: &Path,
        workload: Workload,
    ) -> Result<Measured, Error> {
        let task = Task::start("Measuring", label(backend, batch));
        let mut variables = self.variables.clone();
        if backend != Backend::Sycl {
            // Ollama decides that for the backends that it knows.
            variables.remove(FLASH_ATTENTION);
        }
        let folder = backend.name().to_ascii_lowercase();
        let mut overrides = vec![
            (LIBRARY, folder.as_str()),
            // Ollama's own engine tells its graph splits only at this level.
            ("OLLAMA_DEBUG", "1"),
            ("OLLAMA_KEEP_ALIVE", "-1"),
        ];
        overrides.extend(self.vulkan.iter().filter(|_| backend == Backend::Vulkan));
        let server = Server::start(&self.ollama, &variables, &overrides)?;
        server.add_model(MODEL, model)?;
        let listed = Listed::all_in(server.process.lines()?);
        if backend != Backend::Cpu && !listed.iter().any(|one| one.name.starts_with(backend.name()))
        {
            return Err(Fault::new(format!("Ollama finds no {} device", backend.name()), "").into());
        }

        let loading = self.loading(backend, batch, workload);
        task.status("the first answer");
        let cold = workload.answer(&server, 0, &loading)?;
        let loaded = Loaded::in_log(server.process.lines()?);
        let devices = prove(backend, &loaded, &listed)?;
        let mut runs = Vec::new();
        for run in 1..=workload.runs {
            task.status(&format!("run {run} of {}", workload.runs));
            runs.push(workload.answer(&server, run, &loading)?);
        }
        task.finish();
        Ok(Measured {
            devices,
            layers: loaded.layers.map(|layers| layers.to_string()),
            graph_splits: loaded.splits.map(|splits| splits.prompt),
            token_graph_splits: loaded.splits.map(|splits| splits.token),
            prompt_tokens: cold.prompt_tokens,
            prompt_per_second: Spread::of(runs.iter().map(|run| run.prompt_per_second)),
            generated_per_second: Spread::of(runs.iter().map(|run| run.generated_per_second)),
            cold_first_token_seconds: cold.first_token_seconds,
            warm_first_token_seconds: Spread::of(runs.iter().map(|run| run.first_token_seconds)),
            first_tokens: cold.tokens.into_iter().take(COMPARED_TOKENS).collect(),
        })
    }
}

/// `SYCL`, or `SYCL, batch 2048`.
pub fn label(backend: Backend, batch: Option<u32>) -> String {
    let batch = batch.map(|batch| format!(", batch {batch}"));
    format!("{}{}", backend.name(), batch.unwrap_or_default())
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
