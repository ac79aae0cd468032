//! Runs a recipe's checks against its unpacked artifact.

mod device;
mod root;
mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use device::DeviceChoice;
pub use root::CheckRoot;
use serde::Serialize;
use trace::{Absent, OpenWatch, absent_libraries};

use super::exec::{Bubblewrap, DEFAULT_LOG_LIMIT, Failure, Limits, Sandbox, supervise};
use super::pack::Inputs;
use super::records::record_path;
use super::{Built, Error, Target};
use crate::artifact::{Artifact, METADATA_FOLDER, Reasons};
use crate::closure::Node;
use crate::progress::Task;
use crate::recipe::{Check, Name};
use crate::store::{Area, Digest, RelativePath, Store, Tree, TreeWriter};

/// Where a check finds the artifact.
const ROOT: &str = "/artifact";
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub artifact: PathBuf,
    pub digest: Digest,
    pub device: String,
    pub checks: Vec<CheckResult>,
    /// The checks that are for other devices.
    pub not_run: Vec<Name>,
    pub unverified: BTreeSet<String>,
    pub never_opened: Vec<Unopened>,
}

#[derive(Serialize)]
pub struct CheckResult {
    pub name: Name,
    pub passed: bool,
    /// How the program ended, unless it was with success.
    pub failure: Option<String>,
    pub absent: BTreeSet<Absent>,
    pub output_tail: String,
    pub log: PathBuf,
    pub seconds: f64,
}

impl CheckResult {
    pub fn last_line(&self) -> &str {
        self.output_tail.lines().last().map_or("no output", str::trim_end)
    }
}

#[derive(Serialize)]
pub struct Unopened {
    pub path: RelativePath,
    pub reason: String,
}

/// The checks of one output, as they run on one device.
pub struct Suite<'a> {
    target: &'a Target<'a>,
    device: String,
    checks: Vec<(&'a Name, Check)>,
    not_run: Vec<Name>,
}

impl<'a> Suite<'a> {
    pub fn new(target: &'a Target<'a>, choice: &DeviceChoice) -> Result<Self, Error> {
        let recipe = target.pinned.recipe;
        let setup = choice.setup(recipe)?;
        let (mut checks, mut not_run) = (Vec::new(), Vec::new());
        for (name, check) in &recipe.definition.check {
            match check.is_for(&target.output).then(|| check.on(&choice.device, &setup)) {
                Some(Some(check)) => checks.push((&name.value, check)),
                Some(None) => not_run.push(name.value.clone()),
                None => {}
            }
        }
        if checks.is_empty() {
            return Err(Error::NoChecks);
        }
        Ok(Self { target, device: choice.to_string(), checks, not_run })
    }

    /// The sources and steps that it needs beside the artifact.
    pub fn inputs(&self) -> BTreeSet<Name> {
        let output = self.target.definition();
        let named =
            self.checks.iter().flat_map(|(_, check)| &check.inputs).chain(&output.host.from);
        let provided = output.provided.values().map(|from| &from.input);
        named.map(|name| &name.value).chain(provided).cloned().collect()
    }

    /// `trees` has each of [`Self::inputs`].
    pub fn run(
        self,
        store: &Store,
        bubblewrap: &Bubblewrap,
        root: &CheckRoot,
        Built { path, digest, .. }: Built,
        trees: &BTreeMap<Name, Digest>,
    ) -> Result<Report, Error> {
        let Self { target, device, checks, not_run } = self;
        let (artifact, inputs) = (Artifact::open(&path)?, Inputs::new(store, target, trees)?);
        artifact.manifest.warn_packager();
        let unpacked = unpack_with_provided(store, &artifact, &inputs)?;

        let metadata = inputs.output.home.join(&RelativePath::fixed(METADATA_FOLDER));
        let payload = artifact.manifest.files.iter().filter(|(path, record)| {
            record.origin.is_some() && path.strip_prefix(&metadata).is_none()
        });
        let watch = OpenWatch::start(unpacked.folder(), payload.map(|(path, _)| path))?;
        let mut outcomes = Vec::new();
        for (name, check) in &checks {
            let etc = store.scratch()?;
            let mut sandbox = root.sandbox(&inputs, target, etc.path())?;
            sandbox.read_only(&unpacked.folder().root, ROOT);
            for input in &check.inputs {
                sandbox.read_only(&inputs.folders[&input.value].root, &format!("/in/{input}"));
            }
            let mut outcome = run_check(store, bubblewrap, target, name, check, sandbox)?;
            outcome.failure = missing_program(check, &unpacked.folder().tree).or(outcome.failure);
            outcomes.push(outcome);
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
            device,
            checks: outcomes,
            not_run,
            unverified: checks.iter().flat_map(|(_, check)| check.unverified.clone()).collect(),
            never_opened: unopened.collect(),
        })
    }
}

