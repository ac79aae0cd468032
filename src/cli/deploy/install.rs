//! `bundle install`

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::place::{Device, Place};
use crate::artifact::Artifact;
use crate::cli::Context;
use crate::cli::report::{Outcome, Report, Usage};
use crate::deploy::host::{Driver, Gpu, Runner, Settings, Variables};
use crate::deploy::install::{self, Change, DropIn};
use crate::deploy::is_runner;

#[derive(clap::Args)]
pub struct Arguments {
    /// An archive, or the folder that it was unpacked in
    artifact: PathBuf,

    #[command(flatten)]
    place: Place,

    /// Write the GPU settings to a drop-in of ollama.service
    #[arg(long)]
    systemd: bool,

    #[command(flatten)]
    device: Device,
}

#[derive(Serialize)]
struct Installed {
    #[serde(flatten)]
    change: Change,
    /// What Ollama's environment needs.
    settings: Variables,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let artifact = Artifact::open(&self.artifact)?;
        let (system, prefix) = self.place.find()?;
        let gpus = Gpu::all(&system);
        let driver = Driver::on_host(&system.search(Vec::new())).unwrap_or_default();
        let devices = self.device.choice().on_host(&gpus, driver)?;
        let mut settings = Settings::new(Runner::of(&artifact.manifest), &devices);
        if !is_runner(&artifact.manifest) {
            if self.systemd {
                return Err(Usage::new(
                    "this artifact is no runner for Ollama",
                    "leave out --systemd",
                )
                .into());
            }
            settings.variables.clear();
        }
        let drop_in = self.systemd.then(|| DropIn::new(&system, &gpus, &settings)).transpose()?;
        let change = install::install(&system, &artifact, &prefix, drop_in.as_ref())?;
        context.finish(&Installed { change, settings: settings.variables })
    }
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.change.fmt(f)?;
        if self.change.drop_in.is_none() && !self.settings.is_empty() {
            writeln!(f, "It needs these settings, which --systemd gives to its service:")?;
            self.settings.iter().try_for_each(|(name, value)| writeln!(f, "  {name}={value}"))?;
        }
        Ok(())
    }
}

impl Report for Installed {}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, prefix) = (&self.name, self.prefix.display());
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if from != to => {
                writeln!(f, "Switched {name} in {prefix} from {from} to {to}")?;
            }
            (_, Some(to)) => writeln!(f, "Installed {name} {to} in {prefix}")?,
            (_, None) => writeln!(f, "Removed {name} from {prefix}")?,
        }
        match &self.drop_in {
            Some(file) => {
                let verb = if self.to.is_some() { "Wrote" } else { "Removed" };
                writeln!(f, "{verb} {}", file.display())?;
                writeln!(
                    f,
                    "Now run: sudo systemctl daemon-reload && sudo systemctl restart ollama"
                )
            }
            None if self.is_runner => writeln!(f, "Now restart Ollama."),
            None => Ok(()),
        }
    }
}

impl Report for Change {}
