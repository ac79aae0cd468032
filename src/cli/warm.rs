//! `bundle warm`

use super::place::Place;
use super::report::{Exit, Outcome};
use crate::arc::warm::KernelCache;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub fn run(self) -> Outcome {
        let (system, ollama) = self.place.find()?;
        KernelCache::of(&system, &ollama).fill()?;
        Ok(Exit::Success)
    }
}
