//! Whatever has happened, Ollama has SYCL or Vulkan.

use super::{FIRST, Host, LIBRARIES, SECOND, UHD_770, UNIT, a770};
use crate::arc::machine::sysfs;

const RUNNER: &str = "/usr/local/lib/ollama/sycl";

#[test]
fn vulkan_comes_back_by_itself_whenever_the_runner_cannot_work() {
    let host = Host::with(&[UHD_770, a770(FIRST)]);
    let driver = format!("{}/libze_intel_gpu.so.1", &LIBRARIES[4..]);
    (host.run(&format!(
        "rm {driver}; fails bundle setup --yes; listed 'no driver'
        sleep 1; cp /usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1.* {driver}; bundle doctor; bundle setup --yes; listed driver"
)))
        .says("there is no libze_intel_gpu.so.1")
        .says("no driver: Vulkan\n")
.says("ollama.service was started without OLLAMA_FLASH_ATTENTION")
.says("Restarted ollama.service: Ollama lists SYCL0")
        .says("\ndriver: A770\n");

    host.run(&format!("mv {RUNNER} /usr/local; listed deleted; mv /usr/local/sycl {RUNNER}"))
        .says("deleted: Vulkan\n");

    // The driver misses the card, and the integrated GPU must not take its place.
    let node = "/dev/dri/renderD129";
    (host.run(&format!(
        "cp {node} node; : >{node}; listed unknown; fails bundle doctor; cp node {node}"
    )))
    .says("unknown: Vulkan\n")
    .says("the runner misses the chosen GPU");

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
    // The kill comes within moments, so the next step may be done too.
    for made in [
        "/usr/local/lib/bundle/ollama-sycl/receipt.json",
        RUNNER,
        "/usr/local/lib/bundle/prestart",
        &drop_in,
    ] {
        let run = host.run(&format!(
            "set -m; bundle setup --yes >/dev/null & until [[ -e {made} ]]; do kill -0 $!; sleep 0.005; done
            kill -KILL -- -$!; listed killed"
        ));
        let states = ["killed: Vulkan", "killed: A770 Vulkan", "killed: A770"];
        assert!(states.contains(&run.last_line()), "after {made}: {}", run.stdout);
    }
    host.0.write_program(
        "killer/systemctl",
        "#!/bin/bash\n[[ $1 != $AT ]] || exec kill -KILL $PPID\nexec /work/bin/systemctl \"$@\"\n",
    );
    for step in ["daemon-reload", "restart"] {
        let script =
            format!("PATH=/work/killer:$PATH AT={step} fails bundle setup --yes; listed killed");
        host.run(&script).says("killed: A770\n");
    }
    host.run("bundle setup --yes").says("Ready.");
}
