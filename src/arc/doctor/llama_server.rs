//! Runs Ollama's `llama-server` as Ollama did, but at a verbosity that shows the scheduler's work.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::Subject;
use crate::arc::Error;
use crate::arc::log::{Loaded, Splits};
use crate::arc::ollama::BACKEND;
use crate::arc::server::TIME_TO_LOAD;
use crate::process::Process;

/// Those of Ollama's flags that take a value and shape the graph.
const COPIED: [&str; 9] = [
    "-c",
    "-np",
    "-b",
    "-ub",
    "--flash-attn",
    "--cache-type-k",
    "--cache-type-v",
    "--split-mode",
    "--main-gpu",
];
/// Every layer is known to fit, and a search for what fits would log graphs of its own.
const OURS: &str = "--host 127.0.0.1 --no-webui --offline --no-warmup --fit off -ngl 999 \
    --verbose --no-log-prefix --no-log-timestamps";

/// The log up to the summary of the model's graph, or as far as the server gets.
pub fn scheduler_log(
    subject: &Subject<'_>,
    model: &Path,
    loaded: &Loaded,
) -> Result<impl Iterator<Item = String> + use<>, Error> {
    let (ollama, home) = (subject.ollama()?, tempfile::tempdir()?);
    let folders = [ollama.libraries(), ollama.runner()].into_iter().chain(subject.library_path());
    let library_path = std::env::join_paths(folders).map_err(std::io::Error::other)?;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();

    let mut command = Command::new(ollama.libraries().join("llama-server"));
    command.arg("--model").arg(model).args(["--port", &port.to_string()]).args(OURS.split(' '));
    let copied = COPIED.into_iter().filter_map(|flag| Some([flag, loaded.server_flag(flag)?]));
    command.args(copied.flatten());
    command.args(loaded.server_flags.iter().find(|flag| *flag == "--embedding"));
    command.env_clear().envs(&subject.variables).env("HOME", home.path());
    command.env("LD_LIBRARY_PATH", library_path).env("GGML_SCHED_DEBUG", "2");
    command.env("GGML_BACKEND_PATH", ollama.runner().join(BACKEND));

    let (mut server, started) = (Process::start(&mut command)?, Instant::now());
    while server.wait(Duration::from_millis(500))?.is_none()
        && started.elapsed() < TIME_TO_LOAD
        && !server.lines()?.any(|line| Splits::in_line(&line).is_some())
    {}
    Ok(server.lines()?)
}
