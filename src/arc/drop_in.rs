//! The systemd drop-in that gives `ollama.service` its GPU settings.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::arc::host::{FREE_MEMORY_CAPABILITY, Gpu, Manager, Settings, System, Variables};
use crate::arc::{Error, Fault, stamp};
use crate::install::stamp::Stamped;

/// Sorts before `override.conf`, so that `systemctl edit ollama` has the last word.
const FILE: &str = "ollama.service.d/bundle-sycl.conf";
const VARIABLE: &str = "Environment=";

pub struct DropIn;

impl DropIn {
    pub fn path(system: &System, manager: Manager) -> PathBuf {
        manager.own_folder(system).join(FILE)
    }

    /// The variables of the one that is there.
    pub fn variables(system: &System, manager: Manager) -> Variables {
        let text = fs_err::read_to_string(Self::path(system, manager)).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.strip_prefix(VARIABLE)?.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Names and numbers of our own making go in, and no text of the user's.
    pub fn file(
        system: &System,
        manager: Manager,
        gpus: &[Gpu],
        settings: &Settings,
    ) -> Result<Stamped, Error> {
        let path = Self::path(system, manager);
        if stamp::is_users(&path)? {
            return Err(Fault::new(
                format!("{} has been edited", path.display()),
                "nothing was changed; move your settings to `systemctl edit ollama` and delete \
                 the file, or leave out --systemd",
            )
            .into());
        }
        let groups: BTreeSet<u32> = gpus.iter().filter_map(|gpu| gpu.group(system)).collect();
        let Settings { variables, needs_capability } = settings;
        let mut lines = vec!["[Service]".to_owned()];
        lines.extend(variables.iter().map(|(name, value)| format!("{VARIABLE}{name}={value}")));
        // A user's manager can give neither.
        if manager == Manager::System {
            // A node that is root's alone is no reason to put the service in root's group.
            lines.extend(groups.range(1..).map(|group| format!("SupplementaryGroups={group}")));
            let capability = format!("AmbientCapabilities={FREE_MEMORY_CAPABILITY}");
            lines.extend(needs_capability.then_some(capability));
        }
        Ok(Stamped { path, body: lines.join("\n") + "\n" })
    }
}
