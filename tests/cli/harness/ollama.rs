//! The real Ollama, its test model, and the SYCL CPU device.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

pub use super::device::cpu_for_patched as cpu_device;
use super::{Background, Runs, Workspace, free_port, tools};

pub type Variables = BTreeMap<&'static str, String>;

/// Chooses the release that has its own ggml. Its runner is the one that is quick to compile.
pub const PATCHED: &str = "--with=ollama=0.24.0";

/// The `full` output for Ollama 0.24.0.
pub fn full() -> PathBuf {
    Workspace::shared().build(&[PATCHED, "--output", "full"])
}

/// The `runner` output for Ollama 0.24.0.
pub fn runner() -> PathBuf {
    Workspace::shared().build(&[PATCHED])
}

/// An `OLLAMA_MODELS` folder that holds `smollm2` as `Q8_0`, `smollm2-q4` as `Q4_K_M`,
/// `smollm2-bf16` as published, and `minilm`. Ollama 0.24 makes them, since today's cannot.
pub fn models() -> PathBuf {
    tools::once("test-models", |folder| {
        let workspace = Workspace::shared();
        let program = workspace.unpack(&full(), "full").join("bin/ollama");
        let variables = [("OLLAMA_MODELS", folder.display().to_string())].into();
        let server = Ollama::start(&workspace, &program, &variables);
        tools::download(tools::SMOLLM2, &workspace.path("smollm2"));
        tools::download(tools::MINILM, &workspace.path("minilm"));
        // `create` uploads no subfolder, so the setting of `1_Pooling` moves up.
        workspace.edit("minilm/modules.json", "1_Pooling", ".");
        workspace.edit("minilm/config.json", "{", r#"{"pooling_mode_mean_tokens": true,"#);
        for (source, arguments) in [
            ("smollm2", &["smollm2", "--quantize", "q8_0"][..]),
            ("smollm2", &["smollm2-q4", "--quantize", "q4_K_M"]),
            ("smollm2", &["smollm2-bf16"]),
            ("minilm", &["minilm"]),
        ] {
            workspace.write("Modelfile", format!("FROM ./{source}\n"));
            let mut create = workspace.program(&program);
            create.env("OLLAMA_HOST", &server.address).env("HOME", workspace.path(""));
            create.arg("create").args(arguments).run().succeeds();
        }
    })
}

/// The GGUF file of one of the test models.
pub fn weights(model: &str) -> PathBuf {
    let folder = models();
    let mut files = walkdir::WalkDir::new(folder.join("manifests")).into_iter().flatten();
    let manifest = files.find(|file| file.path().ends_with(format!("{model}/latest"))).unwrap();
    let manifest: Value = serde_json::from_slice(&fs_err::read(manifest.path()).unwrap()).unwrap();
    let mut layers = manifest["layers"].as_array().unwrap().iter();
    let layer = layers.find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model");
    folder.join("blobs").join(layer.unwrap()["digest"].as_str().unwrap().replace(':', "-"))
}

/// `ollama serve` on loopback.
pub struct Ollama {
    pub server: Background,
    pub address: String,
}

impl Ollama {
    /// With the test models, unless `variables` name another `OLLAMA_MODELS`.
    pub fn start(workspace: &Workspace, program: &Path, variables: &Variables) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = workspace.program(program);
        command
            .arg("serve")
            .env_clear()
            .env("HOME", workspace.path(""))
            .env("OLLAMA_HOST", &address);
        command.env("OLLAMA_NO_CLOUD", "1").env("OLLAMA_NOPRUNE", "1");
        if !variables.contains_key("OLLAMA_MODELS") {
            command.env("OLLAMA_MODELS", models());
        }
        Self::run(workspace, command.envs(variables), address)
    }

    /// `command` serves Ollama at `address`, and passes SIGTERM on to it.
    pub fn run(workspace: &Workspace, command: &mut Command, address: String) -> Self {
        let mut server = Background::start(command, &workspace.path(format!("{address}.log")));
        let version = format!("http://{address}/api/version");
        server.wait_for("answer from Ollama", || client().get(&version).send().is_ok());
        Self { server, address }
    }

    /// Eight greedy tokens. `layers` is `num_gpu`, by default all that fit.
    pub fn generate(&self, layers: Option<u32>) -> String {
        let mut options = json!({ "temperature": 0, "seed": 1, "num_predict": 8, "num_ctx": 512 });
        if let Some(layers) = layers {
            options["num_gpu"] = layers.into();
        }
        let request = json!({
            "model": "smollm2", "prompt": "1, 2, 3, 4, 5, 6,", "raw": true, "stream": false,
            "options": options,
        });
        self.post("generate", &request)["response"].as_str().unwrap().to_owned()
    }

    /// The answer of `/api/ENDPOINT`, which must be one document and no error.
    pub fn post(&self, endpoint: &str, request: &Value) -> Value {
        let post = client().post(format!("http://{}/api/{endpoint}", self.address));
        let text = post.body(request.to_string()).send().unwrap().text().unwrap();
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert!(answer["error"].is_null(), "{text}\n{}", self.server.log());
        answer
    }
}

impl Drop for Ollama {
    /// Ollama stops its runners on SIGTERM, and a kill would leave them.
    fn drop(&mut self) {
        let child = &mut self.server.child;
        let _ = Command::new("kill").arg(child.id().to_string()).status();
        let _ = child.wait();
    }
}

#[expect(deprecated, reason = "the provider that the program uses")]
pub fn client() -> reqwest::blocking::Client {
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::blocking::Client::builder().no_proxy();
    builder.timeout(Duration::from_mins(10)).build().unwrap()
}