/// Says what is there, if the check's program should be in the artifact and is not.
fn missing_program(check: &Check, artifact: &Tree) -> Option<String> {
    let path = RelativePath::from_path(Path::new(&check.run[0]).strip_prefix(ROOT).ok()?).ok()?;
    artifact.get(&artifact.resolve(&path)?).is_none().then(|| {
        let (nearest, there) = artifact.list_near(&path);
        format!("did not start, since the artifact has no `{path}`; its `{nearest}` holds: {there}")
    })
}

fn unpack_with_provided(
    store: &Store,
    artifact: &Artifact,
    inputs: &Inputs<'_>,
) -> Result<TreeWriter, Error> {
    let mut unpacked = store.writer()?;
    artifact.unpack(&mut unpacked)?;
    artifact.rewrite_copy(&mut unpacked, ROOT.as_ref())?;
    for (path, node) in inputs.provided(|path| artifact.manifest.files.contains_key(path))? {
        if let Node::File(placed) = node {
            let file = fs_err::File::open(&placed.source)?;
            unpacked.add_file(&path, &file, file.metadata()?.len(), placed.executable)?;
        }
    }
    Ok(unpacked)
}

fn run_check(
    store: &Store,
    bubblewrap: &Bubblewrap,
    target: &Target<'_>,
    name: &Name,
    check: &Check,
    mut sandbox: Sandbox,
) -> Result<CheckResult, Error> {
    let recipe = target.pinned.recipe;
    let optional = check
        .optional
        .iter()
        .map(|pattern| recipe.glob(pattern, &pattern.span))
        .collect::<Result<Vec<_>, _>>()?;
    let traces = store.scratch()?;
    sandbox
        .writable(traces.path(), "/trace")
        .set_all(recipe.variables(check.inputs.iter(), &check.vars));
    sandbox.set("LD_DEBUG", "files").set("LD_DEBUG_OUTPUT", "/trace/process");

    // Each device keeps a log of its own.
    let run_key = Digest::of_value("check", &(target.key, &check.vars));
    let log = record_path(store, Area::Logs, &recipe.definition.name, name.as_str(), run_key)?;
    let limits = Limits {
        total: check.timeout.unwrap_or(DEFAULT_TIMEOUT),
        log: DEFAULT_LOG_LIMIT,
        silence: check.silence_limit,
        compile: None,
    };
    let started = Instant::now();
    let task = Task::start("Checking", name);
    let run = supervise(
        sandbox.detach().command(bubblewrap, "/tmp", &check.run),
        &log,
        limits,
        &task,
        || Ok(()),
    )?;
    task.finish();
    let mut absent = absent_libraries(traces.path())?;
    absent.retain(|request| !optional.iter().any(|pattern| pattern.is_match(&request.library)));
    let (failure, output_tail) = match run {
        Ok(tail) => (None, tail),
        Err(Failure { ending, tail }) => (Some(ending), tail),
    };
    Ok(CheckResult {
        name: name.clone(),
        passed: failure.is_none() && absent.is_empty(),
        failure,
        absent,
        output_tail,
        log,
        seconds: started.elapsed().as_secs_f64(),
    })
}
