//! `bundle setup` as an ordinary user, with the real Ollama and no service.

use std::process::Command;

use super::doctor_hardware::breaks_at;
use super::machine::{A770, B580, Machine, sysfs};
use super::snapshot;
use crate::harness::ollama::{self, Ollama, cpu_device};
use crate::harness::{Run, Runs, free_port};

const PREFIX: &str = "root/usr/local";
const NEWEST: &str = "0.40.18";
const RUNNER: &str = "root/usr/local/lib/ollama/sycl";

fn setup(machine: &Machine, more: &[&str]) -> Command {
    let mut command = machine.as_user(&["setup"]);
    command.args(more).envs(cpu_device());
    command
}

/// Starts Ollama with the command that `setup` has printed, and asks it.
fn answers_on_sycl(machine: &Machine, run: &Run) {
    let line = run.stdout.lines().find_map(|line| line.strip_suffix(" serve &")).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut serve = machine.program("/bin/bash");
    serve.args(["-c", &format!("exec /usr/bin/env {line} serve")]).env_clear().envs(cpu_device());
    serve
        .env("HOME", machine.path(""))
        .env("OLLAMA_HOST", &address)
        .env("OLLAMA_MODELS", ollama::models());
    let ollama = Ollama::run(
        machine,
        serve.envs([("OLLAMA_NO_CLOUD", "1"), ("OLLAMA_NOPRUNE", "1")]),
        address,
    );
    assert!(ollama.generate(None).starts_with(" 7, 8"));
    let log = ollama.server.log();
    assert!(log.contains("library=SYCL") && log.contains("offloaded 31/31 layers"), "{log}");
}

#[test]
fn setup_gives_an_answer_changes_nothing_the_second_time_and_restores_a_wiped_runner() {
    let machine = Machine::with(&[]).with_ollama();
    ollama::runner();
    let first =
        setup(&machine, &["--yes"]).run().succeeds().says("for Ollama 0.24.0, from the store");
    answers_on_sycl(&machine, &first.never_says("sudo"));

    let times = || machine.shell("find root -printf '%p %C@\n'").stdout;
    let before = times();
    let again = setup(&machine, &["--json"]).run().succeeds().json();
    assert_eq!([&again["changed"], &again["diagnosis"]["healthy"]], [false, true]);
    assert_eq!(times(), before);

    // The remedy is run as it is printed.
    machine.shell(&format!("rm -r {RUNNER}"));
    let wiped = breaks_at(machine.as_user(&["doctor"]).envs(cpu_device()), "runner");
    let remedy = wiped.stdout.split('`').nth(1).unwrap();
    let restored = machine.typed(&format!("{remedy} --yes")).envs(cpu_device()).run().succeeds();
    answers_on_sycl(&machine, &restored.says("the copy that the prefix has kept"));

    // The kept copy shares this file, so it is damaged too.
    let file = format!("{RUNNER}/licenses/level-zero/LICENSE");
    machine.shell(&format!("chmod u+w {file}; printf X | dd of={file} conv=notrunc"));
    setup(&machine, &["--yes"]).run().succeeds().says("from the store");
    assert!(
        machine
            .read(format!("{PREFIX}/lib/ollama-sycl.edited/licenses/level-zero/LICENSE"))
            .starts_with('X')
    );
}

#[test]
fn after_an_upgrade_setup_brings_the_new_releases_runner_and_its_settings() {
    let machine = Machine::with(&[]).with_ollama();
    machine.on(&["install"]).arg(ollama::runner()).run().succeeds();
    let release = format!("--with=ollama={NEWEST}");
    machine.build(&[&release]);

    // A stand-in for that release: its real libggml-base, and the old server under the new number.
    machine.bundle(["init"]).succeeds();
    let output = "\n[output.base]\nfiles = { 'lib/ollama/' = ['ggml-reference:lib/libggml-base.so.1*'] }\n\
        host = { libraries = ['libstdc++.so.6', 'libgcc_s.so.1'] }\n";
    let output = output.replace("[output", "[when.'ollama.abi=stock'.output");
    machine.write(
        "recipes/ollama-sycl/recipe.toml",
        machine.read("recipes/ollama-sycl/recipe.toml") + &output,
    );
    let base = machine.build(&[&release, "--output", "base"]);
    machine.shell(&format!("rm -r recipes lockfile.toml; cp -al {PREFIX} old; rm -r {{old,{PREFIX}}}/lib/ollama/sycl {PREFIX}/{{bin,lib}}/ollama"));
    machine.unpack(&base, PREFIX);
    let claim = |version: &str| {
        let old = machine.path("old/bin/ollama");
        let script = format!(
            "#!/bin/sh\n[ $1 = serve ] && exec '{}' serve\necho ollama version is {version}\n",
            old.display()
        );
        machine.write_program(&format!("{PREFIX}/bin/ollama"), script);
    };
    claim(NEWEST);

    // The old server does not list the new runner, so only the last link is broken.
    let report = setup(&machine, &["--yes", "--json"]).run().exits(1).json();
    let findings = report["diagnosis"]["findings"].as_array().unwrap();
    assert_eq!(findings.last().unwrap()["link"], "discovery", "{report}");
    assert_eq!(machine.bundle(["inspect", "--json", RUNNER]).json()["version"], NEWEST);
    let settings = &report["diagnosis"]["settings"];
    assert_eq!([&settings["OLLAMA_VULKAN"], &settings["OLLAMA_FLASH_ATTENTION"]], ["0", "1"]);
    (breaks_at(machine.as_user(&["doctor"]).envs(cpu_device()), "discovery"))
        .says("without OLLAMA_VULKAN=0")
        .says("without OLLAMA_FLASH_ATTENTION=1");

    claim("0.40.19");
    setup(&machine, &["--dry-run"]).run().succeeds().says("for Ollama 0.40.19, to build");
    claim("0.20.1");
    setup(&machine, &["--yes"]).run().exits(2).says("0.24.0");
}

