//! A release that is built from its tag is refused if Ollama's own patches change ggml.

use super::forge::{Forge, llama_cpp};
use crate::harness::Workspace;

#[test]
fn a_release_whose_patches_touch_ggml_is_refused_before_the_backend_is_compiled() {
    let forge = Forge::new(Workspace::with_own_pins());
    let workspace = &forge.workspace;
    let source = llama_cpp("llama-cpp-python==0.3.38", "vendor/llama.cpp");
    forge.check_out(&source, "ggml/src/ggml-sycl");
    workspace.bundle(["init"]).succeeds();
    let recipe = "recipes/ollama-sycl/from-git.toml";
    let output = "[output.verdict]\nrequires = ['ollama-patches']\nfiles = { version = 'ollama-source:version' }";
    workspace.write(recipe, workspace.read(recipe) + output);
    let build = |release: &str, file: &str, patch: &str| {
        workspace.shell("rm -rf forge/ollama/ollama/llama");
        workspace.write(&format!("forge/ollama/ollama/llama/{file}"), patch);
        forge.tag(release, "b13000");
        forge.bundle(&["build", &format!("--with=ollama={release}"), "--output=verdict"])
    };

    let harmless = "Leaves ggml/src/ggml.c alone.\n--- a/src/llama.cpp\n+++ b/src/llama.cpp\n@@ -1 +1 @@\n\
        -#include \"ggml/a.h\"\n+#include \"ggml/b.h\"\n--- a/docs/ggml/README\n+++ b/docs/ggml/README\n";
    build("0.41.0", "compat/001.patch", harmless).succeeds();
    for (release, file, patch) in [
        (
            "0.41.1",
            "compat/001.patch",
            "--- a/ggml/include/ggml.h\r\n+++ b/ggml/include/ggml.h\r\n",
        ),
        (
            "0.41.2",
            "compat/models/new one.patch",
            "--- /dev/null\n+++ \"b/ggml/src/\\303\\251.c\"\n",
        ),
        ("0.41.3", "patches/moved.diff", "diff --git a/src/a.h b/ggml/a.h\nrename from src/a.h\n"),
    ] {
        (build(release, file, patch).exits(1))
            .says(&format!("Ollama {release} changes ggml/"))
            .says(&format!("llama/{file}"));
    }

    let plan = ["plan", "--with=ollama=0.41.3", "--with=gemm=onednn", "--with=precision=f16"];
    let plan = forge.bundle(&plan).succeeds().stdout;
    let first_step = plan.lines().find(|line| line.contains("backend-plan:")).unwrap();
    assert!(first_step.contains("ollama-patches"), "{plan}");
}
