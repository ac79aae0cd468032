//! Runners for other releases and layouts of Ollama. Both sides are stand-ins: a script that tells
//! a version, and two small libraries with the real ones' names.

use super::machine::Machine;
use super::snapshot;
use crate::harness::{Run, Runs};

const RECIPE: &str = "
schema = 1
name = 'ollama-sycl'
version = '0.40.18'
source.made.path = 'made'
[output.runner]
home = 'lib/ollama/sycl'
labels = { ollama-abi = 'stock' }
provided = { 'lib/ollama/libggml-base.so.1' = 'made:libggml-base.so.1' }
files = { 'lib/ollama/sycl/libggml-sycl.so' = 'made:libggml-sycl.so' }";

fn base(file: &str, exports: &str) -> String {
    format!("gcc -shared -nostdlib -Wl,-soname,libggml-base.so.1 -xc -o {file} - <<<'{exports}'")
}

/// An Ollama in `root/usr` with its libraries in `folder`, and runners `1.tar.zst` and `2.tar.zst`.
fn with_ollama_in(folder: &str) -> Machine {
    let machine = Machine::with(&[]);
    machine.write_program("root/usr/bin/ollama", "#!/bin/sh\necho ollama version is 0.40.18\n");
    machine.write("recipe.toml", RECIPE);
    machine.shell(&format!(
        r#"mkdir -p made root/usr/{folder}; {}; cp made/libggml-base.so.1 root/usr/{folder}
        for n in 1 2; do
            gcc -shared -nostdlib -fPIC -xc - -xnone made/libggml-base.so.1 -Wl,-rpath,'$ORIGIN/..' \
                -o made/libggml-sycl.so <<<"int ggml_init(void); int run(void) {{ return ggml_init() + $n; }}"
            cp "$($BUNDLE build . --store store)" $n.tar.zst
        done"#,
        base("made/libggml-base.so.1", "int ggml_init(void) { return 0; }")
    ));
    machine
}

fn run(machine: &Machine, command: &str) -> Run {
    machine.on(&command.split(' ').collect::<Vec<_>>()).run()
}

#[test]
fn the_runner_goes_beside_ollamas_libraries_in_lib_or_in_lib64() {
    for folder in ["lib/ollama", "lib64/ollama"] {
        let machine = with_ollama_in(folder);
        let before = snapshot(&machine, "root");
        run(&machine, "install 1.tar.zst").succeeds().says("restart Ollama");
        run(&machine, "install 2.tar.zst").succeeds();
        run(&machine, "rollback").succeeds();
        let runner = format!("root/usr/{folder}/sycl");
        machine.bundle(["verify", &runner]).succeeds();
        machine.bundle(["diff", &runner, "1.tar.zst"]).succeeds();
        let loads = machine.shell(&format!("ldd {runner}/libggml-sycl.so"));
        loads.says(&format!("{runner}/../libggml-base.so.1"));
        run(&machine, "uninstall").succeeds();
        assert_eq!(snapshot(&machine, "root"), before);
    }
}

#[test]
fn the_manifest_says_which_library_and_which_abi_the_ollama_must_have() {
    let machine = with_ollama_in("lib64/ollama");
    let library = "root/usr/lib64/ollama/libggml-base.so.1";
    for (change, cause) in [
        (base(library, "int other;"), "its ggml lacks ggml_init"),
        (base(library, "int ggml_backend_sched_set_batch_size;"), "has Ollama's changes"),
        (format!("n={library}; mv $n ${{n%1}}0"), "lib64/ollama/libggml-base.so.1 is missing"),
    ] {
        machine.shell(&change);
        run(&machine, "install 1.tar.zst").exits(1).says(cause);
    }
}

#[test]
fn a_runner_with_no_label_has_the_abi_of_the_steps_that_it_carries() {
    let machine = with_ollama_in("lib/ollama");
    machine.write("made/step", "true");
    for (step, code) in [("abi-gate", 1), ("ggml-reference", 0)] {
        let script =
            format!("files = {{ 'lib/ollama/sycl/.bundle/recipe/steps/{step}.sh' = 'made:step',");
        let recipe = RECIPE.replace("labels =", "# ").replace("files = {", &script);
        machine.write("recipe.toml", recipe);
        machine.shell(r#"cp -f "$($BUNDLE build . --store store)" 3.tar.zst"#);
        let said = ["Installed", "lacks Ollama's changes"][usize::from(code == 1)];
        run(&machine, "install 3.tar.zst").exits(code).says(said);
    }
}
