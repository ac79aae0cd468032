//! The runners for Ollama 0.24.

use serde_json::json;

use super::{check, copy_source, ships};
use crate::family::{commit, key};
use crate::harness::Workspace;
use crate::harness::ollama::{Ollama, PATCHED, client, cpu_device};

const NEWER_SYCL: [&str; 2] = [PATCHED, "--with=sycl=llama-cpp"];

#[test]
#[ignore = "slow: variants"]
fn every_gemm_and_precision_builds_and_passes() {
    let workspace = Workspace::shared();
    for gemm in ["onednn", "onemkl"] {
        for precision in ["f16", "f32"] {
            let settings = [format!("--with=gemm={gemm}"), format!("--with=precision={precision}")];
            let variant = [PATCHED, &settings[0], &settings[1]];
            check(&workspace, &variant);
            assert_eq!(ships(&workspace, &workspace.build(&variant), "libdnnl"), gemm == "onednn");
        }
    }
}

#[test]
#[ignore = "slow: variants"]
fn the_newer_backend_takes_ops_that_the_matched_one_leaves_to_the_cpu() {
    let workspace = Workspace::shared();
    let (default, newer) = (check(&workspace, &[PATCHED]), check(&workspace, &NEWER_SYCL));
    let is_refused = |log: &str, case: &str| {
        log.lines().find(|line| line.starts_with(case)).unwrap().ends_with("left to the CPU")
    };
    for case in ["MUL_MAT bf16", "GET_ROWS bf16", "CUMSUM", "SOLVE_TRI", "DIAG", "FILL"] {
        assert!(is_refused(&default, case) && !is_refused(&newer, case), "{case}");
    }
}

#[test]
#[ignore = "slow: variants"]
fn ollama_runs_bf16_weights_whole_on_the_newer_backend() {
    let workspace = Workspace::shared();
    let full = workspace.build(&[&NEWER_SYCL[..], &["--output", "full"]].concat());
    let program = workspace.unpack(&full, "full").join("bin/ollama");
    for new_engine in ["0", "1"] {
        let mut variables = cpu_device();
        variables.insert("OLLAMA_NEW_ENGINE", new_engine.to_owned());
        variables.insert("GGML_SYCL_ENABLE_DNN", "0".to_owned());
        let ollama = Ollama::start(&workspace, &program, &variables);
        let request = json!({
            "model": "smollm2-bf16", "prompt": "1, 2, 3, 4, 5, 6,", "raw": true, "stream": false,
            "options": { "temperature": 0, "num_predict": 8, "num_ctx": 512 },
        });
        let post = client().post(format!("http://{}/api/generate", ollama.address));
        let answer = post.body(request.to_string()).send().unwrap().text().unwrap();
        let log = ollama.server.log();
        assert!(answer.contains(r#""response":" 7, 8, 9""#), "{answer}\n{log}");
        assert!(log.contains("library=SYCL") && log.contains("offloaded 31/31 layers"), "{log}");
        // Only the default engine logs this.
        assert!(new_engine == "1" || log.contains("graph splits = 2\n"), "{log}");
    }
}

#[test]
#[ignore = "slow: gate"]
fn a_tree_with_ollamas_layout_builds_at_a_tag() {
    let workspace = Workspace::shared();
    copy_source(&workspace, &[PATCHED], "ggml", "ollama/ml/backend/ggml/ggml");
    workspace.shell("cd ollama/ml/backend/ggml/ggml; rm -r src/ggml-sycl include/ggml-sycl.h");
    let url = commit(&workspace, "ollama", "v0.24.0");
    let source = format!("ggml=git+{url}@v0.24.0#subdir=ml/backend/ggml/ggml&patches=none");
    check(&workspace, &[PATCHED, "--source", &source]);
    assert_ne!(key(&workspace, &[PATCHED, "--source", &source]), key(&workspace, &[PATCHED]));
}

/// A hunk is left out of the headers that the gate is compiled with. The backend is kept, since
/// without some hunks it would not compile, and the gate would never be reached.
#[test]
#[ignore = "slow: gate"]
fn without_any_one_hunk_of_the_abi_patch_the_gate_names_the_difference() {
    const RECIPE: &str = "recipes/ollama-sycl/patched.toml";
    let workspace = Workspace::shared();
    workspace.bundle(["init"]).succeeds();
    let patch = workspace.read("recipes/ollama-sycl/patches/ollama-abi.patch");
    let lacking = "[source.lacking]\ncrate = 'whisper-rs-sys@0.15.0'\nsubdir = 'whisper.cpp/ggml'\npatches = ['lacking.patch']";
    workspace.edit(RECIPE, "[source.gate]", &format!("{lacking}\n[source.gate]"));
    workspace.edit(RECIPE, r#""gate", "ggml""#, r#""gate", "lacking""#);
    workspace.shell("sed -i s,/in/ggml,/in/lacking,g recipes/ollama-sycl/steps/abi-gate.sh");

    let starts: Vec<usize> = patch.match_indices("\n@@ ").map(|(start, _)| start).collect();
    let differences = [
        "ggml_backend_dev_props.memory_total",
        "the size of ggml_backend_dev_props",
        "ggml_backend_buffer_type.iface.noalloc_buffer",
        "ggml_backend_buffer_type.no_alloc",
        "ggml_backend_buffer.no_alloc",
        "graph_compute's parameters",
        "ggml_backend.device",
        "ggml_backend_device.iface.reset",
    ];
    assert_eq!(starts.len(), differences.len());
    for (start, difference) in starts.into_iter().zip(differences) {
        let rest = &patch[start + 1..];
        let length = ["\n@@ ", "\n--- "].iter().filter_map(|next| rest.find(next)).min();
        let kept = [&patch[..=start], length.map_or("", |length| &rest[length + 1..])];
        workspace.write("recipes/ollama-sycl/lacking.patch", kept.concat());
        workspace
            .bundle(["build", PATCHED])
            .exits(1)
            .says("step `abi-gate` failed")
            .says(difference);
    }
}

#[test]
#[ignore = "slow: gate"]
fn a_missing_onednn_package_fails_the_build() {
    let workspace = Workspace::shared();
    workspace.bundle(["init"]).succeeds();
    workspace.edit(
        "recipes/ollama-sycl/patched.toml",
        r#""oneapi-runtime", "onednn","#,
        r#""oneapi-runtime","#,
    );
    workspace
        .bundle(["build", PATCHED])
        .exits(1)
        .says("step `backend-plan` failed")
        .says(r#"Add "onednn" to the step's inputs"#);
}

#[test]
#[ignore = "slow: gate"]
fn files_that_clash_in_a_unity_build_are_compiled_one_by_one() {
    let workspace = Workspace::shared();
    copy_source(&workspace, &[PATCHED], "ggml-sycl", "tree");
    workspace.shell(
        "cd tree/ggml/src/ggml-sycl; rm *.cpp; touch ggml-sycl.cpp
         echo 'static int clash;' | tee one.cpp >other.cpp",
    );
    // These files are no backend, so getting as far as the gate is success.
    let build = ["build", PATCHED, "--with=gemm=onemkl", "--source", "ggml-sycl=tree#patches=none"];
    workspace.bundle(build).exits(1).says("step `abi-gate` failed").says("ggml_backend_sycl_reg");
}
