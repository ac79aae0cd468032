//! The links from the PCI bus to the Level Zero driver.

use std::os::unix::fs::MetadataExt;

use bytesize::ByteSize;
use rustix::fs::Access;

use super::remedy::Distribution;
use super::{Patient, Warnings};
use crate::closure::Version;
use crate::deploy::host::{
    Choice, Driver, Gpu, LEVEL_ZERO_DRIVER, OPENCL_VENDORS, PCI_ORDER, SELECTOR, System, children,
};
use crate::deploy::{Error, Fault};

/// Every Arc card has more memory than this, and a BAR that was not resized has 256 MiB.
const SMALLEST_WHOLE_BAR: u64 = 2 << 30;
/// Debian 12's, the only one that Debian packages for a stable release.
const DEBIAN_12_DRIVER: &str = "libze_intel_gpu.so.1.3.24595";

/// The GPU that the settings select, or else the one that `install` would.
pub fn in_use<'a>(patient: &'a Patient<'_>) -> Option<&'a Gpu> {
    let mut order: Vec<&Gpu> = patient.gpus.iter().collect();
    if patient.variable(PCI_ORDER) == Some("1") {
        let driver = Driver::on_host(&patient.system.search(patient.library_path()));
        order.retain(|gpu| gpu.render_node.is_some() && driver.unwrap_or_default().supports(gpu));
    } else {
        order.sort_by_key(|gpu| !gpu.discrete);
    }
    let selector = patient.variable(SELECTOR).unwrap_or_default();
    let index = selector.strip_prefix("level_zero:").and_then(|index| index.parse::<usize>().ok());
    let selected = index.and_then(|index| order.get(index).copied());
    selected.or_else(|| Choice::Best.pick(&patient.gpus).ok()?)
}

pub fn gpus(patient: &Patient<'_>, warnings: &mut Warnings) -> Result<String, Error> {
    let used = in_use(patient).ok_or_else(|| {
        Fault::new(
            "there is no Intel GPU on the PCI bus",
            "check the card's seat and power, and that the firmware has not turned it off; \
             a virtual machine needs it passed through",
        )
    })?;
    if let Some(card) = patient.gpus.iter().find(|gpu| gpu.discrete && !used.discrete) {
        warnings.push(Fault::new(
            format!("{SELECTOR} selects the integrated GPU, and not {}", card.address),
            "`bundle install --device discrete` gives the settings for the card",
        ));
    }
    let several = patient.gpus.len() > 1;
    let line = |gpu: &Gpu| {
        format!(
            "{gpu}{}",
            if several && gpu.address == used.address { " (checked below)" } else { "" }
        )
    };
    Ok(patient.gpus.iter().map(line).collect::<Vec<_>>().join("\n"))
}

pub fn resizable_bar(gpu: &Gpu, warnings: &mut Warnings) -> Result<String, Error> {
    let window = ByteSize(gpu.bar_bytes).display().iec();
    if !gpu.discrete {
        return Ok("an integrated GPU needs none".to_owned());
    }
    if gpu.bar_bytes >= SMALLEST_WHOLE_BAR {
        return Ok(format!("on, {window}"));
    }
    let off = |effect: &str| {
        Fault::new(
            format!("Resizable BAR is off ({window}), {effect}"),
            "in the firmware's setup, turn on Above 4G Decoding and Resizable BAR, and turn off CSM",
        )
    };
    if gpu.module() == Some("xe") {
        return Err(off("and with xe, Level Zero then refuses the card").into());
    }
    warnings.push(off("which slows the card"));
    Ok(String::new())
}

pub fn kernel_driver(system: &System, gpu: &Gpu) -> Result<String, Error> {
    let (kernel, distribution) = (system.kernel(), Distribution::of(system));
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

pub fn render_node(patient: &Patient<'_>, gpu: &Gpu) -> Result<String, Error> {
    let system = patient.system;
    let node = gpu.render_node.as_deref().ok_or_else(|| {
        let firmware = Distribution::of(system).firmware();
        Fault::new(
            format!("the kernel driver made no render node for {}", gpu.address),
            format!(
                "it may lack firmware: install {firmware}, and read `sudo dmesg | grep -i drm`"
            ),
        )
    })?;
    let file = fs_err::metadata(system.path(node)).map_err(|_| {
        Fault::new(format!("{node} is missing"), "a container needs `--device /dev/dri`")
    })?;
    let (groups, owner) = (system.accounts("group"), file.gid().to_string());
    let group = groups.iter().find(|fields| fields[2] == owner);
    let group_name = group.map_or(&owner, |fields| &fields[0]);

    let (user, may_open, afterwards) = match &patient.service {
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
    let who = if patient.service.is_some() { user } else { "this user" };
    if may_open {
        return Ok(format!("{node}, which {who} may open"));
    }
    let mode = file.mode() & 0o777;
    let remedy = if mode & 0o060 == 0o060 && group_name != "root" {
        format!("sudo usermod -aG {group_name} {user}, then {afterwards}")
    } else {
        "udev should give it group render and mode 660: check /etc/udev/rules.d".to_owned()
    };
    Err(Fault::new(
        format!("{who} may not open {node} (group {group_name}, mode {mode:o})"),
        remedy,
    )
    .into())
}

pub fn level_zero(
    patient: &Patient<'_>,
    gpu: &Gpu,
    warnings: &mut Warnings,
) -> Result<String, Error> {
    let (search, distribution) =
        (patient.system.search(patient.library_path()), Distribution::of(patient.system));
    let is_intels = |file: &std::path::PathBuf| {
        fs_err::read_to_string(file).is_ok_and(|library| library.contains("libigdrcl"))
    };
    let has_opencl = children(&patient.system.path(OPENCL_VENDORS)).iter().any(is_intels);
    let Some(driver) = Driver::on_host(&search) else {
        let effect = if has_opencl {
            "so the GPU shows only as an OpenCL device"
        } else {
            "Intel's GPU driver"
        };
        let is_too_new = matches!(distribution, Distribution::Debian(Some(12)))
            && !Driver::named(DEBIAN_12_DRIVER).supports(gpu);
        let remedy = if is_too_new { distribution.newer_driver() } else { distribution.driver() };
        return Err(Fault::new(format!("there is no {LEVEL_ZERO_DRIVER}, {effect}"), remedy).into());
    };
    let name = driver.build.map_or(LEVEL_ZERO_DRIVER.to_owned(), |build| {
        format!("{LEVEL_ZERO_DRIVER}, build {build}")
    });
    if let Some(family) = gpu.family.filter(|_| !driver.supports(gpu)) {
        let remedy = if driver.predates().contains(&family.name) {
            distribution.newer_driver()
        } else {
            "only Intel's legacy1 driver packages still know this GPU".to_owned()
        };
        return Err(Fault::new(format!("{name}, does not know {}", family.name), remedy).into());
    }
    if let Some(need) = Driver::unmet_need(&search)? {
        return Err(Fault::new(need, distribution.driver()).into());
    }
    if !has_opencl {
        warnings.push(Fault::new(
            "Intel's OpenCL driver is not installed, and oneDNN may need it to compile its kernels",
            distribution.driver(),
        ));
    }
    Ok(name)
}
