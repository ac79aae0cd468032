//! Writes a compose file for the image and a chat interface, with this machine's GPU as its default.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::host::{
    Choice, DEVICE, Devices, FLASH_ATTENTION, FREE_MEMORY_CAPABILITY, Gpu, Runner, Settings,
    System, WSL_DEVICE,
};
use super::{Error, Fault, image, stamp};
use crate::progress;

const FILES: [(&str, &str); 2] =
    [("compose.yaml", include_str!("compose.yaml")), (".env.example", include_str!("env.example"))];
/// Compose would ignore one of these in favour of ours.
const OTHER_NAMES: [&str; 3] = ["compose.yml", "docker-compose.yaml", "docker-compose.yml"];
const ALL_NODES: &str = "/dev/dri";
/// Where WSL keeps the libraries through which Intel's driver reaches Windows's.
const WSL_LIBRARIES: &str = "/usr/lib/wsl";
const WEBUI: &str = "openwebui/open-webui:0.12.4";

#[derive(Serialize)]
pub struct Written {
    pub files: Vec<PathBuf>,
    pub device: String,
}

pub fn write(system: &System, choice: &Choice, folder: &Path) -> Result<Written, Error> {
    let gpus = Gpu::all(system);
    let (devices, is_wsl) = (Devices::expected(system, choice)?, system.is_wsl());
    if gpus.is_empty() && !is_wsl {
        progress::warn("this machine has no Intel GPU; check GPU_GROUP on the one that has");
    }
    // The host's own driver may have left none to choose.
    warn_of_unknown(if devices.chosen.is_empty() { &gpus } else { &devices.chosen })?;
    let device = if is_wsl { WSL_DEVICE } else { ALL_NODES }.to_owned();
    let group = devices.chosen.first().and_then(|gpu| gpu.group(system));
    // `.env` can name any image.
    let mut settings = Settings::new(Runner::ANY, &devices);
    let context = settings.variables.remove("OLLAMA_CONTEXT_LENGTH").unwrap_or_default();
    settings.variables.remove(DEVICE);
    let values = [
        ("@IMAGE@", image::NAME.to_owned()),
        ("@WEBUI@", WEBUI.to_owned()),
        ("@VOLUMES@", volumes(is_wsl)),
        ("@DEVICE@", device.clone()),
        ("@GROUP@", group.unwrap_or_else(|| usual_group(system)).to_string()),
        ("@CHOICE@", choice.to_string()),
        ("@CONTEXT@", context),
        ("@SETTINGS@", service_keys(&settings, is_wsl)),
    ];

    let folder = std::path::absolute(folder)?;
    for name in FILES.map(|(name, _)| name).into_iter().chain(OTHER_NAMES) {
        let path = folder.join(name);
        if stamp::is_users(&path)? {
            return Err(Fault::new(
                format!("{} is yours, or has your edits", path.display()),
                "nothing was written; move it away, or name another folder with --out",
            )
            .into());
        }
    }
    let mut files = Vec::new();
    for (name, template) in FILES {
        let fill = |text: String, (mark, value): &(&str, String)| text.replace(mark, value);
        stamp::write(&folder.join(name), &values.iter().fold(template.to_owned(), fill))?;
        files.push(folder.join(name));
    }
    Ok(Written { files, device })
}

fn warn_of_unknown(gpus: &[Gpu]) -> Result<(), Error> {
    let driver = image::pinned_driver()?;
    for gpu in gpus.iter().filter(|gpu| !driver.supports(gpu)) {
        let is_old = gpu.family.is_some_and(|family| *family.driver_builds.end() < u32::MAX);
        let packages = if is_old { "Intel's legacy1 driver" } else { "a newer driver" };
        progress::warn(format_args!(
            "the image's GPU driver does not know {gpu}, so Ollama would run on the CPU.\n\
             Make it again, and give --driver the packages of {packages}"
        ));
    }
    Ok(())
}

fn volumes(is_wsl: bool) -> String {
    let mut lines = vec![
        format!("- models:/{}", image::DATA),
        format!("- kernel-cache:/{}", image::KERNEL_CACHE),
    ];
    lines.extend(is_wsl.then(|| format!("- {WSL_LIBRARIES}:{WSL_LIBRARIES}:ro")));
    lines.join("\n      ")
}

/// The service's capabilities, and the start of its environment.
fn service_keys(settings: &Settings, is_wsl: bool) -> String {
    let capability = FREE_MEMORY_CAPABILITY.trim_start_matches("CAP_");
    let mut lines = Vec::new();
    if settings.needs_capability {
        lines.push("# Without this, all of the card's memory reads as free.".to_owned());
        lines.push(format!("cap_add: [{capability}]"));
    }
    lines.push("environment:".to_owned());
    lines.extend(settings.variables.iter().map(|(name, value)| match name.as_str() {
        FLASH_ATTENTION => format!("  {name}: \"${{{name}:-{value}}}\""),
        _ => format!("  {name}: \"{value}\""),
    }));
    lines.extend(is_wsl.then(|| format!("  LD_LIBRARY_PATH: {WSL_LIBRARIES}/lib")));
    lines.join("\n    ")
}

/// By number, since the image has no such group. Root's group adds nothing to the container.
fn usual_group(system: &System) -> u32 {
    let groups = system.accounts("group");
    let number = |name| groups.iter().find(|fields| fields[0] == name)?[2].parse().ok();
    number("render").or_else(|| number("video")).unwrap_or_default()
}
