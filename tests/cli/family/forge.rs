//! A stand-in for GitHub: repositories with Ollama's and llama.cpp's layouts, and a release's files.

use std::path::{Path, PathBuf};

use super::commit;
use crate::harness::server::{Answer, Server};
use crate::harness::{Run, Runs, Workspace, tools};

pub const LLAMA_CPP: &str = "forge/ggml-org/llama.cpp";
pub const NEWEST: &str = "0.40.18";

pub struct Forge {
    pub workspace: Workspace,
    pub downloads: Server,
}

impl Forge {
    /// `workspace` must not share the user's pins, which would then name stand-ins.
    pub fn new(workspace: Workspace) -> Self {
        let folder = workspace.path("releases");
        let downloads = Server::start(move |request, _| {
            let file = fs_err::read(folder.join(request.path.trim_start_matches('/')));
            file.map_or(Answer::Status("404 Not Found".to_owned()), Answer::File)
        });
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

    /// Publishes the folder `dist` as Ollama's build script does, with the list of hashes.
    pub fn publish(&self, release: &str) {
        self.workspace.shell(&format!(
            "mkdir -p releases/v{release}; cd releases/v{release}; echo other >ollama-linux-amd64-rocm.tar.zst
            tar c -C ../../dist bin lib | zstd -1 >ollama-linux-amd64.tar.zst
            sha256sum ./*.zst >sha256sum.txt"
        ));
    }
}

/// Fills `dist` with what the newest listed release's tarball holds: ggml built from its source, a
/// stand-in for `ollama`, other vendors' runners, and `more` of the recipe's steps.
pub fn lay_out_release(workspace: &Workspace, more: &str) {
    workspace.bundle(["init"]).succeeds();
    let stock = "recipes/ollama-sycl/stock.toml";
    let additions = format!(
        "[step.server]
        env = 'oneapi'
        inputs = ['host-source']
        script = '../sycl/steps/host-build.sh'
        vars = {{ TARGETS = 'llama-server', CMAKE_OPTIONS = '-DCMAKE_C_FLAGS_RELEASE= -DCMAKE_CXX_FLAGS_RELEASE=' }}
        [output.release]
        files = {{ 'lib/ollama/' = ['ggml-reference:{{bin,lib}}/*', {more}] }}
        host = {{ libraries = ['libstdc++.so.6', 'libgcc_s.so.1'], from = 'baseline' }}"
    );
    workspace.write(stock, workspace.read(stock) + &additions);
    let built = workspace.build(&["--with", &format!("ollama={NEWEST}"), "--output", "release"]);
    workspace.unpack(&built, "dist");
    workspace.shell(&format!(
        r#"rm -r recipes lockfile.toml; cd dist; rm -rf .bundle licenses; mkdir bin
        ENTRY='void _start(void) {{ puts("ollama version is {NEWEST}"); exit(0); }}'
        gcc -w -nostartfiles -include stdio.h -include stdlib.h -xc - -o bin/ollama <<<"$ENTRY"
        gcc -shared -xc -Wl,-soname,libcuda.so.1 -o ../libcuda.so /dev/null
        for runner in cuda_v12 cuda_v13 mlx_cuda_v13 rocm_v7 vulkan; do
            mkdir lib/ollama/$runner
            gcc -shared -Wl,--no-as-needed ../libcuda.so -o lib/ollama/$runner/libggml-other.so
        done"#
    ));
}

/// The unpatched llama.cpp inside a Python source archive.
pub fn llama_cpp(sdist: &str, subdir: &str) -> PathBuf {
    tools::unpinned(&format!("sdist = '{sdist}'\nsubdir = '{subdir}'"))
}

/// Level Zero's real headers, as Debian has them.
pub fn level_zero_headers() -> PathBuf {
    tools::unpinned("debs = ['libze-dev']\nsuite = 'trixie'\nsubdir = 'usr/include/level_zero'")
}
