//! Whatever has happened, Ollama has SYCL or Vulkan.

use super::{FIRST, Host, LIBRARIES, SECOND, UHD_770, UNIT, a770};
use crate::arc::machine::sysfs;

const RUNNER: &str = "/usr/local/lib/ollama/sycl";

#[test]
fn vulkan_comes_back_by_itself_whenever_the_runner_cannot_work() {
    let host = Host::with(&[UHD_770, a770(FIRST)]);
    let driver = format!("{}/libze_intel_gpu.so.1", &LIBRARIES[4..]);
    (host.run(&format!("mv {driver} .; fails bundle setup --yes; listed 'no driver'; mv libze* {driver}; listed driver")))
        .says("there is no libze_intel_gpu.so.1")
        .says("no driver: Vulkan\n")
        .says("\ndriver: A770\n");

    host.run(&format!("mv {RUNNER} /usr/local; listed deleted; mv /usr/local/sycl {RUNNER}"))
        .says("deleted: Vulkan\n");

    // The driver misses the card, and the integrated GPU must not take its place.
    let node = "/dev/dri/renderD129";
    (host.run(&format!(
        "cp {node} node; : >{node}; listed unknown; fails bundle doctor; cp node {node}"
    )))
    .says("unknown: Vulkan\n")
    .says("the runner lists the wrong GPU");

    // As a package manager leaves it. The runner refuses by itself, too.
    host.0.shell("sed -i s/0.40.18/0.40.19/g root/usr/local/bin/ollama");
    let units = &UNIT[4..];
    (host.run(&format!(
        "listed upgraded; fails bundle setup --yes --offline --store empty; listed 'build failed'
        mv {units}.d aside; listed plain; cat journal; mv aside {units}.d"
    )))
    .says("upgraded: Vulkan\n")
    .says("build failed: Vulkan\n")
    .says("plain: Vulkan\n")
    .says("the SYCL runner is for Ollama 0.40.18, and this is 0.40.19");

    // One that was built from source is served once it is named.
    host.0.shell(r"sed -i 's/0.40.19/0.0.0  /g' root/usr/local/bin/ollama");
    host.run("fails bundle install ollama-sycl; fails bundle doctor --with ollama=0.33.3; bundle doctor --with ollama=0.40.18")
        .says("calls itself 0.0.0")
        .says("this one is named 0.33.3");

    // Ollama would prefer an integrated GPU to another vendor's card.
    host.fit(&[UHD_770, a770(SECOND)]);
    host.0.shell(&format!(
        "rm root/dev/dri/by-path/*{SECOND}*; echo 0x10de >{}/vendor",
        sysfs((SECOND, 0, ""))
    ));
    (host.run("listed beside; fails bundle setup --yes --with ollama=0.40.18").says("beside: Vulkan\n"))
        .says(&format!("nothing was changed: the only Intel GPU is integrated, and Ollama would prefer it to the NVIDIA GPU at {SECOND}"));
}

#[test]
#[ignore = "slow: owner"]
fn a_kill_at_each_step_of_setup_leaves_sycl_or_vulkan() {
    let host = Host::with(&[UHD_770, a770(FIRST)]);
    let drop_in = format!("{}.d/bundle-sycl.conf", &UNIT[4..]);
    let at_rename = |path: &str| {
        let calls = "rename,renameat,renameat2";
        format!("strace -fo /dev/null -P {path} -e trace={calls} -e inject={calls}:signal=KILL")
    };
    host.0.write_program(
        "killer/systemctl",
        "#!/bin/bash\n[[ $1 != $AT ]] || exec kill -KILL $PPID\nexec /work/bin/systemctl \"$@\"\n",
    );
    for (killer, listed) in [
        (at_rename("/usr/local/lib/bundle/ollama-sycl/receipt.json"), "Vulkan"),
        (at_rename(RUNNER), "Vulkan"),
        (at_rename("/usr/local/lib/bundle/prestart"), "A770 Vulkan"),
        (at_rename(&drop_in), "A770 Vulkan"),
        ("env PATH=/work/killer:$PATH AT=daemon-reload".to_owned(), "A770"),
        ("env PATH=/work/killer:$PATH AT=restart".to_owned(), "A770"),
    ] {
        let script = format!("if {killer} bundle setup --yes; then exit 1; fi; listed killed");
        host.run(&script).says(&format!("killed: {listed}\n"));
    }
    host.run("bundle setup --yes").says("Ready.");
}
