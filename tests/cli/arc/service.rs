//! An ordinary user's machine whose Ollama is a service. Its `systemctl`, `journalctl` and `sudo`
//! are stand-ins; the first really starts Ollama, from the unit and its drop-ins.

use std::process::Command;

use super::machine::Machine;
use crate::harness::ollama::cpu_device;
use crate::harness::{Runs, free_port, wait_until};

pub const DROP_IN: &str = "root/etc/systemd/system/ollama.service.d/bundle-sycl.conf";

/// It can refuse, or kill whoever calls it, at the command that holds a given word.
const SUDO: &str = r#"#!/bin/bash
[[ " $* " != *" ${REFUSE:-?} "* ]] || exit 1
[[ " $* " != *" ${KILL_AT:-?} "* ]] || { kill -KILL $PPID; exit; }
echo "$*" >>as-root
exec unshare --map-root-user "$@"
"#;

pub struct Served {
    pub machine: Machine,
    address: String,
}

impl Served {
    /// The service is given the SYCL CPU device, as a user would with `systemctl edit`.
    pub fn new(machine: Machine) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        machine.add_service(&format!(
            "Environment=OLLAMA_HOST={address}\nEnvironment=OLLAMA_NO_CLOUD=1"
        ));
        let device =
            cpu_device().into_iter().map(|(name, value)| format!("Environment={name}={value}\n"));
        let device: Vec<String> = device.collect();
        machine.write(
            "root/etc/systemd/system/ollama.service.d/override.conf",
            format!("[Service]\n{}", device.concat()),
        );
        machine.write_program("bin/systemctl", include_str!("systemctl.sh"));
        machine.write_program("bin/sudo", SUDO);
        machine.write_program("bin/journalctl", "#!/bin/sh\ncat journal\n");
        machine.shell(
            "mkdir -p root/run/systemd/system; touch as-root
            chmod a-w root/usr/local/lib{,/ollama} root/etc/systemd/system{,/ollama.service.d}
            bin/systemctl daemon-reload; bin/systemctl restart ollama.service",
        );
        let served = Self { machine, address };
        wait_until("the service", || served.answers());
        served
    }

    pub fn setup(&self, more: &[&str]) -> Command {
        let mut command = self.machine.as_user(&["setup", "--yes"]);
        command.args(more);
        command
    }

    pub fn answers(&self) -> bool {
        let mut client = self.machine.program(self.machine.path("root/usr/local/bin/ollama"));
        client
            .arg("ps")
            .env_clear()
            .env("HOME", self.machine.path(""))
            .env("OLLAMA_HOST", &self.address);
        client.run().code == Some(0)
    }

    /// The commands that went through `sudo` since this was last asked.
    pub fn done_as_root(&self) -> Vec<String> {
        let done = self.machine.read("as-root").lines().map(str::to_owned).collect();
        self.machine.write("as-root", "");
        done
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let mut stop = self.machine.program(self.machine.path("bin/systemctl"));
        let _ = stop.args(["stop", "ollama.service"]).output();
    }
}
