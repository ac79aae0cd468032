//! Variables that crash, hide or slow a SYCL runner.

use super::{Subject, Warnings};
use crate::arc::drop_in::DropIn;
use crate::arc::host::{
    DEVICE, FLASH_ATTENTION, FREE_MEMORY_CAPABILITY, LIBRARY, SELECTOR, Settings, UNIT, VULKAN,
    Variables, WITHOUT, is_on, value,
};
use crate::arc::{Error, Fault};

/// A variable, which of its values do harm, and what harm.
type Rule = (&'static str, fn(&str) -> bool, &'static str);

const HARMFUL: [Rule; 2] = [
    ("SYCL_CACHE_PERSISTENT", is_on, "can crash oneAPI 2025.3; the driver's own cache is safe"),
    (LIBRARY, |value| value != "sycl", "makes Ollama skip the SYCL runner"),
];

const NO_ONEDNN: &str = "turns off oneDNN, and oneMKL is reported to crash on some GPUs";
const NO_REORDER: &str = "turns off the faster layout of quantised weights";

const QUESTIONABLE: [Rule; 9] = [
    (SELECTOR, |value| value.contains(":cpu"), "runs the kernels on the CPU, which is for tests"),
    (
        SELECTOR,
        |value| value.starts_with("opencl") && !value.contains(":cpu"),
        "bypasses Level Zero",
    ),
    ("SYCL_DEVICE_FILTER", |_| true, "is obsolete; ONEAPI_DEVICE_SELECTOR has replaced it"),
    ("NEO_CACHE_PERSISTENT", |value| !is_on(value), "makes every start compile the kernels again"),
    ("GGML_SYCL_DISABLE_DNN", is_on, NO_ONEDNN),
    ("GGML_SYCL_DISABLE_OPT", is_on, NO_REORDER),
    // The same two, as newer ggml-sycl names them.
    ("GGML_SYCL_ENABLE_DNN", |value| !is_on(value), NO_ONEDNN),
    ("GGML_SYCL_ENABLE_OPT", |value| !is_on(value), NO_REORDER),
    ("GGML_SYCL_DEBUG", is_on, "logs every op, which is slow"),
];

/// For an Ollama that leaves Vulkan off unless it is asked.
const ASKS_FOR_VULKAN: Rule = (VULKAN, is_on, "may give the same GPU to Vulkan instead");

const IDLE_WITHOUT_FLASH_ATTENTION: [Rule; 2] = [
    (FLASH_ATTENTION, is_on, "has no effect: this runner has no flash attention"),
    (
        "OLLAMA_KV_CACHE_TYPE",
        |value| !value.eq_ignore_ascii_case("f16"),
        "has no effect without flash attention",
    ),
];

/// Variables whose names start so hold no secret.
const REPORTED: [&str; 10] =
    [DEVICE, "ONEAPI_", "SYCL_", "GGML_", "ZE_", "ZES_", "NEO_", "UR_", "OCL_", "LD_LIBRARY_PATH"];

pub fn check(subject: &Subject<'_>, warnings: &mut Warnings) -> Result<String, Error> {
    let place = subject.environment();
    let broken = |(name, is_bad, effect): &Rule| {
        let value = subject.variable(name).filter(|value| is_bad(value))?;
        Some(Fault::new(format!("{name}={value} {effect}"), format!("unset it {place}")))
    };
    warnings.extend(QUESTIONABLE.iter().filter_map(broken));
    let runner = subject.runner;
    if !runner.is_stock {
        warnings.extend(broken(&ASKS_FOR_VULKAN));
    }
    if !runner.has_flash_attention {
        warnings.extend(IDLE_WITHOUT_FLASH_ATTENTION.iter().filter_map(broken));
    }
    warnings.extend(lacking(subject));
    match HARMFUL.iter().find_map(broken) {
        Some(fault) => Err(fault.into()),
        None if subject.service.is_some() => Ok("nothing harmful in ollama.service".to_owned()),
        None => Ok("nothing harmful in this shell".to_owned()),
    }
}

