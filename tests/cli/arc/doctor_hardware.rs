//! `bundle doctor`, from the PCI bus to the host's libraries.

use serde_json::Value;

use super::machine::{A770, B580, INTEGRATED, Machine, sysfs};
use crate::harness::{Run, Runs};

/// Requires that the walk ends at `link`, and returns what the user reads.
#[track_caller]
pub fn breaks_at(doctor: &mut std::process::Command, link: &str) -> Run {
    let run = doctor.run().exits(1);
    let broken: Vec<&str> = run.stdout.lines().filter(|line| line.starts_with("BROKEN")).collect();
    assert!(broken.len() == 1 && broken[0][8..].starts_with(link), "{}", run.stdout);
    let after = run.stdout.split_once("BROKEN").unwrap().1;
    assert!(after.lines().skip(1).all(|line| line.starts_with(' ')), "{}", run.stdout);
    for command in run.stdout.split('`').skip(1).step_by(2) {
        std::process::Command::new("bash").args(["-nc", "--", command]).run().succeeds();
    }
    run.says("fix: ")
}

fn doctor(machine: &Machine) -> std::process::Command {
    machine.on(&["doctor"])
}

#[test]
fn another_vendors_gpu_and_intels_other_devices_do_not_count() {
    let machine = Machine::with(&[A770, INTEGRATED]);
    machine.write(&format!("{}/vendor", sysfs(A770)), "0x10de\n");
    machine.write(&format!("{}/class", sysfs(INTEGRATED)), "0x020000\n");
    breaks_at(&mut doctor(&machine), "gpu").says("no Intel GPU");
}

#[test]
fn sound_hardware_is_listed_and_the_walk_goes_on_to_ollama() {
    let machine = Machine::with(&[INTEGRATED, A770]).with_driver();
    (breaks_at(&mut doctor(&machine), "runner").says("no Ollama is installed"))
        .says("0000:00:02.0 Iris Xe or UHD (11th to 14th generation) [8086:a780], integrated\n")
        .says("0000:03:00.0 Arc A-series (Alchemist) [8086:56a0], discrete (checked below)")
        .says("on, 16.0 GiB")
        .says("i915, in Linux 6.12.9-amd64")
        .says("/dev/dri/renderD129, which this user may open")
        .says("libze_intel_gpu.so.1, build 40196")
        .never_says("warning");

    let by_address =
        [("ONEAPI_DEVICE_SELECTOR", "level_zero:0"), ("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1")];
    breaks_at(doctor(&machine).envs(by_address), "runner").says("selects the integrated GPU");
}

#[test]
fn a_small_bar_slows_an_a770_and_stops_a_b580() {
    for (card, link) in [(A770, "level-zero"), (B580, "resizable-bar")] {
        let machine = Machine::with(&[card]);
        machine.set_bar(card, 256 << 20);
        breaks_at(&mut doctor(&machine), link).says("BAR is off (256.0 MiB)").says("Above 4G");
    }
}

#[test]
fn under_xe_a_bar_must_hold_all_of_the_cards_memory() {
    let machine = Machine::with(&[B580]);
    machine.set_bar(B580, 8 << 30);
    breaks_at(&mut doctor(&machine), "resizable-bar").says("short of the card's memory (8.0 GiB)");
    machine.set_bar(B580, 16 << 30);
    // It offers sizes up to 16 GiB, and then up to 32.
    for (sizes, link) in
        [("0000000000007f00\n", "level-zero"), ("000000000000ff00\n", "resizable-bar")]
    {
        machine.write(&format!("{}/resource2_resize", sysfs(B580)), sizes);
        breaks_at(&mut doctor(&machine), link);
    }
}

#[test]
fn rarer_gpus_are_known_and_an_a_series_card_under_xe_gets_a_warning() {
    for (id, module, line) in [
        (0xd743, "xe", "Nova Lake [8086:d743], integrated"),
        (0xd75f, "xe", "Nova Lake [8086:d75f], integrated"),
        (0x4905, "i915", "(DG1) [8086:4905], discrete"),
        (0x0bd5, "i915", "Data Center GPU Max"),
        (0x674c, "xe", "Crescent Island"),
        (0x56a0, "xe", "give it back to i915"),
    ] {
        breaks_at(&mut doctor(&Machine::with(&[(A770.0, id, module)])), "level-zero").says(line);
    }
}

