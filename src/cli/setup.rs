//! `bundle setup`

use std::fmt;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use super::Context;
use super::caches::Supplied;
use super::place::{Device, Place};
use super::report::{Exit, Outcome, Report, file_error, size};
use super::selection::Selection;
use crate::arc::host::{Gpu, UNIT};
use crate::arc::prestart;
use crate::arc::setup::{Finished, From, Plan, PlannedRunner, Setup, Stage};
use crate::build::Origin;
use crate::progress::{self, roughly};
use crate::system::Fault;
use crate::variables::BUNDLE_FOLLOW_CACHES;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,

    /// Carry out the plan without asking
    #[arg(long, short)]
    yes: bool,

    /// Only print the plan
    #[arg(long)]
    dry_run: bool,

    /// Install a systemd path unit that brings the runner back after each upgrade of Ollama
    #[arg(long)]
    follow: bool,

    #[command(flatten)]
    device: Device,

    #[command(flatten)]
    selection: Selection,

    #[command(flatten)]
    caches: Supplied,

    #[arg(long, hide = true)]
    stage: Option<Stage>,
}

#[derive(clap::Args)]
pub struct PrestartArguments {
    /// The file to write the settings to
    file: PathBuf,

    #[command(flatten)]
    place: Place,

    #[command(flatten)]
    device: Device,
}

impl PrestartArguments {
    pub fn run(self) -> Outcome {
        let (system, ollama) = self.place.find()?;
        prestart::run(&system, &ollama, &self.device.device.unwrap_or_default(), &self.file)?;
        Ok(Exit::Success)
    }
}

impl Arguments {
    pub fn run(mut self, context: &Context) -> Outcome {
        let private =
            BUNDLE_FOLLOW_CACHES.text().filter(|_| self.stage.is_some()).unwrap_or_default();
        self.caches.given.addresses.cache.extend(private.split_whitespace().map(str::to_owned));
        let system = self.place.root.system()?;
        let channel = self.caches.channel(context, &system, &self.selection.recipe)?;
        let setup = Setup {
            system,
            prefix: self.place.prefix,
            choice: self.device.device,
            query: self.selection.query(),
            supplier: self.caches.supplier(context, channel.clone())?,
            follow: self.follow,
            waits_for_publisher: self.stage.is_some(),
            caches: channel.caches,
            trust: channel.trust,
        };
        if let Some(stage) = self.stage {
            return setup.run_stage(stage).map(|()| Exit::Success);
        }
        let finished = setup.run(|plan| {
            let mut out: Box<dyn Write> =
                if context.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
            // A closed pipe is no reason to stop.
            let _ = writeln!(out, "{plan}");
            if !(self.dry_run || self.yes || plan.commands.is_empty()) {
                ask()?;
            }
            Ok(!self.dry_run)
        })?;
        if !self.dry_run
            && let Err(error) = self.caches.as_given(context).remember(&setup.system)
        {
            progress::warn(format_args!("the next setup needs --cache and --trust again: {error}"));
        }
        context.finish(&finished)
    }
}

fn ask() -> miette::Result<()> {
    if !io::stdin().is_terminal() {
        let problem = "nothing was changed, since there is no terminal to ask on";
        return Err(Fault::new(problem, "add --yes to carry out this plan").into());
    }
    let _ = write!(io::stderr(), "Go ahead? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).map_err(file_error)?;
    if ["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
        return Ok(());
    }
    Err(Fault::new("nothing was changed", "answer y to carry out the plan").into())
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(diagnosis) = &self.diagnosis else { return Ok(()) };
        let heading = if diagnosis.healthy {
            "Ready. Next:"
        } else {
            "The runner is installed, and Ollama cannot use a GPU yet. Fix the broken link, then:"
        };
        writeln!(f, "{}{diagnosis}\n{heading}", if self.changed { "\n" } else { "" })?;
        self.next.iter().try_for_each(|command| writeln!(f, "  {command}"))
    }
}

impl Report for Finished {
    fn succeeded(&self) -> bool {
        self.diagnosis.as_ref().is_none_or(|diagnosis| diagnosis.healthy)
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut part = |label: &str, lines: &[String]| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            let mut rows = labels.zip(lines.iter().flat_map(|text| text.lines()));
            rows.try_for_each(|(label, line)| {
                writeln!(f, "{:10}{line}", console::style(label).bold())
            })
        };
        let line = |gpu: &Gpu| {
            format!("{gpu}{}", if self.chosen.contains(&gpu.address) { " (chosen)" } else { "" })
        };
        let mut gpus: Vec<String> = self.gpus.iter().map(line).collect();
        gpus.extend(gpus.is_empty().then(|| "no Intel GPU on the PCI bus".to_owned()));
        gpus.extend(
            self.other_gpus
                .iter()
                .map(|gpu| format!("{gpu}, which keeps Vulkan and its own backend")),
        );
        part("GPU", &gpus)?;

        let prefix = self.prefix.display();
        let ollama = match &self.ollama {
            Some(found) if self.service => format!("{found} in {prefix}, run by {UNIT}"),
            Some(found) => format!("{found} in {prefix}, with no service"),
            None => format!("none yet; it will go in {prefix}"),
        };
        part("Ollama", &[ollama])?;
        part("Runner", &[self.runner.to_string()])?;
        let settings = self.settings.iter().map(|(name, value)| format!("{name}={value}"));
        let vulkan = "Vulkan gives up Intel's GPUs, but only while SYCL lists the chosen one";
        part(
            "Settings",
            &settings.chain(self.yields_vulkan.then(|| vulkan.to_owned())).collect::<Vec<_>>(),
        )?;
        part("Your own", &self.conflicts)?;
        part("Service", &self.drop_in)?;
        let nothing = ["nothing to change".to_owned()];
        part("Commands", if self.commands.is_empty() { &nothing } else { &self.commands })?;
        let lack = |Fault { problem, remedy }: &Fault| format!("{problem}\n  fix: {remedy}");
        part("For you", &self.lacks.iter().map(lack).collect::<Vec<_>>())
    }
}

impl fmt::Display for PlannedRunner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = if self.brings_ollama { "with" } else { "for" };
        write!(f, "{relation} Ollama {}, ", self.release)?;
        match (self.from, &self.cache) {
            (From::Installed, _) => f.write_str("installed and intact"),
            (From::Kept, _) => f.write_str("from the copy that the prefix has kept"),
            (From::Recipe(Origin::Store), _) => f.write_str("from the store"),
            (From::Recipe(Origin::Cache), None) => f.write_str("from a trusted cache"),
            (From::Recipe(Origin::Cache), Some(cache)) => write!(f, "published in {cache}"),
            (From::Recipe(Origin::Build), _) | (From::Unknown, None) => f.write_str("to build"),
            (From::Unknown, Some(_)) => f.write_str("to build unless a cache has it under its key"),
        }?;
        if self.download > 0 {
            let about = if self.from == From::Unknown { "about " } else { "" };
            write!(f, ", with {about}{} to download", size(self.download))?;
            if self.from == From::Unknown && self.brings_ollama {
                f.write_str(" beside Ollama's own archive,")?;
            }
        }
        if let Some(seconds) = self.build_seconds {
            write!(f, " and about {} of compiling", roughly(seconds))?;
        }
        match (self.from, &self.cache) {
            (From::Unknown | From::Recipe(Origin::Build), Some(cache)) => {
                write!(f, "\nsince it is not published in {cache}, or not yet")
            }
            (From::Unknown | From::Recipe(Origin::Build), None) => {
                f.write_str("\nsince no cache of runners is set; --cache and --trust name one")
            }
            _ => Ok(()),
        }
    }
}
