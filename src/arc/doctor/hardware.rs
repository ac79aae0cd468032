//! The links from the PCI bus to the render node.

use std::os::unix::fs::MetadataExt;

use bytesize::ByteSize;
use rustix::fs::Access;

use super::remedy::Distribution;
use super::{NO_DEVICE, Subject, Warnings};
use crate::arc::host::{FILTERS, Gpu, SELECTOR, System, WSL_DEVICE};
use crate::arc::{Error, Fault};
use crate::closure::Version;

/// For a kernel that does not tell what a card offers: no card has less memory than the first,
/// and none that needs xe has less than the second.
const SMALLEST_WHOLE_BARS: [u64; 2] = [4 << 30, 10 << 30];
/// What Intel's driver reaches Windows through.
const WSL_LIBRARY: &str = "libdxcore.so";

pub fn gpus(subject: &Subject<'_>, warnings: &mut Warnings) -> Result<String, Error> {
    if subject.gpus.is_empty() {
        let remedy = "check the card's seat and power, and that the firmware has not turned it off; \
                      a virtual machine needs it passed through";
        return Err(Fault::new("there is no Intel GPU on the PCI bus", remedy).into());
    }
    let devices = subject.chosen()?;
    let is_filtered =
        FILTERS.iter().filter_map(|name| subject.variable(name)).any(|it| it != NO_DEVICE);
    if let Some(fault) = devices.displaces_a_card().filter(|_| !is_filtered) {
        return Err(fault.into());
    }
    let has_card = devices.chosen.iter().any(|gpu| gpu.discrete);
    if let Some(card) =
        subject.gpus.iter().find(|gpu| gpu.discrete && !gpu.is_elsewhere && !has_card)
    {
        let setup = subject.command(&["setup", "--device", "discrete"]);
        warnings.push(Fault::new(
            format!("a setting selects the integrated GPU, and not {}", card.address),
            format!("unset any {SELECTOR}, and run {setup}"),
        ));
    }
    let line = |gpu: &Gpu| {
        let is_chosen = devices.chosen.iter().any(|chosen| chosen.address == gpu.address);
        format!(
            "{gpu}{}",
            if is_chosen && subject.gpus.len() > 1 { " (checked below)" } else { "" }
        )
    };
    Ok(subject.gpus.iter().map(line).collect::<Vec<_>>().join("\n"))
}

pub fn wsl(subject: &Subject<'_>) -> Result<String, Error> {
    let system = subject.system;
    if !system.path(WSL_DEVICE).exists() {
        return Err(Fault::new(
            format!("this is WSL, and it has no {WSL_DEVICE}"),
            "in Windows, install Intel's graphics driver and run `wsl --update`; `wsl -l -v` must \
             show version 2. A container needs `--device /dev/dxg`",
        )
        .into());
    }
    if system.search(vec![system.path("usr/lib/wsl/lib")])(WSL_LIBRARY).is_none() {
        return Err(Fault::new(
            format!("this is WSL2, and it has no {WSL_LIBRARY}"),
            "in Windows, run `wsl --update`. A container needs `-v /usr/lib/wsl:/usr/lib/wsl`",
        )
        .into());
    }
    Ok(format!("WSL2, which lends the GPUs of Windows through {WSL_DEVICE}"))
}

/// The driver calls any window small that leaves out some of the card's memory.
pub fn resizable_bar(
    subject: &Subject<'_>,
    gpu: &Gpu,
    warnings: &mut Warnings,
) -> Result<String, Error> {
    let window = ByteSize(gpu.bar_bytes).display().iec();
    if !gpu.discrete {
        return Ok("an integrated GPU needs none".to_owned());
    }
    let needs_xe = gpu.family.is_some_and(|family| family.kernel.0 == "xe");
    if gpu.bar_bytes >= gpu.whole_bar_bytes.unwrap_or(SMALLEST_WHOLE_BARS[usize::from(needs_xe)]) {
        return Ok(format!("on, {window}"));
    }
    let state = if gpu.bar_bytes > 256 << 20 { "short of the card's memory" } else { "off" };
    let off = |effect: &str| {
        Fault::new(
            format!("Resizable BAR is {state} ({window}), {effect}"),
            "in the firmware's setup, turn on Above 4G Decoding and Resizable BAR, and turn off CSM",
        )
    };
    if gpu.module() == Some("xe") {
        subject.unless_listed(
            Some(gpu),
            off("and with xe, Level Zero then refuses the card"),
            warnings,
        )?;
    } else {
        warnings.push(off("which slows the card"));
    }
    Ok(String::new())
}

