//! `--model`: has Ollama load a GGUF as it would for anyone, and explains what stays on the CPU.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::gguf::{self, Tensor};
use super::graph::{Fallbacks, Graph};
use super::{Subject, Warnings, llama_server, runner};
use crate::arc::host::{FLASH_ATTENTION, LIBRARY};
use crate::arc::log::{Layers, Loaded, Splits};
use crate::arc::ollama::RECIPE;
use crate::arc::server::{MODEL, SEE_THE_LOG, Server};
use crate::arc::{Error, Fault};
use crate::artifact::Identity;
use crate::progress::count;
use crate::recipe::{Family, Place};

/// A model that is all on one GPU has 2, and each further GPU adds one or two. A fallback
/// recurs in every layer, and so gives dozens.
const MAX_SPLITS: usize = 10;
/// The option that gives an older Ollama a newer backend.
const NEWER_BACKEND: (&str, &str) = ("sycl", "llama-cpp");

pub struct Model {
    pub path: PathBuf,
    tensors: Vec<Tensor>,
}

impl Model {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let path = fs_err::canonicalize(path)?;
        let tensors = gguf::tensors(fs_err::File::open(&path)?).map_err(|error| {
            Fault::new(
                format!("{} is not a whole GGUF file: {error}", path.display()),
                "`ollama show --modelfile NAME` gives a model's file after FROM",
            )
        })?;
        Ok(Self { path, tensors })
    }

    pub(super) fn check(
        &self,
        subject: &Subject<'_>,
        server: Server,
        warnings: &mut Warnings,
    ) -> Result<String, Error> {
        let loaded = self.load(&server)?;
        if let Some(layers) = loaded.layers.filter(|layers| !layers.are_whole()) {
            // The layers on the CPU split the graph too, so its count says nothing more.
            let fault = explain_layers(layers, &loaded, &subject.environment());
            if layers.offloaded == 0 {
                return Err(fault.into());
            }
            warnings.push(fault);
            return Ok(String::new());
        }
        if loaded.has_weights && !loaded.devices.iter().any(|device| device.starts_with("SYCL")) {
            let other = loaded.devices.first().map_or("the CPU", String::as_str);
            let problem = format!("Ollama put the model on {other}, and not on the runner's GPU");
            let remedy = format!("set {LIBRARY}=sycl {}", subject.environment());
            return Err(Fault::new(problem, remedy).into());
        }
        let Some(splits) = loaded.splits else {
            return Err(
                Fault::new("the model loaded, but Ollama logged no graph", SEE_THE_LOG).into()
            );
        };
        let layers = loaded.layers.map(|layers| format!("{layers} layers offloaded"));
        let summary = [describe(splits)].into_iter().chain(layers).collect::<Vec<_>>().join(", ");
        if splits.most() <= MAX_SPLITS {
            return Ok(summary);
        }

        let mut graph = Graph::with_splits(splits.most(), server.process.lines()?);
        // Two copies of the model may not fit.
        drop(server);
        if graph.is_none() && !loaded.server_flags.is_empty() {
            let log = llama_server::scheduler_log(subject, &self.path, &loaded)?;
            graph = Graph::with_splits(splits.most(), log);
        }
        let fallbacks = graph.map(|graph| graph.fallbacks(&self.tensors)).unwrap_or_default();
        let mut fault = explain_splits(&summary, &fallbacks, &loaded, &subject.environment());
        let installed = runner::artifact(subject).and_then(Result::ok);
        if let Some(setting) = installed.and_then(|runner| newer_backend(&runner.manifest.identity))
        {
            let command = subject.command(&["setup", "--with", &setting]);
            let _ = write!(fault.remedy, "\n{command} brings BF16 and recurrent ops");
        }
        Err(fault.into())
    }

    /// With no options, so that Ollama picks the context and the layers.
    fn load(&self, server: &Server) -> Result<Loaded, Error> {
        server.add_model(MODEL, &self.path)?;
        let request = json!({ "model": MODEL });
        let mut answer = server.post("generate", &request)?;
        if answer["error"].as_str().is_some_and(|text| text.contains("does not support generate")) {
            answer = server.post("embed", &request)?;
        }
        if let Some(message) = answer["error"].as_str() {
            let remedy = "it must fit in memory, and be of a kind that this Ollama knows";
            return Err(
                Fault::new(format!("Ollama cannot load the model: {message}"), remedy).into()
            );
        }
        Ok(Loaded::in_log(server.process.lines()?))
    }
}

