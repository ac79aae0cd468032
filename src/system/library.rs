//! Whether a system's libraries, a host's or an image's, are enough for an artifact.

use super::Fault;
use crate::artifact::Manifest;
use crate::closure::Version;
pub use crate::closure::{Library, Search};

/// What keeps a system from meeting an artifact's floor.
pub enum Shortfall {
    Missing(String),
    TooOld { library: &'static str, series: &'static str, needed: Version, found: Option<Version> },
}

impl Shortfall {
    pub fn of(manifest: &Manifest, search: &Search<'_>) -> Option<Self> {
        let floor = &manifest.host.floor;
        let floors = [
            ("libc.so.6", "GLIBC", &floor.glibc),
            ("libstdc++.so.6", "GLIBCXX", &floor.glibcxx),
            ("libstdc++.so.6", "CXXABI", &floor.cxxabi),
        ];
        let too_old = floors.into_iter().find_map(|(library, series, needed)| {
            let (needed, found) = (needed.clone()?, search(library)?.newest(series));
            (found.as_ref() < Some(&needed)).then_some(Self::TooOld {
                library,
                series,
                needed,
                found,
            })
        });
        too_old.or_else(|| {
            let missing =
                manifest.host.libraries.iter().find(|name| search(name.as_str()).is_none());
            missing.map(|name| Self::Missing(name.to_string()))
        })
    }

    /// `system` is "this host" or "the base image".
    pub fn describe(&self, system: &str) -> String {
        match self {
            Self::Missing(library) => format!("the artifact needs {library}, which {system} lacks"),
            Self::TooOld { library, series, needed, found } => {
                let found = found.as_ref().map_or("none".to_owned(), ToString::to_string);
                format!(
                    "the artifact needs {series} {needed} of {library}, and {system} has {found}"
                )
            }
        }
    }

    pub fn on_host(&self) -> Fault {
        const IMAGE: &str = "use a container, which brings its own: `bundle image -o FILE`";
        let remedy = match self {
            Self::TooOld { .. } => IMAGE.to_owned(),
            Self::Missing(library) => format!("install the package that has {library}, or {IMAGE}"),
        };
        Fault::new(self.describe("this host"), remedy)
    }
}
