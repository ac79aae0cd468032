//! One run of a step's script: input trees, a script and variables give one output tree.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::budget::{Allowance, Appetite};
use super::local::{Job, Local};
use super::records::{Variant, folder_of, record_path};
use super::sandbox::{SYSROOT, Sandbox, write_users};
use super::variation::Variation;
use super::watchdog::Limits;
use super::{Builder, Error, Origin};
use crate::fetch::CONDA_PREFIX;
use crate::lock::PLATFORM;
use crate::progress::Task;
use crate::recipe::{Name, Run};
use crate::store::{Area, Digest, Folder, Scratch, TreeWriter, fix_time, remove_all};
use crate::threads::locked;

const DEFAULT_LIMIT: Duration = Duration::from_mins(20);
pub const SCRIPT: &str = "/step.sh";
pub const ACTION_FILE: &str = "action.json";

/// All that decides a step's output.
#[derive(Serialize, Deserialize)]
pub struct Action {
    pub env: Digest,
    pub inputs: BTreeMap<Name, Digest>,
    pub script: String,
    pub variables: BTreeMap<String, String>,
}

/// How a script ended, if not with success.
#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub ending: String,
    /// The last lines of output.
    pub tail: String,
}

impl Action {
    /// `names` has a digest for each of the step's inputs.
    pub fn new(run: &Run<'_>, names: &BTreeMap<Name, Digest>) -> Self {
        let Run { recipe, step, part, .. } = run;
        let mut variables = recipe.step_variables(step, &format!("{CONDA_PREFIX}/bin"));
        variables.extend(part.map(|part| ("PART".to_owned(), part.name.to_string())));
        Self {
            env: names[&step.env.value],
            inputs: step
                .inputs
                .iter()
                .map(|input| (input.value.clone(), names[&input.value]))
                .collect(),
            script: recipe.text(&step.script).to_owned(),
            variables,
        }
    }

    pub fn key(&self) -> Digest {
        Digest::of_work("step", &(PLATFORM, self))
    }

    pub fn trees(&self) -> impl Iterator<Item = Digest> {
        self.inputs.values().copied().chain([self.env])
    }

    /// For an action whose digests all name folders in `trees`. `work` holds those that it may
    /// write to.
    pub fn sandbox(&self, trees: &Path, work: &Path, jobs: usize) -> Sandbox {
        let mut sandbox = Sandbox::new();
        sandbox.read_only(&trees.join(self.env.hex()), CONDA_PREFIX);
        for (name, tree) in &self.inputs {
            sandbox.read_only(&trees.join(tree.hex()), &format!("/in/{name}"));
        }
        for folder in ["lib64", "usr/lib64"] {
            sandbox.link(&format!("/{folder}"), &format!("{CONDA_PREFIX}/{SYSROOT}/{folder}"));
        }
        sandbox.link_shell(CONDA_PREFIX).set("PATH", format!("{CONDA_PREFIX}/bin"));
        for folder in WRITABLE {
            sandbox.writable(&work.join(folder), &format!("/{folder}"));
        }
        sandbox.read_only(&work.join("step.sh"), SCRIPT).read_only(&work.join("etc"), "/etc");
        sandbox.set("HOME", "/build").set("JOBS", jobs.to_string());
        sandbox.set_all(self.variables.clone());
        sandbox
    }

    /// Makes the folders that a step starts with.
    pub fn prepare(&self, work: &Path, variation: Variation) -> std::io::Result<()> {
        for folder in WRITABLE.into_iter().chain(["etc"]) {
            fs_err::create_dir(work.join(folder))?;
            fs_err::set_permissions(work.join(folder), Permissions::from_mode(0o755))?;
        }
        write_users(&work.join("etc"), "/build")?;
        fs_err::write(work.join("step.sh"), &self.script)?;
        fs_err::write(work.join(ACTION_FILE), serde_json::to_vec(self)?)?;
        variation.prepare(&work.join("etc"))?;
        walkdir::WalkDir::new(work).into_iter().try_for_each(|made| fix_time(made?.path()))
    }
}

const WRITABLE: [&str; 3] = ["build", "out", "tmp"];

impl Appetite {
    pub fn of(run: &Run<'_>) -> Self {
        Self {
            is_single: run.part.is_some(),
            grows: run.step.jobserver && run.part.is_none(),
            memory_per_job: run.step.memory_per_job.map_or(0, |each| each.as_u64()),
        }
    }
}

