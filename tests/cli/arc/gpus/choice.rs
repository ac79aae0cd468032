//! Which GPUs Ollama gets.

use super::{FIRST, Gpu, Host, SECOND, UHD_770, UNIT, a380, a770};
use crate::arc::machine::sysfs;

const SETUP: &str = "bundle setup --yes";
/// As release 0.1.0 wrote it for a card beside an integrated GPU.
const OLD_DROP_IN: &str = "\
# Written by bundle, which leaves this file alone once it is edited. 5dd44aa9c5f1
[Service]
Environment=NEO_CACHE_PERSISTENT=1
Environment=OLLAMA_FLASH_ATTENTION=1
Environment=OLLAMA_VULKAN=0
Environment=ONEAPI_DEVICE_SELECTOR=level_zero:1
Environment=UR_L0_ENABLE_RELAXED_ALLOCATION_LIMITS=1
Environment=ZE_ENABLE_PCI_ID_DEVICE_ORDER=1
AmbientCapabilities=CAP_PERFMON
";

#[test]
fn the_default_is_the_right_gpu_on_each_machine_with_and_without_our_settings() {
    let host = Host::with(&[]);
    host.run("bundle install ollama-sycl --with ollama=0.40.18 --systemd");
    let machines: [(&[Gpu], &str, &[&str]); 6] = [
        (&[UHD_770, a770(FIRST)], "A770", &[FIRST]),
        (&[a380(FIRST), a770(SECOND)], "A770", &[SECOND]),
        (&[a380(SECOND), a770(FIRST)], "A770", &[FIRST]),
        (&[a770(SECOND), UHD_770, a770(FIRST)], "A770 A770", &[FIRST, SECOND]),
        (&[UHD_770], "770", &[UHD_770.0]),
        // A system container, which is not given the first.
        (&[a770(FIRST), a380(SECOND)], "A380", &[SECOND]),
    ];
    for (gpus, names, addresses) in machines {
        host.fit(gpus);
        if names == "A380" {
            host.0.shell(&format!("rm root/dev/dri/{{renderD128,by-path/pci-{FIRST}-render}}"));
        }
        let plain = format!("mv /{0}.d aside; listed plain; mv aside /{0}.d", &UNIT[5..]);
        let run = host
            .run(&format!("{plain}; listed service; cat /run/ollama-sycl/settings; bundle doctor"));
        let mut run =
            run.says(&format!("plain: {names} Vulkan\n")).says(&format!("service: {names}\n"));
        for address in addresses {
            run = run.says(&format!("{address} Intel(R)"));
        }
        assert_eq!(
            run.stdout.matches("(checked below)").count(),
            addresses.len() * usize::from(gpus.len() > 1)
        );
        assert_eq!(run.stdout.contains("OLLAMA_SCHED_SPREAD=1"), addresses.len() > 1, "{names}");
        assert_eq!(run.stdout.contains("OLLAMA_CONTEXT_LENGTH="), names == "770", "{names}");
        run.says("OLLAMA_FLASH_ATTENTION=1").never_says("level_zero:");
    }

    // An integrated GPU's free memory is what the host can spare, and not what lies unused.
    host.fit(&[UHD_770]);
    host.0
        .write("meminfo", "MemTotal: 67108864 kB\nMemFree: 102400 kB\nMemAvailable: 1572864 kB\n");
    host.run("bwrap --dev-bind / / --bind meminfo /proc/meminfo listed shared; cat journal")
        .says(r#"available="1.5 GiB""#)
        .says("OLLAMA_CONTEXT_LENGTH:32768");
}

#[test]
fn a_choice_outlasts_new_node_numbers_and_yields_to_the_owner_and_to_another_vendor() {
    let host = Host::with(&[UHD_770, a380(FIRST), a770(SECOND)]);
    (host.run(&format!("{SETUP} --device 03:00.0,00:02.0; listed list")))
        .says(&format!("{FIRST} Arc A-series (Alchemist) [8086:56a5], discrete (chosen)"))
        .says("list: 770 A380\n");
    host.fit(&[a770(SECOND), a380(FIRST), UHD_770]);
    host.run("listed renumbered; bundle setup --dry-run")
        .says("renumbered: 770 A380\n")
        .says("Commands  /")
        .never_says(" install ");

    // In the unit itself, which every drop-in outranks.
    let unit = host.0.read(UNIT);
    let own = "Environment=OLLAMA_SYCL_DEVICE=cards\nEnvironment=OLLAMA_VULKAN=1\nEnvironment=OLLAMA_FLASH_ATTENTION=0";
    host.0.write(UNIT, format!("{unit}{own}\n"));
    (host.run("listed own; cat journal; bundle setup --dry-run").says("own: A380 A770 Vulkan\n"))
        .says("OLLAMA_FLASH_ATTENTION:false")
        .says("OLLAMA_FLASH_ATTENTION=0 stays")
        .says("OLLAMA_VULKAN=1 stays")
        .says("OLLAMA_SYCL_DEVICE=cards stays");

    host.0.write(UNIT, unit);
    host.0.write(&format!("{}/vendor", sysfs((SECOND, 0, ""))), "0x1002\n");
    (host.run("listed beside; cat /run/ollama-sycl/settings; bundle setup --dry-run"))
        .says("beside: 770 A380 Vulkan\n")
        .says("VK_LOADER_DRIVERS_DISABLE=*intel*")
        .says(&format!("the AMD GPU at {SECOND}"));
}

#[test]
fn the_last_releases_settings_are_broken_until_one_setup_replaces_them() {
    let host = Host::with(&[UHD_770, a770(FIRST)]);
    host.0.write(&format!("{UNIT}.d/bundle-sycl.conf"), OLD_DROP_IN);
    (host
        .run("bundle install ollama-sycl; listed before; fails bundle doctor")
        .says("before: 770\n"))
    .says("BROKEN  devices")
    .says(&format!("the runner lists the wrong GPU: {FIRST} is chosen"))
    .says("`bundle setup` replaces");
    // This machine has no user but root, so the service's kernel cache cannot be warmed.
    host.run(SETUP).says("the kernel cache is not warmed").says("Ready.");
    host.run("listed after; bundle doctor").says("after: A770\n").never_says("warning");
}
