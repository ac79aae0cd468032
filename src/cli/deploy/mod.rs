//! The commands that deliver an artifact.

mod bench;
mod compose;
mod doctor;
mod fit;
mod image;
mod install;
mod place;
#[cfg(test)]
mod remedies;
mod rollback;
mod setup;
mod source;
mod uninstall;

use super::Context;
use super::report::Outcome;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Give this machine's Ollama the runner and settings for its Intel GPU
    Setup(Box<setup::Arguments>),
    /// Verify an artifact and switch a prefix to it, by default the installed Ollama's
    Install(Box<install::Arguments>),
    /// Switch a prefix back to the version that was installed before
    Rollback(rollback::Arguments),
    /// Remove what `install` put in a prefix
    Uninstall(uninstall::Arguments),
    /// Write an OCI image: of Ollama, its runner and Intel's GPU driver, or of any artifact
    Image(Box<image::Arguments>),
    /// Write a compose file for the image and a chat interface
    Compose(compose::Arguments),
    /// Find the first broken link between the GPU and Ollama
    Doctor(doctor::Arguments),
    /// Compare SYCL's speed with Vulkan's and the CPU's, on this machine
    Bench(bench::Arguments),
    /// The child process in which `doctor` loads a runner
    #[command(hide = true)]
    Probe(doctor::ProbeArguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Outcome {
        match self {
            Self::Setup(arguments) => arguments.run(context),
            Self::Install(arguments) => arguments.run(context),
            Self::Rollback(arguments) => arguments.run(context),
            Self::Uninstall(arguments) => arguments.run(context),
            Self::Image(arguments) => arguments.run(context),
            Self::Compose(arguments) => arguments.run(context),
            Self::Doctor(arguments) => arguments.run(context),
            Self::Bench(arguments) => arguments.run(context),
            Self::Probe(arguments) => arguments.run(),
        }
    }
}
