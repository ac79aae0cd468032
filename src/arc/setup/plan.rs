//! The plan that `setup` shows before it asks.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::supply::{From, Supply};
use super::{Changes, Follower, Setup, Survey};
use crate::arc::host::{Gpu, Runner, Variables};
use crate::arc::ollama::WHOLE;
use crate::arc::warm::KernelCache;
use crate::arc::{Error, Fault, doctor};
use crate::build::{self, Origin, bubblewrap};
use crate::fetch::Fetcher;
use crate::selection::{Selected, StoreAccess};
use crate::store::Store;

/// Stands in the plan for a path that is known only after a build.
const SOME_RUNNER: &str = "RUNNER";

#[derive(Serialize)]
pub struct Plan {
    pub gpus: Vec<Gpu>,
    /// The addresses of those that Ollama is to use.
    pub chosen: Vec<String>,
    /// Other vendors' GPUs, which stay as they are.
    pub other_gpus: Vec<String>,
    /// Whether Vulkan gives up Intel's GPUs, at each start at which SYCL lists the chosen ones.
    pub yields_vulkan: bool,
    /// The owner's settings that win over ours.
    pub conflicts: Vec<String>,
    pub prefix: PathBuf,
    /// The release that is there.
    pub ollama: Option<String>,
    pub service: bool,
    pub runner: PlannedRunner,
    pub settings: Variables,
    /// The lines of the drop-in, if it is to be written.
    pub drop_in: Vec<String>,
    pub commands: Vec<String>,
    /// What only the user may fix.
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

impl Setup {
    pub(super) fn plan(
        &self,
        access: &StoreAccess,
        survey: &Survey,
        supply: &Supply,
        follower: Option<&Follower<'_>>,
    ) -> miette::Result<Plan> {
        let mut lacks = Vec::new();
        let (runner, planned) = match supply {
            Supply::AtHand(from, _, manifest) => {
                let release = manifest.identity.version.clone().unwrap_or_default();
                let brings_ollama = manifest.identity.output.as_deref() == Some(WHOLE);
                (
                    Runner::of(manifest),
                    PlannedRunner { release, brings_ollama, from: *from, download: 0 },
                )
            }
            Supply::Recipe(selected) => self.plan_build(access, selected, &mut lacks)?,
            Supply::Unpinned(query, release) => {
                lacks.extend(lacking_sandbox(&access.open()?));
                let (release, brings_ollama) =
                    (release.clone(), query.output.as_deref() == Some(WHOLE));
                (
                    Runner::ANY,
                    PlannedRunner { release, brings_ollama, from: From::Unknown, download: 0 },
                )
            }
        };
        let Survey { system, ollama, in_effect, .. } = survey;
        lacks.splice(..0, doctor::host_lacks(system, ollama, runner, &in_effect.choice));
        let changes = Changes::new(survey, runner, planned.from != From::Installed)?;
        let mut commands = changes.commands(Path::new(SOME_RUNNER))?;
        let following = follower.map(Follower::commands).transpose()?;
        commands.extend(following.iter().flatten().map(ToString::to_string));
        let cache = KernelCache::of(system, ollama);
        let is_new = planned.from != From::Installed;
        if lacks.is_empty() && (cache.needs_filling() || (is_new && cache.is_used())) {
            commands.push(cache.command().map_err(Error::from)?.to_string());
        }
        lacks.extend(changes.edited_drop_in());
        let unwritten = changes.drop_in.iter().filter(|drop_in| !drop_in.is_written());
        Ok(Plan {
            gpus: survey.gpus.clone(),
            chosen: in_effect.chosen.iter().map(|gpu| gpu.address.clone()).collect(),
            other_gpus: in_effect.others.clone(),
            yields_vulkan: runner.is_stock,
            conflicts: survey.conflicts(runner),
            prefix: survey.ollama.prefix.clone(),
            ollama: survey.release.clone(),
            service: survey.launch.service.is_some(),
            runner: planned,
            drop_in: unwritten
                .flat_map(|drop_in| drop_in.file.body.lines().skip(1).map(str::to_owned))
                .collect(),
            settings: changes.variables.clone(),
            commands,
            lacks,
        })
    }

    fn plan_build(
        &self,
        access: &StoreAccess,
        selected: &Selected,
        lacks: &mut Vec<Fault>,
    ) -> miette::Result<(Runner, PlannedRunner)> {
        let target = selected.target()?;
        let release = selected.recipe.definition.version.to_string();
        let brings_ollama = target.output.as_str() == WHOLE;
        let store = access.open()?;
        let builder = self.supplier.builder(&store)?;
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