#[test]
fn wsl2_has_no_gpu_on_its_bus_and_needs_its_own_device_and_library() {
    let machine = Machine::with(&[]).with_driver();
    machine.write("root/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
    breaks_at(&mut doctor(&machine), "gpu").says("has no /dev/dxg").never_says("card's seat");
    machine.write("root/dev/dxg", "");
    breaks_at(&mut doctor(&machine), "gpu").says("has no libdxcore.so");
    machine.shell("mkdir -p root/usr/lib/wsl/lib; gcc -shared -xc -o root/usr/lib/wsl/lib/libdxcore.so /dev/null");
    breaks_at(&mut doctor(&machine), "runner").says("WSL2").says("build 40196");
}

#[test]
fn each_reason_for_a_missing_kernel_driver_has_its_remedy() {
    let machine = Machine::with(&[B580]);
    let driver = format!("{}/driver", sysfs(B580));
    for (script, remedy) in [
        (&*format!("ln -sfn vfio-pci {driver}"), "bound to vfio-pci"),
        (&format!("rm {driver}"), "firmware-misc-nonfree"),
        ("echo quiet nomodeset >root/proc/cmdline", "take nomodeset off"),
        ("echo 6.1.0-28-amd64 >root/proc/sys/kernel/osrelease", "xe supports it from Linux 6.12"),
    ] {
        machine.shell(script);
        breaks_at(&mut doctor(&machine), "kernel-driver").says(remedy);
    }
}

#[test]
fn the_services_user_must_be_able_to_open_the_render_node() {
    let machine = Machine::with(&[A770]);
    machine.write("root/usr/local/bin/ollama", "");
    machine.add_service("");
    breaks_at(&mut doctor(&machine), "render-node").says("sudo usermod -aG render ollama");
    machine.add_service("SupplementaryGroups=video render");
    breaks_at(&mut doctor(&machine), "level-zero").says("which ollama may open");
    for (script, remedy) in [
        ("chmod 600 root/dev/dri/*", "udev"),
        ("rm -r root/dev/dri", "--device /dev/dri"),
        (&format!("rm -r {}/drm", sysfs(A770)), "made no render node"),
    ] {
        machine.shell(script);
        breaks_at(&mut doctor(&machine), "render-node").says(remedy);
    }
}

#[test]
fn with_only_opencl_the_distributions_package_is_named() {
    let machine = Machine::with(&[A770]);
    machine.write("root/etc/OpenCL/vendors/intel.icd", "/usr/lib/intel-opencl/libigdrcl.so\n");
    for (release, remedy) in [
        ("ID=debian\nVERSION_ID=\"12\"", "Debian 12's driver is too old"),
        ("ID=ubuntu\nVERSION_ID=\"22.04\"", "needs Ubuntu 24.04"),
        ("ID=ubuntu\nVERSION_ID=\"24.04\"", "add-apt-repository ppa:kobuk-team/intel-graphics &&"),
        ("ID=debian\nVERSION_ID=\"13\"", "_amd64.deb && sudo apt install ./driver/*.deb"),
        ("ID=linuxmint\r\nID_LIKE=\"ubuntu debian\"\r\n", "apt install libze-intel-gpu1"),
        ("ID=fedora", "dnf install intel-compute-runtime"),
        ("ID='cachyos'\nID_LIKE=arch", "pacman -S intel-compute-runtime"),
        ("ID=other", "your distribution's package"),
    ] {
        machine.write("root/etc/os-release", release);
        (breaks_at(&mut doctor(&machine), "level-zero").says(remedy))
            .says("no libze_intel_gpu.so.1, so the GPU shows only as an OpenCL device");
    }
}

#[test]
fn a_driver_that_predates_the_card_or_lacks_its_compiler_is_named() {
    let machine = Machine::with(&[B580]).with_debian_12_driver();
    breaks_at(&mut doctor(&machine), "level-zero").says("does not know Arc B-series");

    let machine = Machine::with(&[A770]).with_debian_12_driver();
    breaks_at(&mut doctor(&machine), "level-zero").says("too old to compile the runner's kernels");

    let machine = Machine::with(&[A770]).with_driver();
    machine.shell("rm root/opt/driver/usr/lib/x86_64-linux-gnu/libigc.so*");
    breaks_at(&mut doctor(&machine), "level-zero").says("libigc.so.1, which is missing");
}

#[test]
fn the_json_has_the_gpus_and_their_settings_and_no_secret() {
    let machine = Machine::with(&[A770]);
    let variables =
        [("ZES_ENABLE_SYSMAN", "1"), ("OLLAMA_API_KEY", "s3cret"), ("HF_TOKEN", "s3cret")];
    let report: Value =
        doctor(&machine).arg("--json").envs(variables).run().exits(1).never_says("s3cret").json();
    assert_eq!(report["healthy"], false);
    assert_eq!(report["gpus"][0]["id"], "8086:56a0");
    assert_eq!(report["settings"], serde_json::json!({ "ZES_ENABLE_SYSMAN": "1" }));
    let last = report["findings"].as_array().unwrap().last().unwrap();
    assert_eq!([&last["link"], &last["status"]], ["level-zero", "broken"]);
}

#[test]
fn a_driver_with_no_build_number_is_not_called_old() {
    let machine = Machine::with(&[B580]).with_debian_12_driver().with_build(0);
    breaks_at(&mut doctor(&machine), "runner").says("ok      level-zero");
}

#[test]
fn a_unit_that_hides_the_gpu_and_an_ollama_that_takes_no_runner_are_named() {
    let machine = Machine::with(&[A770]).with_driver();
    machine.write_program("root/usr/bin/snap", "");
    machine.shell("mkdir -p root/snap/bin; ln -s /usr/bin/snap root/snap/bin/ollama");
    breaks_at(&mut doctor(&machine), "runner")
        .says("Ollama is /snap/bin/ollama, which runs /usr/bin/snap");
    machine.as_user(&["setup", "--dry-run"]).run().exits(1).says("a snap");

    machine.write("root/usr/local/bin/ollama", "");
    machine.add_service("SupplementaryGroups=render\nPrivateDevices=true");
    breaks_at(&mut doctor(&machine), "render-node").says("add PrivateDevices=no in the service");
}
