//! The link of Intel's user-space driver.

use super::remedy::Distribution;
use super::{Subject, Warnings};
use crate::arc::host::{Driver, Gpu, LEVEL_ZERO_DRIVER, OPENCL_VENDORS, children};
use crate::arc::{Error, Fault};

/// `gpu` is `None` where the PCI bus does not show it.
pub fn level_zero(
    subject: &Subject<'_>,
    gpu: Option<&Gpu>,
    warnings: &mut Warnings,
) -> Result<String, Error> {
    let (search, distribution) =
        (subject.system.search(subject.library_path()), Distribution::of(subject.system));
    let is_intels = |file: &std::path::PathBuf| {
        fs_err::read_to_string(file).is_ok_and(|library| library.contains("libigdrcl"))
    };
    let has_opencl = children(&subject.system.path(OPENCL_VENDORS)).iter().any(is_intels);
    let Some(driver) = Driver::on_host(&search) else {
        let effect = if has_opencl {
            "so the GPU shows only as an OpenCL device"
        } else {
            "Intel's GPU driver"
        };
        let problem = format!("there is no {LEVEL_ZERO_DRIVER}, {effect}");
        return Err(Fault::new(problem, distribution.driver()).into());
    };
    let name = driver.build.map_or(LEVEL_ZERO_DRIVER.to_owned(), |build| {
        format!("{LEVEL_ZERO_DRIVER}, build {build}")
    });
    if let Some(family) = gpu.filter(|gpu| !driver.supports(gpu)).and_then(|gpu| gpu.family) {
        let remedy = if driver.predates().contains(&family.name) {
            distribution.newer_driver()
        } else {
            "only Intel's legacy1 driver packages still know this GPU".to_owned()
        };
        return Err(Fault::new(format!("{name}, does not know {}", family.name), remedy).into());
    }
    if !driver.can_compile() {
        let problem = format!("{name}, is too old to compile the runner's kernels");
        return Err(Fault::new(problem, distribution.newer_driver()).into());
    }
    if let Some(need) = Driver::unmet_need(&search)? {
        return Err(Fault::new(need, distribution.driver()).into());
    }
    if !has_opencl {
        let problem = "Intel's OpenCL driver is not installed, and oneMKL's batched products crash without it";
        let fault = Fault::new(problem, distribution.driver());
        // With oneDNN, only a few ops reach oneMKL.
        let runner = super::runner::artifact(subject).and_then(Result::ok);
        let gemm = runner.and_then(|mut runner| runner.manifest.identity.options.remove("gemm"));
        if gemm.as_deref() == Some("onemkl") {
            return Err(fault.into());
        }
        warnings.push(fault);
    }
    Ok(name)
}
