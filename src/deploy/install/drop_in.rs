//! The systemd drop-in that gives `ollama.service` its GPU settings.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::deploy::host::{FREE_MEMORY_CAPABILITY, Gpu, Settings, System};
use crate::deploy::{Error, Fault, stamp};

/// Sorts before `override.conf`, so that `systemctl edit ollama` has the last word.
const FILE: &str = "etc/systemd/system/ollama.service.d/bundle-sycl.conf";

pub struct DropIn {
    pub path: PathBuf,
    text: String,
}

impl DropIn {
    /// Names and numbers of our own making go in, and no text of the user's.
    pub fn new(system: &System, gpus: &[Gpu], settings: &Settings) -> Result<Self, Error> {
        let path = system.path(FILE);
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
        lines.extend(variables.iter().map(|(name, value)| format!("Environment={name}={value}")));
        // A node that is root's alone is no reason to put the service in root's group.
        lines.extend(groups.range(1..).map(|group| format!("SupplementaryGroups={group}")));
        lines.extend(
            needs_capability.then(|| format!("AmbientCapabilities={FREE_MEMORY_CAPABILITY}")),
        );
        Ok(Self { path, text: lines.join("\n") + "\n" })
    }

    pub fn write(&self) -> std::io::Result<()> {
        stamp::write(&self.path, &self.text)
    }

    /// Returns whether it is gone: an edited one stays.
    pub fn remove(path: &Path) -> std::io::Result<bool> {
        let is_ours = !stamp::is_users(path)?;
        if is_ours {
            crate::store::remove_all(path)?;
        }
        Ok(is_ours)
    }
}
