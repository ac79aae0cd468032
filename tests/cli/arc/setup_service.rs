//! `bundle setup` on a service: root's steps, failures and kills, and `--follow`.

use super::machine::{A770, INTEGRATED, Machine};
use super::service::{DROP_IN, Served};
use super::snapshot;
use crate::harness::{BUNDLE, Runs, checkout, ollama, tools};

const PREFIX: &str = "root/usr/local";
const UNITS: &str = "root/etc/systemd/system";

fn served() -> Served {
    ollama::runner();
    Served::new(Machine::with(&[]).with_ollama())
}

#[test]
fn a_kill_before_each_of_roots_steps_leaves_ollama_answering_and_the_next_run_goes_on() {
    let served = served();
    let mut steps = Vec::new();
    for step in ["install", "daemon-reload", "restart"] {
        let run = served.setup(&[]).env("KILL_AT", step).run();
        assert!(run.code.is_none() && served.answers(), "{step}: {}{}", run.stdout, run.stderr);
        steps.extend(served.done_as_root());
    }
    assert!(!served.machine.read("journal").contains("library=SYCL"));
    served
        .setup(&[])
        .run()
        .succeeds()
        .says("Running sudo systemctl restart")
        .says("Ollama lists SYCL0");
    assert!(served.machine.read("journal").contains("library=SYCL"));
    steps.extend(served.done_as_root());
    let verbs: Vec<&str> = steps
        .iter()
        .map(|step| step.split(' ').nth(1).unwrap())
        .filter(|verb| *verb != "show")
        .collect();
    assert_eq!(verbs, ["install", "daemon-reload", "daemon-reload", "restart", "--output"]);

    served.setup(&[]).run().succeeds().says("nothing to change").never_says("serve &");
    assert_eq!(served.done_as_root(), [""; 0]);
}

#[test]
fn a_failure_at_each_stage_leaves_the_earlier_ollama_answering() {
    let served = served();
    let machine = &served.machine;
    // A stand-in for a runner that keeps Ollama from starting: anywhere, or only as a service.
    let wrapper = "#!/bin/bash\ncd \"${0%/*}/..\"\n\
        [[ $1 == serve && -e lib/ollama/sycl && ( -e ../../../fails || -e ../../../fails-$IS_SERVICE ) ]] && exit 1\n\
        exec bin/real \"$@\"\n";
    machine.shell(&format!("mv {PREFIX}/bin/ollama {PREFIX}/bin/real"));
    machine.write_program(&format!("{PREFIX}/bin/ollama"), wrapper);
    let (before, process) = (snapshot(machine, "root"), machine.read("pid"));
    let is_as_before = || assert!(served.answers() && snapshot(machine, "root") == before);

    served.setup(&[]).env("REFUSE", "install").run().exits(1).says("it needs root");
    is_as_before();
    machine.write("fails", "");
    served.setup(&[]).run().exits(1).says("Ollama does not start").says("is rolled back");
    is_as_before();
    assert_eq!(machine.read("pid"), process);
    machine.shell("mv fails fails-1");
    served.setup(&[]).run().exits(1).says("ollama.service has ended").says("is rolled back");
    is_as_before();
}

#[test]
fn settings_that_keep_the_service_down_are_taken_back_and_the_runner_stays() {
    let served = served();
    let machine = &served.machine;
    // As on a host without D-Bus, where systemd answers only root.
    served.setup(&[]).env("NO_BUS", "1").run().succeeds();
    let earlier = machine.read(DROP_IN);
    machine.shell(&format!("mv {PREFIX}/bin/ollama {PREFIX}/bin/real"));
    let wrapper = format!(
        "#!/bin/bash\n[[ $IS_SERVICE && $(<loaded) == *'--device all'* ]] && exit 1\nexec '{}' \"$@\"\n",
        machine.path(PREFIX).join("bin/real").display()
    );
    machine.write_program(&format!("{PREFIX}/bin/ollama"), wrapper);
    served.setup(&["--device", "all"]).run().exits(1).says("is rolled back");
    assert!(served.answers() && machine.read("journal").contains("library=SYCL"));
    assert_eq!(machine.read(DROP_IN), earlier);
}

#[test]
fn an_earlier_choice_of_gpu_and_an_edited_drop_in_stay() {
    let machine = Machine::with(&[INTEGRATED, A770]).with_ollama();
    machine.add_service("");
    let mut install = machine.as_user(&["install", "--systemd", "--device", "integrated"]);
    install.arg(ollama::runner()).run().succeeds();
    let plan = |more: &[&str]| machine.as_user(&["setup", "--dry-run"]).args(more).run().succeeds();
    plan(&[]).says("nothing to change");
    plan(&["--device", "discrete"])
        .says("OLLAMA_SYCL_DEVICE=discrete")
        .says("AmbientCapabilities=CAP_PERFMON");
    machine.edit(DROP_IN, "integrated", "all");
    plan(&[]).says("nothing to change").says("has been edited, so it stays");
}

