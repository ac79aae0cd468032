//! The systemd drop-in, which has `ollama.service` run [`prestart`](super::prestart).
//!
//! It sets no variable itself, so none of the owner's is overridden and none goes stale.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::host::{
    Choice, DROP_IN, Devices, FREE_MEMORY_CAPABILITY, Gpu, Manager, PRESTART, System,
};
use super::host::{Runner, Settings, VULKAN, VULKAN_DRIVERS};
use super::units::Program;
use super::{Error, Fault, Ollama, stamp};
use crate::install::stamp::Stamped;
use crate::system::require_writable;

/// Below systemd's folder for runtime files. It goes when the service stops.
const FOLDER: &str = "ollama-sycl";

pub struct DropIn {
    pub file: Stamped,
    program: Program,
}

impl DropIn {
    pub fn path(system: &System, manager: Manager) -> PathBuf {
        system
            .resolve(&system.inside(&manager.own_folder(system).join("ollama.service.d")))
            .join(DROP_IN)
    }

    /// What the running service was given at its start. `None` if it does not run.
    pub fn settings_at_start(system: &System, manager: Manager) -> Option<String> {
        let runtime = if manager == Manager::User { dirs::runtime_dir()? } else { "/run".into() };
        let folder = runtime.join(FOLDER);
        system.path(&folder).is_dir().then(|| system.read(folder.join("settings")))
    }

    /// Whether the running service was started with Vulkan kept from Intel's GPUs.
    pub fn has_taken_vulkan(system: &System, manager: Manager) -> bool {
        let given = Self::settings_at_start(system, manager).unwrap_or_default();
        [VULKAN, VULKAN_DRIVERS].iter().any(|name| given.contains(&format!("{name}=")))
    }

    pub fn program(ollama: &Ollama) -> Program {
        Program::new(ollama, PRESTART)
    }

    pub fn new(
        system: &System,
        ollama: &Ollama,
        manager: Manager,
        devices: &Devices,
    ) -> Result<Self, Error> {
        let (path, program) = (Self::path(system, manager), Self::program(ollama));
        if stamp::is_users(&path)? {
            return Err(Fault::new(
                format!("{} has been edited", path.display()),
                "nothing was changed; move your settings to `systemctl edit ollama` and delete \
                 the file, or leave out --systemd",
            )
            .into());
        }
        let device = match &devices.choice {
            Choice::Best => String::new(),
            choice => format!(" --device {choice}"),
        };
        let mut lines = vec![
            "[Service]".to_owned(),
            format!("RuntimeDirectory={FOLDER}"),
            format!(
                "ExecStartPre=-{}{device} %t/{FOLDER}/settings",
                program.line(system, PRESTART)?
            ),
            format!("EnvironmentFile=-%t/{FOLDER}/settings"),
        ];
        // A user's manager can give neither.
        if manager == Manager::System {
            let groups: BTreeSet<u32> =
                Gpu::all(system).iter().filter_map(|gpu| gpu.group(system)).collect();
            // A node that is root's alone is no reason to put the service in root's group.
            lines.extend(groups.range(1..).map(|group| format!("SupplementaryGroups={group}")));
            if Settings::new(Runner::ANY, devices).needs_capability {
                lines.push(format!("AmbientCapabilities={FREE_MEMORY_CAPABILITY}"));
            }
        }
        Ok(Self { file: Stamped { path, body: lines.join("\n") + "\n" }, program })
    }

    /// Those that serve this prefix. One of release 0.1 names no prefix, and is in its receipt.
    pub fn all_of(system: &System, ollama: &Ollama, recorded: Option<&PathBuf>) -> Vec<PathBuf> {
        let is_its = |path: &PathBuf| {
            let text = fs_err::read_to_string(path).unwrap_or_default();
            let is_recorded =
                recorded.is_some_and(|file| Manager::of_drop_in(file) == Manager::of_drop_in(path));
            Self::program(ollama).is_run_by(system, &text)
                || (is_recorded && path.exists() && !text.contains(PRESTART))
        };
        Manager::BOTH
            .map(|manager| Self::path(system, manager))
            .into_iter()
            .filter(is_its)
            .collect()
    }

    pub fn is_written(&self) -> bool {
        self.file.is_written() && self.program.is_current()
    }

    /// So that a lack of rights shows before anything has changed.
    pub fn require_writable(&self) -> std::io::Result<()> {
        require_writable(self.file.path.parent().unwrap_or(&self.file.path))
    }

    pub fn write(&self) -> Result<(), Error> {
        self.program.write()?;
        Ok(self.file.write()?)
    }
}
