//! The runner for Ollama 0.24.0, built by the real icpx and run by the real Ollama.

use std::collections::BTreeSet;

use crate::harness::ollama::{self, Ollama, PATCHED, Variables};
use crate::harness::{Runs, Stranger, Workspace, checkout, sha256, tools};

#[test]
fn the_runner_loads_from_a_path_with_a_space_in_a_root_with_only_its_host_libraries() {
    let workspace = Workspace::shared();
    let prefix = workspace.unpack(&ollama::runner(), "prefix");
    let ollama = tools::source("ollama-sycl", "ollama");
    let base = "lib/ollama/libggml-base.so.0";
    fs_err::copy(ollama.join(base), prefix.join(base)).unwrap();
    let probe = checkout("recipes/base/ggml-sycl/checks/load.c");
    workspace.program("gcc").arg(probe).args(["-o", "load", "-ldl"]).run().succeeds();

    let mut root = workspace.bare_root(&prefix, "/my models/ollama");
    root.arg("--ro-bind").arg(workspace.path("load")).arg("/load");
    let inside =
        ["libggml-sycl.so", "lib"].map(|name| format!("/my models/ollama/lib/ollama/sycl/{name}"));
    (root.arg("/load").args(inside).run().succeeds())
        .says("the backend and 19 libraries load with every symbol bound")
        .says("libur_adapter_level_zero.so.0 shares the bundled Level Zero loader")
        .says("libur_adapter_level_zero_v2.so.0 shares the bundled Level Zero loader");
}

#[test]
fn the_runner_holds_the_vendors_bytes_once_each_and_nothing_of_the_hosts() {
    let workspace = Workspace::shared();
    let runner = ollama::runner();
    let manifest = workspace.command(["inspect", "--json"]).arg(&runner).run().succeeds().json();
    let prefix = workspace.unpack(&runner, "prefix");
    let sources = workspace.bundle(["fetch", "--json", PATCHED]).succeeds().json();
    let (mut digests, mut unpacked) = (BTreeSet::new(), 0);
    for (path, record) in manifest["files"].as_object().unwrap() {
        assert!(path.starts_with("lib/ollama/sycl/"), "{path}");
        for of_host in ["libc.so", "libstdc++", "libgcc_s", "libggml-base"] {
            assert!(!path.contains(of_host), "{path}");
        }
        unpacked += record["size"].as_u64().unwrap_or(0);
        if path.starts_with("lib/ollama/sycl/lib/") {
            let (source, inside) = record["origin"].as_str().unwrap().split_once(':').unwrap();
            let original = format!("{}/{inside}", sources["sources"][source].as_str().unwrap());
            let digest = sha256(&prefix.join(path));
            assert_eq!(digest, sha256(original.as_ref()), "{path}");
            assert!(digests.insert(digest), "{path} is there twice");
        }
    }
    assert!(unpacked <= 410_000_000 && runner.metadata().unwrap().len() <= 90_000_000);
    for package in ["onednn", "onemkl-license", "level-zero", "tbb", "whisper-rs-sys"] {
        assert!(prefix.join("lib/ollama/sycl/licenses").join(package).is_dir(), "{package}");
    }
    crate::audit::assert_valid_sbom(&prefix.join("lib/ollama/sycl/.bundle/sbom.cdx.json"));
}

#[test]
fn the_runner_passes_its_checks_and_says_what_they_leave_out() {
    (Workspace::shared().bundle(["check", PATCHED]).succeeds())
        .says("ok      load")
        .says("ok      patches")
        .says(" 0 failed")
        .says("oneDNN's kernels")
        .says("kernels on Level Zero");
}

/// Ollama from `full`, with the SYCL folder replaced by the `runner` artifact's.
fn serve(workspace: &Workspace, variables: &Variables) -> Ollama {
    let prefix = workspace.unpack(&ollama::full(), "an ollama");
    fs_err::remove_dir_all(prefix.join("lib/ollama/sycl")).unwrap();
    workspace.unpack(&ollama::runner(), "an ollama");
    Ollama::start(workspace, &prefix.join("bin/ollama"), variables)
}

fn offloads_every_layer_and_agrees_with_the_cpu(new_engine: bool) {
    let workspace = Workspace::shared();
    let mut variables = ollama::cpu_device();
    variables.insert("OLLAMA_NEW_ENGINE", u8::from(new_engine).to_string());
    let ollama = serve(&workspace, &variables);
    let offloaded = ollama.generate(None);
    let log = ollama.server.log();
    assert!(
        log.lines().any(|line| line.contains("inference compute") && line.contains("library=SYCL")),
        "{log}"
    );
    assert!(log.contains("offloaded 31/31 layers to GPU"), "{log}");
    assert_eq!(log.contains("--ollama-engine --model"), new_engine, "{log}");

    assert!(offloaded.starts_with(" 7, 8"), "{offloaded}");
    assert_eq!(offloaded, ollama.generate(Some(0)));
    let later = ollama.server.log().split_off(log.len());
    assert!(
        later.contains("CPU")
            && !later.contains("offloaded 31/31")
            && !later.contains("SYCL0 compute"),
        "{later}"
    );
}

