//! Loads a runner with the real loader, in a child process, since a broken one may crash or hang.

use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use libloading::os::unix::{Library as Opened, RTLD_NOW};
use serde::{Deserialize, Serialize};

use crate::deploy::host::{Variables, children, file_name};
use crate::deploy::library::Library;
use crate::deploy::ollama::{BACKEND, Ollama};
use crate::deploy::process::Process;
use crate::http::root_cause;

/// Sets the child's reports apart from what the runner prints.
const MARK: &str = "bundle-probe: ";
const TRACE: &str = "loads";
const TIME_LIMIT: Duration = Duration::from_mins(2);

#[derive(Serialize, Deserialize)]
pub enum Stage {
    /// With the loader's message.
    Refused(String),
    Loaded,
    Listed(Vec<Device>),
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub name: String,
    pub memory: u64,
}

pub struct Probed {
    /// How far the child got.
    pub stage: Option<Stage>,
    /// How it ended, and what it printed last.
    pub ending: String,
    /// Every library that the loader started, even if the child then crashed.
    pub libraries: Vec<PathBuf>,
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
    let mut command = Command::new(std::env::current_exe()?);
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
    Ok(Probed { stage: child.lines()?.filter_map(report).last(), ending, libraries })
}

/// SYCL opens these only when it looks for devices, and says nothing if that fails.
fn adapters(runner: &Path) -> Vec<PathBuf> {
    let mut files = [children(runner), children(&runner.join("lib"))].concat();
    files.retain(|file| {
        file_name(file).starts_with("libur_adapter_") && Library::open(file).is_some()
    });
    files
}

/// The child's side: reports each stage on stdout. It either opens the runner's adapters or lets
/// SYCL find some, since an open one would hide the copy that Ollama gets.
pub fn probe(prefix: &Path, only_load: bool) -> io::Result<()> {
    let report = |stage: &Stage| writeln!(io::stdout(), "{MARK}{}", serde_json::to_string(stage)?);
    let ollama = Ollama { prefix: prefix.to_owned() };
    let runner = ollama.runner();
    let load = || {
        let (base, backend) = (open(&ollama.ggml_base())?, open(&runner.join(BACKEND))?);
        if only_load {
            adapters(&runner).iter().try_for_each(|adapter| open(adapter).map(drop))?;
        }
        Ok((base, backend))
    };
    match load() {
        Err(message) => report(&Stage::Refused(message)),
        Ok(_) if only_load => report(&Stage::Loaded),
        Ok((base, backend)) => {
            report(&devices(base, backend).map_or_else(Stage::Refused, Stage::Listed))
        }
    }
}

type Handle = *mut c_void;

/// Never closed, since the runner's threads outlive the probe's work.
#[expect(unsafe_code)]
fn open(path: &Path) -> Result<&'static Opened, String> {
    // SAFETY: this process exists to run the library's code.
    let opened = unsafe { Opened::open(Some(path), RTLD_NOW) };
    Ok(Box::leak(opened.map_err(|error| root_cause(&error))?.into()))
}

/// # Safety
/// `pointer` is null or a C string.
#[expect(unsafe_code)]
unsafe fn text(pointer: *const c_char) -> String {
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

/// Uses only functions that take no struct, and so are the same in every ggml.
#[expect(unsafe_code)]
fn devices(base: &Opened, backend: &Opened) -> Result<Vec<Device>, String> {
    macro_rules! function {
        ($library:ident, $name:literal, $signature:ty) => {
            *$library.get::<$signature>($name).map_err(|error| root_cause(&error))?
        };
    }
    // SAFETY: these are the signatures in ggml-backend.h, and each handle comes from ggml.
    unsafe {
        let init = function!(backend, c"ggml_backend_init", extern "C" fn() -> Handle);
        let count = function!(base, c"ggml_backend_reg_dev_count", extern "C" fn(Handle) -> usize);
        let get =
            function!(base, c"ggml_backend_reg_dev_get", extern "C" fn(Handle, usize) -> Handle);
        let describe = function!(
            base,
            c"ggml_backend_dev_description",
            extern "C" fn(Handle) -> *const c_char
        );
        let measure =
            function!(base, c"ggml_backend_dev_memory", extern "C" fn(Handle, &mut u64, &mut u64));
        let registry = init();
        let device = |index| {
            let (device, mut free, mut memory) = (get(registry, index), 0, 0);
            measure(device, &mut free, &mut memory);
            Device { name: text(describe(device)).trim().to_owned(), memory }
        };
        Ok((0..if registry.is_null() { 0 } else { count(registry) }).map(device).collect())
    }
}