pub fn kernel_driver(system: &System, gpu: &Gpu, warnings: &mut Warnings) -> Result<String, Error> {
    let (kernel, distribution) = (system.kernel(), Distribution::of(system));
    if let Some(family) = gpu.family.filter(|family| family.kernel.0 == "i915")
        && gpu.module() == Some("xe")
    {
        warnings.push(Fault::new(
            format!("with xe, Intel's driver is reported to miss {}, or to crash", family.name),
            "give it back to i915: take force_probe out of /etc/modprobe.d and off the kernel's command line",
        ));
    }
    let fault = match gpu.kernel_driver.as_deref() {
        Some(driver @ ("i915" | "xe")) => return Ok(format!("{driver}, in Linux {kernel}")),
        Some(other) => Fault::new(
            format!("{} is bound to {other}, and not to i915 or xe", gpu.address),
            format!(
                "take it out of {other}'s settings in /etc/modprobe.d and on the kernel's command line"
            ),
        ),
        None => {
            let problem = format!("no kernel driver has taken {}", gpu.address);
            let number = kernel.split(|c: char| !c.is_ascii_digit() && c != '.').next();
            let running = number.and_then(|number| number.parse::<Version>().ok());
            match gpu.family.map(|family| family.kernel) {
                Some((module, first)) if running.is_some() && running < first.parse().ok() => {
                    Fault::new(
                        format!(
                            "{problem}: {module} supports it from Linux {first}, and this is {kernel}"
                        ),
                        distribution.newer_kernel(),
                    )
                }
                _ if system.read("proc/cmdline").split(' ').any(|word| word == "nomodeset") => {
                    Fault::new(problem, "take nomodeset off the kernel's command line")
                }
                _ => Fault::new(
                    problem,
                    format!(
                        "install {}, check /etc/modprobe.d for a blacklist, and read `sudo dmesg | grep -E 'i915|xe '`",
                        distribution.firmware()
                    ),
                ),
            }
        }
    };
    Err(fault.into())
}

pub fn render_node(subject: &Subject<'_>, gpu: &Gpu) -> Result<String, Error> {
    let system = subject.system;
    let node = gpu.render_node.as_deref().ok_or_else(|| {
        let firmware = Distribution::of(system).firmware();
        Fault::new(
            format!("the kernel driver made no render node for {}", gpu.address),
            format!(
                "it may lack firmware: install {firmware}, and read `sudo dmesg | grep -i drm`"
            ),
        )
    })?;
    if let Some((setting, undoing)) = subject.service.as_ref().and_then(|it| it.sandbox.hides(node))
    {
        let problem = format!("{setting} in ollama.service hides {node} from Ollama");
        return Err(Fault::new(problem, format!("add {undoing} {}", subject.environment())).into());
    }
    let file = fs_err::metadata(system.path(node)).map_err(|_| {
        Fault::new(format!("{node} is missing"), "a container needs `--device /dev/dri`")
    })?;
    let (groups, owner) = (system.accounts("group"), file.gid().to_string());
    let group = groups.iter().find(|fields| fields[2] == owner);
    let group_name = group.map_or(&owner, |fields| &fields[0]);

    let (user, may_open, afterwards) = match subject.system_service() {
        // Asking the kernel also counts the ACL that a desktop login adds.
        None => {
            let access = rustix::fs::access(system.path(node), Access::READ_OK | Access::WRITE_OK);
            ("$USER", access.is_ok(), "log in again")
        }
        Some(service) => {
            let user = service.user.as_deref().unwrap_or("root");
            let users = system.accounts("passwd");
            let account = users.iter().find(|fields| fields[0] == user || fields[2] == user);
            let is_member = account.is_some_and(|fields| fields[3] == owner)
                || group.is_some_and(|fields| fields[3].split(',').any(|member| member == user))
                || service.groups.iter().any(|given| [&owner, group_name].contains(&given));
            let is_owner = account.is_some_and(|fields| fields[2] == file.uid().to_string());
            let needed = if is_owner {
                0o600
            } else if is_member {
                0o060
            } else {
                0o006
            };
            (user, user == "root" || file.mode() & needed == needed, "restart the service")
        }
    };
    let who = if subject.system_service().is_some() { user } else { "this user" };
    if may_open {
        return Ok(format!("{node}, which {who} may open"));
    }
    let mode = file.mode() & 0o777;
    let remedy = if mode & 0o060 == 0o060 && group_name != "root" {
        format!("`sudo usermod -aG {group_name} {user}`, then {afterwards}")
    } else {
        "udev should give it group render and mode 660: check /etc/udev/rules.d".to_owned()
    };
    Err(Fault::new(
        format!("{who} may not open {node} (group {group_name}, mode {mode:o})"),
        remedy,
    )
    .into())
}
