//! `bundle shell`

use std::path::{Path, PathBuf};

use super::report::{Exit, Outcome};
use super::selection::{DEFAULT_RECIPE, Selected, Selection};
use super::{Context, log};
use crate::build::{Shell, Variant, run_of_record};
use crate::progress;
use crate::recipe::{Name, Replacement, list};
use crate::store::Area;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    /// By default, that of the newest failure
    recipe: Option<String>,

    /// Any step or STEP.PART, failed or not; by default the newest failure
    #[arg(long, value_name = "NAME")]
    step: Option<Name>,

    /// Set one of the recipe's options; by default as in the newest failure
    #[arg(long = "with", value_name = "OPTION=VALUE")]
    settings: Vec<String>,

    /// Replace a source, as for `build`
    #[arg(long = "source", value_name = "NAME=PIN")]
    replacements: Vec<Replacement>,

    /// Run this in the sandbox, in place of an interactive bash
    #[arg(last = true)]
    command: Vec<String>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        if context.json {
            return Err(Usage::new("a shell has no JSON form", "leave out --json").into());
        }
        let store = context.store()?;
        let shell = Shell { fetcher: context.fetcher(&store), jobs: context.jobs() };
        let latest =
            log::latest(&store, Area::Failures, self.recipe.as_deref(), self.step.as_ref());
        let Some(step) = &self.step else {
            return self.enter_failure(context, &shell, &latest?);
        };
        let latest = latest.ok();
        let variant = latest.as_deref().and_then(Variant::of_failure);
        let selected = match (self.load(context, variant.as_ref()), &latest) {
            (Ok(selected), None) => selected,
            (Ok(selected), Some(_)) if variant.is_some() || self.names_a_variant() => selected,
            (_, Some(failure)) => return self.enter_failure(context, &shell, failure),
            (Err(error), None) => return Err(error),
        };
        if let Some(failure) = latest.as_ref().filter(|_| has_parts(&selected, step)) {
            return self.enter_failure(context, &shell, failure);
        }
        require_step(&selected, step)?;
        if let Some(failure) = &latest {
            if let Some(current) = current_failure(&shell, &selected, step, failure)? {
                return self.enter(&shell, &current, "as it failed");
            }
            progress::say(
                "Note",
                "its last failure had other inputs; leave out --step for that one",
            );
        }
        let work = shell.before_step(selected.pinned(), step)?;
        self.enter(&shell, work.path(), "before it runs; nothing made here is kept")
    }

    fn names_a_variant(&self) -> bool {
        !(self.settings.is_empty() && self.replacements.is_empty())
    }

    /// What the command line leaves open is as it was in the failure.
    fn load(&self, context: &Context, failed: Option<&Variant>) -> miette::Result<Selected> {
        let recipe = self.recipe.as_deref().or(failed.map(|it| it.recipe.as_str()));
        let mut settings = self.settings.clone();
        if let Some(failed) = failed.filter(|_| settings.is_empty()) {
            settings.extend(failed.choices.iter().map(|(name, value)| format!("{name}={value}")));
        }
        let recipe = recipe.unwrap_or(DEFAULT_RECIPE).to_owned();
        let replacements = self.replacements.clone();
        Selection { recipe, settings, output: None, replacements }.load(context)
    }

    fn enter_failure(&self, context: &Context, shell: &Shell<'_>, failure: &Path) -> Outcome {
        let is_current = || {
            let step = run_of_record(failure)?;
            let variant = Variant::of_failure(failure);
            (variant.is_some() || self.names_a_variant()).then_some(())?;
            let selected = self.load(context, variant.as_ref()).ok()?;
            let has_step = require_step(&selected, &step).is_ok();
            Some(
                has_step
                    && current_failure(shell, &selected, &step, failure).ok()?.as_deref()
                        == Some(failure),
            )
        };
        match is_current() {
            Some(true) => {}
            Some(false) => progress::warn(
                "this failure is stale: the step's script or inputs have changed since. \
                 `bundle shell --step NAME` opens the step as it is now",
            ),
            None => progress::warn("this failure may be stale: its recipe is not here to compare"),
        }
        self.enter(shell, failure, "as it failed")
    }

    fn enter(&self, shell: &Shell<'_>, work: &Path, state: &str) -> Outcome {
        let bash = ["/bin/bash".to_owned(), "--norc".to_owned()];
        let program = if self.command.is_empty() { &bash } else { &self.command[..] };
        let place = work.display();
        progress::say(
            "Entering",
            format_args!("the step {state} ({place}); its script is /step.sh"),
        );
        Ok(Exit::success_if(shell.enter(work, program)?.success()))
    }
}

fn has_parts(selected: &Selected, step: &Name) -> bool {
    selected.recipe.definition.step.get(step).is_some_and(|step| !step.parts.is_empty())
}

fn require_step(selected: &Selected, step: &Name) -> Result<(), Usage> {
    let recipe = &selected.recipe;
    let runs: Vec<Name> = recipe.runs().map(|run| run.name).collect();
    if runs.contains(step) {
        return Ok(());
    }
    Err(Usage::new(
        format!("{} has no step `{step}`", recipe.place),
        format!("its steps are: {}", list(&runs)),
    ))
}

/// `latest`, or another failure beside it, if the step would run now just as it did then.
fn current_failure(
    shell: &Shell<'_>,
    selected: &Selected,
    step: &Name,
    latest: &Path,
) -> miette::Result<Option<PathBuf>> {
    let Some(key) = shell.step_key(selected.pinned(), step)? else { return Ok(None) };
    let is_latest = latest.file_stem().is_some_and(|stem| *stem == *key.short());
    let failure = if is_latest { latest.to_owned() } else { latest.with_file_name(key.short()) };
    Ok(failure.is_dir().then_some(failure))
}
