//! One run of a step's script: input trees, a script and variables give one output tree.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::sandbox::{SYSROOT, Sandbox, write_etc};
use super::variation::Variation;
use crate::build::Error;
use crate::fetch::CONDA_PREFIX;
use crate::lock::PLATFORM;
use crate::recipe::{Name, Run};
use crate::store::{Area, Digest, Folder, Store, fix_time};

const WRITABLE: [&str; 3] = ["build", "out", "tmp"];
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

    /// The run's action on trees of the store, with a part's share in place of a divided input.
    pub fn on_trees(
        store: &Store,
        run: &Run<'_>,
        mut trees: BTreeMap<Name, Digest>,
    ) -> Result<Self, Error> {
        for (name, tree) in trees.iter_mut().filter(|(name, _)| run.divides(name)) {
            let Folder { root, tree: whole } = store.folder(*tree)?;
            let share = Folder { root, tree: run.share_of(name, whole)? };
            store.share(&share)?;
            *tree = share.tree.digest();
        }
        let action = Self::new(run, &trees);
        let env = store.path(Area::Trees, action.env);
        if !env.join("bin/bash").exists() || !env.join(SYSROOT).join("lib64").exists() {
            let name = &run.step.env;
            return Err((run.recipe.error(&name.span, format!("`{name}` cannot run a script")))
                .with_remedy("add `bash` and `sysroot_linux-64` to its conda packages, or write `env = \"standard\"`")
                .into());
        }
        Ok(action)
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
        write_etc(&work.join("etc"), "/build")?;
        fs_err::write(work.join("step.sh"), &self.script)?;
        fs_err::write(work.join(ACTION_FILE), serde_json::to_vec(self)?)?;
        variation.prepare(&work.join("etc"))?;
        walkdir::WalkDir::new(work).into_iter().try_for_each(|made| fix_time(made?.path()))
    }
}
