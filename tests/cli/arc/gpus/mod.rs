//! Intel's real driver and the real Ollama, on any list of GPUs, with no network. The kernel is a
//! stand-in, so these tests end at what Ollama lists: nothing is loaded or run on a GPU.

mod choice;
mod states;

use std::path::PathBuf;
use std::process::Command;

use super::machine::{Card, Machine};
use crate::harness::{BUNDLE, Run, Runs, checkout, current, driver, tools};

/// A PCI address, a device number, and a card's memory in GiB.
type Gpu = (&'static str, u16, u64);

const UHD_770: Gpu = ("0000:00:02.0", 0x4680, 0);
const FIRST: &str = "0000:03:00.0";
const SECOND: &str = "0000:08:00.0";
const LIBRARIES: &str = "root/usr/lib/x86_64-linux-gnu";
const UNIT: &str = "root/etc/systemd/system/ollama.service";

const fn a770(address: &'static str) -> Gpu {
    (address, 0x56a0, 16)
}

const fn a380(address: &'static str) -> Gpu {
    (address, 0x56a5, 6)
}

/// A current driver with its own C library, over links to this host's other libraries.
fn driver_root() -> PathBuf {
    tools::once("driver-over-host", |folder| {
        let script = r#"libraries=$0/usr/lib/x86_64-linux-gnu; mkdir -p "$0"
            for package; do dpkg-deb -x "$package" "$0"; done
            for name in $(ls /usr/lib/x86_64-linux-gnu); do
                [[ -e $libraries/$name ]] || ln -s "/host-libraries/$name" "$libraries"
            done"#;
        Command::new("bash")
            .args(["-ec", script])
            .arg(folder)
            .args(driver::testing())
            .run()
            .succeeds();
    })
}

/// A machine with that driver, and with Ollama as a service that has no runner yet.
struct Host(Machine);

impl Host {
    fn with(gpus: &[Gpu]) -> Self {
        let machine = Machine::with(&[]);
        current::runner();
        current::install(&machine.path("root/usr/local"));
        machine.add_service("Environment=OLLAMA_NO_CLOUD=1\nEnvironment=OLLAMA_DEBUG=1");
        machine.write_program("bin/systemctl", include_str!("../systemctl.sh"));
        machine.write_program("bin/journalctl", "#!/bin/sh\ncat journal\n");
        machine.write_program("bin/listed", include_str!("listed.sh"));
        machine.write("kernel.c", include_str!("kernel.c"));
        machine.write("root/etc/ld.so.preload", "/etc/kernel.so\n");
        machine.shell(&format!(
            "gcc -Wall -Wextra -Werror -shared -fPIC -I/usr/include/libdrm kernel.c -o root/etc/kernel.so
            rm -r {LIBRARIES}; cp -al '{0}/usr/lib/x86_64-linux-gnu' {LIBRARIES}; cp -r '{0}/etc/OpenCL' root/etc
            # A link to the driver would change its time for every machine that shares it.
            own=$(realpath {LIBRARIES}/libze_intel_gpu.so.1); cp $own copy; mv copy $own
            ln -s \"$BUNDLE\" bin/bundle; mkdir -p root/run/systemd/system",
            driver_root().display()
        ));
        let host = Self(machine);
        host.fit(gpus);
        host
    }

    /// Takes out the GPUs, and puts these in. Their nodes are numbered in this order.
    fn fit(&self, gpus: &[Gpu]) {
        self.0.shell("rm -rf root/sys root/dev; mkdir -p root/dev/dri/by-path");
        for (index, (address, id, gibibytes)) in gpus.iter().enumerate() {
            let (card, node): (Card, _) =
                ((address, *id, "i915"), format!("renderD{}", 128 + index));
            self.0.add(card, &node);
            self.0.set_bar(card, gibibytes.next_power_of_two() << 30);
            self.0
                .write(&format!("root/dev/dri/{node}"), format!("i915 {id:x} {}", gibibytes << 10));
            self.0.shell(&format!("chmod 666 root/dev/dri/{node}; ln -s ../{node} root/dev/dri/by-path/pci-{address}-render"));
        }
    }

    /// The service ends with the script.
    #[track_caller]
    fn run(&self, script: &str) -> Run {
        let mut enter = self.0.program(checkout("tests/cli/arc/gpus/enter.sh"));
        enter
            .arg(format!("rm -f pid; fails() {{ ! \"$@\"; }}; {script}"))
            .arg(BUNDLE)
            .arg(&self.0.store)
            .run()
            .succeeds()
    }
}
