//! What `ollama.service` runs before each start: as its user, in its sandbox, with its variables.
//!
//! It writes the settings that hold for this start. Nothing is stored, so a runner or a driver that
//! has gone takes the settings with it. If this fails, Ollama starts as it did before `setup`.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use super::doctor::{Listing, NO_DEVICE, Verdict};
use super::host::{Choice, DEVICE, Runner, SELECTOR, Service, System, Variables, value};
use super::{Error, Ollama};
use crate::artifact::Artifact;
use crate::progress;

/// systemd fails a service whose start takes 90 seconds, even if it may ignore our failure.
const TIME_LIMIT: Duration = Duration::from_mins(1);

pub fn run(system: &System, ollama: &Ollama, choice: &Choice, file: &Path) -> Result<(), Error> {
    std::thread::spawn(|| {
        std::thread::sleep(TIME_LIMIT);
        progress::warn("the runner hangs, so Ollama starts with no settings for it");
        std::process::exit(1);
    });
    // A hardened unit may have no other folder to write in.
    let _ = tempfile::env::override_temp_dir(file.parent().unwrap_or(file));
    // With `RuntimeDirectoryPreserve=`, the last start's settings would pass for the owner's.
    let earlier = fs_err::read_to_string(file).unwrap_or_default();
    fs_err::write(file, "")?;
    let mut own = crate::variables::inherited();
    own.retain(|name, value| !earlier.lines().any(|line| line == format!("{name}={value}")));

    let mut text = String::new();
    for (name, value) in settings(system, ollama, choice, own) {
        progress::say("Setting", format_args!("{name}={value}"));
        let _ = writeln!(text, "{name}={value}");
    }
    Ok(fs_err::write(file, text)?)
}

fn settings(system: &System, ollama: &Ollama, choice: &Choice, mut own: Variables) -> Variables {
    let mut added = Variables::new();
    if Service::running(system, Some(&ollama.program())).is_none() {
        progress::warn(
            "the service runs another Ollama now, so Vulkan stays on; run `bundle setup`",
        );
        return added;
    }
    if *choice != Choice::Best && value(&own, DEVICE).is_none() {
        added.insert(DEVICE.to_owned(), choice.to_string());
    }
    own.extend(added.clone());
    let Ok(runner) = Artifact::open(&ollama.runner()) else {
        progress::warn("there is no SYCL runner, so Vulkan stays on; `bundle setup` installs one");
        return added;
    };
    match ollama.check_fit(&runner).and_then(|()| Listing::of(system, ollama, &own)) {
        Ok(listing) => {
            if listing.verdict != Verdict::Chosen {
                progress::warn(
                    "SYCL misses the chosen GPU, so Vulkan stays on; `bundle doctor` says why",
                );
            }
            added.extend(listing.additions(system, Runner::of(&runner.manifest), &own));
        }
        Err(error) => {
            progress::warn(format_args!("{error}, so Vulkan stays on; run `bundle setup`"));
            added.extend(
                value(&own, SELECTOR).is_none().then(|| (SELECTOR.into(), NO_DEVICE.into())),
            );
        }
    }
    added
}
