//! The arguments that say which machine, prefix and GPU a command is for.

use std::path::PathBuf;

use crate::arc::Ollama;
use crate::arc::host::{Choice, System};
use crate::system::Error;

#[derive(clap::Args)]
pub struct SystemRoot {
    /// Take /sys, /dev, /etc and the host's libraries from this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

impl SystemRoot {
    pub fn system(&self) -> Result<System, Error> {
        Ok(System::at(&self.root)?)
    }
}

#[derive(clap::Args)]
pub struct Place {
    /// The folder above bin/ and lib/, by default the installed Ollama's
    #[arg(long, value_name = "DIR")]
    pub prefix: Option<PathBuf>,

    #[command(flatten)]
    pub root: SystemRoot,
}

impl Place {
    pub fn find(&self) -> Result<(System, PathBuf), Error> {
        let system = self.root.system()?;
        let prefix = match &self.prefix {
            Some(prefix) => std::path::absolute(prefix)?,
            None => Ollama::locate(&system)?.prefix,
        };
        Ok((system, prefix))
    }
}

#[derive(clap::Args)]
pub struct Device {
    /// `discrete`, `integrated`, `all` or a PCI address; by default the discrete GPU if any
    #[arg(long, value_name = "GPU")]
    pub device: Option<Choice>,
}
