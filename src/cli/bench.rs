//! `bundle bench`

use std::fmt;
use std::path::PathBuf;

use clap::value_parser;
use serde::Serialize;

use super::place::Place;
use crate::arc::SMALL_MODEL;
use crate::arc::bench::{self, Backend, Bench, Comparison, Fastest, Measured, Spread, Workload};
use crate::arc::doctor::Model;
use crate::cli::Context;
use crate::cli::report::{Outcome, Report};

/// In the store's folder.
const MODELS: &str = "bench-models";
const BAR_WIDTH: u32 = 30;
const NAME_WIDTH: usize = 18;

#[derive(clap::Args)]
pub struct Arguments {
    /// The GGUF file to run
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,

    /// With no --model, the model to pull from Ollama's library, apart from your own
    #[arg(long, value_name = "NAME", default_value = SMALL_MODEL, conflicts_with = "model")]
    pull: String,

    /// How many answers to time, after the first
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u32).range(2..=1000))]
    runs: u32,

    /// About how many tokens each prompt has
    #[arg(long, value_name = "N", default_value_t = 2048, value_parser = value_parser!(u32).range(64..=1 << 20))]
    prompt: u32,

    /// How many tokens each answer has
    #[arg(long, value_name = "N", default_value_t = 128, value_parser = value_parser!(u32).range(8..=1 << 20))]
    generate: u32,

    #[command(flatten)]
    place: Place,
}

#[derive(Serialize)]
struct Benched {
    model: String,
    #[serde(flatten)]
    comparison: Comparison,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let (system, ollama) = self.place.find()?;
        let bench = Bench::new(&system, ollama)?;
        let (name, file) = if let Some(file) = self.model {
            (file.display().to_string(), file)
        } else {
            let folder = context.store_folder()?.join(MODELS);
            let (ollama, offline) = (&bench.ollama, context.offline);
            let file = ollama.as_owner(|| bench::download(ollama, &self.pull, &folder, offline))?;
            (self.pull, file)
        };
        let workload = Workload {
            runs: self.runs,
            prompt_tokens: self.prompt,
            generated_tokens: self.generate,
        };
        let comparison = bench.compare(&Model::open(&file)?.path, workload);
        context.finish(&Benched { model: name, comparison })
    }
}

impl Benched {
    /// Each backend, followed by its run with a large batch.
    fn rows(&self) -> impl Iterator<Item = (String, &bench::Outcome)> {
        let Comparison { results, large_batch, .. } = &self.comparison;
        let rows = results.iter().flat_map(move |usual| {
            [usual].into_iter().chain(large_batch.iter().filter(|one| one.backend == usual.backend))
        });
        rows.map(|one| (bench::label(one.backend, one.batch), one))
    }

    fn measured(&self) -> impl Iterator<Item = (String, &Measured)> {
        self.rows().filter_map(|(name, one)| Some((name, one.measured.as_ref()?)))
    }

    fn bars(
        &self,
        f: &mut fmt::Formatter<'_>,
        title: &str,
        pick: fn(&Measured) -> &Spread,
    ) -> fmt::Result {
        writeln!(f, "\n{title}, tokens a second")?;
        let most = self.measured().map(|(_, one)| pick(one).mean).fold(0.0, f64::max);
        for (name, one) in self.measured() {
            let Spread { mean, deviation, .. } = pick(one);
            let is_filled = |cell| f64::from(cell) < mean / most * f64::from(BAR_WIDTH);
            let bar: String =
                (0..BAR_WIDTH).map(|cell| if is_filled(cell) { '█' } else { ' ' }).collect();
            writeln!(
                f,
                "  {name:NAME_WIDTH$} {} {mean:8.1} ± {deviation:.1}",
                console::style(bar).cyan()
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Benched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { ollama, workload, sycl_on_cpu, results, fastest, .. } = &self.comparison;
        writeln!(f, "{} on Ollama {ollama}, {} runs", self.model, workload.runs)?;
        if let Some((_, first)) = self.measured().next() {
            self.bars(f, &format!("Prompt of {}", first.prompt_tokens), |one| {
                &one.prompt_per_second
            })?;
            let answer = format!("Answer of {}", workload.generated_tokens);
            self.bars(f, &answer, |one| &one.generated_per_second)?;
        }
        writeln!(f, "\n  {:NAME_WIDTH$} first token", "")?;
        writeln!(f, "  {:NAME_WIDTH$}    cold     warm  splits  layers  tokens  device", "")?;
        for (name, bench::Outcome { measured, agrees, error, .. }) in self.rows() {
            write!(f, "  {name:NAME_WIDTH$}")?;
            let Some(one) = measured else {
                writeln!(f, " not measured: {}", error.as_deref().unwrap_or_default())?;
                continue;
            };
            let splits = match one.graph_splits.zip(one.token_graph_splits) {
                Some((prompt, token)) if prompt != token => format!("{prompt}, {token}"),
                Some((both, _)) => both.to_string(),
                None => "-".to_owned(),
            };
            let tokens = agrees.map_or("-", |agrees| if agrees { "agree" } else { "DIFFER" });
            writeln!(
                f,
                "{:6.2} s {:6.2} s  {splits:>6}  {:>6}  {tokens:6}  {}",
                one.cold_first_token_seconds,
                one.warm_first_token_seconds.mean,
                one.layers.as_deref().unwrap_or("-"),
                one.devices.join(", ")
            )?;
        }
        if results.iter().all(|one| one.backend != Backend::Vulkan) {
            writeln!(f, "\nThis Ollama has no Vulkan runner to compare with.")?;
        }
        if *sycl_on_cpu {
            writeln!(f, "SYCL ran on its CPU device: these are no GPU's figures.")?;
        }
        if !self.succeeded() {
            writeln!(f, "`bundle doctor` looks for the cause.")?;
        }
        if let Some(Fastest { backend, batch, seconds, steps }) = fastest {
            let name = console::style(bench::label(*backend, *batch)).bold();
            writeln!(
                f,
                "\nFastest on this machine: {name}, at {seconds:.1} s for a prompt and its answer."
            )?;
            writeln!(f, "To use it, {}.", steps.join(",\nand "))?;
        }
        Ok(())
    }
}

impl Report for Benched {
    /// Vulkan is not ours to answer for.
    fn succeeded(&self) -> bool {
        let mut results = self.comparison.results.iter();
        results.any(|one| one.backend == Backend::Sycl && one.agrees == Some(true))
    }
}
