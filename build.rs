//! Prepares what is compiled into the program: the shipped recipes, and a library for sandboxes.

use std::path::PathBuf;

const REVERSER: &str = "src/build/reverse_folders.c";

fn main() {
    println!("cargo::rerun-if-changed=recipes");
    println!("cargo::rerun-if-changed={REVERSER}");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    let mut compiler = cc::Build::new().debug(false).opt_level(2).get_compiler().to_command();
    compiler.args(["-shared", "-nostdlib", "-fno-stack-protector", REVERSER, "-o"]);
    let status = compiler.arg(out.join("reverse_folders.so")).status();
    assert!(status.is_ok_and(|status| status.success()), "{compiler:?} failed");
}