#[test]
fn follow_writes_units_that_systemd_accepts_and_uninstall_removes_them() {
    let machine = Machine::with(&[]).with_ollama();
    ollama::runner();
    let prefix = "root/opt/my 100% ollama";
    machine
        .shell(&format!("mkdir -p root/opt {UNITS}; mv {PREFIX} '{prefix}'; chmod -R go-w root"));
    machine.shell("echo bundle-follow:x:901:901::/:/bin/false >>root/etc/passwd");
    machine.bundle(["keygen", "."]).succeeds();
    let before = snapshot(&machine, "root");
    let as_root = |command: &str| {
        machine
            .typed(&format!(
                "unshare --map-root-user bundle {command} --prefix '{prefix}' --root root"
            ))
            .run()
    };
    let follow = "setup --yes --follow --cache '$a \"cache\"' --trust bundle.pub";

    machine.shell("chmod o+w root/opt");
    as_root(follow).exits(1).says("runs as root, and others can write to").says("root/opt");
    machine.shell("chmod o-w root/opt");
    as_root("setup --yes --follow --cache https://me:s3cret@127.0.0.1/")
        .exits(2)
        .never_says("s3cret");
    assert_eq!(snapshot(&machine, "root"), before);

    as_root(follow).exits(1).says("no Intel GPU");
    let service = machine.read(format!("{UNITS}/bundle-follow.service"));
    let program = r#""/opt/my 100%% ollama/lib/bundle/follow" setup"#;
    let key = machine.read("bundle.pub");
    for text in [
        "User=bundle-follow",
        &format!("\nExecStart={program}"),
        &format!("\nExecStart=+{program}"),
        r#"/$$a \"cache\"""#,
        key.lines().last().unwrap(),
    ] {
        assert!(service.contains(text), "{text} in {service}");
    }
    let verify = "systemd-analyze verify --root=$PWD/root --recursive-errors=no bundle-follow.{path,service,timer} 2>&1";
    assert_eq!(machine.shell(verify).stdout, "");
    machine.shell("systemctl --root=$PWD/root is-enabled bundle-follow.path");
    machine.shell("systemctl --root=$PWD/root is-enabled bundle-follow.timer");
    as_root(&format!("{follow} --dry-run")).succeeds().says("nothing to change");

    // The two stages, as the unit runs them. The second has no store to build in.
    machine.shell(&format!(
        "rm -r '{prefix}'/lib/{{ollama/sycl,bundle/ollama-sycl/versions}}; mkdir run"
    ));
    let stage = |more: &str| {
        let line = format!(
            "RUNTIME_DIRECTORY=run '{prefix}/lib/bundle/follow' setup --prefix \"$PWD/{prefix}\" --root root {more}"
        );
        machine.typed(&line).run().succeeds();
    };
    stage("--stage get");
    stage("--stage install --store /nowhere");
    machine.bundle(["verify", &format!("{prefix}/lib/ollama/sycl")]).succeeds();

    as_root("uninstall").succeeds().says("bundle-follow.path");
    // The remembered cache is the user's own setting, and outlives the runner.
    machine.shell("rm -r root/var; cd root; rm home/owner/.config/bundle/publisher.json");
    machine.shell("cd root; rmdir -p --ignore-fail-on-non-empty home/owner/.config/bundle");
    assert_eq!(snapshot(&machine, "root"), before);
}

#[test]
#[ignore = "slow: systemd"]
fn under_a_real_systemd_the_service_gets_its_runner_and_gets_it_back_after_an_upgrade() {
    // A workspace takes from its thread the powers that the container needs.
    let machine = std::thread::spawn(with_given_folder).join().unwrap();
    let script = |name: &str| checkout("tests/cli/arc").join(name);
    let mut container = machine.program("bash");
    container.args([script("container.sh"), script("upgrade.sh")]).arg("given").run().succeeds();
}

/// `given` holds what upgrade.sh uses: the program, Ollama, the CPU device and a signed cache.
fn with_given_folder() -> Machine {
    let (machine, device) = (Machine::with(&[]), ollama::cpu_device());
    let folder = &device["LD_LIBRARY_PATH"];
    let lines = device.iter().map(|(name, value)| {
        format!("Environment={name}={}", value.replace(folder, "/given/cpu-device"))
    });
    machine.write("given/device.conf", lines.collect::<Vec<_>>().join("\n"));
    let script = r#"rm -r root; cd given; cp "$0" .; cp -r "$1" cpu-device; cp -r "$2" ollama
        chmod -R u+w .; ./bundle keygen .; ./bundle build --with ollama=0.24.0 --push --cache cache --sign bundle.key
        chmod -R a+rX ."#;
    let mut prepare = machine.program("bash");
    prepare
        .args(["-ec", script, BUNDLE, folder])
        .arg(tools::source("ollama-sycl", "ollama"))
        .run()
        .succeeds();
    machine
}
