//! Makes an OCI image of an artifact, with no daemon and no container.

mod attest;
mod base;
mod config;
pub mod debian;
mod files;
mod layer;
mod oci;
mod parts;
mod start;
pub mod system;
mod unpack;

use std::path::Path;

use base::Base;
pub use base::BaseSource;
pub use config::Program;
pub use files::Files;
use layer::Layer;
pub use oci::Image;
pub use parts::Parts;
use rayon::prelude::*;
pub use start::{Port, Start};

use crate::artifact::{Artifact, Manifest};
use crate::fetch::Fetcher;
use crate::store::{RelativePath, Scratch};
use crate::system::library::Shortfall;
use crate::system::{Error, Fault, unpack_verified};

/// Where programs look for certificates on Debian, Fedora and SUSE.
const CERTIFICATE_FILES: [&str; 3] =
    [system::CERTIFICATES, "etc/pki/tls/certs/ca-bundle.crt", "etc/ssl/ca-bundle.pem"];

/// An image that has its base, and not yet its artifact. It must outlive the finished image.
pub struct Draft<'a> {
    fetcher: &'a Fetcher<'a>,
    pub artifact: &'a Artifact,
    start: &'a Start,
    pub parts: Parts,
    base: Base,
    added: Vec<(&'static str, Files)>,
    /// May hold a base archive's layers.
    scratch: Scratch,
}

impl<'a> Draft<'a> {
    pub fn new(
        fetcher: &'a Fetcher<'a>,
        artifact: &'a Artifact,
        source: Option<&BaseSource>,
        start: &'a Start,
    ) -> Result<Self, Error> {
        require_whole(&artifact.manifest)?;
        let (scratch, parts) = (fetcher.store.scratch()?, Parts::open()?);
        let (base, added) = (Base::default(), Vec::new());
        let mut draft = Self { fetcher, artifact, start, parts, base, added, scratch };
        if let Some(source) = source {
            draft.base = Base::open(source, fetcher, draft.scratch.path())?;
            let has = |file| draft.files().real_file(&RelativePath::fixed(file)).is_some();
            let (has_certificates, has_release) =
                (CERTIFICATE_FILES.into_iter().any(has), has(system::OS_RELEASE));
            if !has_certificates {
                draft.add("certificates", system::certificates(fetcher, &draft.parts)?);
            }
            if !has_release {
                draft.add("os-release", system::plain_release());
            }
        } else {
            start.require_numeric_user()?;
            draft.add("base", system::base(fetcher, &draft.parts)?);
        }
        draft.check_floor("the base image", "use a newer or fuller base, or leave --base out")?;
        Ok(draft)
    }

    /// As a container would see them so far.
    pub fn files(&self) -> &Files {
        &self.base.files
    }

    pub fn add(&mut self, name: &'static str, layer: Files) {
        self.base.files.stack(&layer);
        self.added.push((name, layer));
    }

    /// Refuses if the artifact would not run on the layers so far, and blames `part`.
    pub fn check_floor(&self, part: &str, remedy: &str) -> Result<(), Fault> {
        let shortfall = Shortfall::of(&self.artifact.manifest, &|name| self.files().library(name));
        shortfall.map_or(Ok(()), |shortfall| Err(Fault::new(shortfall.describe(part), remedy)))
    }

    /// A program of the artifact, or else of the base.
    pub fn program(&self, entrypoint: &str) -> Result<Program, Fault> {
        Ok(Program::at(&start::locate(entrypoint, &self.artifact.manifest, self.files())?))
    }

    pub fn finish(&self, program: &Program) -> Result<Image, Error> {
        let (store, mut writer) = (self.fetcher.store, self.fetcher.store.writer()?);
        unpack_verified(self.artifact, None, &mut writer)?;
        let root = Path::new("/").join(program.prefix);
        let mut manifest = self.artifact.rewrite_copy(&mut writer, &root)?.manifest;
        manifest.warn_of(|_| true);
        let own = program.split(writer.folder());
        let added: Vec<Layer> = (self.added.par_iter().chain(&own))
            .map(|(name, files)| Layer::of(store, name, files))
            .collect::<Result<_, _>>()?;
        let Base { config, layers, .. } = &self.base;
        let config = config::describe(config, layers, &added, &manifest, program, self.start);
        manifest.packages.extend(self.added.iter().flat_map(|(_, files)| files.packages.clone()));
        Ok(Image::new(&config, [layers.clone(), added].concat(), manifest))
    }
}

fn require_whole(manifest: &Manifest) -> Result<(), Fault> {
    manifest.host.provided.first().map_or(Ok(()), |file| {
        let problem =
            format!("the artifact is unpacked over other software, whose {file} it needs");
        Err(Fault::new(problem, "give an output that holds that software too"))
    })
}
