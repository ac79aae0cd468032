//! `bundle doctor`, from the runner to a model: the real ones, on the SYCL CPU device.

use std::process::Command;

use super::doctor_hardware::breaks_at;
use super::machine::{A770, Machine};
use crate::harness::ollama::{self, cpu_device, weights};
use crate::harness::{Runs, tools};

const PREFIX: &str = "root/usr/local";
const RUNNER: &str = "root/usr/local/lib/ollama/sycl";

fn with_ollama() -> Machine {
    let machine = Machine::with(&[A770]).with_driver();
    machine.unpack(&ollama::full(), PREFIX);
    machine
}

fn doctor(machine: &Machine) -> Command {
    let mut command = machine.on(&["doctor"]);
    command.envs(cpu_device());
    command
}

#[test]
fn the_q8_0_model_passes_and_the_bf16_one_is_flagged() {
    let machine = with_ollama();
    (doctor(&machine).arg("--model").arg(weights("smollm2")).run().succeeds())
        .says("intact and built for this Ollama 0.24.0")
        .says("with every symbol bound")
        .says("Ollama lists SYCL0")
        .says("ok      model           2 graph splits");
    (breaks_at(doctor(&machine).arg("--model").arg(weights("smollm2-bf16")), "model"))
        .says("MUL_MAT with BF16 weights runs on the CPU")
        .says("--quantize q8_0");
}

#[test]
fn a_file_that_is_no_whole_model_is_refused_before_the_walk() {
    let machine = Machine::with(&[]);
    machine.write("text.gguf", "not a model");
    let head = machine.program("head").args(["-c", "100000"]).arg(weights("smollm2")).output();
    machine.write("cut.gguf", head.unwrap().stdout);
    for file in ["text.gguf", "cut.gguf"] {
        machine.on(&["doctor", "--model", file]).run().exits(1).says("is not a whole GGUF file");
    }
}

#[test]
fn a_missing_umf_or_hwloc_is_named_whoever_built_the_runner() {
    let machine = with_ollama();
    for library in ["libumf.so.1", "libhwloc.so.15"] {
        machine.shell(&format!("mv {RUNNER}/lib/{library} ."));
        breaks_at(&mut doctor(&machine), "runner")
            .says(&format!("missing lib/ollama/sycl/lib/{library}"));
        machine.shell(&format!("mv {RUNNER}/.bundle ."));
        breaks_at(&mut doctor(&machine), "loading").says(&format!("{library}: cannot open"));
        machine.shell(&format!("mv .bundle {RUNNER}; mv {library} {RUNNER}/lib"));
    }
}

#[test]
fn a_foreign_copy_that_gets_into_the_runner_is_broken_and_the_same_bytes_are_not() {
    let machine = with_ollama();
    let old = tools::source("tests/tools/deploy", "old-loader").join("usr/lib/x86_64-linux-gnu");
    (breaks_at(doctor(&machine).env("LD_PRELOAD", old.join("libze_loader.so.1")), "loading"))
        .says("another release's libraries get into the runner")
        .says(&format!("{}/libze_loader.so.1", old.display()))
        .says("take them out of LD_LIBRARY_PATH and LD_PRELOAD");

    // An adapter that the runner lacks, and so cannot load first.
    machine.shell(&format!("mkdir oneapi; cp {RUNNER}/lib/{{libumf.so.1,libhwloc.so.15}} oneapi"));
    let path = format!("{}:{}", machine.path("oneapi").display(), cpu_device()["LD_LIBRARY_PATH"]);
    let mut with_copies = doctor(&machine);
    with_copies
        .env("LD_LIBRARY_PATH", path)
        .env("ONEAPI_DEVICE_SELECTOR", "*:cpu")
        .run()
        .succeeds();
    machine.shell("gcc -shared -xc -o oneapi/libur_adapter_native_cpu.so.0 /dev/null");
    breaks_at(&mut with_copies, "loading")
        .says("oneapi/libur_adapter_native_cpu.so.0")
        .never_says("libumf");
}

#[test]
fn settings_that_hide_the_device_or_crash_the_runner_are_named() {
    let machine = with_ollama();
    (breaks_at(doctor(&machine).env("ONEAPI_DEVICE_SELECTOR", "level_zero:99"), "devices"))
        .says("the runner sees no device");
    let harmful = [("SYCL_CACHE_PERSISTENT", "1"), ("OLLAMA_FLASH_ATTENTION", "true")];
    (breaks_at(doctor(&machine).envs(harmful), "settings"))
        .says("SYCL_CACHE_PERSISTENT=1 can crash")
        .says("OLLAMA_FLASH_ATTENTION=true has no effect")
        .says("GGML_SYCL_DISABLE_DNN=1 turns off oneDNN")
        .says("without CAP_PERFMON, i915 reports all GPU memory as free")
        .never_says("SYSMAN")
        .never_says("OLLAMA_GPU_OVERHEAD");
}

#[test]
fn an_ollama_that_skips_the_runner_breaks_the_last_link() {
    let machine = with_ollama();
    machine.shell(&format!("mv {PREFIX} full"));
    machine.unpack(&ollama::runner(), PREFIX);
    machine.shell(&format!("cp full/lib/ollama/libggml-base.so.0 {PREFIX}/lib/ollama"));
    let elsewhere = machine.path("full/bin/ollama");
    let script =
        format!("#!/bin/sh\nOLLAMA_LLM_LIBRARY=cpu exec '{}' \"$@\"\n", elsewhere.display());
    machine.write_program(&format!("{PREFIX}/bin/ollama"), script);
    breaks_at(&mut doctor(&machine), "discovery")
        .says("does not use the SYCL device; it lists: cpu");
}

#[test]
fn a_host_that_lacks_a_library_or_an_ollama_of_another_release_is_named() {
    let machine = with_ollama();
    let newer = "#!/bin/sh\necho 'Warning: client version is 0.33.3'\n";
    machine.write_program(&format!("{PREFIX}/bin/ollama"), newer);
    machine.shell(&format!("rm -r {RUNNER}"));
    breaks_at(&mut doctor(&machine), "runner").says("there is no runner");
    machine.unpack(&ollama::runner(), PREFIX);
    breaks_at(&mut doctor(&machine), "runner").says("bundle build --with ollama=0.33.3");

    machine.shell("rm root/usr/lib/x86_64-linux-gnu/libz.so.1 root/etc/ld.so.conf.d/*");
    // With no GPU, asking for the CPU device skips the links that need the driver.
    machine.shell("rm -r root/sys");
    breaks_at(&mut doctor(&machine), "host-libraries").says("needs libz.so.1").says("skipped");
}
