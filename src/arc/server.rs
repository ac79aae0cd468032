//! A private `ollama serve` on loopback, which leaves the user's server and models alone.

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::host::Variables;
use super::{Error, Fault, Ollama};
use crate::http;
use crate::process::Process;
use crate::store::Digest;

pub const TIME_TO_START: Duration = Duration::from_mins(3);
/// A first load compiles the kernels.
pub const TIME_TO_LOAD: Duration = Duration::from_mins(15);
pub const SEE_THE_LOG: &str = "`OLLAMA_DEBUG=2 ollama serve` shows the whole log";
/// A name for [`Server::add_model`].
pub const MODEL: &str = "localhost/bundle/model";
/// Each would lead the driver to the service's compiled kernels.
pub const CACHE_FOLDERS: [&str; 2] = ["XDG_CACHE_HOME", "NEO_CACHE_DIR"];

pub struct Server {
    pub process: Process,
    /// For one request.
    pub time_limit: Duration,
    address: String,
    client: Client,
    models: PathBuf,
    _home: TempDir,
}

impl Server {
    /// With an empty home. `overrides` have the last word.
    pub fn start(
        ollama: &Ollama,
        variables: &Variables,
        overrides: &[(&str, &str)],
    ) -> Result<Self, Error> {
        let home = tempfile::tempdir()?;
        let models = home.path().join("models");
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
        let mut command = Command::new(ollama.program());
        let inherited =
            variables.iter().filter(|(name, _)| !CACHE_FOLDERS.contains(&name.as_str()));
        command.arg("serve").env_clear().envs(inherited).env("OLLAMA_HOST", &address);
        command.env("HOME", home.path()).env("OLLAMA_MODELS", &models);
        command.env("OLLAMA_NO_CLOUD", "1").envs(overrides.iter().copied());
        let client = http::loopback_client(TIME_TO_LOAD)?;
        let mut process = Process::start(&mut command)?;

        // Ollama answers only once it has looked for GPUs.
        let (version, started) = (format!("http://{address}/api/version"), Instant::now());
        while client.get(&version).timeout(Duration::from_secs(2)).send().is_err() {
            if process.wait(Duration::from_millis(50))?.is_some()
                || started.elapsed() > TIME_TO_START
            {
                let problem = format!("Ollama does not start:\n{}", process.tail()?);
                return Err(Fault::new(problem, SEE_THE_LOG).into());
            }
        }
        Ok(Self { process, time_limit: TIME_TO_LOAD, address, client, models, _home: home })
    }

    /// Links a GGUF file into the server's models. `ollama create` would hash and copy
    /// gigabytes; a load takes a blob's name on trust.
    pub fn add_model(&self, name: &str, file: &Path) -> io::Result<()> {
        let config = json!({ "model_format": "gguf" }).to_string();
        let (config_digest, model_digest) = (Digest::of(&config), Digest::of(name));
        let blobs = self.models.join("blobs");
        let manifests = self.models.join("manifests").join(name);
        let blob = |digest: Digest| blobs.join(format!("sha256-{}", digest.hex()));
        fs_err::create_dir_all(&blobs)?;
        fs_err::create_dir_all(&manifests)?;
        fs_err::write(blob(config_digest), &config)?;
        fs_err::os::unix::fs::symlink(file, blob(model_digest))?;
        let manifest = json!({
            "schemaVersion": 2,
            "config": { "digest": config_digest, "size": config.len() },
            "layers": [{
                "mediaType": "application/vnd.ollama.image.model",
                "digest": model_digest,
                "size": fs_err::metadata(file)?.len(),
            }],
        });
        fs_err::write(manifests.join("latest"), manifest.to_string())
    }

    /// Each JSON document of the answer, as it arrives.
    pub fn stream(
        &self,
        endpoint: &str,
        request: &Value,
    ) -> io::Result<impl Iterator<Item = io::Result<Value>> + use<>> {
        let post = self.client.post(format!("http://{}/api/{endpoint}", self.address));
        let post = post.timeout(self.time_limit);
        let answer: Response = post.body(request.to_string()).send().map_err(io::Error::other)?;
        let documents = serde_json::Deserializer::from_reader(io::BufReader::new(answer));
        Ok(documents.into_iter().map(|document| Ok(document?)))
    }

    /// The answer's last document, whose `error` is Ollama's message if it refuses.
    pub fn post(&self, endpoint: &str, request: &Value) -> io::Result<Value> {
        self.stream(endpoint, request)?.try_fold(Value::Null, |_, document| document)
    }
}