/// What the table of settings asks for, and this Ollama does not get.
fn lacking(subject: &Subject<'_>) -> Warnings {
    let Some(listing) = subject.listed() else { return Warnings::new() };
    let settings =
        Settings::new(subject.runner, &listing.devices).with_gpu_listed(&subject.variables);
    let (setup, place) = (subject.command(&["setup"]), subject.environment());
    let missed = |(name, effect): &(&str, &str)| {
        let (ours, theirs) = (settings.variables.get(*name)?, subject.variable(name));
        let remedy = match &subject.service {
            Some(_) if theirs.is_none() => format!("{setup} sets it, or set it {place}"),
            _ => format!("set it {place}"),
        };
        let is_set = theirs.is_some_and(|theirs| is_on(theirs) == is_on(ours));
        (!is_set).then(|| Fault::new(format!("without {name}={ours}, {effect}"), remedy))
    };
    let mut warnings: Warnings = WITHOUT.iter().filter_map(missed).collect();
    if subject.service.as_ref().is_some_and(|service| service.own != service.variables) {
        let problem =
            "the drop-in of an earlier release names a GPU by its index, and can leave Vulkan off";
        warnings.push(Fault::new(problem, format!("{setup} replaces it")));
    }
    warnings.extend(started_without(subject, &settings));
    let is_on_i915 =
        subject.chosen().is_ok_and(|it| Settings::new(subject.runner, &it).needs_capability);
    if is_on_i915 && !reads_free_memory(subject) {
        let remedy = match subject.system_service() {
            Some(_) => format!("{setup} gives it to the service"),
            None if subject.runner.is_stock => "run Ollama as a system service, or add the MiB that other programs use to LLAMA_ARG_FIT_TARGET, which is 1024".to_owned(),
            None => "run Ollama as a system service".to_owned(),
        };
        let problem =
            format!("without {FREE_MEMORY_CAPABILITY}, i915 reports all GPU memory as free");
        warnings.push(Fault::new(problem, remedy));
    }
    warnings
}

/// The service decides at its start, when the driver or the runner may not have been there.
fn started_without(subject: &Subject<'_>, settings: &Settings) -> Option<Fault> {
    let service = subject.service.as_ref().filter(|service| service.prestart.is_some())?;
    let given = DropIn::settings_at_start(subject.system, service.manager)?;
    let mut names = settings.variables.keys().filter(|name| value(&service.own, name).is_none());
    let name = names.find(|name| !given.contains(&format!("{name}=")))?;
    let (systemctl, journal) = (service.manager.systemctl(), service.manager.ask("journalctl"));
    Some(Fault::new(
        format!("{UNIT} was started without {name}, and may not be using SYCL"),
        format!(
            "`{systemctl} restart ollama`; if that does not help, `{journal} -u ollama` says why"
        ),
    ))
}

fn reads_free_memory(subject: &Subject<'_>) -> bool {
    /// The bits of `CAP_SYS_ADMIN`, which also does, and of `CAP_PERFMON`.
    const EITHER: u64 = 1 << 21 | 1 << 38;
    let Some(service) = subject.system_service() else {
        let status = subject.system.read("proc/self/status");
        let held = status.lines().find_map(|line| line.strip_prefix("CapEff:"));
        let held = held.and_then(|bits| u64::from_str_radix(bits.trim(), 16).ok());
        return held.is_some_and(|bits| bits & EITHER != 0);
    };
    service.user.as_deref().is_none_or(|user| user == "root")
        || service.capabilities.iter().any(|held| held == FREE_MEMORY_CAPABILITY)
}

/// A bug report is public, so only variables that are known to be harmless go in.
pub fn worth_reporting(variables: &Variables) -> Variables {
    let is_reported = |name: &str| {
        let mut rules = HARMFUL.iter().chain(&QUESTIONABLE).chain(&IDLE_WITHOUT_FLASH_ATTENTION);
        REPORTED.iter().any(|stem| name.starts_with(stem))
            || rules.any(|rule| rule.0 == name)
            || WITHOUT.iter().any(|setting| setting.0 == name)
    };
    let mut reported = variables.clone();
    reported.retain(|name, _| is_reported(name));
    reported
}
