//! What can go wrong between a recipe and its artifact.

use std::path::PathBuf;

use crate::recipe::Name;
use crate::store::from_io_error;
use crate::{artifact, cache, closure, fetch, lock, recipe, remote, store};

#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    #[error("the sandbox cannot start: {cause}")]
    Sandbox {
        cause: String,
        #[help]
        remedy: String,
    },

    #[error("step `{step}` {ending}\n\n{tail}")]
    #[diagnostic(help("the whole log is {}\n`bundle log` prints it, and {sandbox}", log.display()))]
    Step { step: Name, ending: String, tail: String, log: PathBuf, sandbox: &'static str },

    #[error("the worker cannot run step `{step}`: {cause}")]
    Worker {
        step: Name,
        cause: String,
        #[help]
        remedy: Option<String>,
    },

    #[error("its copy of {input} is damaged: {fault}")]
    #[diagnostic(help(
        "empty the cache of that worker and of its server, or build here with --remote ''"
    ))]
    WorkersCopy { input: String, fault: String },

    #[error(
        "`--rebuild` has shown that {0} is not reproducible, so it is neither signed nor pushed"
    )]
    #[diagnostic(help(
        "`bundle build --rebuild` names the cause. Fix that, or have a rebuild agree with other bytes than the contradicted ones"
    ))]
    Contradicted(String),

    #[error("the store has no {0}")]
    #[diagnostic(help(
        "steps that run leave a log, and steps that fail leave their sandbox, until `bundle gc`"
    ))]
    NoRecord(String),

    #[error("the recipe has no check for this output and device")]
    #[diagnostic(help("add a [check.NAME] table; docs/recipes.md describes it"))]
    NoChecks,

    #[error(transparent)]
    #[diagnostic(transparent)]
    Artifact(#[from] artifact::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Cache(#[from] cache::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Closure(#[from] closure::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Lock(#[from] lock::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Fetch(#[from] fetch::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Recipe(#[from] recipe::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Remote(#[from] remote::Error),

    #[error(transparent)]
    #[diagnostic(transparent)]
    Store(#[from] store::Error),
}

from_io_error!(Error);
