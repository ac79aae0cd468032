//! `bundle` builds relocatable archives of native software, the same bytes on every machine.
//!
//! The command line is the interface, and [`run`] is all that this library exports.
//! `docs/architecture.md` explains the modules.

mod arc;
mod artifact;
mod build;
mod cache;
mod cli;
mod closure;
mod fetch;
mod http;
mod image;
mod install;
mod lock;
mod name_service;
mod process;
mod progress;
mod recipe;
mod remote;
mod selection;
mod store;
mod system;
mod text;
mod threads;
mod usage;
mod variables;

/// Runs the command that the process was started with, given the shipped recipes and their pins.
/// `built_in` is the address and the public key of the cache that runners come from by default.
#[must_use]
pub fn run(
    recipes: &'static include_dir::Dir<'static>,
    lockfile: &'static str,
    built_in: Option<(&'static str, &'static str)>,
) -> std::process::ExitCode {
    recipe::shipped::provide(recipes, lockfile);
    cli::run(built_in)
}
