//! The image's configuration: how its program is started, on top of what a base image asks for.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::files::Files;
use super::layer::Layer;
use super::start::{PREFIX, Start};
use crate::artifact::Manifest;
use crate::store::{Folder, RelativePath, fixed_timestamp};

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What an image runs, and how it holds the artifact.
pub struct Program {
    /// The artifact's place in the image.
    pub prefix: &'static str,
    /// Keys of the OCI `config`, such as `Entrypoint`.
    pub process: Value,
    pub variables: BTreeMap<String, String>,
    /// Each layer's name and its folder of the artifact. A file goes to the deepest that holds it.
    pub layers: Vec<(&'static str, RelativePath)>,
    /// Empty folders in which any user may write. They go with the artifact's root.
    pub folders: Vec<RelativePath>,
}

impl Program {
    pub(super) fn at(path: &str) -> Self {
        Self {
            prefix: PREFIX,
            process: json!({ "Entrypoint": [path] }),
            variables: BTreeMap::new(),
            layers: vec![("artifact", RelativePath::root())],
            folders: Vec::new(),
        }
    }

    pub(super) fn split(&self, artifact: &Folder) -> Vec<(&'static str, Files)> {
        let mut layers: Vec<_> =
            self.layers.iter().map(|(name, _)| (*name, Files::default())).collect();
        let holder = |path: &RelativePath| {
            let holders = self.layers.iter().enumerate();
            let holders = holders.filter(|(_, (_, folder))| path.strip_prefix(folder).is_some());
            holders.max_by_key(|(_, (_, folder))| folder.as_str().len()).map_or(0, |(at, _)| at)
        };
        for (path, entry) in &artifact.tree.entries {
            let place = RelativePath::fixed(self.prefix).join(path);
            layers[holder(path)].1.add(place, entry.clone(), artifact.root.join(path));
        }
        for folder in &self.folders {
            layers[holder(&RelativePath::root())].1.add_shared_folder(folder.clone());
        }
        layers
    }
}

/// Of `base`, which is null for our own, only the variables and the history are kept: its
/// command, user and labels are another program's.
pub fn describe(
    base: &Value,
    base_layers: &[Layer],
    added: &[Layer],
    artifact: &Manifest,
    program: &Program,
    start: &Start,
) -> Value {
    let created = fixed_timestamp();
    let step = |layer: &Layer| json!({ "created": created, "created_by": format!("bundle image: {}", layer.name) });
    let mut history = base["history"].as_array().cloned().unwrap_or_default();
    if history.iter().filter(|step| step["empty_layer"] != true).count() != base_layers.len() {
        history = base_layers.iter().map(step).collect();
    }
    history.extend(added.iter().map(step));
    let diff_ids: Vec<_> = base_layers.iter().chain(added).map(|layer| layer.diff_id).collect();
    json!({
        "architecture": "amd64",
        "os": "linux",
        "created": created,
        "config": process(base, artifact, program, start),
        "rootfs": { "type": "layers", "diff_ids": diff_ids },
        "history": history,
    })
}

fn process(base: &Value, artifact: &Manifest, program: &Program, start: &Start) -> Value {
    let mut config = program.process.clone();
    config["Env"] = variables(base, program, start).into();
    let identity = &artifact.identity;
    let known = [
        ("title", Some(identity.name.clone())),
        ("version", identity.version.clone()),
        ("revision", identity.key.map(|key| key.hex())),
        ("licenses", identity.license.clone()),
        ("vendor", identity.supplier.clone()),
    ];
    let known = known
        .into_iter()
        .filter_map(|(name, value)| Some((format!("org.opencontainers.image.{name}"), value?)));
    config["Labels"] = json!(known.chain(start.labels.clone()).collect::<BTreeMap<_, _>>());
    for port in &start.ports {
        config["ExposedPorts"][port.to_string()] = json!({});
    }
    if let Some(user) = &start.user {
        config["User"] = user.as_str().into();
    }
    config
}

fn variables(base: &Value, program: &Program, start: &Start) -> Vec<String> {
    let inherited = base["config"]["Env"].as_array().into_iter().flatten();
    let mut variables: BTreeMap<&str, &str> =
        inherited.filter_map(|variable| variable.as_str()?.split_once('=')).collect();
    let path = format!("/{}/bin:{}", program.prefix, variables.get("PATH").unwrap_or(&USUAL_PATH));
    // Some libraries crash for a user who has neither a home nor a passwd entry.
    variables.extend([
        ("PATH", path.as_str()),
        ("HOME", if start.is_root() { "/root" } else { "/tmp" }),
    ]);
    variables.extend(program.variables.iter().map(|(name, value)| (&**name, &**value)));
    variables.extend(start.variables.iter().map(|(name, value)| (&**name, &**value)));
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}
