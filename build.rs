//! Prepares what is compiled into the program: two small pieces of C.

use std::path::PathBuf;
use std::process::Command;

fn main() {
    let bare_library = ["-shared", "-nostdlib", "-fno-stack-protector"];
    compile("src/build/reverse_folders.c", "reverse_folders.so", &bare_library);
    compile("src/arc/doctor/probe.c", "probe", &["-ldl"]);
}

fn compile(source: &str, product: &str, flags: &[&str]) {
    println!("cargo::rerun-if-changed={source}");
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    // Without the usual flags, which would make these static in a static build.
    let mut compiler = Command::new(cc::Build::new().get_compiler().path());
    compiler.args(["-O2", "-fPIC", source]).args(flags).arg("-o").arg(out.join(product));
    assert!(compiler.status().is_ok_and(|status| status.success()), "{compiler:?} failed");
}
