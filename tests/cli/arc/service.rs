//! An ordinary user's machine whose Ollama is a service. Its `systemctl`, `journalctl` and `sudo`
//! are stand-ins; the first really starts Ollama, from the unit and its drop-ins.

use std::process::Command;

use super::machine::Machine;
use crate::harness::ollama::cpu_device;
use crate::harness::{Runs, free_port, wait_until};

pub const DROP_IN: &str = "root/etc/systemd/system/ollama.service.d/bundle-sycl.conf";

const SYSTEMCTL: &str = r#"#!/bin/bash
units=root/etc/systemd/system
runs() { [[ $(ps -o stat= -p "$(cat pid)") == [^Z]* ]]; }
[[ ! $NO_BUS || $EUID == 0 ]] || exit 1
case "$*" in
show*)
    runs && printf 'ActiveState=active\nSubState=running\n' || printf 'ActiveState=failed\nSubState=failed\n'
    printf 'InvocationID=1\nExecMainStartTimestamp=%s\n' "$(cat started)"
    [[ $(cat $units/ollama.service{,.d/*}) == "$(cat loaded)" ]] || echo NeedDaemonReload=yes ;;
daemon-reload) cat $units/ollama.service{,.d/*} >loaded ;;
'stop ollama.service') [[ ! -e pid ]] || { kill "$(cat pid)"; while runs; do sleep 0.05; done; } 2>/dev/null ;;
'restart ollama.service')
    "$0" stop ollama.service
    date -u '+%a %F %T UTC' >started
    mapfile -t variables < <(sed -n 's/^Environment=//p' loaded)
    env -i HOME="$PWD" IS_SERVICE=1 "${variables[@]}" root/usr/local/bin/ollama serve >journal 2>&1 </dev/null &
    echo $! >pid ;;
esac
"#;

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
        machine.write_program("bin/systemctl", SYSTEMCTL);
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
