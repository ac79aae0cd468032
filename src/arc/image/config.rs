//! The image's configuration: how its program is started, on top of what a base image asks for.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::layer::Layer;
use super::start::{self, Start};
use super::{KERNEL_CACHE, PREFIX};
use crate::arc::host::Settings;
use crate::artifact::Manifest;
use crate::store::FIXED_TIME;

const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const NANOSECONDS: u64 = 1_000_000_000;

/// What the image runs.
pub enum Program {
    Ollama,
    /// By its path in the image.
    Other(String),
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
    let created =
        humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(FIXED_TIME)).to_string();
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
    let mut config = match program {
        Program::Other(path) => json!({ "Entrypoint": [path] }),
        Program::Ollama => json!({
            "Entrypoint": [format!("/{PREFIX}/bin/ollama")],
            "Cmd": ["serve"],
            "ExposedPorts": { "11434/tcp": {} },
            "Healthcheck": {
                "Test": ["CMD", "ollama", "ps"],
                "Interval": 30 * NANOSECONDS,
                "Timeout": 10 * NANOSECONDS,
                "StartPeriod": 60 * NANOSECONDS,
            },
        }),
    };
    config["Env"] = variables(base, artifact, program, start).into();
    config["Labels"] = json!({
        "org.opencontainers.image.title": artifact.identity.name,
        "org.opencontainers.image.version": artifact.identity.version.as_deref().unwrap_or_default(),
    });
    for port in &start.ports {
        config["ExposedPorts"][port.to_string()] = json!({});
    }
    if let Some(user) = &start.user {
        config["User"] = user.as_str().into();
    }
    config
}

fn variables(base: &Value, artifact: &Manifest, program: &Program, start: &Start) -> Vec<String> {
    let inherited = base["config"]["Env"].as_array().into_iter().flatten();
    let mut variables: BTreeMap<&str, &str> =
        inherited.filter_map(|variable| variable.as_str()?.split_once('=')).collect();
    let is_ollama = matches!(program, Program::Ollama);
    let prefix = if is_ollama { PREFIX } else { start::PREFIX };
    let path = format!("/{prefix}/bin:{}", variables.get("PATH").unwrap_or(&USUAL_PATH));
    // Level Zero's loader crashes for a user who has neither a home nor a passwd entry.
    variables.extend([
        ("PATH", path.as_str()),
        ("HOME", if start.is_root() { "/root" } else { "/tmp" }),
    ]);
    let (cache, settings) = (format!("/{KERNEL_CACHE}"), Settings::for_image(artifact));
    if is_ollama {
        variables.extend([
            ("OLLAMA_HOST", "0.0.0.0:11434"),
            // The driver's cache, since SYCL's own can crash. Debian 12's reads the last two names.
            ("NEO_CACHE_DIR", &cache),
            ("l0_cache_dir", &cache),
            ("cl_cache_dir", &cache),
        ]);
        variables.extend(settings.variables.iter().map(|(name, value)| (&**name, &**value)));
    }
    variables.extend(start.variables.iter().map(|(name, value)| (&**name, &**value)));
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}
