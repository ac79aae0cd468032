//! Ollama from 0.30: the listed release, and those without a row.

use serde_json::Value;

use super::forge::{Forge, LLAMA_CPP, level_zero_headers, llama_cpp};
use crate::harness::{Runs, Workspace, checkout};

const WITH_NEWEST: &str = "--with=ollama=0.40.18";
const BACKEND: &str = "ggml/src/ggml-sycl";

/// With an empty store, and only the part of llama.cpp that is patched.
fn forge() -> Forge {
    let forge = Forge::new(Workspace::new());
    forge.check_out(&llama_cpp("llama-cpp-python==0.3.38", "vendor/llama.cpp"), BACKEND);
    forge
}

fn plan(forge: &Forge, release: &str) -> crate::harness::Run {
    let release = format!("--with=ollama={release}");
    forge.bundle(&["plan", &release, "--with=gemm=onednn", "--with=precision=f16"])
}

#[test]
fn it_shares_all_that_gcc_builds_with_llama_cpp_sycl() {
    let workspace = Workspace::shared();
    workspace.build(&[WITH_NEWEST]);
    workspace.bundle(["init", "llama-cpp-sycl"]).succeeds();
    let recipe = "recipes/llama-cpp-sycl/recipe.toml";
    let output = "[output.ggml]\nfiles = { 'ggml.h' = 'host-source:ggml/include/ggml.h' }\nrequires = ['ggml-base']";
    workspace.write(recipe, workspace.read(recipe) + output);
    let build = workspace.bundle(["build", "llama-cpp-sycl", "--output=ggml"]).succeeds();
    build.never_says("Building ggml-base");
}

