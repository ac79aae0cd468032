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
    pub fn find(&self) -> Result<(System, Ollama), Error> {
        let system = self.root.system()?;
        let ollama = Ollama::find(&system, self.prefix.as_deref())?;
        Ok((system, ollama))
    }
}

#[derive(clap::Args)]
pub struct Device {
    /// `discrete`, `cards`, `integrated`, `all`, or PCI addresses with commas; by default the card with the most memory and its like, else the integrated GPU
    #[arg(long, value_name = "GPU")]
    pub device: Option<Choice>,
}
