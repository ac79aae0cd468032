//! Runs one step: input trees, a script and variables give one output tree.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::records::Variant;
use super::records::record_path;
use super::sandbox::{SYSROOT, Sandbox, write_users};
use super::variation::Variation;
use super::watchdog::{Limits, supervise};
use super::{Builder, Error};
use crate::fetch::CONDA_PREFIX;
use crate::lock::PLATFORM;
use crate::progress::Task;
use crate::recipe::{Name, Recipe, Step};
use crate::store::{Area, Digest, Scratch, Store, TreeWriter, fix_time, remove_all};

const DEFAULT_LIMIT: Duration = Duration::from_mins(20);
const SCRIPT: &str = "/step.sh";
pub const ACTION_FILE: &str = "action.json";

/// All that decides a step's output, in the shape of a Remote Execution API action.
#[derive(Serialize, Deserialize)]
pub struct Action {
    pub env: Digest,
    pub inputs: BTreeMap<Name, Digest>,
    pub script: String,
    pub variables: BTreeMap<String, String>,
}

impl Action {
    /// `None` if `name_of` has no digest for one of the inputs.
    pub fn new(
        recipe: &Recipe,
        step: &Step,
        name_of: impl Fn(&Name) -> Option<Digest>,
    ) -> Option<Self> {
        Some(Self {
            env: name_of(&step.env)?,
            inputs: step
                .inputs
                .iter()
                .map(|input| Some((input.value.clone(), name_of(input)?)))
                .collect::<Option<_>>()?,
            script: recipe.text(&step.script).to_owned(),
            variables: recipe.step_variables(step, &format!("{CONDA_PREFIX}/bin")),
        })
    }

    pub fn key(&self) -> Digest {
        Digest::of_work("step", &(PLATFORM, self))
    }

    fn trees(&self) -> impl Iterator<Item = Digest> {
        self.inputs.values().copied().chain([self.env])
    }

    /// For an action whose digests are all trees. `work` holds the folders that it may write to.
    pub fn sandbox(&self, store: &Store, work: &Path, jobs: usize) -> Sandbox {
        let mut sandbox = Sandbox::new();
        sandbox.read_only(&store.path(Area::Trees, self.env), CONDA_PREFIX);
        for (name, tree) in &self.inputs {
            sandbox.read_only(&store.path(Area::Trees, *tree), &format!("/in/{name}"));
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

    fn prepare(&self, work: &Path, variation: Variation) -> std::io::Result<()> {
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

/// bubblewrap passes the user's umask on, so a shell resets it first.
pub fn with_fixed_umask<'a>(program: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    ["/bin/bash", "-c", r#"umask 022 && exec "$@""#, "bash"].into_iter().chain(program).collect()
}

impl Builder<'_> {
    /// The folders that a step starts with. `action` names its inputs by their trees in the store.
    pub(super) fn fresh_folders(
        &self,
        recipe: &Recipe,
        step: &Step,
        action: &Action,
    ) -> Result<Scratch, Error> {
        let store = self.store();
        let env = store.path(Area::Trees, action.env);
        if !env.join("bin/bash").exists() || !env.join(SYSROOT).join("lib64").exists() {
            let error = recipe.error(&step.env.span, format!("`{}` cannot run a script", step.env));
            return Err(error
                .with_remedy("add `bash` and `sysroot_linux-64` to its conda packages, or write `env = \"standard\"`")
                .into());
        }
        for tree in action.trees() {
            store.folder(tree)?.seal()?;
        }
        let work = store.scratch()?;
        action.prepare(work.path(), self.variation)?;
        Ok(work)
    }

    pub(super) fn run_step(
        &self,
        recipe: &Recipe,
        name: &Name,
        action: &Action,
        key: Digest,
    ) -> Result<TreeWriter, Error> {
        let (store, step) = (self.store(), &recipe.definition.step[name]);
        let work = self.fresh_folders(recipe, step, action)?;
        let bubblewrap = self.bubblewrap()?;
        let program = with_fixed_umask(["/bin/bash", "-euo", "pipefail", SCRIPT]);
        let record = |area| {
            let path = record_path(
                self.lasting.unwrap_or(store),
                area,
                &recipe.definition.name,
                name,
                key,
            );
            path.map(
                |path| if self.lasting.is_some() { path.with_extension("rebuild") } else { path },
            )
        };
        let (log, failure) = (record(Area::Logs)?, record(Area::Failures)?);
        remove_all(&failure)?;
        let limits = Limits {
            silence: step.silence_limit.or(Some(DEFAULT_LIMIT)),
            compile: step.compile_limit.or(Some(DEFAULT_LIMIT)),
            total: None,
        };
        let task = Task::start("Building", name);
        let outcome = self.variation.run(self.jobs_for(step), |jobs| {
            let mut sandbox = action.sandbox(store, work.path(), jobs);
            supervise(sandbox.detach().command(bubblewrap, "/build", &program), &log, limits, &task)
        })?;
        if !outcome.ending.is_success() {
            if let Some(lasting) = self.lasting {
                action.trees().try_for_each(|tree| lasting.share(&store.folder(tree)?))?;
            }
            Variant::record(recipe, work.path())?;
            fs_err::rename(work.path(), failure)?;
            return Err(Error::Step {
                step: name.clone(),
                ending: outcome.ending.to_string(),
                tail: outcome.tail,
                log,
            });
        }
        let output = store.scratch()?;
        fs_err::set_permissions(work.path().join("out"), Permissions::from_mode(0o755))?;
        fs_err::rename(work.path().join("out"), output.path())?;
        let writer = TreeWriter::adopt(output)?;
        task.finish();
        Ok(writer)
    }

    /// As many as there are cores, if the memory that is free now can feed them.
    fn jobs_for(&self, step: &Step) -> usize {
        let Some(each) = step.memory_per_job else { return self.jobs };
        let Ok(mut system) = sysinfo::System::new() else { return 1 };
        system.refresh_memory();
        let container = system
            .cgroup_limits()
            .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
        let fitting = system.available_memory().min(container) / each.as_u64().max(1);
        usize::try_from(fitting).unwrap_or(usize::MAX).clamp(1, self.jobs)
    }
}
