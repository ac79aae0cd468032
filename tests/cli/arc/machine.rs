//! A made-up system root, in the working folder's `root`.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use crate::harness::{BUNDLE, Runs, Workspace, tools};

/// A PCI address, a device number, and the kernel module that takes it.
pub type Card = (&'static str, u16, &'static str);

pub const A770: Card = ("0000:03:00.0", 0x56a0, "i915");
pub const B580: Card = ("0000:03:00.0", 0xe20b, "xe");
pub const INTEGRATED: Card = ("0000:00:02.0", 0xa780, "i915");

pub struct Machine {
    workspace: Workspace,
    /// The group that owns the render nodes.
    pub render_group: u32,
}

impl Machine {
    /// Debian 12 with this host's C and C++ libraries, and with `cards` in working order.
    pub fn with(cards: &[Card]) -> Self {
        let workspace = Workspace::shared();
        workspace.shell(
            r"mkdir -p root/usr/lib/x86_64-linux-gnu
            for name in ld-linux-x86-64.so.2 lib{c,m,stdc++}.so.6 lib{dl,resolv}.so.2 libpthread.so.0 lib{gcc_s,rt,z}.so.1; do
                ln -s $(realpath $(gcc -print-file-name=$name)) root/usr/lib/x86_64-linux-gnu/$name
            done",
        );
        workspace.write("root/etc/os-release", "ID=debian\nVERSION_ID=\"12\"\n");
        workspace.write("root/proc/sys/kernel/osrelease", "6.12.9-amd64\n");
        let own = workspace.write("root/etc/passwd", "ollama:x:64999:64999::/:/bin/false\n");
        let own = own.metadata().unwrap();
        let render_group = if own.uid() == 0 { 109 } else { own.gid() };
        workspace.write("root/etc/group", format!("render:x:{render_group}:\n"));
        let machine = Self { workspace, render_group };
        for (index, card) in cards.iter().enumerate() {
            machine.add(*card, &format!("renderD{}", 128 + index));
        }
        machine
    }

    pub fn add(&self, card: Card, node: &str) {
        let folder = sysfs(card);
        self.write(&format!("{folder}/vendor"), "0x8086\n");
        self.write(&format!("{folder}/class"), "0x030000\n");
        self.write(&format!("{folder}/device"), format!("{:#x}\n", card.1));
        self.write(&format!("{folder}/drm/{node}/dev"), "226:128\n");
        self.set_bar(card, 16 << 30);
        self.shell(&format!("ln -s ../../drivers/{} {folder}/driver", card.2));
        let file = self.write(&format!("root/dev/dri/{node}"), "");
        std::os::unix::fs::chown(&file, None, Some(self.render_group)).unwrap();
        fs_err::set_permissions(file, std::fs::Permissions::from_mode(0o660)).unwrap();
    }

    pub fn set_bar(&self, card: Card, bytes: u64) {
        let region = format!("{:#018x} {:#018x} 0x14220c\n", 1_u64 << 38, (1 << 38) + bytes - 1);
        self.write(&format!("{}/resource", sysfs(card)), region);
    }

    /// The pinned Ollama, in `/usr/local`.
    pub fn with_ollama(self) -> Self {
        let mut copy = self.program("cp");
        copy.arg("-r")
            .arg(tools::source("ollama-sycl", "ollama"))
            .arg("root/usr/local")
            .run()
            .succeeds();
        self.shell("chmod -R u+w root/usr/local");
        self
    }

    /// A stand-in for a current driver: Debian 12's, under the file name of a later `build`.
    pub fn with_build(self, build: u32) -> Self {
        self.shell(&format!(
            "cd root/opt/driver/usr/lib/x86_64-linux-gnu; name=libze_intel_gpu.so.1
            mv $(readlink $name) $name.6.{build}; ln -sf $name.6.{build} $name"
        ));
        self
    }

    pub fn with_driver(self) -> Self {
        self.with_debian_12_driver().with_build(40_196)
    }

    /// The real one, in `/opt/driver`.
    pub fn with_debian_12_driver(self) -> Self {
        let folders = "/opt/driver/usr/lib/x86_64-linux-gnu\n/opt/driver/lib/x86_64-linux-gnu\n";
        self.write("root/etc/ld.so.conf.d/driver.conf", folders);
        self.write("root/etc/OpenCL/vendors/intel.icd", "libigdrcl.so\n");
        let script = "mkdir -p root/opt; cp -al \"$0\" root/opt/driver; find root/opt -type d -exec chmod u+w {} +";
        let mut link = self.program("bash");
        assert!(
            link.args(["-ec", script])
                .arg(crate::harness::driver::debian_12_unpacked())
                .status()
                .unwrap()
                .success()
        );
        self
    }

    /// `ollama.service`, for the Ollama in the root's `/usr/local`.
    pub fn add_service(&self, settings: &str) {
        let unit =
            format!("[Service]\nExecStart=/usr/local/bin/ollama serve\nUser=ollama\n{settings}\n");
        self.write("root/etc/systemd/system/ollama.service", unit);
    }

    /// `bundle` on this machine, with no Ollama on its path and no GPU settings.
    pub fn on(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.env_clear().env("NO_COLOR", "1").args(["--root", "root"]);
        command
    }

    /// A line that an ordinary user types, who has `bundle`, the shared store, and the working
    /// folder's `bin` first on their path.
    pub fn typed(&self, line: &str) -> Command {
        let folder = std::path::Path::new(BUNDLE).parent().unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", self.path("bin").display(), folder.display());
        let mut command = self.program("unshare");
        command.env_clear().env("NO_COLOR", "1").env("BUNDLE_STORE", &self.store);
        command.env("HOME", "/home/owner").env("PATH", path);
        // With `--root`, `systemctl` is left alone on a host that runs systemd itself.
        let hidden = r#"[ ! -d /run/systemd ] || mount -t tmpfs none /run/systemd
            exec unshare --map-user 4242 --map-group 4242 bash -c "$@""#;
        command.args(["--map-root-user", "--mount", "sh", "-ec", hidden, "sh", line]);
        command
    }

    /// As [`Machine::on`], for that user.
    pub fn as_user(&self, arguments: &[&str]) -> Command {
        let mut command = self.typed(r#"exec bundle "$@" --root root"#);
        command.arg("bash").args(arguments);
        command
    }
}

impl std::ops::Deref for Machine {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

pub fn sysfs(card: Card) -> String {
    format!("root/sys/bus/pci/devices/{}", card.0)
}
