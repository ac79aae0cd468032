//! The plan that `setup` shows before it asks.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Arguments;
use super::supply::{From, Supply};
use crate::arc::host::{Gpu, Runner, UNIT, Variables};
use crate::arc::setup::follow::Follower;
use crate::arc::setup::{Changes, Survey};
use crate::arc::{Fault, doctor};
use crate::build::{self, Origin, bubblewrap};
use crate::cli::Context;
use crate::cli::deploy::fit::WHOLE;
use crate::cli::report::size;
use crate::cli::selection::Selected;
use crate::fetch::Fetcher;
use crate::store::Store;

/// Stands in the plan for a path that is known only after a build.
const SOME_RUNNER: &str = "RUNNER";

#[derive(Serialize)]
pub struct Plan {
    pub gpus: Vec<Gpu>,
    pub prefix: PathBuf,
    /// The release that is there.
    pub ollama: Option<String>,
    pub service: bool,
    pub runner: PlannedRunner,
    pub settings: Variables,
    /// The lines of the drop-in, if it is to be written.
    pub drop_in: Vec<String>,
    pub commands: Vec<String>,
    /// What only the user may mend.
    pub lacks: Vec<Fault>,
}

#[derive(Serialize)]
pub struct PlannedRunner {
    pub release: String,
    pub brings_ollama: bool,
    pub from: From,
    /// The most bytes that a build would fetch.
    pub download: u64,
}

impl Arguments {
    pub(super) fn plan(
        &self,
        context: &Context,
        survey: &Survey,
        supply: &Supply,
        follower: Option<&Follower<'_>>,
    ) -> miette::Result<Plan> {
        let mut lacks = doctor::host_lacks(&survey.system, &survey.ollama);
        let (runner, planned) = match supply {
            Supply::AtHand(from, _, manifest) => {
                let release = manifest.identity.version.clone().unwrap_or_default();
                let brings_ollama = manifest.identity.output.as_deref() == Some(WHOLE);
                (
                    Runner::of(manifest),
                    PlannedRunner { release, brings_ollama, from: *from, download: 0 },
                )
            }
            Supply::Recipe(selected) => self.plan_build(context, selected, &mut lacks)?,
            Supply::Unpinned(selection, release) => {
                lacks.extend(lacking_sandbox(&context.store()?));
                let (release, brings_ollama) =
                    (release.clone(), selection.output.as_deref() == Some(WHOLE));
                (
                    Runner::ANY,
                    PlannedRunner { release, brings_ollama, from: From::Unknown, download: 0 },
                )
            }
        };
        let changes = Changes::new(survey, runner, planned.from != From::Installed)?;
        let mut commands = changes.commands(Path::new(SOME_RUNNER))?;
        let following = follower.map(Follower::commands).transpose()?;
        commands.extend(following.iter().flatten().map(ToString::to_string));
        lacks.extend(changes.edited_drop_in());
        let unwritten = changes.drop_in.iter().filter(|drop_in| !drop_in.is_written());
        Ok(Plan {
            gpus: survey.gpus.clone(),
            prefix: survey.ollama.prefix.clone(),
            ollama: survey.release.clone(),
            service: survey.launch.service.is_some(),
            runner: planned,
            drop_in: unwritten.flat_map(|drop_in| drop_in.settings().map(str::to_owned)).collect(),
            settings: changes.variables.clone(),
            commands,
            lacks,
        })
    }

    fn plan_build(
        &self,
        context: &Context,
        selected: &Selected,
        lacks: &mut Vec<Fault>,
    ) -> miette::Result<(Runner, PlannedRunner)> {
        let (target, caches) = (selected.target()?, self.caches.open(context, None)?);
        let release = selected.recipe.definition.version.to_string();
        let brings_ollama = target.output.as_str() == WHOLE;
        let store = context.store()?;
        let builder = self.caches.builder(context, &store, &caches)?;
        let plan = builder.plan(&target)?;
        if plan.from == Origin::Build && !builder.is_remote() {
            lacks.extend(lacking_sandbox(&store));
        }
        let from = From::Recipe(plan.from);
        Ok((
            Runner::labelled(&target.definition().labels),
            PlannedRunner { release, brings_ollama, from, download: plan.download },
        ))
    }
}

fn lacking_sandbox(store: &Store) -> Option<Fault> {
    match bubblewrap::locate(&Fetcher::new(store, true)) {
        Err(build::Error::Sandbox { cause, remedy }) => {
            Some(Fault::new(format!("a build cannot start its sandbox: {cause}"), remedy))
        }
        _ => None,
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
        let mut gpus: Vec<String> = self.gpus.iter().map(ToString::to_string).collect();
        gpus.extend(gpus.is_empty().then(|| "no Intel GPU on the PCI bus".to_owned()));
        part("GPU", &gpus)?;

        let (prefix, PlannedRunner { release, brings_ollama, from, download }) =
            (self.prefix.display(), &self.runner);
        let ollama = match &self.ollama {
            Some(found) if self.service => format!("{found} in {prefix}, run by {UNIT}"),
            Some(found) => format!("{found} in {prefix}, with no service"),
            None => format!("none yet; it will go in {prefix}"),
        };
        part("Ollama", &[ollama])?;
        let from = match from {
            From::Installed => "installed and intact".to_owned(),
            From::Kept => "from the copy that the prefix has kept".to_owned(),
            From::Unknown => "to look up, and to build unless a trusted cache has it".to_owned(),
            From::Recipe(Origin::Store) => "from the store".to_owned(),
            From::Recipe(Origin::Cache) => "from a trusted cache".to_owned(),
            From::Recipe(Origin::Build) if *download == 0 => "to build".to_owned(),
            From::Recipe(Origin::Build) => {
                format!("to build, with {} to download", size(*download))
            }
        };
        let relation = if *brings_ollama { "with" } else { "for" };
        part("Runner", &[format!("{relation} Ollama {release}, {from}")])?;
        part("Service", &self.drop_in)?;
        let nothing = ["nothing to change".to_owned()];
        part("Commands", if self.commands.is_empty() { &nothing } else { &self.commands })?;
        let lack = |Fault { problem, remedy }: &Fault| format!("{problem}\n  fix: {remedy}");
        part("For you", &self.lacks.iter().map(lack).collect::<Vec<_>>())
    }
}
