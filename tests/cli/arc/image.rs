//! `bundle image`, judged by the real container tools.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::ollama::{Ollama, PATCHED, cpu_device, models};
use crate::harness::{Background, Runs, Workspace, driver, free_port};

/// With Debian testing's driver, since the pinned one is on a host that tests do not reach.
pub fn make(workspace: &Workspace, arguments: &[&str]) -> Value {
    let mut image = workspace.command(["image", "--json"]);
    image.args(arguments).arg("--driver").args(driver::testing()).run().succeeds().json()
}

/// Unpacks `image.tar` to `container/`.
pub fn unpack(workspace: &Workspace) {
    workspace.shell(
        "skopeo --insecure-policy copy --preserve-digests oci-archive:image.tar oci:layout:latest
        unshare --map-root-user umoci unpack --rootless --image layout:latest container; cp container/config.json original.json",
    );
}

/// bubblewrap in the unpacked image, with its variables. Add options, then the program.
pub fn enter(workspace: &Workspace) -> Command {
    let config = workspace.shell("skopeo inspect --raw --config oci:layout:latest").json();
    let mut inside = workspace.program("bwrap");
    inside.args(["--bind", "container/rootfs", "/", "--proc", "/proc", "--dev", "/dev"]);
    inside.args(["--die-with-parent", "--clearenv"]);
    for variable in config["config"]["Env"].as_array().unwrap() {
        inside.arg("--setenv").args(variable.as_str().unwrap().splitn(2, '='));
    }
    inside
}

pub fn layers(image: &Value, field: &str) -> Vec<Value> {
    image["layers"].as_array().unwrap().iter().map(|layer| layer[field].clone()).collect()
}

/// `full` with a stand-in of a few bytes for each part, so that its image takes no time.
pub fn small_artifact(workspace: &Workspace, backend: &str) -> String {
    workspace.write_program("files/bin/ollama", "#!/bin/sh\n");
    workspace.write("files/lib/ollama/sycl/lib/runtime", "runtime");
    workspace.write("files/lib/ollama/sycl/backend", backend);
    workspace.write(
        "recipe.toml",
        "schema = 1\nname = 'small'\nversion = '1'\nsource.files.path = 'files'\n\
         output.small = { home = 'lib/ollama/sycl', files = { bin = 'files:bin', lib = 'files:lib' } }",
    );
    workspace.build(&["."]).display().to_string()
}

pub fn registry(workspace: &Workspace) -> (Background, String) {
    let port = free_port();
    let address = format!("127.0.0.1:{port}");
    let config = json!({
        "version": "0.1",
        "storage": { "filesystem": { "rootdirectory": workspace.path("registry") } },
        "http": { "addr": address },
    });
    let mut serve = workspace.program("docker-registry");
    serve.arg("serve").arg(workspace.write("registry.yml", config.to_string()));
    (Background::listening(&mut serve, &workspace.path("registry.log"), port), address)
}

/// Runs `container/` as its `config.json` says.
pub fn crun(workspace: &Workspace) -> Command {
    // crun 1.8 cannot start on a host with both kinds of cgroup, and the container needs none.
    let script = r"mount -t tmpfs none /sys/fs/cgroup
        exec crun --root state --cgroup-manager disabled run --no-new-keyring --bundle container $$";
    let mut crun = workspace.program("unshare");
    crun.args(["--map-root-user", "--mount", "sh", "-ec", script]);
    crun
}

/// Runs the image's own command under crun, on the host's loopback, with the test models.
pub fn serve(workspace: &Workspace, variables: &[String], mounted: &[PathBuf]) -> Ollama {
    let mut config: Value = serde_json::from_str(&workspace.read("original.json")).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    config["process"]["terminal"] = false.into();
    let environment = config["process"]["env"].as_array_mut().unwrap();
    let ours = [format!("OLLAMA_HOST={address}"), format!("OLLAMA_MODELS={}", models().display())];
    let ours = [&ours[..], &["OLLAMA_NO_CLOUD=1".into(), "OLLAMA_NOPRUNE=1".into()], variables];
    environment.extend(ours.concat().into_iter().map(Value::from));
    for folder in mounted.iter().chain([&models()]) {
        let mount = json!({ "destination": folder, "source": folder, "type": "bind", "options": ["rbind", "ro"] });
        config["mounts"].as_array_mut().unwrap().push(mount);
    }
    workspace.write("container/config.json", config.to_string());
    Ollama::run(workspace, &mut crun(workspace), address)
}

