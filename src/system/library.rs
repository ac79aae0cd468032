//! Questions about shared libraries that are not ours: a host's, an image's, a driver's.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::Fault;
use crate::artifact::Manifest;
use crate::closure::{Elf, Import, Symbols, Version};

/// Gives the library that a name would load.
pub type Search<'a> = dyn Fn(&str) -> Option<Library> + 'a;

pub struct Library {
    pub path: PathBuf,
    elf: Elf,
}

impl Library {
    /// `None` for whatever the loader could not use.
    pub fn open(path: &Path) -> Option<Self> {
        let elf = path.is_file().then(|| Elf::open(path))?.ok()?.ok()?;
        Some(Self { path: path.to_owned(), elf })
    }

    pub fn first_in(folders: &[PathBuf], name: &str) -> Option<Self> {
        folders.iter().find_map(|folder| Self::open(&folder.join(name)))
    }

    pub fn soname(&self) -> Option<&str> {
        self.elf.soname.as_deref()
    }

    fn symbols(&self) -> Option<Symbols<'_>> {
        Symbols::read(&self.elf).ok()
    }

    /// The newest symbol version that it defines in a series such as `GLIBC`.
    pub fn newest(&self, series: &str) -> Option<Version> {
        let release = |name: &str| name.strip_prefix(series)?.strip_prefix('_')?.parse().ok();
        self.symbols()?.version_definitions.values().copied().filter_map(release).max()
    }

    pub fn imports(&self) -> Vec<&str> {
        let imports = self.symbols().and_then(|symbols| symbols.imports().ok());
        imports.into_iter().flatten().map(|import| import.name).collect()
    }

    /// Those of `names` that it does not export.
    pub fn lacking<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let Some(symbols) = self.symbols() else { return names.into_iter().collect() };
        let mut exports: HashMap<u32, Vec<usize>> = HashMap::new();
        // What a damaged table hides counts as lacking.
        let _ = symbols.for_each_export(|key, symbol| {
            exports.entry(key).or_default().push(symbol);
            Ok(())
        });
        let is_exported = |name| {
            let import = Import { name, version: None };
            let mut candidates = exports.get(&import.key()).into_iter().flatten();
            candidates.any(|symbol| symbols.satisfies(*symbol, &import).unwrap_or(false))
        };
        names.into_iter().filter(|name| !is_exported(name)).collect()
    }

    /// Its C strings that start with `prefix`: the names that it may give `dlopen` or `dlsym`.
    pub fn strings(&self, prefix: &str) -> io::Result<BTreeSet<String>> {
        let bytes = fs_err::read(&self.path)?;
        let opening = format!("\0{prefix}");
        let starts = memchr::memmem::find_iter(&bytes, &opening);
        let texts = starts.filter_map(|start| {
            std::ffi::CStr::from_bytes_until_nul(&bytes[start + 1..]).ok()?.to_str().ok()
        });
        Ok(texts.map(str::to_owned).collect())
    }

    /// The first library or symbol version that it, or what it loads, needs and would not get.
    pub fn unmet_need(self, name: &str, search: &Search<'_>) -> Option<String> {
        let mut seen = BTreeSet::new();
        let mut pending = vec![(name.to_owned(), self)];
        while let Some((name, library)) = pending.pop() {
            let versions = library.symbols().map(|symbols| symbols.version_needs);
            for needed in &library.elf.linkage.needed {
                let Some(found) = search(needed) else {
                    return Some(format!("{name} needs {needed}, which is missing"));
                };
                let offered = found.symbols();
                let lacking = versions.iter().flatten().map(|(_, need)| need).find(|need| {
                    need.library == needed
                        && !need.weak
                        && !offered.as_ref().is_some_and(|has| has.offers_version(need.name))
                });
                if let Some(need) = lacking {
                    return Some(format!("{name} needs {}, and {needed} is too old", need.name));
                }
                if seen.insert(needed.clone()) {
                    pending.push((needed.clone(), found));
                }
            }
        }
        None
    }
}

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
