//! Makes an OCI image of an artifact, with no daemon and no container.

mod base;
mod config;
mod debian;
mod driver;
mod files;
mod layer;
mod oci;
mod parts;
mod root;
mod start;
mod system;
mod unpack;

use base::Base;
pub use base::BaseSource;
use config::Program;
pub use driver::{DriverPackage, driver_urls};
use files::Files;
use layer::Layer;
pub use oci::Image;
use parts::Parts;
use rayon::prelude::*;
pub use root::driver_root;
pub use start::{Port, Start};

use super::host::LEVEL_ZERO_DRIVER;
use super::library::Shortfall;
use super::{Error, Fault, ollama, unpack_verified};
use crate::artifact::{Artifact, Manifest};
use crate::fetch::Fetcher;
use crate::store::{Folder, RelativePath, Scratch};

/// Docker and Podman each give a name with no host a different one, and both keep this.
pub const NAME: &str = "localhost/ollama-sycl:latest";
pub const KERNEL_CACHE: &str = "var/cache/gpu-kernels";
const PREFIX: &str = "opt/ollama";
/// Where Ollama looks for certificates on Debian, Fedora and SUSE.
const CERTIFICATE_FILES: [&str; 3] =
    [system::CERTIFICATES, "etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/ca-bundle.pem"];

pub struct Assembled {
    pub image: Image,
    /// The GPU families that the image's driver is too old for.
    pub unsupported_gpus: Vec<&'static str>,
    /// May hold a base archive's layers.
    _scratch: Scratch,
}

/// `driver` is the packages that were asked for, of which none means the pinned ones.
pub fn assemble(
    fetcher: &Fetcher<'_>,
    artifact: &Artifact,
    base: Option<&BaseSource>,
    driver: Option<&[DriverPackage]>,
    start: &Start,
) -> Result<Assembled, Error> {
    let manifest = &artifact.manifest;
    require_whole(manifest, start)?;
    if base.is_none() {
        start.require_numeric_user()?;
    }
    let scratch = fetcher.store.scratch()?;
    let pinned = Parts::open()?;
    let (mut base, system) = match base {
        None => (Base::default(), Some(("base", system::base(fetcher, &pinned)?))),
        Some(source) => {
            let base = Base::open(source, fetcher, scratch.path())?;
            let has = |file| base.files.real_file(&RelativePath::fixed(file)).is_some();
            let added = (!CERTIFICATE_FILES.into_iter().any(has))
                .then(|| system::certificates(fetcher, &pinned));
            (base, added.transpose()?.map(|files| ("certificates", files)))
        }
    };
    let mut parts = Vec::from_iter(system);
    for (_, files) in &parts {
        base.files.stack(files);
    }
    check_floor(
        manifest,
        &base.files,
        "the base image",
        "use a newer or fuller base, or leave --base out",
    )?;
    let program = match &start.entrypoint {
        Some(wanted) => Program::Other(start::locate(wanted, manifest, &base.files)?),
        None => Program::Ollama,
    };
    let needs_driver = driver.is_some() || start.entrypoint.is_none();
    if driver.is_some() || needs_driver && base.files.library(LEVEL_ZERO_DRIVER).is_none() {
        let files = driver::layer(fetcher, &pinned, driver.unwrap_or_default(), &base.files)?.files;
        base.files.stack(&files);
        parts.push(("driver", files));
        check_floor(
            manifest,
            &base.files,
            "the driver's layer",
            "leave that library's package out of --driver",
        )?;
    }
    let unsupported_gpus =
        if needs_driver { driver::warn_of_age(driver::check(&base.files)?) } else { Vec::new() };

    let mut writer = fetcher.store.writer()?;
    unpack_verified(artifact, &mut writer)?;
    match program {
        Program::Ollama => parts.extend(split(writer.folder(), &manifest.identity.home)),
        Program::Other(_) => parts.push(("artifact", whole(writer.folder()))),
    }
    let added: Vec<Layer> = (parts.par_iter())
        .map(|(name, files)| Layer::of(fetcher.store, name, files))
        .collect::<Result<_, _>>()?;
    let config = config::describe(&base.config, &base.layers, &added, manifest, &program, start);
    let image = Image::new(&config, [base.layers, added].concat());
    Ok(Assembled { image, unsupported_gpus, _scratch: scratch })
}

fn require_whole(manifest: &Manifest, start: &Start) -> Result<(), Fault> {
    if start.entrypoint.is_none() && !ollama::brings_ollama(manifest) {
        return Err(Fault::new(
            format!("the artifact has no {}", ollama::PROGRAM),
            "name its program with --entrypoint; for Ollama, give what `bundle build --output full` makes, or no artifact at all",
        ));
    }
    manifest.host.provided.first().map_or(Ok(()), |file| {
        let problem =
            format!("the artifact is unpacked over other software, whose {file} it needs");
        Err(Fault::new(problem, "give an output that holds that software too"))
    })
}

fn whole(artifact: &Folder) -> Files {
    let mut files = Files::default();
    for (path, entry) in &artifact.tree.entries {
        files.add(
            RelativePath::fixed(start::PREFIX).join(path),
            entry.clone(),
            artifact.root.join(path),
        );
    }
    files
}

fn check_floor(manifest: &Manifest, image: &Files, part: &str, remedy: &str) -> Result<(), Fault> {
    let shortfall = Shortfall::of(manifest, &|name| image.library(name));
    shortfall.map_or(Ok(()), |shortfall| Err(Fault::new(shortfall.describe(part), remedy)))
}

/// The artifact's layers, with what changes most often last. The manifest and the licences
/// change with any part, so they go with the backend.
fn split(artifact: &Folder, home: &RelativePath) -> [(&'static str, Files); 3] {
    let (mut runtime, mut ollama, mut backend) = <(Files, Files, Files)>::default();
    let vendor_libraries = home.join(&RelativePath::fixed("lib"));
    for (path, entry) in &artifact.tree.entries {
        let layer = if path.strip_prefix(&vendor_libraries).is_some() {
            &mut runtime
        } else if path.strip_prefix(home).is_some() {
            &mut backend
        } else {
            &mut ollama
        };
        layer.add(RelativePath::fixed(PREFIX).join(path), entry.clone(), artifact.root.join(path));
    }
    // Debian 12's driver keeps no cache unless the folder is there.
    ollama.add_folder(RelativePath::fixed(KERNEL_CACHE));
    [("runtime", runtime), ("ollama", ollama), ("backend", backend)]
}
