//! `bundle doctor`

use std::fmt;
use std::path::PathBuf;

use super::place::Place;
use crate::arc::doctor::{self, Diagnosis, Finding, Status};
use crate::cli::Context;
use crate::cli::report::{Exit, Outcome, Report, file_error};

/// The width of the status and the link's name.
const MARGIN: usize = 24;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Place,

    /// Also load this GGUF file, and report what falls back to the CPU
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,

    /// Name the release of an Ollama that calls itself 0.0.0
    #[arg(long = "with", value_name = "ollama=VERSION", value_parser = release)]
    release: Option<String>,
}

#[derive(clap::Args)]
pub struct ProbeArguments {
    prefix: PathBuf,

    #[arg(long)]
    only_load: bool,
}

fn release(text: &str) -> Result<String, &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| name.trim().eq_ignore_ascii_case("ollama"));
    pair.map(|(_, release)| release.trim().to_owned()).ok_or("write ollama=VERSION")
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let Place { prefix, root } = self.place;
        let (system, model) = (root.system()?, self.model.as_deref());
        context.finish(&doctor::examine(&system, prefix.as_deref(), model, self.release, None)?)
    }
}

impl ProbeArguments {
    pub fn run(self) -> Outcome {
        doctor::probe(&self.prefix, self.only_load).map_err(file_error)?;
        Ok(Exit::Success)
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |text: &str| text.replace('\n', &format!("\n{:MARGIN$}", ""));
        for Finding { link, status, detail, remedy } in &self.findings {
            let status = match status {
                Status::Ok => console::style("ok").green(),
                Status::Skipped => console::style("skipped").dim(),
                Status::Warning => console::style("warning").yellow(),
                Status::Broken => console::style("BROKEN").red().bold(),
            };
            writeln!(f, "{status:8}{link:16}{}", indented(detail))?;
            if let Some(remedy) = remedy {
                writeln!(f, "{:>MARGIN$}{}", "fix: ", indented(remedy))?;
            }
        }
        Ok(())
    }
}

impl Report for Diagnosis {
    fn succeeded(&self) -> bool {
        self.healthy
    }
}
