//! The settings that every command shares.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use super::report::{self, Outcome, Report};
use crate::build::Builder;
use crate::fetch::Fetcher;
use crate::progress::Verbosity;
use crate::selection::StoreAccess;
use crate::store::Store;
use crate::usage::Usage;
use crate::variables;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Context {
    /// Make stdout one JSON document
    #[arg(long, global = true)]
    pub json: bool,

    /// The store's folder, by default `bundle` in the XDG cache folder
    #[arg(long, global = true, env = variables::BUNDLE_STORE.for_flag(), hide_env_values = true, value_name = "DIR")]
    store: Option<PathBuf>,

    /// The most jobs to run at once, by default one a core; never changes the bytes
    #[arg(
        long,
        short,
        global = true,
        env = variables::BUNDLE_JOBS.for_flag(),
        hide_env_values = true,
        value_name = "N"
    )]
    jobs: Option<NonZeroUsize>,

    /// Fail rather than use the network
    #[arg(long, global = true)]
    pub offline: bool,

    #[command(flatten)]
    volume: Volume,

    #[arg(skip)]
    pub built_in: Option<(&'static str, &'static str)>,

    #[arg(skip)]
    pub has_trust_flag: bool,
}

#[derive(Clone, clap::Args)]
struct Volume {
    /// Also show each request, each program that is run, and what steps print
    #[arg(long, short, global = true, overrides_with = "quiet")]
    verbose: bool,

    /// Show no progress: only results, warnings and errors
    #[arg(long, short, global = true, overrides_with = "verbose")]
    quiet: bool,
}

impl Context {
    pub fn verbosity(&self) -> Verbosity {
        match (self.volume.quiet, self.volume.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        }
    }

    pub fn access(&self) -> StoreAccess {
        let in_cache = || Some(dirs::cache_dir()?.join("bundle"));
        StoreAccess { folder: self.store.clone().or_else(in_cache), offline: self.offline }
    }

    pub fn store_folder(&self) -> Result<PathBuf, Usage> {
        self.access().folder()
    }

    pub fn store(&self) -> miette::Result<Store> {
        self.access().open()
    }

    pub fn jobs(&self) -> usize {
        self.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get)
    }

    pub fn fetcher<'a>(&self, store: &'a Store) -> Fetcher<'a> {
        Fetcher::new(store, self.offline)
    }

    pub fn builder<'a>(&self, store: &'a Store) -> Builder<'a> {
        Builder::new(self.fetcher(store), self.jobs())
    }

    /// Prints a command's result in the form that was asked for.
    pub fn finish(&self, result: &impl Report) -> Outcome {
        report::print(result, self.json)
    }
}
