//! After `bundle setup`, the real current Ollama gives the CPU's values on the SYCL CPU device.

use serde_json::{Value, json};

use super::machine::Machine;
use crate::harness::ollama::{self, Ollama};
use crate::harness::{Runs, current, device, free_port};

const PREFIX: &str = "root/usr/local";
/// A pattern, a fact, and a story with near ties.
const PROMPTS: [&str; 3] =
    ["1, 2, 3, 4, 5, 6,", "The capital of France is", "The old train left the town, and"];
/// How far a likely token's log-probability may be from the CPU's. The two round differently,
/// which alone gives 0.15 to 0.33.
const BOUND: f64 = 0.5;

fn set_up() -> Machine {
    let machine = Machine::with(&[]);
    current::install(&machine.path(PREFIX));
    current::runner();
    let setup = machine.as_user(&["setup", "--yes"]).envs(device::cpu()).run().succeeds();
    let line = setup.stdout.lines().find_map(|line| line.strip_suffix(" serve &"));
    machine.write("serve.sh", format!("exec /usr/bin/env {} serve", line.unwrap()));
    machine
}

/// With the command that `setup` printed, and the owner's `own` variables.
fn serve(machine: &Machine, own: &[(&str, &str)]) -> Ollama {
    let address = format!("127.0.0.1:{}", free_port());
    let mut serve = machine.program("/bin/bash");
    serve.arg("serve.sh").env_clear().envs(device::cpu()).envs(own.iter().copied());
    serve.env("HOME", machine.path("")).env("OLLAMA_HOST", &address);
    // A busy machine takes minutes to compile the kernels.
    serve.env("OLLAMA_MODELS", ollama::models()).env("OLLAMA_LOAD_TIMEOUT", "10m");
    Ollama::run(machine, serve.envs([("OLLAMA_NO_CLOUD", "1"), ("OLLAMA_NOPRUNE", "1")]), address)
}

/// What `ask` gives on the device, where it must load the whole model, and then on the CPU.
fn on_both<T>(ollama: &Ollama, flags: &str, ask: impl Fn(Value) -> T) -> [T; 2] {
    let with_log = |layers: i32| {
        let earlier = ollama.server.log().len();
        let options =
            json!({ "num_gpu": layers, "temperature": 0, "repeat_penalty": 1, "num_predict": 8 });
        (ask(options), ollama.server.log().split_off(earlier))
    };
    let (on_device, log) = with_log(-1);
    let layers = log.split_once("offloaded ").and_then(|(_, rest)| rest.split_once(" layers"));
    let layers = layers.and_then(|(layers, _)| layers.split_once('/'));
    assert!(layers.is_some_and(|(offloaded, all)| offloaded == all), "{log}");
    assert!(log.contains("splits = 2,") || log.contains("splits = 2 / 2,"), "{log}");
    for words in ["SYCL0 model buffer", "--flash-attn on", flags] {
        assert!(log.contains(words), "no `{words}`:\n{log}");
    }
    let (on_cpu, log) = with_log(0);
    assert!(log.contains("CPU compute buffer") && !log.contains("SYCL0 compute"), "{log}");
    [on_device, on_cpu]
}

/// The greatest distance from the CPU over the prompts, which are all sent at once.
fn distance(ollama: &Ollama, model: &str, flags: &str) -> f64 {
    let [on_device, on_cpu] = on_both(ollama, flags, |mut options| {
        // The CPU device takes minutes to compile attention's kernel for a wider batch. The
        // runner's own checks have those.
        options["num_batch"] = if flags == "-np 3" { 4 } else { 2 }.into();
        let ask = |prompt| {
            let request = json!({
                "model": model, "prompt": prompt, "raw": true, "stream": false, "options": options,
                "logprobs": true, "top_logprobs": 20,
            });
            move || ollama.post("generate", &request)
        };
        std::thread::scope(|scope| {
            PROMPTS.map(|prompt| scope.spawn(ask(prompt))).map(|answer| answer.join().unwrap())
        })
    });
    assert_eq!(on_cpu[0]["response"], " 7, 8, 9");
    let each = on_device.iter().zip(&on_cpu).map(|(a, b)| between(a, b)).collect::<Vec<_>>();
    println!("{model} {flags}: {each:.3?}");
    each.into_iter().fold(0.0, f64::max)
}