#[test]
fn nothing_changes_without_consent() {
    let machine = Machine::with(&[]).with_ollama();
    ollama::runner();
    let before = snapshot(&machine, "root");
    let dry = setup(&machine, &["--dry-run", "--yes", "--store", "new"]).run().succeeds();
    dry.says("to build, with").says("install RUNNER --prefix");
    setup(&machine, &[]).run().exits(1).says("no terminal").says("--yes");
    let at_a_terminal = |answer: &str| {
        let line = format!("echo {answer} | script -qec 'bundle setup --root root' /dev/null");
        machine.typed(&line).run().says("Go ahead? [y/N]")
    };
    at_a_terminal("n").exits(1).says("nothing was changed");
    setup(&machine, &["--yes", "--offline", "--store", "empty"]).run().exits(1).says("network");
    setup(&machine, &["--yes", "--with", "ollama=0.33.3"])
        .run()
        .exits(2)
        .says("this one is 0.24.0");
    setup(&machine, &["--yes", "hello"]).run().exits(2).says("no runner for Ollama");
    assert_eq!(snapshot(&machine, "root"), before);
    assert!(!machine.path("new").exists());

    // With no GPU it still installs.
    at_a_terminal("y").exits(1).says("no Intel GPU").says("The runner is installed");
    machine.bundle(["verify", RUNNER]).succeeds();
}

#[test]
#[ignore = "slow: owner"]
fn with_no_ollama_the_newest_is_planned_and_a_whole_one_goes_in_the_home_folder() {
    let machine = Machine::with(&[]);
    ollama::full();
    let planned =
        setup(&machine, &["--dry-run", "--json", "--store", "new"]).run().succeeds().json();
    assert_eq!(planned["plan"]["runner"]["release"], NEWEST);
    assert!(planned["plan"]["runner"]["brings_ollama"] == true && !machine.path("new").exists());
    let whole = setup(&machine, &["--yes", "--with", "ollama=0.24.0"]).run().succeeds();
    answers_on_sycl(
        &machine,
        &whole.says("none yet").says("root/home/owner/.local/bin/ollama serve"),
    );
    machine.shell("rm -r root/home/owner/.local/lib/ollama");
    setup(&machine, &["--yes"]).run().succeeds().says("Runner    with Ollama 0.24.0");
}

#[test]
fn the_plan_names_all_that_the_host_lacks_with_its_distributions_commands() {
    let machine = Machine::with(&[B580]).with_ollama();
    machine.write("root/etc/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n");
    machine.write("root/proc/sys/kernel/osrelease", "6.8.0-45-generic\n");
    machine.set_bar(B580, 256 << 20);
    machine.shell(&format!("rm {}/driver", sysfs(B580)));
    machine.write_program(
        "bin/bwrap",
        "#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n",
    );
    (machine.as_user(&["setup", "--dry-run", "--store", "new"]).run().succeeds())
        .says("Above 4G Decoding")
        .says("sudo apt install linux-generic-hwe")
        .says("sudo add-apt-repository ppa:kobuk-team/intel-graphics")
        .says("user namespaces");

    let machine = Machine::with(&[A770]).with_ollama().with_driver();
    machine.shell("chmod 060 root/dev/dri/*");
    machine
        .as_user(&["setup", "--dry-run"])
        .run()
        .succeeds()
        .says("may not open /dev/dri/renderD128");
}
