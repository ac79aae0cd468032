//! The link of Intel's user-space driver.

use super::remedy::Distribution;
use super::{Subject, Warnings};
use crate::arc::host::{Driver, Gpu, LEVEL_ZERO_DRIVER, OPENCL_VENDORS, children};
use crate::arc::{Error, Fault};

/// `gpus` is empty where the PCI bus does not show them.
pub fn level_zero(
    subject: &Subject<'_>,
    gpus: &[Gpu],
    warnings: &mut Warnings,
) -> Result<String, Error> {
    let (search, distribution) =
        (subject.system.search(subject.library_path()), Distribution::of(subject.system));
    let is_intels = |file: &std::path::PathBuf| {
        fs_err::read_to_string(file).is_ok_and(|library| library.contains("libigdrcl"))
    };
    // NixOS has the second.
    let folders = [OPENCL_VENDORS.to_owned(), format!("run/opengl-driver/{OPENCL_VENDORS}")];
    let has_opencl = folders
        .iter()
        .flat_map(|it| children(&subject.system.path(it)))
        .any(|file| is_intels(&file))
        || subject.variable("OCL_ICD_FILENAMES").is_some_and(|files| files.contains("libigdrcl"));
    let Some(driver) = Driver::on_host(&search) else {
        let effect = if has_opencl {
            "so the GPU shows only as an OpenCL device"
        } else {
            "Intel's GPU driver"
        };
        let problem = format!("there is no {LEVEL_ZERO_DRIVER}, {effect}");
        subject.unless_listed(None, Fault::new(problem, distribution.driver()), warnings)?;
        return Ok(String::new());
    };
    let name = driver.build.map_or(LEVEL_ZERO_DRIVER.to_owned(), |build| {
        format!("{LEVEL_ZERO_DRIVER}, build {build}")
    });
    for (gpu, family) in
        gpus.iter().filter(|gpu| !driver.supports(gpu)).filter_map(|gpu| Some((gpu, gpu.family?)))
    {
        let remedy = if driver.predates().contains(&family.name) {
            distribution.newer_driver()
        } else {
            "only Intel's legacy1 driver packages still know this GPU".to_owned()
        };
        let fault = Fault::new(format!("{name}, does not know {}", family.name), remedy);
        subject.unless_listed(Some(gpu), fault, warnings)?;
    }
    if !driver.can_compile() {
        let problem = format!("{name}, is too old to compile the runner's kernels");
        return Err(Fault::new(problem, distribution.newer_driver()).into());
    }
    if let Some(need) = Driver::unmet_need(&search)? {
        return Err(Fault::new(need, distribution.driver()).into());
    }
    if !has_opencl {
        let runner = super::runner::artifact(subject).and_then(Result::ok);
        let gemm = runner.and_then(|mut runner| runner.manifest.identity.options.remove("gemm"));
        let uses_onemkl = gemm.as_deref() == Some("onemkl");
        let effect = if subject.runner.has_flash_attention && !uses_onemkl {
            "oneDNN's fused attention is lost without it, which slows prompts"
        } else {
            "oneMKL's batched products crash without it"
        };
        let problem = format!("Intel's OpenCL driver is not installed, and {effect}");
        let fault = Fault::new(problem, distribution.driver());
        // With oneDNN, only a few ops reach oneMKL.
        if uses_onemkl || subject.runner.has_flash_attention {
            return Err(fault.into());
        }
        warnings.push(fault);
    }
    Ok(name)
}
