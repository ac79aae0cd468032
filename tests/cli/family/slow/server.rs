//! `llama-server` in a root that has only the host list.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::ollama::{Variables, client, weights};
use crate::harness::{Background, Workspace, free_port, tools};

/// What a processor with any of ggml's backends makes of the prompt.
pub const COUNTING: &str = " 7, 8, 9";
const GLIBC: [&str; 6] = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
];
const OTHER_HOST_LIBRARIES: [&str; 3] = ["libgcc_s.so.1", "libstdc++.so.6", "libz.so.1"];

/// Runs `program` with `tree` at /moved, SmolLM2 at /model.gguf, and glibc 2.28.
pub fn in_bare_root(
    workspace: &Workspace,
    tree: &Path,
    variables: &Variables,
    program: &str,
) -> Command {
    let baseline = tools::source("ollama-sycl", "baseline");
    let mut command = workspace.program("bwrap");
    command.env_clear().args(["--unshare-all", "--share-net", "--die-with-parent"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    let glibc = GLIBC.map(|name| ("x86_64-conda-linux-gnu/sysroot/lib64", name));
    for (folder, name) in glibc.into_iter().chain(OTHER_HOST_LIBRARIES.map(|name| ("lib", name))) {
        command
            .arg("--ro-bind")
            .arg(baseline.join(folder).join(name))
            .arg(format!("/lib64/{name}"));
    }
    command.arg("--ro-bind").arg(tree).arg("/moved");
    command.arg("--ro-bind").arg(weights("smollm2")).arg("/model.gguf");
    if let Some(driver) = variables.get("OCL_ICD_FILENAMES") {
        command.arg("--ro-bind").args([Path::new(driver).parent().unwrap(); 2]);
    }
    for (name, value) in variables {
        command.args(["--setenv", name, value]);
    }
    command.args(["--setenv", "HOME", "/tmp", program]);
    command
}

/// Starts a server with the arguments that Ollama gives it. Returns its greedy answer and its log.
pub fn ask(workspace: &Workspace, server: &mut Command) -> (String, String) {
    let port = free_port().to_string();
    server.args(["--model", "/model.gguf", "--port", &port, "--host", "127.0.0.1"]);
    server.args(["--no-webui", "--offline", "-c", "512", "-np", "1", "--log-verbosity", "4"]);
    server.args(["--no-log-prefix", "--no-log-timestamps"]);
    let mut server = Background::start(server, &workspace.path(format!("server-{port}.log")));
    let url = |path: &str| format!("http://127.0.0.1:{port}/{path}");
    server.wait_for("healthy llama-server", || {
        client().get(url("health")).send().is_ok_and(|answer| answer.status().is_success())
    });
    let request = json!({ "prompt": "1, 2, 3, 4, 5, 6,", "temperature": 0, "n_predict": 8 });
    let answer = client().post(url("completion")).body(request.to_string()).send();
    let text = answer.unwrap_or_else(|error| panic!("{error}\n{}", server.log())).text().unwrap();
    let answer: Value = serde_json::from_str(&text).unwrap();
    let content = answer["content"].as_str().unwrap_or_else(|| panic!("{text}\n{}", server.log()));
    (content.to_owned(), server.log())
}

#[track_caller]
pub fn counts_on_the_sycl_device(workspace: &Workspace, server: &mut Command) {
    let (answer, log) = ask(workspace, server.args(["--flash-attn", "on"]));
    assert_eq!(answer, COUNTING, "{log}");
    assert!(
        log.contains("offloaded 31/31 layers") && log.contains("SYCL0 compute buffer"),
        "{log}"
    );
}
