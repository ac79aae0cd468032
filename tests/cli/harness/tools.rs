//! Programs and data that tests fetch on first use.

use std::path::PathBuf;
use std::process::Command;

use super::{Runs, Workspace, checkout, exclusive, kept};

const PYTHON_PACKAGES: [&str; 3] =
    ["huggingface_hub", "cyclonedx-python-lib[json-validation]", "numpy"];
/// A name on Hugging Face, a commit, and files. All are under Apache-2.0.
type Model = (&'static str, &'static str, &'static str);
pub const SMOLLM2: Model = (
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "config.json generation_config.json merges.txt model.safetensors special_tokens_map.json \
     tokenizer.json tokenizer_config.json vocab.json",
);
pub const MINILM: Model = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "config.json model.safetensors modules.json special_tokens_map.json tokenizer.json \
     tokenizer_config.json vocab.txt",
);

pub const WHISPER_TINY: Model =
    ("openai/whisper-tiny", "169d4a4341b33bc18d8881c4b69c2e104e1cc0af", "model.safetensors");

/// The tree of one source of a recipe, given by its name or its path in the checkout. Of
/// `ollama-sycl` it is 0.24.0's, the one release whose Ollama is a pinned package.
pub fn source(recipe: &str, name: &str) -> PathBuf {
    let workspace = Workspace::shared();
    let mut fetch = workspace.command(["fetch", "--json", recipe]);
    fetch.args((recipe == "ollama-sycl").then_some(super::ollama::PATCHED));
    let fetched = fetch.current_dir(checkout("")).run().succeeds().json();
    fetched["sources"][name].as_str().unwrap().into()
}

/// The tree of a source, given by its keys, that no lockfile here pins. It is pinned on first use.
pub fn unpinned(source: &str) -> PathBuf {
    let workspace = Workspace::shared();
    workspace.copying_recipe(&format!("{source}\nlock = false"));
    let fetched = workspace.bundle(["fetch", "--json", "."]).succeeds().json();
    fetched["sources"]["input"].as_str().unwrap().into()
}

/// A kept folder, which `make` fills unless an earlier run finished doing so.
pub fn once(name: &str, make: impl FnOnce(&std::path::Path)) -> PathBuf {
    let _lock = exclusive(name);
    let (folder, done) = (kept(name), kept(&format!("{name}.done")));
    if !done.exists() {
        let _ = fs_err::remove_dir_all(&folder);
        make(&folder);
        fs_err::write(done, "").unwrap();
    }
    folder
}

/// A program of a Python environment that has the packages above.
pub fn python(program: &str) -> Command {
    let environment = once(&format!("python-{}", PYTHON_PACKAGES.len()), |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).run().succeeds();
        Command::new(folder.join("bin/pip")).arg("install").args(PYTHON_PACKAGES).run().succeeds();
    });
    Command::new(environment.join("bin").join(program))
}

/// Downloads a test model's safetensors.
pub fn download((name, commit, files): Model, folder: &std::path::Path) {
    let mut hub = python("hf");
    hub.args(["download", name]).args(files.split(' ')).args(["--revision", commit]);
    hub.arg("--local-dir").arg(folder).run().succeeds();
}
