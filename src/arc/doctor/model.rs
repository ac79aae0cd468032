//! `--model`: loads a GGUF through the runner, and explains a graph that keeps leaving the GPU.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::gguf::{self, Tensor};
use super::graph::{Fallbacks, Graph};
use super::{Subject, runner};
use crate::arc::ollama::RECIPE;
use crate::arc::server::{MODEL, Server};
use crate::arc::{Error, Fault};
use crate::artifact::Identity;
use crate::progress::count;
use crate::recipe::{Family, Place};

/// A model that is all on one GPU has 2, and each further GPU adds one or two. A fallback
/// recurs in every layer, and so gives dozens.
const MAX_SPLITS: usize = 10;
/// The option that gives an older Ollama a newer backend.
const NEWER_BACKEND: (&str, &str) = ("sycl", "llama-cpp");
const ALL_LAYERS: u32 = 999;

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

    pub(super) fn check(&self, subject: &Subject<'_>, server: &Server) -> Result<String, Error> {
        server.add_model(&self.path)?;
        let request =
            json!({ "model": MODEL, "options": { "num_gpu": ALL_LAYERS, "num_ctx": 512 } });
        let mut answer = server.post("generate", &request)?;
        if answer["error"].as_str().is_some_and(|text| text.contains("does not support generate")) {
            answer = server.post("embed", &request)?;
        }
        if let Some(message) = answer["error"].as_str() {
            let remedy = "it must fit in the GPU's memory, and be of a kind that this Ollama knows";
            return Err(
                Fault::new(format!("Ollama cannot load the model: {message}"), remedy).into()
            );
        }
        let graph = Graph::last_in(server.process.lines()?);
        match graph.splits {
            0 => {
                let remedy = "look for `graph splits` in the log of `OLLAMA_DEBUG=1 ollama serve`";
                Err(Fault::new("the model loaded, but Ollama logged no graph", remedy).into())
            }
            splits @ ..=MAX_SPLITS => Ok(count(splits, "graph split")),
            splits => {
                let installed = runner::artifact(subject).and_then(Result::ok);
                let setting = installed.and_then(|runner| newer_backend(&runner.manifest.identity));
                let command =
                    setting.map(|setting| subject.command(&["setup", "--with", &setting]));
                Err(explain(splits, &graph.fallbacks(&self.tensors), command).into())
            }
        }
    }
}

/// The `--with` for a backend with more ops, if this runner's Ollama has one to go to.
fn newer_backend(runner: &Identity) -> Option<String> {
    let (option, value) = NEWER_BACKEND;
    let settings = [format!("{option}={value}"), format!("ollama={}", runner.version.as_ref()?)];
    let is_offered = Family::open(Place::shipped(RECIPE)).ok()?.select(&settings, &[]).is_ok();
    let [setting, _] = settings;
    (is_offered && runner.options.get(option)? != value).then_some(setting)
}

fn explain(splits: usize, fallbacks: &Fallbacks, newer_backend: Option<String>) -> Fault {
    let mut lines =
        vec![format!("{splits} graph splits, where a model that stays on the GPU has 2")];
    for ((kind, op), nodes) in &fallbacks.weights {
        lines.push(format!("{op} with {kind} weights runs on the CPU ({})", count(*nodes, "node")));
    }
    for (op, nodes) in &fallbacks.ops {
        lines.push(format!("{op} runs on the CPU ({})", count(*nodes, "node")));
    }
    let mut remedy = if fallbacks.weights.is_empty() {
        "use a plain transformer such as Llama or Qwen3, or a newer Ollama".to_owned()
    } else {
        "use the model as Q8_0, Q4_K_M or F16: pull that tag, or run `ollama create NAME --quantize q8_0`".to_owned()
    };
    remedy
        .extend(newer_backend.map(|command| format!("\n{command} brings BF16 and recurrent ops")));
    Fault::new(lines.join("\n"), remedy)
}

#[cfg(test)]
mod tests {
    use super::{Family, Identity, Place, RECIPE, newer_backend};

    #[test]
    fn a_newer_backend_is_offered_only_where_there_is_one() {
        let family = Family::open(Place::shipped(RECIPE)).unwrap();
        let releases = &family.options.0[&"ollama".parse::<crate::recipe::Name>().unwrap()].values;
        let offered = |release: usize, backend: &str| {
            let version = Some(releases[release].to_string());
            let options = [("sycl".to_owned(), backend.to_owned())].into();
            newer_backend(&Identity { version, options, ..Identity::default() })
        };
        assert_eq!(offered(0, "matched").unwrap(), "sycl=llama-cpp");
        assert_eq!(offered(0, "llama-cpp"), None);
        assert_eq!(offered(releases.len() - 1, "matched"), None);
    }
}
