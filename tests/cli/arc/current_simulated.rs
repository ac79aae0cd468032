//! The real current Ollama on Intel's real driver, posing as a GPU that executes nothing.

use std::process::Command;

use super::machine::{B580, Machine};
use crate::harness::ollama::models;
use crate::harness::{BUNDLE, Run, Runs, Workspace, checkout, current, driver};

const PREFIX: &str = "root/usr/local";

/// With the home, and so the kernel cache, in `home`. Add the program.
fn simulated(workspace: &Workspace, family: &str) -> Command {
    let mut command = workspace.program(checkout("tests/tools/ollama/simulate.sh"));
    command.arg(family).arg(driver::testing_unpacked()).env_clear().env("PATH", "/usr/bin");
    command.env("HOME", workspace.path("home")).env("OLLAMA_MODELS", models());
    command.env("OLLAMA_FLASH_ATTENTION", "1");
    command
}

fn first_run(mut simulated: Command, models: &[&str]) -> Run {
    simulated.arg(checkout("tests/tools/ollama/first-run.sh")).arg(format!("{PREFIX}/bin/ollama"));
    simulated.args(models).run().succeeds()
}

fn loads_every_model_whole_in_two_splits(family: &str) {
    let workspace = Workspace::shared();
    current::install_with_runner(&workspace.path(PREFIX));
    let plain = first_run(simulated(&workspace, family), &["smollm2-q4", "smollm2", "minilm"]);
    let mut parallel = simulated(&workspace, family);
    parallel.env("OLLAMA_NUM_PARALLEL", "3").env("OLLAMA_KV_CACHE_TYPE", "q8_0");
    let parallel = first_run(parallel, &["smollm2"]).says("-np 3").says("--cache-type-k q8_0");

    let log = plain.stdout + &parallel.stdout;
    let loads = log.split("starting llama-server\" cmd=").skip(1).collect::<Vec<_>>();
    assert_eq!(loads.len(), 4, "{log}");
    for (load, layers) in loads.into_iter().zip(["31/31", "31/31", "7/7", "31/31"]) {
        assert!(load.contains("--flash-attn on") && load.contains("SYCL0 model buffer"), "{load}");
        assert!(load.contains(&format!("offloaded {layers} layers")), "{load}");
        assert!(load.contains("splits = 2,") || load.contains("splits = 2 / 2,"), "{load}");
    }
}

#[test]
fn bmg_takes_every_model_whole() {
    loads_every_model_whole_in_two_splits("bmg");
}

#[test]
#[ignore = "slow: newest-release"]
fn dg2_takes_every_model_whole() {
    loads_every_model_whole_in_two_splits("dg2");
}

fn kernels(workspace: &Workspace, home: &str) -> usize {
    workspace.shell(&format!("find '{home}' -type f -name '*_cache'")).stdout.lines().count()
}

#[test]
fn setup_leaves_a_first_chat_nothing_to_compile_and_follows_a_drivers_upgrade() {
    // The simulated GPU has this card's address. The machine's own driver only has to be there.
    let machine = Machine::with(&[B580]).with_driver();
    // Inside the simulation, the C and C++ libraries are of other releases than the host's.
    machine.shell("cd root/usr/lib/x86_64-linux-gnu; for name in *; do ln -sf /usr/lib/x86_64-linux-gnu/$name; done");
    current::install(&machine.path(PREFIX));
    current::runner();
    let bundle = |arguments: &[&str]| {
        let mut command = simulated(&machine, "bmg");
        command.env("HOME", "/home").env("BUNDLE_STORE", &machine.store);
        command.env("RUNTIME_DIRECTORY", machine.path(""));
        command.arg(BUNDLE).args(arguments).args(["--root", "root"]).run().succeeds()
    };
    bundle(&["setup", "--yes"]).says(" warm --prefix ").never_says("not warmed");
    let warmed = kernels(&machine, "root/home");
    let mut chat = simulated(&machine, "bmg");
    chat.env("HOME", machine.path("root/home"));
    first_run(chat, &["smollm2-q4"]);
    assert!(warmed > 30 && kernels(&machine, "root/home") == warmed, "{warmed}");
    bundle(&["setup", "--dry-run"]).says("nothing to change");

    machine.shell(
        "cd root/opt/driver/usr/lib/x86_64-linux-gnu; cp -L libigc.so.1 new; mv new libigc.so.1",
    );
    bundle(&["doctor"]).says("warning kernel-cache    the driver has changed");
    bundle(&["setup", "--dry-run"]).says(" warm --prefix ");
    // With no service, root's stage of `--follow` has no user to warm it as.
    let follow = bundle(&["setup", "--stage", "install"]);
    assert_eq!(follow.stderr.contains("Warming"), !rustix::process::geteuid().is_root());
    bundle(&["setup", "--yes"]);
    bundle(&["doctor"]).never_says("kernel-cache");
}

#[test]
#[ignore = "slow: systemd"]
fn a_services_cache_is_filled_as_its_user_and_in_that_users_home() {
    // Root needs the powers that a workspace takes from the thread that makes it.
    let prepare = || {
        let (workspace, root) = (Workspace::shared(), tempfile::tempdir_in("/tmp").unwrap());
        current::install_with_runner(&root.path().join("usr/local"));
        (simulated(&workspace, "bmg"), workspace, root)
    };
    let (mut warm, workspace, root) = std::thread::spawn(prepare).join().unwrap();
    let script = r#"cd "$0"; chmod 755 .; mkdir -p etc/systemd/system; install -d -o 900 -m 700 home
        echo ollama:x:900:900::/home:/bin/false >etc/passwd
        printf '[Service]\nExecStart=/usr/local/bin/ollama serve\nUser=ollama\n' >$1
        env | sed -E '/^(HOME|_)=/d; s/^/Environment=/' >>$1
        "$2" warm --root .
        find home ! -user 900 -printf 'not theirs: %p\n'"#;
    warm.args(["bash", "-ec", script]).arg(root.path());
    warm.args(["etc/systemd/system/ollama.service", BUNDLE])
        .run()
        .succeeds()
        .never_says("not theirs");
    assert!(kernels(&workspace, root.path().join("home").to_str().unwrap()) > 30);
}
