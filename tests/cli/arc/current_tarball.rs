//! `full` and the image, made from a tarball of the real current Ollama.

use serde_json::json;

use super::image;
use crate::harness::current::{self, Downloads, VERSION, WITH};
use crate::harness::{Runs, Workspace, device, driver};

const LICENSES: &str = "prefix/lib/ollama/sycl/licenses";

#[test]
fn full_is_the_tarball_with_our_runner_for_the_others_and_with_every_licence() {
    let (workspace, downloads) = (Workspace::with_own_pins(), Downloads::start());
    let mut build = workspace.command(["build", WITH, "--output=full"]);
    let packed = build.envs([downloads.mirror()]).run().succeeds().never_says("warning");
    let prefix = workspace.unpack(packed.last_line().as_ref(), "prefix");

    current::install(&workspace.path("dist"));
    let differences = workspace.shell("LC_ALL=C diff -rq --no-dereference dist prefix || true");
    let expected = "Only in dist/lib/ollama: cuda_v12
Only in dist/lib/ollama: cuda_v13
Files dist/lib/ollama/libggml-cpu-x64.so and prefix/lib/ollama/libggml-cpu-x64.so differ
Only in prefix/lib/ollama: sycl
Only in dist/lib/ollama: vulkan
";
    assert_eq!(differences.stdout, expected);
    let run_path = |tree| workspace.shell(&format!("readelf -d {tree}/lib/ollama/libggml-cpu-*"));
    run_path("dist").says("[$ORIGIN:/build/llama-server-cpu/bin:]");
    run_path("prefix").says("[$ORIGIN").never_says("/build").never_says(":]");

    for (file, words) in [
        ("ollama-linux-amd64.tar.zst/LICENSE", "Copyright (c) Ollama"),
        ("libgomp/COPYING3", "GNU GENERAL PUBLIC LICENSE"),
        ("libgomp/COPYING.RUNTIME", "GCC RUNTIME LIBRARY EXCEPTION"),
        ("cpp-httplib/LICENSE", "yhirose"),
        ("llama-server/LICENSE-jsonhpp", "Niels Lohmann"),
    ] {
        assert!(workspace.read(format!("{LICENSES}/{file}")).contains(words), "{file}");
    }
    let mut again = workspace.command(["build", "--offline"]);
    again
        .arg(prefix.join("lib/ollama/sycl/.bundle/recipe"))
        .run()
        .succeeds()
        .says(packed.last_line());
}

#[test]
fn a_tarball_that_is_not_the_one_in_the_list_of_hashes_is_refused() {
    // A store that has the sound tarball would download none.
    let workspace = Workspace::new();
    let downloads = Downloads::damaged();
    let mut build = workspace.command(["build", WITH, "--output=full"]);
    build.envs([downloads.mirror()]).run().exits(1).says("is not what was pinned");
}

#[test]
fn the_default_image_of_the_tarball_serves_and_answers_on_sycl() {
    let (workspace, downloads) = (Workspace::with_own_pins(), Downloads::start());
    let mut make = workspace.command(["image", "-o", "image.tar", "--driver"]);
    make.args(driver::testing()).envs([downloads.mirror()]).run().succeeds();
    image::unpack(&workspace);
    image::enter(&workspace).args(["ollama", "--version"]).run().succeeds().says(VERSION);

    let device = device::cpu();
    let variables =
        device.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>();
    let ollama = image::serve(&workspace, &variables, &[device["LD_LIBRARY_PATH"].clone().into()]);
    // The CPU device takes minutes to compile attention's kernel for a wider batch.
    let options = json!({ "num_batch": 2, "num_predict": 3, "temperature": 0 });
    let request = json!({
        "model": "smollm2", "prompt": "1, 2, 3, 4,", "raw": true, "stream": false, "options": options,
    });
    assert_eq!(ollama.post("generate", &request)["response"], " 5,");
    let log = ollama.server.log();
    for words in ["name=SYCL0", "--flash-attn on", "offloaded 31/31 layers"] {
        assert!(log.contains(words), "no `{words}`:\n{log}");
    }
}
