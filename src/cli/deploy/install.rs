//! `bundle install`

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::fit::{self, WHOLE};
use super::place::{Device, Place};
use super::source::{self, Source};
use crate::arc::host::{Driver, Gpu, Manager, Runner, Service, Settings, System, UNIT, Variables};
use crate::arc::install::{self, Change, DropIn};
use crate::arc::{Error, Ollama, is_runner, quote};
use crate::artifact::Artifact;
use crate::cache::TrustedKey;
use crate::cli::Context;
use crate::cli::caches::Trusted;
use crate::cli::report::{Outcome, Report};
use crate::cli::selection::Selection;
use crate::progress;
use crate::recipe::Replacement;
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

#[derive(Serialize)]
struct Installed {
    #[serde(flatten)]
    change: Change,
    /// What Ollama's environment needs.
    settings: Variables,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let source = Source::of(self.artifact.clone())?;
        let (system, prefix) = self.place.find()?;
        let ollama = Ollama { prefix: std::path::absolute(&prefix).map_err(Error::from)? };
        let artifact = Artifact::open(&self.obtain(context, source, &ollama)?)?;
        let gpus = Gpu::all(&system);
        let driver = Driver::on_host(&system.search(Vec::new())).unwrap_or_default();
        let devices = self.device.given().unwrap_or_default().on_host(&gpus, driver)?;
        let mut settings = Settings::new(Runner::of(&artifact.manifest), &devices);
        if !is_runner(&artifact.manifest) {
            if self.systemd {
                return Err(Usage::new(
                    "this artifact is no runner for Ollama",
                    "leave out --systemd",
                )
                .into());
            }
            settings.variables.clear();
        }
        let service =
            Service::running(&system, Some(&ollama.program())).or_else(|| Service::read(&system));
        let manager = service.as_ref().map(|service| service.manager).unwrap_or_default();
        let drop_in =
            self.systemd.then(|| DropIn::new(&system, manager, &gpus, &settings)).transpose()?;
        let change = install::install(&system, &artifact, &prefix, drop_in.as_ref())?;
        if self.systemd && service.is_none() {
            progress::warn(how_to_make_a_unit(&system, &ollama.program()));
        }
        context.finish(&Installed { change, settings: settings.variables })
    }

    fn obtain(
        &self,
        context: &Context,
        source: Source,
        ollama: &Ollama,
    ) -> miette::Result<PathBuf> {
        let Self { settings, output, replacements, .. } = self;
        let keys = self.caches.trust.iter().map(|key| TrustedKey::load(key));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        match source {
            Source::Recipe(recipe) => {
                let selection = Selection {
                    recipe,
                    settings: settings.clone(),
                    output: output.clone(),
                    replacements: replacements.clone(),
                };
                let found = ollama.version().ok().filter(|_| output.as_deref() != Some(WHOLE));
                let release =
                    found.map(|found| selection.release(Some(found.trim_start_matches('v'))));
                let selected = match release.transpose()?.flatten() {
                    Some(release) => selection.load_for(context, &release, &[])?,
                    None => selection.load(context)?,
                };
                fit::build(context, &self.caches, &selected)
            }
            _ if !settings.is_empty() || output.is_some() || !replacements.is_empty() => {
                Err(Usage::new(
                    "--with, --output and --source need a recipe",
                    "leave them out, or name a recipe",
                )
                .into())
            }
            Source::Url(url, digest) => source::download(context, &url, digest, &keys),
            Source::File(file) => {
                // A standing key must not shut out the user's own builds.
                let is_own = crate::variables::BUNDLE_TRUST.text().is_some()
                    && context.store_folder().is_ok_and(|store| file.starts_with(store));
                source::verify_beside(&file, if is_own { &[] } else { &keys })?;
                Ok(file)
            }
        }
    }
}

fn how_to_make_a_unit(system: &System, program: &Path) -> String {
    let program = system.inside(program).display().to_string().replace('%', "%%");
    let start = quote(format!("ExecStart=\"{program}\" serve"));
    let file = quote(Manager::System.own_folder(system).join(UNIT));
    format!(
        "there is no {UNIT} to read these settings. Ollama's install script makes one, and so does:\n\
         printf '%s\\n' '[Service]' {start} \"User=$USER\" '[Install]' WantedBy=multi-user.target | sudo tee {file}\n\
         sudo systemctl enable --now ollama"
    )
}

impl fmt::Display for Installed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.change.fmt(f)?;
        if self.change.drop_in.is_none() && !self.settings.is_empty() {
            writeln!(f, "It needs these settings, which --systemd gives to its service:")?;
            self.settings.iter().try_for_each(|(name, value)| writeln!(f, "  {name}={value}"))?;
        }
        Ok(())
    }
}

impl Report for Installed {}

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
            None if self.is_runner => writeln!(f, "Now restart Ollama."),
            None => Ok(()),
        }
    }
}

impl Report for Change {}
