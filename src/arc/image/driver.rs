//! The image's GPU driver: the pinned one, or the packages of `--driver`.

use std::fmt::Write;
use std::path::Path;
use std::str::FromStr;

use url::Url;

use crate::arc::host::{Driver, LEVEL_ZERO_DRIVER, OPENCL_VENDORS};
use crate::arc::{Error, Fault};
use crate::fetch::{self, Fetcher, Pin};
use crate::image::debian::{self, Deb};
use crate::image::system::LIBRARIES;
use crate::image::{Files, Parts};
use crate::progress;
use crate::recipe::{HashedUrl, Kind, Name, Source, SourceKind};
use crate::store::{self, Digest, RelativePath};

const CURRENT_PACKAGES: &str = "libze-intel-gpu1, intel-opencl-icd, libigdgmm12, intel-igc-core-2 \
    and intel-igc-opencl-2, which each release of Intel's compute-runtime lists";
/// How the names of the driver's sources start, in the image's recipe.
const SOURCES: &str = "driver";

/// A `.deb` file, or `URL#sha256=HASH`.
#[derive(Clone)]
pub struct DriverPackage {
    url: Url,
    digest: Option<Digest>,
}

impl FromStr for DriverPackage {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if !text.contains("://") {
            let file = fs_err::canonicalize(text).map_err(|error| error.to_string())?;
            let url = Url::from_file_path(&file).ok().filter(|_| file.is_file());
            let url = url.ok_or("this is not a file; for a folder, write FOLDER/*.deb")?;
            return Ok(Self { url, digest: None });
        }
        let HashedUrl { url, sha256 } = text.parse::<HashedUrl>().map_err(|error| error.0)?;
        let digest = Some(sha256.ok_or("a URL needs its hash: write URL#sha256=HASH")?);
        Ok(Self { url, digest })
    }
}

impl DriverPackage {
    fn pin(&self, fetcher: &Fetcher<'_>) -> Result<Pin, Error> {
        let name = Path::new(self.url.path()).file_name().unwrap_or("package".as_ref());
        let file = RelativePath::from_path(name.as_ref()).map_err(store::Error::from)?;
        let draft = Pin {
            kind: Kind::Url,
            name: file.to_string(),
            version: String::new(),
            file,
            // As `bundle fetch image` keeps it. A file is known by its bytes alone.
            url: self.digest.and(Some(self.url.clone())),
            license: None,
            size: 0,
            digest: Digest::of(""),
        };
        Ok(fetcher.as_debian(fetcher.pin(draft, &self.url, self.digest)?)?)
    }
}

pub struct DriverLayer {
    pub files: Files,
    /// The version of the package that holds the Level Zero driver.
    pub release: String,
}

/// The `given` packages, or else the pinned ones, laid out for `base`.
pub fn layer(
    fetcher: &Fetcher<'_>,
    parts: &Parts,
    given: &[DriverPackage],
    base: &Files,
) -> Result<DriverLayer, Error> {
    let mut packages = Vec::new();
    let pins: Vec<Pin> = if given.is_empty() {
        for (name, _) in
            sources(parts).filter(|(_, source)| matches!(source.kind, SourceKind::Debs { .. }))
        {
            packages.extend(parts.packages(fetcher, name)?);
        }
        let addresses = addresses(parts)?;
        pin_all(fetcher, &addresses).map_err(|error| bring_by_hand(error, &addresses))?
    } else {
        pin_all(fetcher, given)?
    };
    for pin in &pins {
        packages.push(fetcher.package(pin)?);
    }
    let debs: Vec<Deb<'_>> = packages
        .into_iter()
        .map(|package| Deb::read(fetcher, package))
        .collect::<Result<_, _>>()?;
    // `ocloc` is the driver's offline compiler, which nothing in the image runs.
    let mut files = debian::merge(&debs, &["ocloc"])?;
    let libc = base.find_library("libc.so.6");
    let searched = libc.map_or(RelativePath::fixed(LIBRARIES), |at| at.parent());
    debian::link_by_soname(&mut files, &searched);
    let holder = debs.iter().find(|deb| {
        deb.package.installed().any(|(path, _)| path.file_name().starts_with(LEVEL_ZERO_DRIVER))
    });
    Ok(DriverLayer { files, release: holder.map(Deb::version).unwrap_or_default().to_owned() })
}

