//! Shared caches, plans, exports and store care.

mod ci;
mod conformance;
mod export;
mod expression;
mod guards;
mod key;
mod plan;
pub mod proxy;
mod published;
mod publishing;
mod real;
mod registries;
mod runner;
mod s3;
mod servers;
mod signing;
mod store;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{BUNDLE, Run, Runs, Workspace, noise};

/// Nothing listens there, so a test that names it as its registry cannot download a toolchain.
const NOWHERE: &str = "http://127.0.0.1:1";
const DATA_BYTES: usize = 400_000;

/// A recipe in the working folder, the key pair in `keys`, and any number of machines.
pub struct Team {
    workspace: Workspace,
    variables: Vec<(&'static str, String)>,
}

impl Team {
    fn of(workspace: Workspace) -> Self {
        workspace.bundle(["keygen", "keys"]).succeeds();
        Self { workspace, variables: Vec::new() }
    }

    /// The recipe packs `files/data` and has no step, so an empty store builds it at once.
    fn copying() -> Self {
        let team = Self::of(Workspace::new());
        team.workspace.copying_recipe("path = 'files'");
        team.set_data(1);
        team
    }

    /// The recipe runs `make.sh` and packs what it leaves. Only the `builder` has the toolchain.
    fn compiling(script: &str) -> Self {
        let team = Self::of(Workspace::with_hello());
        let hello = team.read("recipes/hello/recipe.toml");
        let gcc = hello.lines().skip_while(|line| *line != "[source.gcc]").nth(1).unwrap();
        let recipe = format!(
            "schema = 1\nname = 'made'\nversion = '1'\n\
             [option.folder]\nvalues = ['one', 'two']\n\
             [source.gcc]\n{gcc}\n\
             [step.make]\nenv = 'gcc'\nscript = 'make.sh'\n\
             [output.made]\nfiles = {{ '{{{{folder}}}}' = 'make:.' }}\n"
        );
        team.write("recipe.toml", recipe);
        team.write("make.sh", script);
        team
    }

    fn set_data(&self, seed: u64) {
        self.write("files/data", noise(seed, DATA_BYTES));
    }

    fn store_of(&self, machine: &str) -> PathBuf {
        if machine == "builder" { self.store.clone() } else { self.path("stores").join(machine) }
    }

    /// Any program, with the team's credentials and none of the user's.
    fn program_on(&self, machine: &str, program: &str) -> Command {
        let mut command = self.program(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("HOME", self.path("home")).env_remove("DOCKER_CONFIG").env_remove("NETRC");
        command
            .env("XDG_RUNTIME_DIR", self.path("run"))
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("REGISTRY_AUTH_FILE");
        command.env("BUNDLE_STORE", self.store_of(machine)).env("BUNDLE_CONDA_CHANNEL", NOWHERE);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// `bundle` on a machine, with arguments that hold no spaces.
    fn on(&self, machine: &str, arguments: &str) -> Command {
        let mut command = self.program_on(machine, BUNDLE);
        command.args(arguments.split_whitespace());
        command
    }

    fn push(&self, machine: &str, cache: &str) -> Run {
        self.on(machine, &push_arguments(cache)).run()
    }

    fn pull(&self, machine: &str, cache: &str, more: &str) -> Run {
        self.on(machine, &format!("build . --json --cache {cache} --trust keys/bundle.pub {more}"))
            .run()
    }
}

impl std::ops::Deref for Team {
    type Target = Workspace;

    fn deref(&self) -> &Workspace {
        &self.workspace
    }
}

fn push_arguments(cache: &str) -> String {
    format!("build . --json --cache {cache} --push --sign keys/bundle.key")
}

/// A digest in a report, as files are named by it.
fn hex(digest: &serde_json::Value) -> &str {
    digest.as_str().unwrap().strip_prefix("sha256:").unwrap()
}

/// Replaces the file, which may be read-only or linked to another store's.
fn rewrite(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs_err::read(file).unwrap();
    change(&mut bytes);
    Command::new("chmod").arg("u+w").arg(file.parent().unwrap()).run().succeeds();
    fs_err::remove_file(file).unwrap();
    fs_err::write(file, bytes).unwrap();
}

fn flip(bytes: &mut [u8]) {
    bytes[bytes.len() / 2] ^= 1;
}