#[test]
fn ollama_answers_in_the_image_and_level_zero_opens_debian_12s_driver() {
    let workspace = Workspace::shared();
    let mut image = workspace.command(["image", PATCHED, "--json", "-o", "image.tar", "--driver"]);
    let made = image.args(driver::debian_12()).run().succeeds();
    let made = made.says("driver is too old for: Arc B-series (Battlemage)").json();
    assert_eq!(layers(&made, "name"), ["base", "driver", "runtime", "ollama", "backend"]);
    assert!(layers(&made, "size")[4].as_u64().unwrap() < 5_000_000);
    unpack(&workspace);
    let unwanted = "-iname '*cuda*' ! -name 'libicudata*' -o -iname '*mlx*' -o -iname '*vulkan*' -o -path '*/bin/*cc' -o -path '*/bin/clang*'";
    assert_eq!(workspace.shell(&format!("cd container/rootfs; find . {unwanted}")).stdout, "");
    let certificates = workspace.read("container/rootfs/etc/ssl/certs/ca-certificates.crt");
    assert!(certificates.matches("BEGIN CERTIFICATE").count() > 100);

    let traced = serve(&workspace, &["OLLAMA_DEBUG=2".into(), "LD_DEBUG=files".into()], &[]);
    let log = traced.server.log();
    let opened = |line: &str| {
        line.contains(
            "libze_intel_gpu.so.1 [0];  dynamically loaded by /opt/ollama/lib/ollama/sycl/",
        ) && line.contains("/libze_loader.so.1")
    };
    assert!(log.lines().any(opened), "{log}");
    let started =
        |line: &str| line.contains("calling init: /") && line.ends_with("/libze_intel_gpu.so.1");
    assert!(log.lines().any(started), "{log}");
    drop(traced);

    let device = cpu_device();
    let variables: Vec<String> =
        device.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let ollama = serve(&workspace, &variables, &[device["LD_LIBRARY_PATH"].clone().into()]);
    assert!(ollama.generate(None).starts_with(" 7, 8"));
    let log = ollama.server.log();
    assert!(log.contains("library=SYCL") && log.contains("offloaded 31/31 layers"), "{log}");

    let config = workspace.shell("skopeo inspect --raw --config oci:layout:latest").json();
    assert_eq!(config["config"]["Healthcheck"]["Test"], json!(["CMD", "ollama", "ps"]));
    let mut health = enter(&workspace);
    health.args(["--setenv", "OLLAMA_HOST", &ollama.address, "ollama", "ps"]);
    health.run().succeeds().says("smollm2");
}

#[test]
fn a_push_and_a_pull_keep_the_digest() {
    let workspace = Workspace::shared();
    let (_registry, address) = registry(&workspace);
    let name = format!("{address}/arc/ollama:1");
    let made = make(&workspace, &[PATCHED, "--push", &name]);
    let pull = format!(
        "skopeo --insecure-policy copy --src-tls-verify=false docker://{name} oci:pulled:1"
    );
    workspace.shell(&pull);
    let index: Value = serde_json::from_str(&workspace.read("pulled/index.json")).unwrap();
    assert_eq!(index["manifests"][0]["digest"], made["digest"]);
    let push = |name: &str| {
        workspace
            .command(["image", PATCHED, "--push", name, "--driver"])
            .args(driver::testing())
            .run()
    };
    push(&name).succeeds().never_says("Pushing");
    push(&format!("127.0.0.1:{}/arc:1", free_port())).exits(1).says("cannot push");
}

#[test]
#[ignore = "slow: owner"]
fn podman_loads_it_and_dockers_format_reads_it() {
    // Root's podman needs the power that a workspace takes from the thread that makes it.
    let workspace = std::thread::spawn(Workspace::shared).join().unwrap();
    make(&workspace, &[&small_artifact(&workspace, ""), "-o", "image.tar"]);
    let podman = r#"run=$(mktemp -d); trap 'rm -rf $run' EXIT
        podman --root "$PWD/podman" --runroot $run --tmpdir $run/tmp --storage-driver vfs --events-backend none load -i image.tar"#;
    workspace.shell(podman).says("localhost/ollama-sycl:latest");
    let config = workspace
        .shell("skopeo inspect --config docker-archive:image.tar:localhost/ollama-sycl:latest")
        .json();
    assert_eq!(config["config"]["Entrypoint"], json!(["/opt/ollama/bin/ollama"]));
}

