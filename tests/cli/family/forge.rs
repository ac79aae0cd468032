//! A stand-in for GitHub: repositories with Ollama's and llama.cpp's layouts.

use std::path::{Path, PathBuf};

use super::commit;
use crate::harness::server::{Answer, Server};
use crate::harness::{Run, Runs, Workspace, tools};

pub const LLAMA_CPP: &str = "forge/ggml-org/llama.cpp";

pub struct Forge {
    pub workspace: Workspace,
    /// Counts the requests for a release's files, and has none.
    pub downloads: Server,
}

impl Forge {
    /// `workspace` must not share the user's pins, which would then name stand-ins.
    pub fn new(workspace: Workspace) -> Self {
        let downloads = Server::start(|_, _| Answer::Status("404 Not Found".to_owned()));
        Self { workspace, downloads }
    }

    pub fn bundle(&self, arguments: &[&str]) -> Run {
        let mirrors = format!(
            "https://github.com=file://{} https://github.com/ollama/ollama/releases/download={}",
            self.workspace.path("forge").display(),
            self.downloads.address
        );
        self.workspace.command(arguments).env("BUNDLE_URL_MIRRORS", mirrors).run()
    }

    /// Makes `tree`, or a part of it, the checkout of llama.cpp.
    pub fn check_out(&self, tree: &Path, part: &str) {
        let script = r#"mkdir -p "$1"; find "$1" -mindepth 1 -maxdepth 1 ! -name .git -exec rm -r {} +
            tar -C "$2" -c --mode=u+w --exclude=.git LICENSE "$3" | tar -C "$1" -x"#;
        let mut copy = self.workspace.program("bash");
        copy.args(["-ec", script, "bash", LLAMA_CPP]).arg(tree).arg(part).run().succeeds();
    }

    /// Tags the checkout of llama.cpp as `build`, and an Ollama that names it as `release`.
    pub fn tag(&self, release: &str, build: &str) {
        let workspace = &self.workspace;
        commit(workspace, LLAMA_CPP, build);
        workspace.write("forge/ollama/ollama/LLAMA_CPP_VERSION", format!("{build}\n"));
        workspace.write("forge/ollama/ollama/version", release);
        commit(workspace, "forge/ollama/ollama", &format!("v{release}"));
        if !workspace.path("forge/oneapi-src").exists() {
            for header in ["ze_api.h", "zes_api.h"] {
                let text = workspace.read(level_zero_headers().join(header));
                workspace.write(&format!("forge/oneapi-src/level-zero/include/{header}"), text);
            }
            commit(workspace, "forge/oneapi-src/level-zero", "v1.29.0");
        }
    }
}

/// The unpatched llama.cpp inside a Python source archive.
pub fn llama_cpp(sdist: &str, subdir: &str) -> PathBuf {
    tools::unpinned(&format!("sdist = '{sdist}'\nsubdir = '{subdir}'"))
}

/// Level Zero's real headers, as Debian has them.
pub fn level_zero_headers() -> PathBuf {
    tools::unpinned("debs = ['libze-dev']\nsuite = 'trixie'\nsubdir = 'usr/include/level_zero'")
}
