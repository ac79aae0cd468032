//! `llama-cpp-sycl`.

use super::check;
use super::server::{COUNTING, ask, counts_on_the_sycl_device, in_bare_root};
use crate::harness::ollama::Variables;
use crate::harness::{Runs, Workspace, device};

#[test]
#[ignore = "slow: llama-cpp"]
fn the_moved_server_answers_on_a_cpu_variant_and_on_the_sycl_device() {
    let workspace = Workspace::shared();
    let tree = workspace.unpack(&workspace.build(&["llama-cpp-sycl"]), "tree");
    assert_eq!(workspace.shell("ls tree/bin/libggml-cpu-*.so").stdout.lines().count(), 14);
    let server = |variables| in_bare_root(&workspace, &tree, &variables, "/moved/bin/llama-server");

    let (answer, log) = ask(&workspace, &mut server(Variables::new()));
    assert_eq!(answer, COUNTING, "{log}");
    assert!(!log.contains("SYCL0"), "{log}");
    counts_on_the_sycl_device(&workspace, &mut server(device::cpu()));
}

#[test]
#[ignore = "slow: llama-cpp"]
fn the_moved_chat_and_benchmark_programs_run() {
    let workspace = Workspace::shared();
    let tree = workspace.unpack(&workspace.build(&["llama-cpp-sycl"]), "tree");
    let start = |program| in_bare_root(&workspace, &tree, &Variables::new(), program);

    start("/moved/bin/llama-cli").arg("--version").run().succeeds().says("build 12651");
    let mut bench = start("/moved/bin/llama-bench");
    bench.args(["-m", "/model.gguf", "-p", "8", "-n", "2", "-r", "1", "-t", "1", "-v"]);
    bench.run().succeeds().says("tg2").says("loaded CPU backend from /moved/bin/libggml-cpu-");
    let mut chat = start("/moved/bin/llama-cli");
    chat.args(["-m", "/model.gguf", "--single-turn", "--temp", "0", "-n", "16", "-t", "1"]);
    chat.args(["-p", "What is the capital of France?"]).run().succeeds().says("Paris");
}

#[test]
#[ignore = "slow: llama-cpp"]
fn test_backend_ops_passes_the_listed_cases() {
    let log = check(&Workspace::shared(), &["llama-cpp-sycl"]);
    assert!(log.contains("GATED_DELTA_NET") && log.contains("MUL_MAT"), "{log}");
}