impl Builder<'_> {
    /// The run's action on trees of the store, with a part's share in place of a divided input.
    pub(super) fn action(
        &self,
        run: &Run<'_>,
        trees: &BTreeMap<Name, Digest>,
    ) -> Result<Action, Error> {
        let (store, mut trees) = (self.store(), trees.clone());
        for (name, tree) in trees.iter_mut().filter(|(name, _)| run.divides(name)) {
            let Folder { root, tree: whole } = store.folder(*tree)?;
            let share = Folder { root, tree: run.share_of(name, whole)? };
            store.share(&share)?;
            *tree = share.tree.digest();
        }
        let action = Action::new(run, &trees);
        let env = store.path(Area::Trees, action.env);
        if !env.join("bin/bash").exists() || !env.join(SYSROOT).join("lib64").exists() {
            let name = &run.step.env;
            return Err((run.recipe.error(&name.span, format!("`{name}` cannot run a script")))
                .with_remedy("add `bash` and `sysroot_linux-64` to its conda packages, or write `env = \"standard\"`")
                .into());
        }
        Ok(action)
    }

    pub(super) fn fresh_folders(&self, action: &Action) -> Result<Scratch, Error> {
        let mut sealed = locked(&self.sealed);
        for tree in action.trees() {
            if !sealed.contains(&tree) {
                self.store().folder(tree)?.seal()?;
                sealed.insert(tree);
            }
        }
        let work = self.store().scratch()?;
        action.prepare(work.path(), self.variation)?;
        Ok(work)
    }

    /// Here, or on the server if there is one, which may have the result already.
    pub(super) fn run_step(
        &self,
        run: &Run<'_>,
        trees: &BTreeMap<Name, Digest>,
        key: Digest,
        allowance: &Allowance,
        estimate: Option<Duration>,
    ) -> Result<(TreeWriter, Origin), Error> {
        let limits = Limits {
            silence: run.step.silence_limit.or(Some(DEFAULT_LIMIT)),
            compile: run.step.compile_limit.or(Some(DEFAULT_LIMIT)),
            total: None,
        };
        let job = Job { action: self.action(run, trees)?, limits, appetite: Appetite::of(run) };
        let record = |area| {
            let (store, recipe) =
                (self.lasting.unwrap_or(self.store()), &run.recipe.definition.name);
            let path = record_path(store, area, recipe, &folder_of(run), key)?;
            Ok::<_, Error>(if self.lasting.is_some() {
                path.with_extension("rebuild")
            } else {
                path
            })
        };
        let (log, kept) = (record(Area::Logs)?, record(Area::Failures)?);
        remove_all(&kept)?;
        let outcome = match &self.remote {
            Some(remote) => self.run_remotely(remote, run, &job, &log, estimate)?,
            None => self.run_here(run, &job, allowance, estimate, [&log, &kept])?,
        };
        outcome.map_err(|Failure { ending, tail }| Error::Step {
            step: run.name.clone(),
            ending,
            tail,
            log,
            sandbox: match self.remote {
                Some(_) => "a build without --remote keeps the sandbox for `bundle shell`",
                None => "`bundle shell` opens the sandbox as the step left it",
            },
        })
    }

    /// A failure's sandbox is moved to `kept`.
    fn run_here(
        &self,
        run: &Run<'_>,
        job: &Job,
        allowance: &Allowance,
        estimate: Option<Duration>,
        [log, kept]: [&Path; 2],
    ) -> Result<Result<(TreeWriter, Origin), Failure>, Error> {
        let store = self.store();
        let work = self.fresh_folders(&job.action)?;
        let local = Local {
            trees: &store.area(Area::Trees),
            bubblewrap: self.bubblewrap()?,
            variation: self.variation,
            halt: self.halt(),
        };
        let task = Task::expecting("Building", &run.name, estimate);
        if let Some(failure) = local.run(job, work.path(), log, allowance, &task)? {
            if let Some(lasting) = self.lasting {
                job.action.trees().try_for_each(|tree| lasting.share(&store.folder(tree)?))?;
            }
            Variant::record(run.recipe, work.path())?;
            fs_err::rename(work.path(), kept)?;
            return Ok(Err(failure));
        }
        let writer = Local::output(work.path(), store.scratch()?)?;
        task.finish();
        Ok(Ok((writer, Origin::Build)))
    }
}
