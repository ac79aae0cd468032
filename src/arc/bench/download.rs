//! Has a private Ollama pull a model, into a folder that is not the user's own models.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::arc::host::{LIBRARY, Launch};
use crate::arc::server::Server;
use crate::arc::{Error, Fault, Ollama};
use crate::progress;

/// The GGUF file of the model `name`, which is pulled only if `folder` lacks it.
pub fn download(
    ollama: &Ollama,
    name: &str,
    folder: &Path,
    offline: bool,
) -> Result<PathBuf, Error> {
    let folder = std::path::absolute(folder)?.display().to_string();
    let overrides = [("OLLAMA_MODELS", folder.as_str()), (LIBRARY, "cpu")];
    // This shell's variables, for its proxy.
    let server = Server::start(ollama, &Launch::by_hand().variables, &overrides)?;
    let failed = |cause: &str| {
        Fault::new(
            format!("cannot get the model {name}: {cause}"),
            "give a GGUF file with --model; `ollama show --modelfile NAME` names one after FROM",
        )
    };
    let file = || {
        let shown = server.post("show", &json!({ "model": name }))?;
        let mut lines = shown["modelfile"].as_str().unwrap_or_default().lines();
        Ok::<_, Error>(lines.find_map(|line| line.strip_prefix("FROM ")).map(PathBuf::from))
    };
    if let Some(file) = file()? {
        return Ok(file);
    }
    if offline {
        return Err(failed("--offline forbids its download").into());
    }
    progress::say("Pulling", name);
    let bar = progress::transfer(name, None);
    let request = json!({ "model": name, "insecure": name.starts_with("http://") });
    for status in server.stream("pull", &request)? {
        let status = status?;
        if let Some(message) = status["error"].as_str() {
            return Err(failed(message).into());
        }
        if let Some((total, done)) = status["total"].as_u64().zip(status["completed"].as_u64()) {
            bar.set_length(total);
            bar.set_position(done);
        }
    }
    Ok(file()?.ok_or_else(|| failed("it holds no GGUF file"))?)
}
