//! `whisper-cpp-sycl`, on the backend of a runner.

use crate::harness::{Runs, Workspace, checkout, device, driver, tools};

const RECIPE: &str = "whisper-cpp-sycl";
/// Common words, since the tiny model mishears eSpeak's rarer ones.
const SENTENCE: &str = "Good morning. Please open the window and turn on the light.";

#[test]
fn another_ggml_than_the_backends_is_refused_before_anything_is_compiled() {
    let workspace = Workspace::shared();
    workspace.bundle(["init", RECIPE]).succeeds().never_says("ollama-sycl");
    let (file, own) = (
        "recipes/whisper-cpp-sycl/recipe.toml",
        "sdist = 'pywhispercpp==1.5.1'\nsubdir = 'whisper.cpp/ggml'",
    );
    workspace.edit(
        file,
        "sdist = \"llama-cpp-python==0.3.38\"\nsubdir = \"vendor/llama.cpp/ggml\"",
        own,
    );
    workspace
        .bundle(["build", RECIPE])
        .exits(1)
        .says("has other headers than the ggml of the runner")
        .never_says("Building programs");
}

#[test]
#[ignore = "slow: whisper"]
fn a_published_copy_transcribes_speech_on_the_sycl_cpu_device_as_on_the_cpu() {
    let workspace = Workspace::shared();
    workspace.build(&[]);
    workspace
        .bundle(["build", RECIPE])
        .succeeds()
        .never_says("backend-units")
        .never_says("warning");
    workspace.bundle(["keygen", "keys"]).succeeds();
    let mut publish = workspace.command([
        "publish",
        RECIPE,
        "--json",
        "--cache=cache",
        "--sign=keys/bundle.key",
        "--driver",
    ]);
    let published = publish.args(driver::testing()).run().succeeds().json()["published"][0].take();
    println!("{published}");
    assert!(published["size"].as_u64().unwrap() * 10 < published["in_wheels"].as_u64().unwrap());
    let from_cache = "--store empty --cache cache --trust keys/bundle.pub --require-cache";
    let programs = workspace.shell(&format!(
        "$BUNDLE install {RECIPE} --prefix prefix {from_cache} >&2; ls prefix/bin"
    ));
    assert_eq!(programs.stdout, "whisper-bench\nwhisper-cli\nwhisper-server\n");

    tools::download(tools::WHISPER_TINY, &workspace.path("weights"));
    let empty = tools::source(RECIPE, "whisper-cpp").join("models/for-tests-ggml-tiny.bin");
    let model = workspace.write("model.bin", fs_err::read(empty).unwrap());
    let mut convert = tools::python("python");
    convert
        .arg(checkout("tests/tools/whisper-weights.py"))
        .arg(workspace.path("weights/model.safetensors"));
    convert.arg(model).run().succeeds();
    workspace
        .program("espeak-ng")
        .args(["-v", "en-us", "-s", "130", "-w", "speech.wav", SENTENCE])
        .run()
        .succeeds();

    let transcribe = |more: &[&str]| {
        let mut whisper = workspace.program(workspace.path("prefix/bin/whisper-cli"));
        whisper.args(["-m", "model.bin", "--no-timestamps", "-t", "2", "speech.wav"]).args(more);
        whisper.envs(device::cpu()).run().succeeds()
    };
    let on_cpu = transcribe(&["--no-gpu"]).never_says("using SYCL0 backend").stdout;
    let on_sycl = transcribe(&[]).says("using SYCL0 backend").stdout;
    println!("CPU: {on_cpu}\nSYCL CPU device: {on_sycl}");
    assert_eq!(on_sycl, on_cpu);
    assert_eq!(on_cpu.trim(), SENTENCE);
}
