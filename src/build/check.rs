//! Runs a recipe's checks against its unpacked artifact, in a root with only the host list.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::sandbox::Sandbox;
use super::stage::Stage;
use super::step::record_path;
use super::trace::{Absent, OpenWatch, absent_libraries};
use super::watchdog::{Limits, supervise};
use super::{Builder, Error, Target};
use crate::artifact::{Artifact, METADATA_FOLDER, Reasons};
use crate::closure::{Node, glibc_libraries};
use crate::progress::Task;
use crate::recipe::{Check, Device, Located, Name};
use crate::store::{Area, RelativePath, TreeWriter};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const RENDER_NODES: &str = "/dev/dri";
/// What a GPU's user-space driver needs from the host.
const HOST_FOLDERS: [&str; 6] = ["/usr", "/lib", "/lib64", "/etc", "/opt", "/sys"];

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub artifact: PathBuf,
    pub device: Device,
    pub checks: Vec<Outcome>,
    /// The checks that are for the other device.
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
}

#[derive(Serialize)]
pub struct Unopened {
    pub path: RelativePath,
    pub reason: String,
}

impl Builder<'_> {
    pub fn check(&self, target: &Target<'_>, device: Device) -> Result<Report, Error> {
        let recipe = target.pinned.recipe;
        let for_output =
            recipe.definition.check.iter().filter(|(_, check)| check.is_for(&target.output));
        let (checks, skipped): (Vec<_>, Vec<_>) =
            for_output.partition(|(_, check)| check.device.is_none_or(|only| only == device));
        if checks.is_empty() {
            return Err(Error::NoChecks);
        }
        if device == Device::Gpu && !Path::new(RENDER_NODES).exists() {
            return Err(Error::NoGpu);
        }
        let path = self.build(target)?.path;
        let artifact = Artifact::open(&path)?;
        let output = target.definition();
        let around = output
            .provided
            .values()
            .map(|from| from.input.clone())
            .chain(output.host.from.iter().map(|name| name.value.clone()));
        let stage = self.stage(target, &around.collect())?;
        let unpacked = self.unpack_with_provided(&artifact, &stage)?;

        let metadata = output.home.join(&RelativePath::fixed(METADATA_FOLDER));
        let payload = artifact.manifest.files.iter().filter(|(path, record)| {
            record.origin.is_some() && path.strip_prefix(&metadata).is_none()
        });
        let watch = OpenWatch::start(unpacked.folder(), payload.map(|(path, _)| path))?;
        let mut outcomes = Vec::new();
        for (name, check) in &checks {
            let mut sandbox = root_for(device, &stage, target)?;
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
            device,
            checks: outcomes,
            not_run: skipped.into_iter().map(|(name, _)| name.value.clone()).collect(),
            unverified: checks.iter().flat_map(|(_, check)| check.unverified.clone()).collect(),
            never_opened: unopened.collect(),
        })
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

        let log = record_path(store, Area::Logs, &recipe.definition.name, name, target.key)?;
        let limits = Limits { total: check.timeout.or(Some(DEFAULT_TIMEOUT)), ..Limits::default() };
        let task = Task::start("Checking", name);
        let run = supervise(
            sandbox.detach().command(self.bubblewrap()?, "/tmp", &check.run),
            &log,
            limits,
            &task,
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
        })
    }
}

fn root_for(device: Device, stage: &Stage<'_>, target: &Target<'_>) -> Result<Sandbox, Error> {
    let mut sandbox = Sandbox::new();
    if device == Device::Gpu {
        for folder in HOST_FOLDERS {
            sandbox.host_folder(folder);
        }
        sandbox.host_devices(RENDER_NODES);
        return Ok(sandbox);
    }
    let Some(from) = &stage.output.host.from else {
        let (name, _) = stage
            .recipe
            .definition
            .output
            .get_key_value(&target.output)
            .expect("the output exists");
        let error = stage.recipe.error(&name.span, "checks need a host to run on");
        return Err(error
            .with_remedy("set `host.from` to a conda source that holds `sysroot_linux-64`")
            .into());
    };
    let folders = stage.host_folders();
    for library in glibc_libraries()
        .chain(stage.output.host.libraries.iter().cloned())
        .collect::<BTreeSet<_>>()
    {
        match folders.iter().map(|folder| folder.join(library.as_str())).find(|file| file.is_file())
        {
            Some(file) => drop(sandbox.read_only(&file, &format!("/lib64/{library}"))),
            None if stage.output.host.libraries.contains(&library) => {
                return Err(stage
                    .recipe
                    .error(&from.span, format!("`{from}` has no copy of the host's {library}"))
                    .into());
            }
            None => {}
        }
    }
    Ok(sandbox)
}
