//! The real runner, installed over the pinned Ollama.

use std::path::{Path, PathBuf};

use super::doctor_hardware::breaks_at;
use super::machine::{A770, Card, INTEGRATED, Machine};
use super::snapshot;
use crate::harness::ollama::{self, Ollama, cpu_device};
use crate::harness::{Run, Runs, kill_at_every, tools};

const PREFIX: &str = "root/usr/local";
const DROP_IN: &str = "root/etc/systemd/system/ollama.service.d/bundle-sycl.conf";

fn with_pinned_ollama(cards: &[Card]) -> Machine {
    let machine = Machine::with(cards);
    let mut copy = machine.program("cp");
    copy.arg("-r").arg(tools::source("ollama-sycl", "ollama")).arg(PREFIX).run().succeeds();
    machine.shell(&format!("chmod -R u+w {PREFIX}"));
    machine
}

fn install(machine: &Machine, artifact: &Path, more: &[&str]) -> Run {
    machine.on(&["install"]).arg(artifact).args(more).run()
}

/// The same runner with one more file, which needs no compile.
fn upgraded_runner(machine: &Machine) -> PathBuf {
    machine.bundle(["init"]).succeeds();
    let files = r#""backend:lib/libggml-sycl.so""#;
    let more = format!("{files}, 'lib/ollama/sycl/NEW' = 'startup-source:startup.h'");
    machine.edit("recipes/ollama-sycl/recipe.toml", files, &more);
    machine.build(&[ollama::PATCHED])
}

#[test]
fn install_answer_upgrade_roll_back_and_uninstall_leave_the_machine_as_it_was() {
    let machine = with_pinned_ollama(&[A770]);
    machine.add_service("");
    let (before, upgrade) = (snapshot(&machine, "root"), upgraded_runner(&machine));
    install(&machine, &ollama::runner(), &["--systemd"]).succeeds().says("daemon-reload");
    {
        let program = machine.path(PREFIX).join("bin/ollama");
        let ollama = Ollama::start(&machine, &program, &cpu_device());
        assert!(ollama.generate(None).starts_with(" 7, 8"));
        let log = ollama.server.log();
        assert!(log.contains("library=SYCL") && log.contains("offloaded 31/31 layers"), "{log}");
    }

    let runner = format!("{PREFIX}/lib/ollama/sycl");
    let is_upgraded = || machine.path(&runner).join("NEW").exists();
    let prepare = || {
        if is_upgraded() {
            machine.on(&["rollback"]).run().succeeds();
        }
        machine.program("strace")
    };
    let upgrade = ["install", upgrade.to_str().unwrap(), "--root", "root"];
    let is_whole = || drop(machine.bundle(["verify", &runner]).succeeds());
    assert_eq!(kill_at_every(&["renameat2"], &upgrade, prepare, is_whole), 2);
    assert!(is_upgraded());

    machine.on(&["rollback"]).run().succeeds().says("Switched ollama-sycl");
    is_whole();
    assert!(!is_upgraded());
    machine.on(&["uninstall"]).run().succeeds();
    assert_eq!(snapshot(&machine, "root"), before);
}

#[test]
fn the_drop_in_sets_no_variable_and_systemd_accepts_it() {
    let machine = with_pinned_ollama(&[INTEGRATED, A770]);
    machine.add_service("");
    let runner = ollama::runner();
    install(&machine, &runner, &["--systemd"]).succeeds();
    let text = machine.read(DROP_IN);
    let group = format!("SupplementaryGroups={}", machine.render_group);
    for line in ["AmbientCapabilities=CAP_PERFMON", &group] {
        assert!(text.contains(&format!("{line}\n")), "{text}");
    }
    assert!(!text.contains("Environment="), "{text}");
    let verify =
        "systemd-analyze verify --root=$PWD/root --recursive-errors=no ollama.service 2>&1";
    assert_eq!(machine.shell(verify).stdout, "");

    let chosen =
        install(&machine, &runner, &["--device", "integrated", "--json"]).succeeds().json();
    assert_eq!(chosen["settings"]["OLLAMA_SYCL_DEVICE"], "integrated");
    // As a power cut may leave it.
    machine.write(DROP_IN, "");
    install(&machine, &runner, &["--systemd"]).succeeds();
    machine.edit(DROP_IN, "CAP_PERFMON", "");
    install(&machine, &runner, &["--systemd"]).exits(1).says("has been edited");
    machine.on(&["uninstall"]).run().succeeds().says("so it stays");
}

#[test]
fn after_ollamas_installer_wipes_the_runner_doctor_says_so_and_install_restores_it() {
    let machine = with_pinned_ollama(&[A770]).with_driver();
    machine.shell(&format!("cp -r {PREFIX}/lib/ollama fresh"));
    install(&machine, &ollama::runner(), &[]).succeeds();
    machine.shell(&format!("rm -r {PREFIX}/lib/ollama; mv fresh {PREFIX}/lib/ollama"));
    breaks_at(&mut machine.on(&["doctor"]), "runner").says("an Ollama upgrade wipes it");
    install(&machine, &ollama::runner(), &[]).succeeds();
    machine.bundle(["verify", &format!("{PREFIX}/lib/ollama/sycl")]).succeeds();
}

#[test]
fn another_release_abi_or_an_old_host_is_refused_with_the_right_build() {
    let machine = with_pinned_ollama(&[]);
    let runner = ollama::runner();
    let refused = |cause: &str, remedy: &str| {
        let before = snapshot(&machine, PREFIX);
        install(&machine, &runner, &[]).exits(1).says(cause).says(remedy);
        assert_eq!(snapshot(&machine, PREFIX), before);
    };
    let claim = |version: &str| {
        let script = format!("#!/bin/sh\necho ollama version is {version}\n");
        machine.write_program(&format!("{PREFIX}/bin/ollama"), script);
    };
    claim("0.33.3");
    refused("is for Ollama 0.24.0", "--with ollama=0.33.3");
    claim("0.20.1");
    refused("has 0.20.1", "--output full");

    // The program's hash plays no part.
    claim("0.24.0");
    install(&machine, &runner, &[]).succeeds();
    machine.on(&["uninstall"]).run().succeeds();

    let library = |file: &str| format!("rm {file}; gcc -shared -xc -o {file} - <<<'int stock;'");
    machine.shell(&library(&format!("{PREFIX}/lib/ollama/libggml-base.so.0")));
    refused("lacks Ollama's changes to the ABI", "official Ollama 0.24.0");
    machine.shell(&library(&format!("{PREFIX}/lib/libstdc++.so.6")));
    refused("needs GLIBCXX 3.4.29", "--output full");
    machine.shell(&library("root/usr/lib/x86_64-linux-gnu/libc.so.6"));
    refused("needs GLIBC 2.28", "bundle image");
}
