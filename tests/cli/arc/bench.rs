//! `bundle bench`, with the real current Ollama on the SYCL CPU device.

use std::process::Command;

use serde_json::json;

use super::machine::Machine;
use crate::harness::ollama::weights;
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, current, device, sha256};

fn with_runner() -> Machine {
    let machine = Machine::with(&[]);
    current::install_with_runner(&machine.path("root/usr/local"));
    machine
}

fn bench(machine: &Machine) -> Command {
    let mut command = machine.on(&["bench", "--runs", "2", "--prompt", "64", "--generate", "8"]);
    command.args(["--store", "store"]);
    command
}

#[test]
fn sycl_and_the_cpu_are_measured_on_their_own_devices_and_the_users_server_is_left_alone() {
    let machine = with_runner();
    let theirs = Server::start(|_, _| Answer::Status("200 OK".into()));
    let mut command = bench(&machine);
    command.arg("--model").arg(weights("smollm2")).arg("--json").envs(device::cpu());
    command.env("OLLAMA_HOST", &theirs.address).env("OLLAMA_MODELS", machine.path("models"));
    let report = command.run().succeeds().json();
    assert!(theirs.requests().is_empty() && !machine.path("models").exists());

    let [sycl, vulkan, cpu] = report["results"].as_array().unwrap().as_slice() else {
        panic!("{report}")
    };
    assert!(sycl["devices"][0].as_str().unwrap().starts_with("SYCL0: "), "{report}");
    assert_eq!([&sycl["layers"], &sycl["graph_splits"]], [&json!("31/31"), &json!(2)]);
    assert_eq!([&sycl["agrees"], &report["sycl_on_cpu"]], [true, true]);
    let [large] = report["large_batch"].as_array().unwrap().as_slice() else { panic!("{report}") };
    assert_eq!([&large["batch"], &large["token_graph_splits"]], [2048, 2]);
    assert_eq!(large["agrees"], true);
    // No batch is faster for so short a prompt.
    assert!(report["fastest"]["batch"].is_null() && report["fastest"]["steps"][0].is_string());
    assert_eq!(vulkan["error"], "Ollama finds no Vulkan device");
    assert_eq!(cpu["devices"], json!(["CPU"]));
    assert!(cpu["first_tokens"].as_str().unwrap().starts_with(" old train"), "{report}");
    for figure in ["prompt_per_second", "generated_per_second", "warm_first_token_seconds"] {
        assert_eq!(sycl[figure]["samples"].as_array().unwrap().len(), 2);
    }
}

#[test]
#[ignore = "slow: owner"]
fn a_pulled_model_is_kept_and_a_backend_with_no_device_gets_no_figure() {
    let machine = with_runner();
    let file = weights("smollm2");
    let config = machine.write("config", json!({ "model_format": "gguf" }).to_string());
    let blob = |file: &std::path::Path, kind: &str| {
        let (digest, size) = (format!("sha256:{}", sha256(file)), file.metadata().unwrap().len());
        json!({ "mediaType": kind, "digest": digest, "size": size })
    };
    let manifest = json!({
        "schemaVersion": 2,
        "config": blob(&config, "application/vnd.docker.container.image.v1+json"),
        "layers": [blob(&file, "application/vnd.ollama.image.model")],
    });
    // A stand-in for Ollama's library, which sends a blob's reader to another host.
    let http = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let port = http.server_addr().to_ip().unwrap().port();
    std::thread::spawn(move || {
        for request in http.incoming_requests() {
            let name = request.url().rsplit('/').next().unwrap().to_owned();
            let body = match &name {
                name if name == "small" => manifest.to_string().into_bytes(),
                name if manifest["config"]["digest"] == **name => fs_err::read(&config).unwrap(),
                _ => fs_err::read(&file).unwrap(),
            };
            let header = |text: String| text.parse::<tiny_http::Header>().unwrap();
            let range = request.headers().iter().find(|one| one.field.equiv("range"));
            let from = range.map_or(0, |range| {
                range.value.as_str()[6..].split('-').next().unwrap().parse().unwrap()
            });
            let response = tiny_http::Response::from_data(&body[from..])
                .with_chunked_threshold(usize::MAX)
                .with_header(header(format!("Location: http://localhost:{port}/{name}")));
            let _ = request.respond(response);
        }
    });
    let name = format!("http://127.0.0.1:{port}/library/model:small");
    bench(&machine).args(["--pull", &name, "--offline"]).run().exits(1).says("--model");

    (bench(&machine).args(["--pull", &name]).run().exits(1).says("Pulling"))
        .says("SYCL               not measured: Ollama finds no SYCL device")
        .says("Vulkan             not measured: Ollama finds no Vulkan device")
        .says("CPU                ██████████████████████████████")
        .says("Fastest on this machine: CPU, at ")
        .says("To use it, put `PARAMETER num_gpu 0`");
    bench(&machine)
        .args(["--pull", &name, "--offline"])
        .run()
        .says("CPU                █")
        .never_says("Pulling");
}

#[test]
fn bad_input_is_refused_before_any_run() {
    let machine = with_runner();
    machine.write("text.gguf", "not a model");
    bench(&machine).args(["--model", "text.gguf"]).run().exits(1).says("not a whole GGUF");
    machine.on(&["bench", "--runs", "1"]).run().exits(2);
    machine.shell("rm -r root/usr/local/lib/ollama/sycl");
    bench(&machine).run().exits(1).says("`bundle setup` installs one");
}
