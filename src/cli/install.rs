//! `bundle install`, `rollback` and `uninstall`

use std::fmt;
use std::path::PathBuf;

use super::Context;
use super::caches::Supplied;
use super::place::{Device, Place};
use super::report::{Outcome, Report};
use crate::arc::host::Manager;
use crate::arc::install;
use crate::artifact::Artifact;
use crate::install::Change;
use crate::install::source::Source;
use crate::recipe::{Name, Replacement};
use crate::selection::Query;

#[derive(clap::Args)]
#[command(mut_arg("trust", |trust| trust.help("Require this key's signature on a file, a URL or a cache's entry: a public key, or its file")))]
pub struct Arguments {
    /// An archive or the folder that it was unpacked in, a recipe, a name in a cache's index, or an
    /// archive's URL, which needs --trust or `#sha256=HASH`
    artifact: PathBuf,

    #[command(flatten)]
    place: Place,

    /// Have ollama.service get its GPU settings at each start, by a drop-in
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
    caches: Supplied,
}

#[derive(clap::Args)]
pub struct Installed {
    /// The artifact's name, if the prefix has several
    name: Option<Name>,

    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Uninstall {
    #[command(flatten)]
    installed: Installed,

    /// For an attempt of `setup --follow` that takes its runner back
    #[arg(long, hide = true)]
    keep_units: bool,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let Self { settings, output, replacements, .. } = self;
        // What a cache has published needs no recipe here.
        let name = self.artifact.to_str().filter(|text| text.parse::<Name>().is_ok());
        let is_name = |text: &&str| !self.artifact.exists() && !text.contains(".tar");
        let source =
            match name.filter(is_name).filter(|_| !self.caches.as_given(context).caches.is_empty())
            {
                Some(name) => Source::Recipe(name.to_owned()),
                None => Source::of(self.artifact)?,
            };
        let (system, ollama) = self.place.find()?;
        let recipe =
            if let Source::Recipe(recipe) = &source { recipe.clone() } else { String::new() };
        let query = Query { recipe, settings, output, replacements };
        install::check_query(&query, matches!(source, Source::Built(_)), &ollama)?;
        let file = match source {
            Source::Recipe(_) => {
                let channel = self.caches.channel(context, &system, &query.recipe)?;
                self.caches.supplier(context, channel)?.obtain(&query, Some(&ollama))?
            }
            Source::Built(built) => {
                built.verified(&context.access(), &self.caches.given.for_file(context)?)?
            }
        };
        let (artifact, choice) = (Artifact::open(&file)?, self.device.device);
        context.finish(&install::install(
            &system,
            &ollama,
            &artifact,
            &query,
            choice,
            self.systemd,
        )?)
    }
}

impl Installed {
    pub fn roll_back(self, context: &Context) -> Outcome {
        let (system, ollama) = self.place.find()?;
        context.finish(&install::roll_back(&system, &ollama, self.name)?)
    }
}

impl Uninstall {
    pub fn run(self, context: &Context) -> Outcome {
        let (system, ollama) = self.installed.place.find()?;
        context.finish(&install::uninstall(&system, &ollama, self.installed.name, self.keep_units)?)
    }
}

impl fmt::Display for install::Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Change { name, prefix, from, to, .. } = &self.change;
        let prefix = prefix.display();
        match (from, to) {
            (Some(from), Some(to)) if from != to => {
                writeln!(f, "Switched {name} in {prefix} from {from} to {to}")?;
            }
            (_, Some(to)) => writeln!(f, "Installed {name} {to} in {prefix}")?,
            (_, None) => writeln!(f, "Removed {name} from {prefix}")?,
        }
        if let Some(file) = &self.drop_in {
            writeln!(f, "{} {}", if to.is_some() { "Wrote" } else { "Removed" }, file.display())?;
            let systemctl = Manager::of_drop_in(file).systemctl();
            return writeln!(f, "Now run: {systemctl} daemon-reload && {systemctl} restart ollama");
        }
        if self.is_runner() {
            writeln!(f, "Now restart Ollama.")?;
        }
        let Some(settings) = self.settings.as_ref().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        writeln!(f, "It needs these settings, which --systemd gives to its service:")?;
        settings.iter().try_for_each(|(name, value)| writeln!(f, "  {name}={value}"))
    }
}

impl Report for install::Installed {}
