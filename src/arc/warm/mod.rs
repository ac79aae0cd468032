//! Fills the GPU driver's cache of compiled kernels, so that the first chats do not stall.

mod kernels;
mod model;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;

use rustix::process::geteuid;
use serde_json::{Value, json};

use super::host::{
    Choice, DEVICE, Devices, Gpu, LEVEL_ZERO_DRIVER, Launch, Manager, Runner, SELECTOR, Service,
    System, is_on, library_path, value,
};
use super::invocation::Invocation;
use super::{Error, Fault, Ollama};
use crate::artifact::Artifact;
use crate::progress::Task;
use crate::store::replace_file;
use crate::system::Owner;

/// The driver's cache knows a kernel by the size and the time of its compiler's file.
const DRIVER_FILES: [&str; 3] = [LEVEL_ZERO_DRIVER, "libigc.so.2", "libigc.so.1"];
/// Says what the cache was filled for. It lies apart, since a service's home is closed to others.
const RECORD: &str = "bundle-warmed.json";

/// The cache that an Ollama gets, the way that it is started on this machine.
pub struct KernelCache<'a> {
    system: &'a System,
    ollama: &'a Ollama,
    launch: Launch,
}

impl<'a> KernelCache<'a> {
    pub fn of(system: &'a System, ollama: &'a Ollama) -> Self {
        Self { system, ollama, launch: Launch::of(system, Some(&ollama.program())) }
    }

    /// For these GPUs, in place of those that the service or the shell chooses.
    pub fn choosing(mut self, choice: &Choice) -> Self {
        self.launch.variables.insert(DEVICE.to_owned(), choice.to_string());
        self
    }

    /// Those whose change empties the cache.
    pub fn driver_files(&self) -> Vec<PathBuf> {
        let search = self.system.search(library_path(&self.launch.variables));
        DRIVER_FILES.into_iter().filter_map(|name| Some(search(name)?.path)).collect()
    }

    /// Whether Ollama will use a GPU's driver, and that will keep what it compiles.
    pub fn is_used(&self) -> bool {
        let variable = |name| value(&self.launch.variables, name);
        (self.system.is_wsl() || !Gpu::all(self.system).is_empty())
            && !variable(SELECTOR).is_some_and(|selector| selector.contains(":cpu"))
            && variable("NEO_CACHE_PERSISTENT").is_none_or(is_on)
            && !self.driver_files().is_empty()
    }

    pub fn needs_filling(&self) -> bool {
        self.is_used() && (self.recorded().is_none() || self.changed().is_some())
    }

    /// What has changed since it was filled, if it ever was.
    pub fn changed(&self) -> Option<&'static str> {
        let (then, now) = (self.recorded().filter(|_| self.is_used())?, self.subject());
        ["driver", "runner", "GPU"].into_iter().find(|key| then[key] != now[key])
    }

    /// The command that runs [`KernelCache::fill`], with the rights that this needs.
    pub fn command(&self) -> std::io::Result<Invocation> {
        let warm = Invocation::new(std::env::current_exe()?).args(["warm", "--prefix"]);
        let warm = warm.arg(&self.ollama.prefix).args(self.system.arguments());
        let device = value(&self.launch.variables, DEVICE).map(|choice| ["--device", choice]);
        Ok(warm.args(device.into_iter().flatten()).privileged(self.system_service().is_some()))
    }

    pub fn fill(&self) -> Result<(), Error> {
        let Self { system, ollama, launch } = self;
        let runner = Artifact::open(&ollama.runner()).map_err(|_| ollama.lacks_runner())?;
        let mut variables = launch.with_settings(system, Runner::of(&runner.manifest))?;
        let user = self.system_service().map(|service| self.user_of(service)).transpose()?;
        let home = value(&variables, "HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(user.as_ref()?.home.clone())).or_else(dirs::home_dir);
        let home = system.resolve(&home.unwrap_or_default());
        variables.insert("HOME".to_owned(), home.display().to_string());

        let (subject, task) = (self.subject(), Task::start("Warming", "the kernel cache"));
        let compile = || kernels::compile(ollama, &variables);
        match user.filter(|user| !user.is_root()) {
            Some(user) => Owner::act(Some(&user), compile)?,
            None => ollama.as_owner(compile)?,
        }
        task.finish();
        Ok(replace_file(&self.record(), |file| {
            file.set_permissions(PermissionsExt::from_mode(0o644))?;
            Ok::<_, std::io::Error>(serde_json::to_writer(file, &subject)?)
        })?)
    }

    fn system_service(&self) -> Option<&Service> {
        self.launch.service.as_ref().filter(|service| service.manager == Manager::System)
    }

    fn user_of(&self, service: &Service) -> Result<Owner, Fault> {
        if !geteuid().is_root() {
            let problem = "only root can fill the kernel cache of the service's user";
            return Err(Fault::new(problem, "run this command with sudo"));
        }
        let name = service.user.as_deref().unwrap_or("root");
        Owner::named(self.system, name, &service.groups).ok_or_else(|| {
            let problem = format!("the service runs as `{name}`, whom /etc/passwd does not list");
            Fault::new(problem, "its first chats fill the cache instead")
        })
    }

    fn record(&self) -> PathBuf {
        let own = dirs::cache_dir().filter(|_| self.system_service().is_none());
        self.system.resolve(&own.unwrap_or_else(|| "/var/cache".into()).join(RECORD))
    }

    fn recorded(&self) -> Option<Value> {
        serde_json::from_slice(&fs_err::read(self.record()).ok()?).ok()
    }

    /// All that decides which entries the cache needs.
    fn subject(&self) -> Value {
        let files = self.driver_files().into_iter().filter_map(|file| fs_err::metadata(file).ok());
        let runner = Artifact::open(&self.ollama.runner()).ok();
        let choice = Choice::among(&self.launch.variables, &Gpu::all(self.system)).ok().flatten();
        let devices = Devices::expected(self.system, &choice.unwrap_or_default());
        let chosen = devices.unwrap_or_default().chosen;
        json!({
            "driver": files.map(|file| (file.size(), file.mtime())).collect::<Vec<_>>(),
            "runner": runner.map(|runner| runner.manifest.identity.key),
            "GPU": chosen.into_iter().map(|gpu| gpu.id).collect::<Vec<_>>(),
        })
    }
}

/// What `setup` and `--follow` say of a failure here, which is no failure of theirs.
pub fn warn_of(failure: &dyn std::fmt::Display) {
    crate::progress::warn(format_args!(
        "the kernel cache is not warmed, so the first answers will be slow: {failure}"
    ));
}
