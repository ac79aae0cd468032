//! Runs a recipe's checks against its unpacked artifact.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;

use super::graph::Graph;
use super::records::record_path;
use super::sandbox::Sandbox;
use super::stage::Stage;
use super::trace::{Absent, OpenWatch, absent_libraries};
use super::watchdog::{Limits, supervise};
use super::{Builder, Built, DeviceChoice, Error, Root, Target};
use crate::artifact::{Artifact, METADATA_FOLDER, Reasons};
use crate::closure::Node;
use crate::progress::Task;
use crate::recipe::{Check, Located, Name};
use crate::store::{Area, Digest, RelativePath, TreeWriter};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub artifact: PathBuf,
    pub digest: Digest,
    pub device: String,
    pub checks: Vec<Outcome>,
    /// The checks that are for other devices.
    pub not_run: Vec<Name>,
    pub unverified: BTreeSet<String>,
    pub never_opened: Vec<Unopened>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: Name,
    pub passed: bool,
    /// How the program ended, unless it was with success.
    pub failure: Option<String>,
    pub absent: BTreeSet<Absent>,
    pub output_tail: String,
    pub log: PathBuf,
    pub seconds: f64,
}

impl Outcome {
    pub fn last_line(&self) -> &str {
        self.output_tail.lines().last().map_or("no output", str::trim_end)
    }
}

#[derive(Serialize)]
pub struct Unopened {
    pub path: RelativePath,
    pub reason: String,
}

impl Builder<'_> {
    pub fn check(
        &self,
        target: &Target<'_>,
        choice: &DeviceChoice,
        root: &Root,
    ) -> Result<Report, Error> {
        let recipe = target.pinned.recipe;
        let setup = choice.setup(recipe)?;
        let (mut checks, mut not_run) = (Vec::new(), Vec::new());
        for (name, check) in &recipe.definition.check {
            match check.is_for(&target.output).then(|| check.on(choice.device, &setup)) {
                Some(Some(check)) => checks.push((name, check)),
                Some(None) => not_run.push(name.value.clone()),
                None => {}
            }
        }
        if checks.is_empty() {
            return Err(Error::NoChecks);
        }
        let output = target.definition();
        let around: BTreeSet<Name> = output
            .provided
            .values()
            .map(|from| from.input.clone())
            .chain(output.host.from.iter().map(|name| name.value.clone()))
            .collect();
        let inputs = checks.iter().flat_map(|(_, check)| &check.inputs).map(|input| &input.value);
        let built = self.build_beside(target, &around.iter().chain(inputs).cloned().collect());
        let Built { path, digest, .. } = self.or_earlier(target, built)?;
        let artifact = Artifact::open(&path)?;
        let stage = self.stage(target, &self.realize(target.pinned, &around)?)?;
        let unpacked = self.unpack_with_provided(&artifact, &stage)?;

        let metadata = output.home.join(&RelativePath::fixed(METADATA_FOLDER));
        let payload = artifact.manifest.files.iter().filter(|(path, record)| {
            record.origin.is_some() && path.strip_prefix(&metadata).is_none()
        });
        let watch = OpenWatch::start(unpacked.folder(), payload.map(|(path, _)| path))?;
        let mut outcomes = Vec::new();
        for (name, check) in &checks {
            let etc = self.store().scratch()?;
            let mut sandbox = root.sandbox(&stage, target, etc.path())?;
            sandbox.read_only(&unpacked.folder().root, "/artifact");
            outcomes.push(self.run_check(target, name, check, sandbox)?);
        }
        let reasons = Reasons::of(&artifact.manifest);
        let unopened = watch
            .never_opened()?
            .into_iter()
            .map(|path| Unopened { reason: reasons.for_subject(path.as_str()).summary(), path });
        Ok(Report {
            passed: outcomes.iter().all(|outcome| outcome.passed),
            artifact: path,
            digest,
            device: choice.to_string(),
            checks: outcomes,
            not_run,
            unverified: checks.iter().flat_map(|(_, check)| check.unverified.clone()).collect(),
            never_opened: unopened.collect(),
        })
    }

    /// Builds the artifact and what its checks need, all at once.
    fn build_beside(&self, target: &Target<'_>, inputs: &BTreeSet<Name>) -> Result<Built, Error> {
        let (graph, artifact, mut goals) = Graph::with_extras(target, inputs)?;
        goals.push(artifact);
        let walked = self.walk(target.pinned.recipe, &graph, &goals, true)?;
        self.built(target, walked.found(artifact))
    }

    fn unpack_with_provided(
        &self,
        artifact: &Artifact,
        stage: &Stage<'_>,
    ) -> Result<TreeWriter, Error> {
        let mut unpacked = self.store().writer()?;
        artifact.unpack(&mut unpacked)?;
        for (path, node) in stage.provided(|path| artifact.manifest.files.contains_key(path))? {
            if let Node::File(placed) = node {
                let file = fs_err::File::open(&placed.source)?;
                unpacked.add_file(&path, &file, file.metadata()?.len(), placed.executable)?;
            }
        }
        Ok(unpacked)
    }

    fn run_check(
        &self,
        target: &Target<'_>,
        name: &Located<Name>,
        check: &Check,
        mut sandbox: Sandbox,
    ) -> Result<Outcome, Error> {
        let (store, recipe) = (self.store(), target.pinned.recipe);
        let optional = check
            .optional
            .iter()
            .map(|pattern| recipe.glob(pattern, &pattern.span))
            .collect::<Result<Vec<_>, _>>()?;
        for (input, tree) in self.realize(
            target.pinned,
            &check.inputs.iter().map(|input| input.value.clone()).collect(),
        )? {
            sandbox.read_only(&store.path(Area::Trees, tree), &format!("/in/{input}"));
        }
        let traces = store.scratch()?;
        sandbox
            .writable(traces.path(), "/trace")
            .set_all(recipe.variables(check.inputs.iter(), &check.vars));
        sandbox.set("LD_DEBUG", "files").set("LD_DEBUG_OUTPUT", "/trace/process");

        // Each device keeps a log of its own.
        let run_key = Digest::of_value("check", &(target.key, &check.vars));
        let log = record_path(store, Area::Logs, &recipe.definition.name, name.as_str(), run_key)?;
        let limits = Limits {
            total: check.timeout.or(Some(DEFAULT_TIMEOUT)),
            silence: check.silence_limit,
            compile: None,
        };
        let started = Instant::now();
        let task = Task::start("Checking", name);
        let run = supervise(
            sandbox.detach().command(self.bubblewrap()?, "/tmp", &check.run),
            &log,
            limits,
            &task,
            || Ok(()),
        )?;
        task.finish();
        let mut absent = absent_libraries(traces.path())?;
        absent.retain(|request| !optional.iter().any(|pattern| pattern.is_match(&request.library)));
        let failure = (!run.ending.is_success()).then(|| run.ending.to_string());
        Ok(Outcome {
            name: name.value.clone(),
            passed: failure.is_none() && absent.is_empty(),
            failure,
            absent,
            output_tail: run.tail,
            log,
            seconds: started.elapsed().as_secs_f64(),
        })
    }
}