#[test]
fn a_release_without_a_row_takes_the_llama_cpp_that_its_tag_names_and_keeps_it() {
    let forge = forge();
    let key = |release: &str| {
        forge.bundle(&["key", "--json", &format!("--with=ollama={release}")]).succeeds().json()
    };
    forge.tag("0.41.0", "b13000");
    let first = key("0.41.0");
    assert!(first["file"].as_str().unwrap().starts_with("ollama-sycl-0.41.0-runner-"));
    assert_eq!(key(" V0.41.0"), first);
    let pins = forge.workspace.shell("cat ../store/v1/pins/*");
    let head = forge.workspace.shell(&format!("git -C {LLAMA_CPP} rev-parse b13000"));
    (pins.says(r#"at = "b13000""#).says(head.last_line()).says(r#"at = "v0.41.0""#))
        .says("https://github.com/ggml-org/llama.cpp")
        .never_says("file://");

    forge.workspace.write(&format!("{LLAMA_CPP}/NEWS"), "");
    forge.tag("0.41.0", "b13000");
    forge.workspace.write(&format!("{LLAMA_CPP}/NEWS"), "more");
    forge.tag("0.42.0-rc1", "b13001");
    assert_eq!(key("0.41.0"), first);
    assert_ne!(key("0.42.0-rc1")["key"], first["key"]);
    plan(&forge, "0.41.0")
        .succeeds()
        .says("sycl-expert-rows.patch: `llama-cpp` has it already")
        .says("backend: to build")
        .never_says("warning");
    assert!(forge.downloads.requests().is_empty(), "a runner needs no tarball");
    let export = ["fetch", "--with=ollama=0.41.0", "--export", "export"];
    forge.bundle(&export).exits(2).says("lock = false");
}

#[test]
fn a_release_that_cannot_be_served_lists_those_that_can() {
    let forge = forge();
    forge.tag("0.41.0", "b13000");
    forge.workspace.write("forge/ollama/ollama/LLAMA_CPP_VERSION", "+refs/*:refs/* b1\n");
    super::commit(&forge.workspace, "forge/ollama/ollama", "v0.43.0");
    forge.workspace.shell("rm forge/ollama/ollama/LLAMA_CPP_VERSION");
    super::commit(&forge.workspace, "forge/ollama/ollama", "v0.44.0");
    for (release, cause) in [
        ("0.29.1", "is not a value"),
        ("newest", "is not a value"),
        ("latest", "0.44.0 cannot be built"),
        ("0.41.1", "has no tag or branch `v0.41.1`"),
        ("0.41.0-rc1", "has no tag or branch `v0.41.0-rc1`"),
        ("0.43.0", "LLAMA_CPP_VERSION does not hold one word"),
        ("0.44.0", "has no file LLAMA_CPP_VERSION"),
    ] {
        (forge.bundle(&["build", &format!("--with=ollama={release}")]).exits(2).says(cause))
            .says("0.40.18, 0.24.0, 0.33.3; or any other release from 0.30");
    }
}

#[test]
fn a_patch_that_does_not_fit_is_left_out_only_if_it_fixes_no_result() {
    let forge = forge();
    let (workspace, backend) = (&forge.workspace, format!("{LLAMA_CPP}/{BACKEND}"));
    workspace.shell(&format!("sed -i s/blocks_num_combine/renamed/ {backend}/fattn-common.hpp"));
    forge.tag("0.41.0", "b13000");
    (plan(&forge, "0.41.0").succeeds().says("sycl-attention-helpers.patch does not apply"))
        .says("It is left out: it only speeds the build");

    let fix = checkout("recipes/base/ggml-sycl/patches/sycl-softmax-memory.patch");
    workspace.program("git").args(["-C", LLAMA_CPP, "apply"]).arg(fix).run().succeeds();
    forge.tag("0.41.1", "b13001");
    plan(&forge, "0.41.1").succeeds().says("sycl-softmax-memory.patch: `llama-cpp` has it already");

    workspace.shell(&format!("sed -i s/nbytes_shared_low/renamed/ {backend}/softmax.cpp"));
    forge.tag("0.41.2", "b13002");
    plan(&forge, "0.41.2").exits(1).says("sycl-softmax-memory.patch does not apply");
}

#[test]
fn no_shipped_pin_is_debians_and_fetch_leaves_the_tarball_alone() {
    let forge = Forge::new(Workspace::with_own_pins());
    let lockfile: toml::Table = forge.workspace.read(checkout("lockfile.toml")).parse().unwrap();
    let mut kinds = lockfile["input"].as_array().unwrap().iter().map(|input| &input["kind"]);
    assert!(kinds.all(|kind| kind.as_str() != Some("deb")));
    let fetched = forge.bundle(&["fetch", WITH_NEWEST, "--json"]).succeeds().json();
    assert!(
        fetched["sources"]["llama-cpp"].is_string() && fetched["sources"]["ollama"] == Value::Null
    );
    assert!(forge.downloads.requests().is_empty());
}

/// One program prints every layout, value and signature, compiled against each pair of headers.
#[test]
fn our_level_zero_headers_agree_with_the_real_ones() {
    let workspace = Workspace::new();
    let ours = checkout("recipes/base/ggml-sycl/level-zero");
    let text = workspace.read(ours.join("ze_api.h")) + &workspace.read(ours.join("zes_api.h"));
    let (mut facts, mut within) = (Vec::new(), None);
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let words: Vec<&str> = line
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word| !word.is_empty())
            .collect();
        match (words.as_slice(), within) {
            (["struct", name], _) => {
                within = Some(*name);
                facts.extend([format!("sizeof({name})"), format!("alignof({name})")]);
            }
            ([], _) => within = None,
            ([.., field], Some(name)) if !line.contains("unread") => {
                facts.extend([
                    format!("offsetof({name}, {field})"),
                    format!("sizeof({name}::{field})"),
                ]);
            }
            (["ze_result_t", function, ..], _) => facts.push(format!("typeid({function}).name()")),
            _ => facts.extend(
                words
                    .iter()
                    .filter(|word| word.starts_with("ZE") && !word.contains(char::is_lowercase))
                    .map(ToString::to_string),
            ),
        }
    }
    assert_eq!(facts.iter().filter(|fact| fact.starts_with("typeid")).count(), 9);
    let prints = facts.iter().map(|fact| format!(r#"std::cout << "{fact} " << {fact} << '\n';"#));
    let head = "#include <iostream>\n#include <typeinfo>\n#include \"zes_api.h\"";
    workspace.write(
        "facts.cpp",
        format!("{head}\nint main() {{ {} }}", prints.collect::<Vec<_>>().join("\n")),
    );
    let [ours, real] = [ours, level_zero_headers()].map(|headers| {
        workspace.program("g++").arg("-I").arg(headers).arg("facts.cpp").run().succeeds();
        // The real header gives its types a second name, with an underscore.
        workspace.shell("./a.out | c++filt -t | sed -E 's/\\b_(zes?_)/\\1/g'").stdout
    });
    assert_eq!(ours, real);
}
