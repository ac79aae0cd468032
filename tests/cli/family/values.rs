//! The checks by value: what they cover, and that they fail when a kernel is wrong.

use crate::harness::{Run, Runs, Workspace};
use crate::simulation::log;

const PATCHES: &str = "recipes/llama-cpp.toml";

/// The names of the default runner's patches that no release may do without.
fn required_patches(workspace: &Workspace) -> Vec<String> {
    let recipe: toml::Table = workspace.bundle(["show"]).succeeds().stdout.parse().unwrap();
    let patches = recipe["source"]["llama-cpp"]["patches"].as_array().unwrap().iter();
    let name = |patch: &toml::Value| {
        let first = patch.get("any-of").map(|forms| &forms[0]);
        let file = first.or(patch.get("file")).unwrap_or(patch).as_str().unwrap();
        file.rsplit('/').next().unwrap().trim_end_matches(".patch").to_owned()
    };
    patches.filter(|patch| patch.get("optional").is_none()).map(name).collect()
}

/// Whether a case or a model whose line starts so was compared with the CPU, and agreed.
fn agrees(log: &str, start: &str) -> bool {
    log.lines()
        .any(|line| line.starts_with(start) && line.contains("NMSE") && !line.contains("FAILED"))
}

#[test]
fn the_default_runner_agrees_with_the_cpu_under_an_owners_settings() {
    let workspace = Workspace::shared();
    let report = workspace.bundle(["check", "--json"]).succeeds();
    let [attention, models, ops, patches] =
        ["attention", "models", "ops", "patches"].map(|name| log(&report, name));
    assert!(ops.contains(" cases passed, 0 refused, 0 wrong; 0 lines broken"), "{ops}");
    assert!(patches.contains("GGML_SYCL_ENABLE_DNN: 1"), "{patches}");

    for cache in ["f16", "q8_0", "q4_0"] {
        let tiles = [32, 64, 96, 128, 256].map(|size| format!("tile: head {size}, batch 35"));
        let vectors = [64, 128, 256].map(|size| format!("vector: head {size}, batch 1"));
        for case in tiles.iter().chain(&vectors) {
            assert!(agrees(&attention, &format!("{case}, {cache}")), "{case}\n{attention}");
        }
    }
    for model in ["llama-dense", "qwen35-dense", "qwen3moe-moe"] {
        for setting in ["flash attention off", "flash attention on", "with a q8_0 cache"] {
            assert!(agrees(&models, &format!("{model:16} {setting}")), "{models}");
        }
    }
    // These two change no value. The `load` check needs the first, and the simulation shows the second.
    let others = ["sycl-device-choice", "sycl-pci-address"];
    for patch in required_patches(&workspace) {
        assert!(others.contains(&&*patch) || agrees(&patches, &patch), "{patch}\n{patches}");
    }
}

/// Checks the default runner less one patch, whose unit alone is compiled again. Of the checks by
/// value, only `patches` and `models` run, and the first only on the cases of that patch.
fn check_without(patch: &str) -> Run {
    let workspace = Workspace::shared();
    workspace.bundle(["init"]).succeeds();
    let recipe = workspace.read(PATCHES);
    let kept: Vec<&str> = recipe.lines().filter(|line| !line.contains(patch)).collect();
    workspace.write(PATCHES, kept.join("\n"));
    let stock = "recipes/ollama-sycl/stock.toml";
    workspace.edit(stock, r#""patches"]"#, &format!(r#""patches", "{patch}"]"#));
    for check in ["[check.attention]", "[check.ops]"] {
        workspace.edit(stock, check, &format!("{check}\ndevice = 'gpu'"));
    }
    let report = workspace.command(["check", "--json"]).run().exits(1);
    let patches = log(&report, "patches");
    assert!(patches.contains(patch) && !patches.contains(" 0 failed"), "{patches}");
    report
}

#[test]
#[ignore = "slow: patches"]
fn without_the_patch_of_attentions_product_its_case_and_whole_models_fail() {
    let models = log(&check_without("sycl-batched-matmul"), "models");
    assert!(models.contains("llama-dense      flash attention off FAILED"), "{models}");
}

#[test]
#[ignore = "slow: patches"]
fn without_the_patch_of_softmax_its_case_fails() {
    check_without("sycl-softmax-memory");
}

#[test]
#[ignore = "slow: patches"]
fn without_the_patch_of_the_host_pool_its_case_fails() {
    check_without("sycl-host-pool");
}
