//! What `install`, `uninstall` and `--follow` must never touch, run or show. Ollama and its runner
//! are small stand-ins here, since nothing is loaded.

use std::os::unix::fs::MetadataExt;

use super::machine::Machine;
use super::snapshot;
use crate::harness::{Run, Runs};

const PREFIX: &str = "root/usr/local";
const UNITS: &str = "root/etc/systemd/system";
const RECIPE: &str = r#"schema = 2
name = "ollama-sycl"
version = "0.40.18"
source.made = { path = "made", license = "MIT" }
[output.runner]
home = "lib/ollama/sycl"
labels = { ollama-abi = "stock", picks-gpu = "yes" }
provided = { "lib/ollama/libggml-base.so.0" = "made:libggml-base.so.0" }
files = { "lib/ollama/sycl/libggml-sycl.so" = "made:libggml-sycl.so" }
"#;

/// With a service, and with the runner in `runner.tar.zst`.
fn machine() -> Machine {
    let machine = Machine::with(&[]);
    machine.write("recipe.toml", RECIPE);
    machine.write_program(
        &format!("{PREFIX}/bin/ollama"),
        "#!/bin/sh\necho client version is 0.40.18\n",
    );
    machine.add_service("");
    machine.shell(&format!(
        r#"mkdir -p made {PREFIX}/lib/ollama
        for name in libggml-base.so.0 libggml-sycl.so; do gcc -shared -nostdlib -xc /dev/null -o made/$name; done
        cp made/libggml-base.so.0 {PREFIX}/lib/ollama
        cp "$($BUNDLE build . --store store)" runner.tar.zst
        echo bundle-follow:x:901:901::/:/bin/false >>root/etc/passwd; chmod -R go-w root"#
    ));
    machine
}

fn as_root(machine: &Machine, command: &str) -> Run {
    machine.typed(&format!("unshare --map-root-user bundle {command} --root root --offline")).run()
}

fn followed(flags: &str) -> Machine {
    let machine = machine();
    machine.bundle(["keygen", "."]).succeeds();
    as_root(&machine, "install runner.tar.zst --systemd").succeeds();
    as_root(&machine, &format!("setup --yes --follow {flags}"))
        .says("no Intel GPU")
        .never_says("s3cret");
    machine
}

#[test]
fn follow_keeps_a_token_from_other_users_and_a_later_setup_keeps_the_caches() {
    let machine = followed(
        "--cache 'https://127.0.0.1/s3cret/$a?key=s3cret' --cache plain --trust bundle.pub",
    );
    let private = format!("{UNITS}/bundle-follow.env");
    assert_eq!(machine.shell("grep -rl s3cret root/etc").stdout.trim(), private);
    assert_eq!(machine.path(&private).metadata().unwrap().mode() & 0o777, 0o600);
    as_root(&machine, "setup --yes --follow --cache https://s3cret@127.0.0.1/")
        .exits(2)
        .never_says("s3cret");

    // As if an earlier release had written them.
    let before = snapshot(&machine, "root");
    machine.shell(&format!("rm {UNITS}/bundle-follow.timer; echo old >{PREFIX}/lib/bundle/follow"));
    as_root(&machine, "setup --yes").says("--stage units");
    assert_eq!(snapshot(&machine, "root"), before);
}

#[test]
fn a_refusal_leaves_the_units_and_any_name_of_the_prefix_removes_them() {
    let machine = followed("");
    machine.shell(&format!(
        "cp -r {PREFIX} root/second; rm root/second/lib/bundle/follow; ln -s usr/local root/linked"
    ));
    machine.write(&format!("{PREFIX}/lib/ollama/sycl/notes"), "mine");
    let before = snapshot(&machine, "root");
    as_root(&machine, "uninstall").exits(1).says("nothing was changed");
    as_root(&machine, "setup --yes --follow --prefix root/second")
        .exits(1)
        .says("is followed already");
    assert_eq!(snapshot(&machine, "root"), before);

    machine.shell(&format!(
        "rm {PREFIX}/lib/ollama/sycl/notes; chmod o+w {PREFIX}/lib/ollama/libggml-base.so.0"
    ));
    as_root(&machine, "setup --yes --follow")
        .exits(1)
        .says("others can write to")
        .says("libggml-base.so.0");
    as_root(&machine, "uninstall --prefix root/linked").succeeds();
    assert_eq!(
        machine.shell(&format!("ls {UNITS} {PREFIX}/lib | xargs")).stdout,
        format!("{UNITS}: ollama.service {PREFIX}/lib: ollama\n")
    );
}

