//! Runs one step: input trees, a script and variables give one output tree.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sandbox::{SYSROOT, Sandbox, USER, USER_ID};
use super::variation::Variation;
use super::watchdog::{Limits, supervise};
use super::{Builder, Error};
use crate::fetch::CONDA_PREFIX;
use crate::lock::PLATFORM;
use crate::progress::Task;
use crate::recipe::{Name, Recipe, Step};
use crate::store::{self, Area, Digest, Store, TreeWriter, fix_time, remove_all};

const DEFAULT_LIMIT: Duration = Duration::from_mins(20);
const SCRIPT: &str = "/step.sh";
const ACTION_FILE: &str = "action.json";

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
            variables: recipe.variables(step.all_inputs(), &step.vars),
        })
    }

    pub fn key(&self) -> Digest {
        Digest::of_work("step", &(PLATFORM, self))
    }

    fn trees(&self) -> impl Iterator<Item = Digest> {
        self.inputs.values().copied().chain([self.env])
    }

    /// For an action whose digests are all trees. `work` holds the folders that it may write to.
    fn sandbox(&self, store: &Store, work: &Path, jobs: usize) -> Sandbox {
        let mut sandbox = Sandbox::new();
        sandbox.read_only(&store.path(Area::Trees, self.env), CONDA_PREFIX);
        for (name, tree) in &self.inputs {
            sandbox.read_only(&store.path(Area::Trees, *tree), &format!("/in/{name}"));
        }
        for folder in ["lib64", "usr/lib64"] {
            sandbox.link(&format!("/{folder}"), &format!("{CONDA_PREFIX}/{SYSROOT}/{folder}"));
        }
        for (at, program) in [("/bin/sh", "bash"), ("/bin/bash", "bash"), ("/usr/bin/env", "env")] {
            sandbox.link(at, &format!("{CONDA_PREFIX}/bin/{program}"));
        }
        for folder in WRITABLE {
            sandbox.writable(&work.join(folder), &format!("/{folder}"));
        }
        sandbox.read_only(&work.join("step.sh"), SCRIPT).read_only(&work.join("etc"), "/etc");
        sandbox
            .set("PATH", format!("{CONDA_PREFIX}/bin"))
            .set("HOME", "/build")
            .set("JOBS", jobs.to_string());
        sandbox.set_all(self.variables.clone());
        sandbox
    }

    fn prepare(&self, work: &Path, variation: Variation) -> std::io::Result<()> {
        for folder in WRITABLE.into_iter().chain(["etc"]) {
            fs_err::create_dir(work.join(folder))?;
            fs_err::set_permissions(work.join(folder), Permissions::from_mode(0o755))?;
        }
        fs_err::write(
            work.join("etc/passwd"),
            format!("{USER}:x:{USER_ID}:{USER_ID}::/build:/bin/bash\n"),
        )?;
        fs_err::write(work.join("etc/group"), format!("{USER}:x:{USER_ID}:\n"))?;
        fs_err::write(work.join("step.sh"), &self.script)?;
        fs_err::write(work.join(ACTION_FILE), serde_json::to_vec(self)?)?;
        variation.prepare(&work.join("etc"))?;
        walkdir::WalkDir::new(work).into_iter().try_for_each(|made| fix_time(made?.path()))
    }
}

const WRITABLE: [&str; 3] = ["build", "out", "tmp"];

/// bubblewrap passes the user's umask on, so a shell resets it first.
fn with_fixed_umask<'a>(program: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    ["/bin/bash", "-c", r#"umask 022 && exec "$@""#, "bash"].into_iter().chain(program).collect()
}

impl Builder<'_> {
    /// `action` names its inputs by their trees, which are in the store.
    pub(super) fn run_step(
        &self,
        recipe: &Recipe,
        name: &Name,
        action: &Action,
        key: Digest,
    ) -> Result<TreeWriter, Error> {
        let (store, step) = (self.store(), &recipe.definition.step[name]);
        let env = store.path(Area::Trees, action.env);
        if !env.join("bin/bash").exists() || !env.join(SYSROOT).join("lib64").exists() {
            let error = recipe.error(&step.env.span, format!("`{}` cannot run a script", step.env));
            return Err(error
                .with_remedy("add `bash` and `sysroot_linux-64` to its conda packages")
                .into());
        }
        let bubblewrap = self.bubblewrap()?;
        for tree in action.trees() {
            store.folder(tree)?.seal()?;
        }
        let work = store.scratch()?;
        action.prepare(work.path(), self.variation)?;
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

    /// A command that runs `program` in the sandbox that a failed step left at `failure`.
    pub fn reopen(&self, failure: &Path, program: &[String]) -> Result<Command, Error> {
        let record = failure.join(ACTION_FILE);
        let action: Action = serde_json::from_slice(&fs_err::read(&record)?)
            .map_err(|_| store::Error::Damaged(record))?;
        let mut sandbox = action.sandbox(self.store(), failure, self.jobs);
        sandbox.set("TERM", std::env::var("TERM").unwrap_or_default()).set("PS1", r"sandbox:\w\$ ");
        Ok(sandbox.command(
            self.bubblewrap()?,
            "/build",
            &with_fixed_umask(program.iter().map(String::as_str)),
        ))
    }
}

/// `RECIPE/STEP/KEY` in the store's logs or failures.
pub fn record_path(
    store: &Store,
    area: Area,
    recipe: &Name,
    step: &Name,
    key: Digest,
) -> std::io::Result<PathBuf> {
    let folder = store.area(area).join(recipe.as_str()).join(step.as_str());
    fs_err::create_dir_all(&folder)?;
    Ok(folder.join(key.short()))
}

/// The newest log or failure, of one recipe and one step if they are given.
pub fn latest_record(
    store: &Store,
    area: Area,
    recipe: Option<&Name>,
    step: Option<&Name>,
) -> Result<PathBuf, Error> {
    let records =
        walkdir::WalkDir::new(store.area(area)).min_depth(3).max_depth(3).into_iter().flatten();
    let wanted = records.filter(|record| {
        let mut names = record.relative_path().iter().zip([recipe, step]);
        names.all(|(found, wanted)| wanted.is_none_or(|wanted| found == wanted.as_str()))
    });
    wanted
        .max_by_key(|record| record.metadata().ok().and_then(|metadata| metadata.modified().ok()))
        .map(walkdir::DirEntry::into_path)
        .ok_or_else(|| {
            let what = if area == Area::Logs { "log" } else { "failed step" };
            let filters = [
                recipe.map(|name| format!(" of recipe `{name}`")),
                step.map(|name| format!(" for `{name}`")),
            ];
            Error::NoRecord(format!("{what}{}", filters.into_iter().flatten().collect::<String>()))
        })
}
