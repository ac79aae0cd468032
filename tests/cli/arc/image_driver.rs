//! The image's GPU driver: where it comes from, and Ollama on a GPU that it simulates.

use serde_json::json;

use super::image::{enter, make, small_artifact, unpack};
use crate::harness::ollama::models;
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, Workspace, sha256};

/// They make the real driver pose as an Arc A-series card. It compiles and takes each kernel, and
/// runs none. Other values of `SetCommandStreamReceiver` open a socket.
const SIMULATED_GPU: [(&str, &str); 13] = [
    ("NEOReadDebugKeys", "1"),
    ("SetCommandStreamReceiver", "1"),
    ("UseAubStream", "0"),
    ("AUBDumpCaptureFileName", "/dev/null"),
    ("EnableNullHardware", "1"),
    ("UseExternalAllocatorForSshAndDsh", "0"),
    ("UseBindlessMode", "0"),
    ("EnableTimestampWaitForQueues", "0"),
    ("EnableTimestampWaitForEvents", "0"),
    ("ExperimentalCopyThroughLock", "1"),
    ("ExperimentalForceCopyThroughLock", "1"),
    ("ProductFamilyOverride", "dg2"),
    ("HardwareInfoOverride", "8x4x16"),
];

/// Runs in the image's own shell, since the container has no network to be asked through.
const ASK: &str = r#"ollama serve & server=$!
    until ollama ps >/dev/null 2>&1; do kill -0 $server; sleep 0.2; done
    body='{"model": "smollm2", "prompt": "1, 2,", "raw": true, "stream": false,
        "options": {"temperature": 0, "num_predict": 2, "num_ctx": 512}}'
    exec 3<>/dev/tcp/127.0.0.1/11434
    printf 'POST /api/generate HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
    timeout 10m cat <&3
    ollama ps
    echo "kernels kept: $(ls -R "$NEO_CACHE_DIR" | grep -c _cache$)""#;

/// In a store, links the downloads that are named by their hash alone, which no URL's is.
const LINK_BASE: &str = "for file in downloads/*; do [[ $file == *.* || -e $file.digest ]] || echo $file; done | xargs ln -t";

/// `driver.deb` and `compiler.deb`, laid out as Intel's packages are.
fn stand_in_driver(workspace: &Workspace) {
    workspace.shell(
        r#"package() { mkdir -p $1/DEBIAN $1/$2; gcc -shared -xc -Wl,-soname,$3 -o $1/$2/$3$4 - <<<"$5"
            printf 'Package: %s\nSource: neo\nVersion: 1\nArchitecture: amd64\n' $1 >$1/DEBIAN/control; dpkg-deb -b $1; }
        package driver usr/lib/x86_64-linux-gnu libze_intel_gpu.so.1 .6.35096 'char *names[] = {"a", "libigc.so.2"};'
        package compiler usr/local/lib libigc.so.2 .18.5 'int compile;'"#,
    );
}