fn sources(parts: &Parts) -> impl Iterator<Item = (&Name, &Source)> {
    parts.sources().filter(|(name, _)| name.as_str().starts_with(SOURCES))
}

fn addresses(parts: &Parts) -> Result<Vec<DriverPackage>, Fault> {
    let others = sources(parts).filter(|(_, it)| !matches!(it.kind, SourceKind::Debs { .. }));
    let packages = others.map(|(name, source)| match &source.kind {
        SourceKind::Url { url, sha256: digest @ Some(_), .. } => {
            Ok(DriverPackage { url: url.0.clone(), digest: *digest })
        }
        _ => Err(parts.lacks(&format!("`debs`, or `url` and `sha256`, in `{name}`"))),
    });
    packages.collect()
}

/// Where the pinned driver's packages are.
pub fn driver_urls() -> Result<Vec<Url>, Error> {
    Ok(addresses(&Parts::open()?)?.into_iter().map(|package| package.url).collect())
}

/// The driver that an image gets without `--driver`, as far as its packages' names tell.
pub fn pinned_driver() -> Result<Driver, Error> {
    // As in `libze-intel-gpu1_26.40.40196.8-0_amd64.deb`.
    let build =
        |url: &Url| url.path().split_once("/libze-intel-gpu1_")?.1.split('.').nth(2)?.parse().ok();
    let mut driver = Driver::default();
    driver.build = driver_urls()?.iter().find_map(build);
    Ok(driver)
}

fn pin_all(fetcher: &Fetcher<'_>, packages: &[DriverPackage]) -> Result<Vec<Pin>, Error> {
    fetch::in_parallel(packages.iter().collect(), |package| package.pin(fetcher))
}

/// The driver is on another host than the registries, which a network may well allow alone.
fn bring_by_hand(error: Error, packages: &[DriverPackage]) -> Error {
    use fetch::Error::{Network, NotFound, Offline, Refused};
    let Error::Fetch(Network { .. } | NotFound { .. } | Offline { .. } | Refused { .. }) = error
    else {
        return error;
    };
    let mut remedy = "download these into driver/, and add `--driver driver/*.deb`:".to_owned();
    for DriverPackage { url, .. } in packages {
        let _ = write!(remedy, "\n{url}");
    }
    Fault::new(format!("cannot get Intel's GPU driver: {error}"), remedy).into()
}

/// Proves that the image's driver can load.
pub fn check(image: &Files, needs_opencl: bool) -> Result<Driver, Error> {
    let remedy = || {
        format!(
            "give --driver every package of one release: {CURRENT_PACKAGES}. \
             A distribution's also need what they depend on, down to its libc6"
        )
    };
    let file = image.find_library(LEVEL_ZERO_DRIVER).ok_or_else(|| {
        Fault::new(
            format!("the driver's packages hold no {LEVEL_ZERO_DRIVER} for x86-64"),
            remedy(),
        )
    })?;
    if let Some(need) = Driver::unmet_need(&|name| image.library(name))? {
        return Err(
            Fault::new(format!("the image's driver would not load: {need}"), remedy()).into()
        );
    }
    if image.tree.below(&RelativePath::fixed(OPENCL_VENDORS)).next().is_none() {
        if needs_opencl {
            let problem =
                "the image has no OpenCL driver, without which oneDNN's fused attention is lost";
            return Err(Fault::new(problem, remedy()).into());
        }
        progress::warn(
            "the image has no OpenCL driver, which oneDNN may need; add intel-opencl-icd",
        );
    }
    Ok(Driver::named(file.file_name()))
}

/// Names the GPUs that the driver is too old for.
pub fn warn_of_age(driver: Driver) -> Vec<&'static str> {
    let lacking = driver.predates();
    if !lacking.is_empty() {
        progress::warn(format_args!(
            "the image's GPU driver is too old for: {}.\nFor those, give --driver {CURRENT_PACKAGES}",
            lacking.join(", ")
        ));
    }
    lacking
}
