//! Loads a runner with the real loader, in a child process, since a broken one may crash or hang.

use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use serde::Deserialize;

use crate::arc::host::{Variables, children, file_name};
use crate::arc::library::Library;
use crate::arc::ollama::{BACKEND, Ollama};
use crate::arc::units::THIS_PROGRAM;
use crate::process::Process;

const PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
/// Sets the child's reports apart from what the runner prints.
const MARK: &str = "bundle-probe: ";
const TRACE: &str = "loads";
const TIME_LIMIT: Duration = Duration::from_mins(2);

#[derive(Deserialize)]
pub enum Reached {
    /// With the loader's message.
    Refused(String),
    Loaded,
    Listed(Vec<Device>),
}

#[derive(Deserialize)]
pub struct Device {
    pub name: String,
    pub memory: u64,
    pub address: Option<String>,
}

pub struct Probed {
    /// How far the child got.
    pub reached: Option<Reached>,
    /// How it ended, and what it printed last.
    pub ending: String,
    /// Every library that the loader started, even if the child then crashed.
    pub libraries: Vec<PathBuf>,
}

impl Probed {
    pub fn devices(&self) -> &[Device] {
        if let Some(Reached::Listed(devices)) = &self.reached { devices } else { &[] }
    }
}

/// Runs [`probe`] in a child, with the library path that Ollama would give its own.
pub fn run(
    prefix: &Path,
    variables: &Variables,
    carried: Option<PathBuf>,
    only_load: bool,
) -> io::Result<Probed> {
    let inherited = variables.get("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
    let ollama = Ollama { prefix: prefix.to_owned() };
    let folders = [ollama.libraries(), ollama.runner()].into_iter().chain(carried);
    let library_path = std::env::join_paths(folders.chain(inherited)).map_err(io::Error::other)?;
    let home = tempfile::tempdir()?;
    let mut command = Command::new(THIS_PROGRAM);
    command.arg("probe").arg(prefix).args(only_load.then_some("--only-load"));
    command.env_clear().envs(variables);
    command.env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", home.path().join(TRACE));
    let mut child =
        Process::start(command.env("LD_LIBRARY_PATH", library_path).env("HOME", home.path()))?;
    let status = child.wait(TIME_LIMIT)?.map_or("it hung".to_owned(), |status| status.to_string());
    let report = |line: String| serde_json::from_str(line.split_once(MARK)?.1).ok();
    let printed = child.tail()?;
    let printed = printed.lines().filter(|line| !line.contains(MARK));
    let ending = [status.as_str()].into_iter().chain(printed).collect::<Vec<_>>().join("\n");
    let mut libraries = Vec::new();
    // The loader adds the process's number to the name.
    for trace in children(home.path()).iter().filter(|file| file_name(file).starts_with(TRACE)) {
        let text = String::from_utf8_lossy(&fs_err::read(trace)?).into_owned();
        libraries.extend(
            text.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1.into())),
        );
    }
    libraries.retain(|file: &PathBuf| file.is_file());
    Ok(Probed { reached: child.lines()?.filter_map(report).last(), ending, libraries })
}

/// SYCL opens these only when it looks for devices, and says nothing if that fails.
fn adapters(runner: &Path) -> Vec<PathBuf> {
    let mut files = [children(runner), children(&runner.join("lib"))].concat();
    files.retain(|file| {
        file_name(file).starts_with("libur_adapter_") && Library::open(file).is_some()
    });
    files
}

/// The child's side: becomes the program of probe.c. It either opens the runner's adapters or lets
/// SYCL find some, since an open one would hide the copy that Ollama gets.
pub fn probe(prefix: &Path, only_load: bool) -> io::Result<()> {
    let memory = memfd_create("probe", MemfdFlags::CLOEXEC)?;
    let path = format!("/proc/self/fd/{}", memory.as_raw_fd());
    let mut program = fs_err::File::from_parts(memory.into(), &path);
    program.write_all(PROGRAM)?;
    let ollama = Ollama { prefix: prefix.to_owned() };
    let runner = ollama.runner();
    let mut command = Command::new(path);
    command.args([MARK, if only_load { "load" } else { "list" }]);
    command.arg(ollama.ggml_base()).arg(runner.join(BACKEND));
    if only_load {
        command.args(adapters(&runner));
    }
    Err(command.exec())
}
