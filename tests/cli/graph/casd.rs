//! `buildbox-casd`: a whole Remote Execution server in one process.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use crate::harness::{Background, Runs, Workspace, free_port, tools};

pub const TOOLS: &str = "tests/tools/farm";

pub struct Casd {
    server: Background,
    /// `unix:PATH`
    pub address: String,
    pub port: u16,
}

pub fn buildbox(program: &str) -> PathBuf {
    tools::source(TOOLS, "buildbox").join("buildstream/subprojects/buildbox").join(program)
}

impl Casd {
    /// Runs actions itself, and keeps its blobs in `casd`.
    pub fn start(workspace: &Workspace) -> Self {
        // A project's own channel does not have it.
        workspace.bundle(["fetch", "bubblewrap"]).succeeds();
        Self::start_with(workspace, "casd", |casd| {
            casd.arg("--buildbox-run").arg(buildbox("buildbox-run"))
        })
    }

    pub fn signal(&self, signal: Signal) {
        self.server.signal(signal);
    }

    pub fn start_with(
        workspace: &Workspace,
        name: &str,
        more: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let (program, socket, port) =
            (buildbox("buildbox-casd"), workspace.path(format!("{name}.sock")), free_port());
        let address = format!("unix:{}", socket.display());
        let mut casd = workspace.program(&program);
        // Without buildbox-fuse, it copies each action's inputs.
        let can_mount =
            rustix::process::geteuid().is_root() && fs_err::File::open("/dev/fuse").is_ok();
        let own = if can_mount { program.with_file_name("") } else { "/usr/bin".into() };
        casd.env("PATH", format!("{}:/usr/bin:/bin", own.display()));
        casd.args(["--bind", &address, "--bind", &format!("127.0.0.1:{port}")]);
        more(&mut casd).arg(workspace.path(name));
        let mut server =
            Background::listening(&mut casd, &workspace.path(format!("{name}.log")), port);
        server.wait_for("socket", || UnixStream::connect(&socket).is_ok());
        Self { server, address, port }
    }
}

impl Drop for Casd {
    /// It unmounts what it has staged.
    fn drop(&mut self) {
        self.server.signal(Signal::TERM);
        let _ = self.server.child.wait();
    }
}

/// A second store, which has the sandbox and none of the project's results.
pub fn other_store(workspace: &Workspace, name: &'static str) -> &'static str {
    workspace.command(["fetch", "bubblewrap", "--store", name]).run().succeeds();
    name
}