#[test]
fn another_oneapi_on_the_library_path_does_not_get_in() {
    let wheels = "['intel-cmplr-lib-ur==2026.0.0', 'intel-cmplr-lib-rt==2026.0.0', 'umf==1.1.0', 'tcmlib==1.5.0']";
    let foreign = tools::unpinned(&format!("wheels = {wheels}")).join("lib");
    let workspace = Workspace::shared();
    let mut variables = ollama::cpu_device();
    variables.insert(
        "LD_LIBRARY_PATH",
        format!("{}:{}", foreign.display(), variables["LD_LIBRARY_PATH"]),
    );
    let ollama = serve(&workspace, &variables);
    let answer = ollama.generate(None);
    assert!(ollama.server.log().contains("offloaded 31/31 layers"), "{}", ollama.server.log());
    assert_eq!(answer, " 7, 8, 9");

    let runners =
        format!("cat $(printf '/proc/%s/maps ' $(pgrep --parent {}))", ollama.server.child.id());
    let mapped = workspace.shell(&runners).says("sycl/lib/libur_loader.so.0");
    let shipped = workspace.shell("ls 'an ollama/lib/ollama/sycl/lib'").stdout;
    for library in shipped.lines() {
        assert!(!mapped.stdout.contains(foreign.join(library).to_str().unwrap()), "{library}");
    }
}

#[test]
#[ignore = "slow: variants"]
fn ollamas_default_engine_answers_on_sycl() {
    offloads_every_layer_and_agrees_with_the_cpu(false);
}

#[test]
fn ollamas_new_engine_answers_on_sycl() {
    offloads_every_layer_and_agrees_with_the_cpu(true);
}

#[test]
fn with_no_device_ollama_answers_on_the_cpu() {
    let workspace = Workspace::shared();
    let prefix = workspace.unpack(&ollama::full(), "an ollama");
    // A machine with a GPU must find no device either.
    let no_device = [("ONEAPI_DEVICE_SELECTOR", "level_zero:99".to_owned())].into();
    let ollama = Ollama::start(&workspace, &prefix.join("bin/ollama"), &no_device);
    assert!(ollama.generate(None).starts_with(" 7, 8"));
    let log = ollama.server.log();
    assert!(log.contains("library=cpu") && !log.contains("library=SYCL"), "{log}");
    let runners =
        workspace.shell("find 'an ollama' -iname '*cuda*' -o -iname '*mlx*' -o -iname '*vulkan*'");
    assert_eq!(runners.stdout, "");
}

#[test]
fn another_user_builds_the_same_bytes_in_another_store_folder_umask_zone_and_job_count() {
    let (workspace, stranger) = (Workspace::shared(), Stranger::new());
    let ours = ollama::runner();
    workspace.bundle(["log", "ollama-sycl", "--step", "backend-plan"]).succeeds().says("IntelLLVM");

    stranger.take_downloads(&workspace.store);
    let script = r#"umask 077; TZ=Asia/Kolkata LANG=tr_TR.UTF-8 "$BUNDLE" build --with=ollama=0.24.0 --offline --jobs 5"#;
    let theirs = stranger.shell(script).run().succeeds().says("Building backend");
    stranger.shell(r#""$BUNDLE" log --step backend-plan"#).run().succeeds().says("IntelLLVM");
    assert!(theirs.last_line().starts_with(stranger.path("").to_str().unwrap()));
    let mut hash = stranger.shell(r#"sha256sum <"$0""#);
    hash.arg(theirs.last_line()).run().succeeds().says(&sha256(&ours));
}

#[test]
fn a_second_build_does_no_work_and_a_comment_changes_nothing() {
    let workspace = Workspace::shared();
    let first = workspace.bundle(["build", "--json"]).succeeds().json();
    workspace.bundle(["init"]).succeeds();
    workspace.edit("recipes/llama-cpp.toml", "[step.backend]", "# Mine.\n[step.backend]");
    let second = workspace.bundle(["build", "--json", "--offline"]).succeeds();
    assert_eq!(second.stderr.lines().count(), 1, "{}", second.stderr);
    let second = second.says("Fresh recipes/ollama-sycl").json();
    assert_eq!(second["from"], "store");
    assert_eq!((&second["key"], &second["digest"]), (&first["key"], &first["digest"]));
}
