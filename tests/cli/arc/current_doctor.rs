//! `bundle doctor --model`, with the real current Ollama on the SYCL CPU device.

use super::doctor_hardware::breaks_at;
use super::machine::Machine;
use crate::harness::ollama::weights;
use crate::harness::{Runs, current, device};

fn doctor(model: &str, own: &[(&str, &str)]) -> (Machine, std::process::Command) {
    let machine = Machine::with(&[]);
    current::install_with_runner(&machine.path("root/usr/local"));
    let mut command = machine.on(&["doctor"]);
    command
        .arg("--model")
        .arg(weights(model))
        .envs(device::cpu())
        .env("OLLAMA_FLASH_ATTENTION", "1");
    command.envs(own.iter().copied());
    (machine, command)
}

#[test]
fn a_sound_model_is_whole_in_two_splits() {
    for (model, layers) in [("smollm2-q4", "31/31"), ("minilm", "7/7")] {
        let (_machine, mut doctor) = doctor(model, &[]);
        (doctor.run().succeeds().says("Ollama lists SYCL0"))
            .says(&format!("ok      model           2 graph splits, {layers} layers offloaded"));
    }
}

#[test]
fn layers_that_ollama_leaves_on_the_cpu_are_reported() {
    // It is to leave more memory free than the device has.
    let (_machine, mut doctor) = doctor("smollm2", &[("LLAMA_ARG_FIT_TARGET", "99999999")]);
    breaks_at(&mut doctor, "model").says("0/31 layers offloaded").says("OLLAMA_CONTEXT_LENGTH");

    (doctor.env("LLAMA_ARG_N_GPU_LAYERS", "20").run().succeeds())
        .says("warning model           20/31 layers offloaded with a context of ")
        .never_says("OLLAMA_GPU_OVERHEAD");
}

#[test]
fn the_op_that_falls_back_is_named_though_ollama_hides_the_schedulers_log() {
    // The runner has attention's kernels for three types of cache, and this is none of them.
    // oneDNN still takes a prompt's.
    let (_machine, mut doctor) = doctor("smollm2", &[("OLLAMA_KV_CACHE_TYPE", "q5_1")]);
    (breaks_at(&mut doctor, "model").says(" and 62 for a token"))
        .says("FLASH_ATTN runs on the CPU (30 nodes)")
        .says("unset OLLAMA_KV_CACHE_TYPE");
}