/// Over the CPU's three likeliest tokens at each step, up to the one where the answers part. So
/// they can part within the bound only at a near tie.
fn between(on_device: &Value, on_cpu: &Value) -> f64 {
    let [ours, theirs] = [on_device, on_cpu].map(|answer| answer["logprobs"].as_array().unwrap());
    assert!(!ours.is_empty() && !theirs.is_empty(), "{on_device}\n{on_cpu}");
    let mut greatest = 0.0;
    for (our, their) in ours.iter().zip(theirs) {
        let [our_top, their_top] =
            [our, their].map(|step| step["top_logprobs"].as_array().unwrap());
        for likely in &their_top[..3] {
            let same = our_top.iter().find(|candidate| candidate["token"] == likely["token"]);
            let value = same.and_then(|same| same["logprob"].as_f64()).unwrap_or(f64::MIN);
            greatest = (value - likely["logprob"].as_f64().unwrap()).abs().max(greatest);
        }
        if our["token"] != their["token"] {
            break;
        }
    }
    greatest
}

#[test]
fn both_common_quantisations_agree_with_the_cpu_and_a_wrong_kernel_does_not() {
    let machine = set_up();
    let ollama = serve(&machine, &[]);
    for model in ["smollm2", "smollm2-q4"] {
        assert!(distance(&ollama, model, "-np 1") < BOUND, "{model}");
    }
    drop(ollama);

    // The kernels that quantise activations now overflow at each block's largest values.
    let path = machine.path(PREFIX).join("lib/ollama/sycl/libggml-sycl.so");
    let mut backend = fs_err::read(&path).unwrap();
    let spir_v_constant = 0x0004_002b_u32.to_le_bytes();
    let starts = memchr::memmem::find_iter(&backend, &spir_v_constant).collect::<Vec<_>>();
    for value in starts.into_iter().map(|start| start + 12..start + 16) {
        if backend[value.clone()] == 127_f32.to_le_bytes() {
            backend[value].copy_from_slice(&140_f32.to_le_bytes());
        }
    }
    fs_err::remove_file(&path).unwrap();
    fs_err::write(&path, backend).unwrap();
    assert!(distance(&serve(&machine, &[]), "smollm2-q4", "-np 1") > BOUND);
}

#[test]
#[ignore = "slow: newest-release"]
fn three_requests_at_once_agree_with_the_cpu() {
    let machine = set_up();
    let ollama = serve(&machine, &[("OLLAMA_NUM_PARALLEL", "3")]);
    assert!(distance(&ollama, "smollm2", "-np 3") < BOUND);
}

#[test]
#[ignore = "slow: newest-release"]
fn a_quantised_cache_agrees_with_the_cpu() {
    let machine = set_up();
    let ollama = serve(&machine, &[("OLLAMA_KV_CACHE_TYPE", "q8_0")]);
    assert!(distance(&ollama, "smollm2", "--cache-type-k q8_0 --cache-type-v q8_0") < BOUND);
}

#[test]
fn embeddings_stay_on_the_device_and_agree_with_the_cpu() {
    let machine = set_up();
    let ollama = serve(&machine, &[]);
    let [on_device, on_cpu] = on_both(&ollama, "--embedding", |options| {
        let request =
            json!({ "model": "minilm", "input": ["sky", "train", "bread"], "options": options });
        let vectors = ollama.post("embed", &request)["embeddings"].take();
        serde_json::from_value::<[Vec<f64>; 3]>(vectors).unwrap()
    });
    // Ollama scales each to a length of 1.
    let cosine = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    for (ours, theirs) in on_device.iter().zip(&on_cpu) {
        assert!(cosine(ours, theirs) > 0.9999, "{}", cosine(ours, theirs));
    }
    assert!(cosine(&on_device[0], &on_cpu[1]) < 0.7);
}