#[test]
fn follow_waits_for_a_stalled_installer_and_doctor_shows_its_last_failure() {
    let machine = followed("");
    let service = machine.read(format!("{UNITS}/bundle-follow.service"));
    assert!(service.contains("Restart=on-failure") && service.contains("StartLimitIntervalSec=0"));
    // The installer stalls for longer than the files must be still, and then brings a release
    // that cannot be had offline. Any earlier look would take the kept runner of the old one.
    let script = format!(
        "mkdir run; rm -r {PREFIX}/lib/ollama; mkdir {PREFIX}/lib/ollama; cp made/libggml-base.so.0 {PREFIX}/lib/ollama
        (sleep 13; sed -i s/0.40.18/0.40.19/ {PREFIX}/bin/ollama) &
        RUNTIME_DIRECTORY=run bundle setup --stage get --prefix {PREFIX} --root root --offline --store empty"
    );
    machine.typed(&script).run().exits(1).says("0.40.19");
    machine
        .on(&["doctor"])
        .run()
        .exits(1)
        .says("warning follow          --follow last tried at")
        .says("0.40.19");
}

#[test]
fn root_names_a_folder_that_nothing_leaves() {
    let machine = machine();
    machine.shell(&format!("cp -r {PREFIX} outside; mkdir units; ln -s $PWD/outside root/escape"));
    let before = [snapshot(&machine, "outside"), snapshot(&machine, "units")];
    let mut doctor = machine.on(&["doctor", "--json"]);
    let found = doctor.env("PATH", machine.path("outside/bin")).run().json();
    assert!(found["prefix"].as_str().unwrap().ends_with(PREFIX), "{found}");
    for prefix in ["outside", "root/escape", "root/../outside"] {
        machine
            .on(&["install", "runner.tar.zst", "--prefix", prefix])
            .run()
            .exits(1)
            .says("is outside --root");
    }
    // An absolute link starts at the root's top, as it does for that system.
    machine.shell(&format!("ln -s $PWD/units {UNITS}/ollama.service.d"));
    machine.on(&["install", "runner.tar.zst", "--systemd"]).run().succeeds();
    machine.shell("test -f root/$PWD/units/bundle-sycl.conf");
    assert_eq!([snapshot(&machine, "outside"), snapshot(&machine, "units")], before);
}

#[test]
#[ignore = "slow: systemd"]
fn root_runs_a_users_ollama_as_that_user_and_leaves_them_their_prefix() {
    let machine = machine();
    // A folder that another user can reach, and an artifact that they cannot read.
    let script = r#"top=$(mktemp -d); trap 'chown -R 0 $top; rm -r $top' EXIT; chmod 755 $top; chmod 600 runner.tar.zst
        cp -a root $top; prefix=$top/root/usr/local; install -m 666 /dev/null $top/who
        sed -i "2i id -u >>$top/who" $prefix/bin/ollama; chown -R 1234:1234 $prefix
        $BUNDLE install runner.tar.zst --systemd --root $top/root >&2
        ONEAPI_DEVICE_SELECTOR=opencl:cpu $BUNDLE doctor --root $top/root >&2 || true
        echo "root's: $(find $prefix -user 0), ran as: $(sort -u $top/who)"
        $BUNDLE uninstall --root $top/root >&2; ls $prefix/lib $top/root/etc/systemd/system >&2"#;
    machine.shell(script).says("root's: , ran as: 1234\n").never_says("ollama.service.d\n");
}

#[test]
fn a_service_that_runs_another_ollama_gets_no_drop_in_and_no_settings() {
    let machine = machine();
    machine.shell(&format!("cp -r {PREFIX} root/other; mkdir run"));
    let install = "install runner.tar.zst --systemd --prefix root/other";
    as_root(&machine, install).exits(1).says("ollama.service does not run");
    as_root(&machine, "prestart --prefix root/other --device all run/settings")
        .says("another Ollama");
    assert_eq!(machine.read("run/settings"), "");
}

#[test]
fn follow_restarts_a_service_that_has_lost_its_runner_with_vulkan_off() {
    let machine = followed("");
    machine.write_program("bin/systemctl", "#!/bin/sh\necho $@ >>asked\n");
    machine.write("root/run/ollama-sycl/settings", "OLLAMA_VULKAN=0\n");
    machine.shell(&format!(
        "mkdir -p root/run/systemd/system; sed -i s/0.40.18/0.40.19/ {PREFIX}/bin/ollama"
    ));
    as_root(&machine, "setup --stage vulkan").succeeds();
    assert_eq!(machine.read("asked"), "try-restart ollama.service\n");
}

#[test]
fn a_runner_of_our_recipe_that_picks_no_gpu_is_replaced() {
    let machine = machine();
    let old = RECIPE.replace(r#", picks-gpu = "yes""#, "");
    let option = "[option.ollama]\nvalues = ['0.40.18']\nhelp = 'The release.'\n";
    machine.write("recipe.toml", format!("{old}{option}"));
    as_root(&machine, "install . --store store").succeeds();
    let plan = as_root(&machine, "setup --dry-run --store store").succeeds();
    plan.says("for Ollama 0.40.18, to build").says("install RUNNER");
}