/// The base's digest is golden: it holds no time, and changes only with the base's pins or the format.
#[test]
fn the_layers_are_the_same_on_any_day_and_a_new_backend_changes_one() {
    let workspace = Workspace::shared();
    let first = make(&workspace, &[&small_artifact(&workspace, "old"), "-o", "first.tar"]);
    let second = make(&workspace, &[&small_artifact(&workspace, "new"), "-o", "second.tar"]);
    let (old, new) = (layers(&first, "digest"), layers(&second, "digest"));
    assert!(old[..4] == new[..4] && old[4] != new[4]);
    assert_eq!(old[0], "sha256:53fad6eb90474a4393e4cf686fb2309af7da7dbb9d270a7cc1e25adf5e6769bf");
    let config = workspace.shell("skopeo inspect --raw --config oci-archive:first.tar").json();
    assert_eq!(config["created"], "1980-01-01T00:00:00Z");
}

#[test]
fn a_base_is_a_layout_an_archive_or_a_digest_in_a_registry() {
    let workspace = Workspace::shared();
    let (_registry, address) = registry(&workspace);
    let (artifact, name) = (small_artifact(&workspace, ""), format!("{address}/base"));
    let base = make(&workspace, &[&artifact, "-o", "base.tar", "--push", &format!("{name}:1")]);
    workspace.shell("mkdir layout; tar -xf base.tar -C layout");
    let by_digest = format!("{name}@{}", base["digest"].as_str().unwrap());
    let images = ["layout", "base.tar", &by_digest].map(|base| {
        workspace
            .bundle(["image", "--json", &artifact, "-o", "image.tar", "--base", base])
            .succeeds()
            .json()
    });
    assert!(images.iter().all(|image| image["digest"] == images[0]["digest"]));
    assert_eq!(layers(&images[0], "digest")[..5], layers(&base, "digest"));
    assert!(!layers(&images[0], "name").contains(&"driver".into()));
    workspace.shell("skopeo --insecure-policy copy oci-archive:image.tar dir:checked");

    let on = |base: &str| workspace.bundle(["image", PATCHED, "-o", "image.tar", "--base", base]);
    on(&format!("{name}:1")).exits(2).says("NAME@sha256:HASH");
    on("recipe.toml").exits(1).says("cannot use the base image");
    workspace.shell("umoci init --layout empty; umoci new --image empty:1");
    on("empty").exits(1).says("which the base image lacks");
}

#[test]
fn it_takes_the_flags_of_build_and_replaces_only_an_image_of_its_own() {
    let workspace = Workspace::shared();
    // The store is shared, and must not have this one from an earlier run.
    let artifact = small_artifact(&workspace, workspace.path("").to_str().unwrap());
    let recipe = workspace.read("recipe.toml").replace("output.small", "output.full");
    let recipe = recipe.replace("version = '1'", "version = '{{v}}'\noption.v.values = ['1', '2']");
    workspace.write("recipes/ollama-sycl/recipe.toml", recipe.replace("'files'", "'../../files'"));
    workspace.shell("$BUNDLE keygen keys; $BUNDLE build --store other --with v=2 --cache cache --push --sign keys/bundle.key");
    let mut image = workspace.command(["image", "-o", "image.tar", "--with", "v=2"]);
    image
        .args(["--cache", "cache", "--trust", "keys/bundle.pub", "--driver"])
        .args(driver::testing());
    image.run().succeeds().says("Fetched small-2");
    let config = workspace.shell("skopeo inspect --raw --config oci-archive:image.tar").json();
    assert_eq!(config["config"]["Labels"]["org.opencontainers.image.version"], "2");
    workspace
        .bundle(["image", &artifact, "-o", "image.tar", "--with", "v=2"])
        .exits(2)
        .says("built already");

    image.run().succeeds();
    workspace.shell("tar -rf image.tar recipe.toml");
    image.run().exits(1).says("image.tar is in the way");
}

#[test]
fn any_user_keeps_models_and_kernels_where_compose_has_its_volumes() {
    let workspace = Workspace::shared();
    let artifact = small_artifact(&workspace, "");
    let made = make(&workspace, &[&artifact, "-o", "image.tar", "--user", "1000:1000"]);
    (workspace.shell("skopeo inspect --raw --config oci-archive:image.tar"))
        .says(r#""HOME=/root""#)
        .says(r#""NEO_CACHE_DIR=/var/cache/gpu-kernels""#);
    // An engine gives a new volume the mode of the image's folder.
    let blobs = layers(&made, "digest").into_iter();
    let blobs = blobs.map(|digest| digest.as_str().unwrap().replace("sha256:", "blobs/sha256/"));
    let ollamas_layer = blobs.rev().nth(1).unwrap();
    let modes = workspace
        .shell(&format!("tar -xOf image.tar {ollamas_layer} | tar -tzv | sed 's/ .* / /'"));
    modes
        .says("drwxrwxrwt root/.ollama/\n")
        .says("drwxrwxrwt var/cache/gpu-kernels/\n")
        .says("drwxr-xr-x root/\n");
}