fn describe(splits: Splits) -> String {
    let for_prompt = count(splits.prompt, "graph split");
    if splits.prompt == splits.token {
        for_prompt
    } else {
        format!("{for_prompt} for a prompt and {} for a token", splits.token)
    }
}

fn explain_layers(layers: Layers, loaded: &Loaded, environment: &str) -> Fault {
    let context = loaded.server_flag("-c").map(|tokens| format!(" with a context of {tokens}"));
    Fault::new(
        format!(
            "{layers} layers offloaded{}: Ollama finds too little free memory on the GPU, and the \
             CPU runs the rest",
            context.unwrap_or_default()
        ),
        format!(
            "stop the models that `ollama ps` lists, use a smaller model, or lower \
             OLLAMA_CONTEXT_LENGTH or OLLAMA_NUM_PARALLEL {environment}"
        ),
    )
}

fn explain_splits(
    summary: &str,
    fallbacks: &Fallbacks,
    loaded: &Loaded,
    environment: &str,
) -> Fault {
    let mut lines = vec![format!("{summary}; a model that stays on the GPU has 2 splits")];
    for ((kind, op), nodes) in &fallbacks.weights {
        lines.push(format!("{op} with {kind} weights runs on the CPU ({})", count(*nodes, "node")));
    }
    for (op, nodes) in &fallbacks.ops {
        lines.push(format!("{op} runs on the CPU ({})", count(*nodes, "node")));
    }
    let remedy = if !fallbacks.weights.is_empty() {
        // The Ollama that runs llama-server does not quantise.
        let create = ", or run `ollama create NAME --quantize q8_0`";
        let create = if loaded.server_flags.is_empty() { create } else { "" };
        format!("use the model as Q8_0, Q4_K_M or F16: pull that tag{create}")
    } else if fallbacks.ops.keys().any(|op| op.starts_with("FLASH_ATTN")) {
        match loaded.server_flag("--cache-type-k") {
            None | Some("f16") => format!(
                "the runner has no flash attention for this model: set {FLASH_ATTENTION}=0 {environment}"
            ),
            Some(_) => format!("unset OLLAMA_KV_CACHE_TYPE {environment}"),
        }
    } else if loaded.server_flag("--flash-attn") == Some("off") {
        format!("set {FLASH_ATTENTION}=1 {environment}")
    } else {
        "use a plain transformer such as Llama or Qwen3, or a newer Ollama".to_owned()
    };
    Fault::new(lines.join("\n"), remedy)
}

/// The `--with` for a backend with more ops, if this runner's Ollama has one to go to.
fn newer_backend(runner: &Identity) -> Option<String> {
    let (option, value) = NEWER_BACKEND;
    let settings = [format!("{option}={value}"), format!("ollama={}", runner.version.as_ref()?)];
    let is_offered = Family::open(Place::shipped(RECIPE)).ok()?.select(&settings, &[]).is_ok();
    let [setting, _] = settings;
    (is_offered && runner.options.get(option)? != value).then_some(setting)
}

#[cfg(test)]
mod tests {
    use super::{Identity, newer_backend};

    #[test]
    fn a_newer_backend_is_offered_only_where_there_is_one() {
        let offered = |release: &str, backend: &str| {
            let version = Some(release.to_owned());
            let options = [("sycl".to_owned(), backend.to_owned())].into();
            newer_backend(&Identity { version, options, ..Identity::default() })
        };
        assert_eq!(offered("0.24.0", "matched").unwrap(), "sycl=llama-cpp");
        assert_eq!(offered("0.24.0", "llama-cpp"), None);
        assert_eq!(offered("0.40.18", "matched"), None);
    }
}
