//! The plan that `setup` shows before it asks.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::supply::{From, Supply};
use super::{Changes, Follower, Setup, Survey};
use crate::arc::host::{Gpu, Runner, Variables};
use crate::arc::ollama::WHOLE;
use crate::arc::warm::KernelCache;
use crate::arc::{Error, Fault, doctor, supplier};
use crate::artifact::Manifest;
use crate::build::{self, Builder, Origin, bubblewrap};
use crate::fetch::Fetcher;
use crate::selection::{Query, Selected, StoreAccess};
use crate::store::Store;

/// Stands in the plan for a path that is known only after a build.
const SOME_RUNNER: &str = "RUNNER";
/// From the benchmark: a runner's build on one core, and that divided by its critical path.
const BUILD_SECONDS: f64 = 780.0;
const MOST_CORES_USED: u8 = 8;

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
    /// The cache that has published it, or else those that have not.
    pub cache: Option<String>,
    /// The most bytes that would be fetched. For a release that is not listed, a guess.
    pub download: u64,
    /// A guess, if there are steps to run.
    pub build_seconds: Option<f64>,
}

impl PlannedRunner {
    fn new(release: &str, output: Option<&str>, from: From) -> Self {
        let (release, brings_ollama) = (release.to_owned(), output == Some(WHOLE));
        Self { release, brings_ollama, from, cache: None, download: 0, build_seconds: None }
    }

    fn of(manifest: &Manifest, from: From) -> Self {
        let identity = &manifest.identity;
        Self::new(identity.version.as_deref().unwrap_or_default(), identity.output.as_deref(), from)
    }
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
                (Runner::of(manifest), PlannedRunner::of(manifest, *from))
            }
            Supply::Published(published) => {
                let kept = supplier::kept(published, Some(&survey.ollama.prefix));
                let planned = PlannedRunner {
                    cache: Some(published.source()),
                    download: published.download(&access.open()?, kept.as_ref()),
                    ..PlannedRunner::of(&published.manifest, From::Recipe(Origin::Cache))
                };
                (Runner::of(&published.manifest), planned)
            }
            Supply::Recipe(selected) => self.plan_build(access, selected, &mut lacks)?,
            Supply::Unpinned(query, release) => {
                (Runner::ANY, self.plan_unpinned(access, query, release, &mut lacks)?)
            }
        };
        let Survey { system, ollama, in_effect, .. } = survey;
        lacks.splice(..0, doctor::host_lacks(system, ollama, runner, &in_effect.choice));
        let changes = Changes::new(survey, runner, planned.from != From::Installed)?;
        let mut commands = changes.commands(Path::new(SOME_RUNNER))?;
        let following = follower.map(Follower::commands).transpose()?;
        commands.extend(following.iter().flatten().map(ToString::to_string));
        let cache = KernelCache::of(system, ollama).choosing(&in_effect.choice);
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
        let store = access.open()?;
        let builder = self.supplier.builder(&store)?;
        let plan = builder.plan(&target)?;
        if plan.from == Origin::Build && !builder.is_remote() {
            lacks.extend(lacking_sandbox(&store));
        }
        let (release, output) = (&selected.recipe.definition.version, target.output.as_str());
        let mut planned =
            PlannedRunner::new(release.as_str(), Some(output), From::Recipe(plan.from));
        if plan.from == Origin::Build {
            let earlier = plan.critical_path.as_ref().and_then(|path| path.total_seconds);
            let seconds = plan.runs_steps().then(|| earlier.unwrap_or(BUILD_SECONDS));
            self.add_cost(&mut planned, plan.download, seconds);
        }
        Ok((Runner::labelled(&target.definition().labels), planned))
    }

    /// Its toolchain is that of a listed release.
    fn plan_unpinned(
        &self,
        access: &StoreAccess,
        query: &Query,
        release: &str,
        lacks: &mut Vec<Fault>,
    ) -> miette::Result<PlannedRunner> {
        let store = access.open()?;
        lacks.extend(lacking_sandbox(&store));
        let listed =
            Query { settings: Vec::new(), output: None, replacements: Vec::new(), ..query.clone() };
        let plan = || {
            let selected = listed.load(access).ok()?;
            Builder::new(Fetcher::new(&store, true), 1).plan(&selected.target().ok()?).ok()
        };
        let mut planned = PlannedRunner::new(release, query.output.as_deref(), From::Unknown);
        self.add_cost(&mut planned, plan().map_or(0, |it| it.download), Some(BUILD_SECONDS));
        Ok(planned)
    }

    fn add_cost(&self, planned: &mut PlannedRunner, download: u64, on_one_core: Option<f64>) {
        let caches = &self.supplier.caches;
        let cores = u8::try_from(self.supplier.jobs).unwrap_or(u8::MAX).min(MOST_CORES_USED);
        planned.cache = (!caches.is_empty()).then(|| caches.to_string());
        planned.download = download;
        planned.build_seconds = on_one_core.map(|seconds| seconds / f64::from(cores));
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
