//! `bundle install`, `rollback` and `uninstall`

use std::fmt;
use std::path::PathBuf;

use super::Context;
use super::caches::Trusted;
use super::place::{Device, Place};
use super::report::{Outcome, Report};
use crate::arc::host::Manager;
use crate::arc::{Ollama, install};
use crate::artifact::Artifact;
use crate::cache::TrustedKey;
use crate::install::Change;
use crate::install::source::Source;
use crate::recipe::{Name, Replacement};
use crate::selection::Query;
use crate::usage::Usage;

#[derive(clap::Args)]
#[command(mut_arg("trust", |trust| trust.help("Require this key's signature on a file, a URL or a cache's entry: a public key, or its file")))]
pub struct Arguments {
    /// An archive or the folder that it was unpacked in, a recipe, or an archive's URL, which
    /// needs --trust or `#sha256=HASH`
    artifact: PathBuf,

    #[command(flatten)]
    place: Place,

    /// Write the GPU settings to a drop-in of ollama.service
    #[arg(long)]
    systemd: bool,

    #[command(flatten)]
    device: Device,

    /// Set one of the recipe's options; `ollama` is by default the installed release
    #[arg(long = "with", value_name = "OPTION=VALUE")]
    settings: Vec<String>,

    /// Choose among the recipe's outputs
    #[arg(long, value_name = "NAME")]
    output: Option<String>,

    /// Replace a source with `git+URL@REV`, `URL#sha256=HASH` or a folder
    #[arg(long = "source", value_name = "NAME=PIN")]
    replacements: Vec<Replacement>,

    #[command(flatten)]
    caches: Trusted,
}

#[derive(clap::Args)]
pub struct Installed {
    /// The artifact's name, if the prefix has several
    name: Option<Name>,

    #[command(flatten)]
    place: Place,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let Self { settings, output, replacements, .. } = self;
        let source = Source::of(self.artifact)?;
        let (system, prefix) = self.place.find()?;
        let ollama = Ollama { prefix };
        let query = Query { recipe: String::new(), settings, output, replacements };
        let file = match source {
            Source::Recipe(recipe) => {
                self.caches.supplier(context)?.build_for(&Query { recipe, ..query }, &ollama)?
            }
            Source::Built(built) if query.is_bare() => {
                let keys = self.caches.trust.iter().map(|key| TrustedKey::load(key));
                built.verified(&context.access(), &keys.collect::<Result<Vec<_>, _>>()?)?
            }
            Source::Built(_) => {
                let message = "--with, --output and --source need a recipe";
                return Err(Usage::new(message, "leave them out, or name a recipe").into());
            }
        };
        let (artifact, choice) = (Artifact::open(&file)?, self.device.device);
        context.finish(&install::install(&system, &ollama, &artifact, choice, self.systemd)?)
    }
}

impl Installed {
    pub fn roll_back(self, context: &Context) -> Outcome {
        let (system, prefix) = self.place.find()?;
        context.finish(&install::roll_back(&system, &Ollama { prefix }, self.name)?)
    }

    pub fn uninstall(self, context: &Context) -> Outcome {
        let (system, prefix) = self.place.find()?;
        context.finish(&install::uninstall(&system, &Ollama { prefix }, self.name)?)
    }
}

impl fmt::Display for install::Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.change.fmt(f)?;
        if self.change.drop_in.is_none() && !self.settings.is_empty() {
            writeln!(f, "It needs these settings, which --systemd gives to its service:")?;
            self.settings.iter().try_for_each(|(name, value)| writeln!(f, "  {name}={value}"))?;
        }
        Ok(())
    }
}

impl Report for install::Installed {}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, prefix) = (&self.name, self.prefix.display());
        match (&self.from, &self.to) {
            (Some(from), Some(to)) if from != to => {
                writeln!(f, "Switched {name} in {prefix} from {from} to {to}")?;
            }
            (_, Some(to)) => writeln!(f, "Installed {name} {to} in {prefix}")?,
            (_, None) => writeln!(f, "Removed {name} from {prefix}")?,
        }
        match &self.drop_in {
            Some(file) => {
                let verb = if self.to.is_some() { "Wrote" } else { "Removed" };
                writeln!(f, "{verb} {}", file.display())?;
                let systemctl = Manager::of_drop_in(file).systemctl();
                writeln!(f, "Now run: {systemctl} daemon-reload && {systemctl} restart ollama")
            }
            None if install::is_of_runner(self) => writeln!(f, "Now restart Ollama."),
            None => Ok(()),
        }
    }
}

impl Report for Change {}