#[test]
fn ollama_in_the_image_offloads_every_layer_to_a_simulated_gpu() {
    let workspace = Workspace::shared();
    assert_eq!(
        make(&workspace, &[crate::harness::ollama::PATCHED, "-o", "image.tar"])["unsupported_gpus"],
        json!([])
    );
    unpack(&workspace);
    let mut inside = enter(&workspace);
    inside.arg("--unshare-all").arg("--ro-bind").arg(models()).arg("/models");
    let ours = [("OLLAMA_MODELS", "/models"), ("OLLAMA_NO_CLOUD", "1"), ("OLLAMA_NOPRUNE", "1")];
    for (name, value) in SIMULATED_GPU.into_iter().chain(ours) {
        inside.args(["--setenv", name, value]);
    }
    let run = inside.args(["sh", "-ec", ASK]).run().succeeds();
    let run = run.says("offloaded 31/31 layers").says(r#""done":true"#).says("100% GPU");
    let listed = run.stderr.lines().find(|line| line.contains("inference compute")).unwrap();
    assert!(listed.contains("library=SYCL") && listed.contains("Intel(R)"), "{listed}");
    run.never_says("kernels kept: 0");
}

#[test]
fn a_driver_is_given_as_files_or_by_url_and_must_be_whole() {
    let workspace = Workspace::shared();
    let artifact = small_artifact(&workspace, "");
    stand_in_driver(&workspace);
    let bytes = fs_err::read(workspace.path("compiler.deb")).unwrap();
    let server = Server::start(move |_, _| Answer::File(bytes.clone()));
    let url = format!("{}/compiler.deb", server.address);
    let with = |packages: &[&str]| {
        workspace
            .command(["image", &artifact, "--json", "-o", "image.tar", "--driver"])
            .args(packages)
            .run()
    };
    let hash = sha256(&workspace.path("compiler.deb"));
    let made = with(&["driver.deb", &format!("{url}#sha256={hash}")])
        .succeeds()
        .never_says("too old")
        .json();
    assert_eq!(made["unsupported_gpus"], json!([]));
    assert_eq!(made["digest"], with(&["driver.deb", "compiler.deb"]).succeeds().json()["digest"]);

    with(&["driver.deb"]).exits(1).says("libigc.so.2, which is missing");
    with(&["compiler.deb"]).exits(1).says("hold no libze_intel_gpu.so.1");
    with(&[&url]).exits(2).says("URL#sha256=HASH");
    with(&["."]).exits(2).says("FOLDER/*.deb");
    with(&[&format!("{url}#sha256={}", "0".repeat(64))]).exits(1).says(&hash);
    let runner = crate::harness::ollama::runner();
    workspace
        .command(["image", "-o", "image.tar"])
        .arg(runner)
        .run()
        .exits(1)
        .says("--output full");
}

#[test]
fn without_the_pinned_driver_the_error_says_what_to_bring() {
    let workspace = Workspace::shared();
    let artifact = small_artifact(&workspace, "");
    make(&workspace, &[&artifact, "-o", "image.tar"]);
    let mirror = Server::start(|_, _| Answer::Status("403 Forbidden".to_owned()));
    let mut image = workspace.command(["image", &artifact, "-o", "image.tar"]);
    image.env("BUNDLE_URL_MIRRORS", format!("https://github.com={}", mirror.address));
    // A store that has the driver already would succeed, so this one has only the base.
    let (from, to) = (workspace.store.join("v1"), workspace.path("store/v1"));
    workspace.shell(&format!(
        "mkdir -p '{1}/downloads'; cd '{0}'; {LINK_BASE} '{1}/downloads'",
        from.display(),
        to.display()
    ));
    image.env("BUNDLE_STORE", workspace.path("store"));
    for run in [image.run(), image.arg("--offline").run()] {
        let run = run.exits(1).says("--driver driver/*.deb");
        assert_eq!(run.stderr.matches("https://github.com/intel/").count(), 5, "{}", run.stderr);
        run.says("/26.40.40196.8/libze-intel-gpu1_26.40.40196.8-0_amd64.deb");
    }
}

#[test]
fn a_copy_of_the_recipe_names_another_driver_and_scanners_can_read_it() {
    let workspace = Workspace::shared();
    let artifact = small_artifact(&workspace, "");
    stand_in_driver(&workspace);
    workspace.bundle(["init", "image"]).succeeds();
    let recipe = workspace.read("recipes/image/recipe.toml");
    let mut recipe = recipe.split("[source.driver").next().unwrap().to_owned();
    for name in ["driver", "compiler"] {
        let file = workspace.path(format!("{name}.deb"));
        let (url, hash) = (url::Url::from_file_path(&file).unwrap(), sha256(&file));
        recipe = format!(
            "{recipe}[source.driver-{name}]\nurl = '{url}'\nsha256 = '{hash}'\nlock = false\n"
        );
    }
    workspace.write("recipes/image/recipe.toml", recipe);
    workspace.bundle(["fetch", "image"]).succeeds();
    workspace.shell("rm driver.deb compiler.deb");
    workspace.bundle(["image", &artifact, "-o", "image.tar", "--offline"]).succeeds();
    unpack(&workspace);
    enter(&workspace)
        .args([
            "sh",
            "-ec",
            "test -f /lib64/libigc.so.2; cat /var/lib/dpkg/status.d/driver; ls /usr/conda-meta",
        ])
        .run()
        .succeeds()
        .says("Source: neo\n")
        .says("sysroot_linux-64-2.39");
}
