//! `bundle warm`

use super::place::{Device, Place};
use super::report::{Exit, Outcome};
use crate::arc::warm::KernelCache;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,

    #[command(flatten)]
    device: Device,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (system, ollama) = self.place.find()?;
        let cache = KernelCache::of(&system, &ollama);
        self.device.device.iter().fold(cache, KernelCache::choosing).fill()?;
        Ok(Exit::Success)
    }
}
