//! Has a private Ollama run made-up models, so that the driver compiles and keeps their kernels.

use std::time::Duration;

use serde_json::json;

use super::model::{self, MODELS};
use crate::arc::host::{LIBRARY, Variables};
use crate::arc::log::Loaded;
use crate::arc::server::{CACHE_FOLDERS, MODEL, SEE_THE_LOG, Server};
use crate::arc::{Error, Fault, Ollama};
use crate::progress;

/// Lengths in tokens. Each takes some kernels of its own.
const PROMPTS: [usize; 13] = [1, 2, 3, 4, 5, 8, 12, 20, 50, 100, 512, 1024, LARGEST_BATCH];
const LARGEST_BATCH: usize = 2048;
/// A step compiles some 20 kernels at most, so the GPU has hung by then.
const TIME_FOR_A_STEP: Duration = Duration::from_secs(90);

/// `variables` lead to the driver's cache, by `HOME` if by no other.
pub fn compile(ollama: &Ollama, variables: &Variables) -> Result<(), Error> {
    let kept = CACHE_FOLDERS.into_iter().chain(["HOME"]);
    let kept = kept.filter_map(|name| Some((name, variables.get(name)?.as_str())));
    let only_ours = [(LIBRARY, "sycl"), ("OLLAMA_MAX_LOADED_MODELS", "1")];
    let overrides = kept.chain(only_ours).collect::<Vec<_>>();
    let bar = progress::steps("compiling the GPU's kernels", MODELS.len() * PROMPTS.len());
    let mut server = Server::start(ollama, variables, &overrides)?;
    server.time_limit = TIME_FOR_A_STEP;

    let folder = tempfile::tempdir()?;
    for (number, model) in MODELS.iter().enumerate() {
        let (name, file) = (format!("{MODEL}-{number}"), folder.path().join(number.to_string()));
        model.write(&file)?;
        server.add_model(&name, &file)?;
        // Ollama skips as much of a prompt as starts like the last one.
        for (letter, tokens) in ('a'..).zip(PROMPTS) {
            let options = json!({
                "num_batch": LARGEST_BATCH, "num_ctx": 2 * LARGEST_BATCH, "num_predict": 2, "temperature": 0,
            });
            let prompt = model::prompt(letter, tokens);
            let request =
                json!({ "model": name, "prompt": prompt, "raw": true, "options": options });
            if let Some(message) = server.post("generate", &request)?["error"].as_str() {
                return Err(
                    Fault::new(format!("Ollama gave no answer: {message}"), SEE_THE_LOG).into()
                );
            }
            let Loaded { devices, layers, .. } = Loaded::in_log(server.process.lines()?);
            if devices.is_empty() || layers.is_some_and(|layers| !layers.are_whole()) {
                let remedy =
                    "stop the models that `ollama ps` lists; `bundle doctor` checks the GPU";
                return Err(Fault::new("Ollama put a small model on the CPU", remedy).into());
            }
            bar.inc(1);
        }
    }
    Ok(())
}
