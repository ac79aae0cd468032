//! The command line: one file a command.

mod bench;
mod build;
mod caches;
mod check;
mod compose;
mod context;
mod deliver;
mod diff;
mod doctor;
mod fetch;
mod gc;
mod generate;
mod image;
mod init;
mod inspect;
mod install;
mod key;
mod keygen;
mod lock;
mod log;
mod pack;
mod place;
mod plan;
mod publish;
#[cfg(test)]
mod remedies;
mod report;
mod selection;
mod setup;
mod shell;
mod show;
mod store;
mod verify;
mod warm;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use context::Context;

use crate::build::worker;

/// Build relocatable archives of native software, the same bytes on every machine
#[derive(Parser)]
#[command(name = "bundle", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Build an artifact, and print its path
    Build(build::Arguments),
    /// Run a recipe's checks against its artifact
    Check(check::Arguments),
    /// Print a step's log
    Log(log::Arguments),
    /// Open a step's sandbox; a failed one is as the step left it
    Shell(shell::Arguments),

    /// Copy a shipped recipe and its pins into this folder, to edit
    Init(init::Arguments),
    /// Print a recipe, merged, for the chosen options
    Show(show::Arguments),
    /// Pin the sources that have no pins yet
    Lock(lock::LockArguments),
    /// Pin sources afresh, and show what changed
    Update(lock::UpdateArguments),
    /// Download every pinned input of a recipe
    Fetch(fetch::Arguments),
    /// Print an artifact's key
    Key(key::Arguments),
    /// Show what each variant would build, and which inputs changed
    Plan(plan::Arguments),

    /// Build and check an artifact, and add it to a cache's signed index
    Publish(Box<publish::Arguments>),
    /// Make a key pair for signing cache entries and artifacts
    Keygen(keygen::Arguments),
    /// Delete from the store what no recipe's latest build needs
    Gc(gc::Arguments),
    /// Check the store, or see what takes its space
    #[command(subcommand)]
    Store(store::Command),

    /// Collect a prebuilt tree's libraries, and archive it
    Pack(pack::Arguments),
    /// Show an artifact's files, origins, licences and host needs
    Inspect(inspect::Arguments),
    /// Show the chain of loads that leads to a library
    Why(why::Arguments),
    /// Compare an artifact's files with its manifest
    Verify(verify::Arguments),
    /// Compare two artifacts; exit 1 if they differ
    Diff(diff::Arguments),

    /// Give this machine's Ollama the runner and settings for its Intel GPU
    Setup(Box<setup::Arguments>),
    /// Verify an artifact and switch a prefix to it, by default the installed Ollama's
    Install(Box<install::Arguments>),
    /// Switch a prefix back to the version that was installed before
    Rollback(install::Installed),
    /// Remove what `install` put in a prefix
    Uninstall(install::Uninstall),
    /// Write an OCI image: of Ollama, its runner and Intel's GPU driver, or of any artifact
    Image(Box<image::Arguments>),
    /// Write a compose file for the image and a chat interface
    Compose(compose::Arguments),
    /// Find the first broken link between the GPU and Ollama
    Doctor(doctor::Arguments),
    /// Compare SYCL's speed with Vulkan's and the CPU's, on this machine
    Bench(bench::Arguments),
    /// Have the GPU's driver compile the common kernels now, so that no chat waits for them
    Warm(warm::Arguments),
    /// The child process in which `doctor` loads a runner
    #[command(hide = true)]
    Probe(doctor::ProbeArguments),
    /// What ollama.service runs before each start
    #[command(hide = true)]
    Prestart(setup::PrestartArguments),

    /// Print shell completions, the man page, the command reference or the recipe schema
    Generate(generate::Arguments),
}

impl Command {
    fn run(self, context: &Context) -> report::Outcome {
        match self {
            Self::Build(arguments) => arguments.run(context),
            Self::Check(arguments) => arguments.run(context),
            Self::Log(arguments) => arguments.run(context),
            Self::Shell(arguments) => arguments.run(context),
            Self::Init(arguments) => arguments.run(context),
            Self::Show(arguments) => arguments.run(context),
            Self::Lock(arguments) => arguments.run(context),
            Self::Update(arguments) => arguments.run(context),
            Self::Fetch(arguments) => arguments.run(context),
            Self::Key(arguments) => arguments.run(context),
            Self::Plan(arguments) => arguments.run(context),
            Self::Publish(arguments) => arguments.run(context),
            Self::Keygen(arguments) => arguments.run(context),
            Self::Gc(arguments) => arguments.run(context),
            Self::Store(command) => command.run(context),
            Self::Pack(arguments) => arguments.run(context),
            Self::Inspect(arguments) => arguments.run(context),
            Self::Why(arguments) => arguments.run(context),
            Self::Verify(arguments) => arguments.run(context),
            Self::Diff(arguments) => arguments.run(context),
            Self::Setup(arguments) => arguments.run(context),
            Self::Install(arguments) => arguments.run(context),
            Self::Rollback(arguments) => arguments.roll_back(context),
            Self::Uninstall(arguments) => arguments.run(context),
            Self::Image(arguments) => arguments.run(context),
            Self::Compose(arguments) => arguments.run(context),
            Self::Doctor(arguments) => arguments.run(context),
            Self::Bench(arguments) => arguments.run(context),
            Self::Warm(arguments) => arguments.run(),
            Self::Probe(arguments) => arguments.run(),
            Self::Prestart(arguments) => arguments.run(),
            Self::Generate(arguments) => arguments.run(context),
        }
    }
}

/// Runs the command that the process was started with.
/// Exit 0 is success, 1 a failed job or check, and 2 bad usage.
#[must_use]
pub fn run(built_in: Option<(&'static str, &'static str)>) -> ExitCode {
    crate::name_service::use_only_built_in_sources();
    if std::env::args_os().nth(1).is_some_and(|word| word == worker::ARGUMENT) {
        return worker::serve();
    }
    let matches = Cli::command().try_get_matches();
    let matches = matches.unwrap_or_else(|error| report::exit_with_usage(&error));
    let Cli { command, mut context } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| report::exit_with_usage(&error));
    context.built_in = built_in;
    context.has_trust_flag = caches::has_trust_flag(&matches);
    crate::progress::set_verbosity(context.verbosity());
    selection::note_unused_recipe(&matches);
    selection::note_outputs(&matches);
    let exit = command.run(&context).unwrap_or_else(|error| report::failure(&error, context.json));
    ExitCode::from(exit as u8)
}
