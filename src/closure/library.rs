//! Libraries outside the tree: the host's, an image's, and the reference copies of a proof.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::path::{Path, PathBuf};

use super::Version;
use super::definers::{Definers, Member};
use super::elf::{Elf, Import, Symbols};
use super::host::Series;

/// Gives the library that a name would load.
pub type Search<'a> = dyn Fn(&str) -> Option<Library> + 'a;

pub struct Library {
    pub path: PathBuf,
    pub(super) elf: Elf,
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

    pub(super) fn needed(&self) -> &[String] {
        &self.elf.linkage.needed
    }

    fn symbols(&self) -> Option<Symbols<'_>> {
        Symbols::read(&self.elf).ok()
    }

    /// The newest symbol version that it defines in a series such as `GLIBC`.
    pub fn newest(&self, series: &str) -> Option<Version> {
        let defined = self.symbols()?.version_definitions.into_values().filter_map(Series::release);
        let in_series = defined.filter(|(found, _)| found.key().eq_ignore_ascii_case(series));
        in_series.map(|(_, version)| version).max()
    }

    pub fn imports(&self) -> Vec<&str> {
        let imports = self.symbols().and_then(|symbols| symbols.imports().ok());
        imports.into_iter().flatten().map(|import| import.name).collect()
    }

    /// Those of `names` that it does not export.
    pub fn lacking<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let imports: Vec<_> =
            names.into_iter().map(|name| Import { name, version: None }).collect();
        let member = |symbols| Member { label: String::new(), symbols, imports: imports.clone() };
        // What a damaged table hides counts as lacking.
        let definers = self.symbols().and_then(|symbols| Definers::find(&[member(symbols)]).ok());
        let is_lacking =
            |import: &&Import| definers.as_ref().is_none_or(|it| it.of(import).is_empty());
        imports.iter().filter(is_lacking).map(|import| import.name).collect()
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
        let loaded = load_all(vec![(name.to_owned(), self)], search);
        let own_first = loaded.get_key_value(name).into_iter().chain(&loaded);
        let mut needs = own_first
            .flat_map(|(name, it)| it.needed().iter().map(move |needed| (name, it, needed)));
        needs.find_map(|(name, library, needed)| {
            let Some(offered) = loaded.get(needed).and_then(Self::symbols) else {
                return Some(format!("{name} needs {needed}, which is missing"));
            };
            let mut versions = library.symbols()?.version_needs.into_values();
            let unmet = versions.find(|need| {
                need.library == needed && !need.weak && !offered.offers_version(need.name)
            })?;
            Some(format!("{name} needs {}, and {needed} is too old", unmet.name))
        })
    }
}

/// `roots`, and each library that they load, by the name that it is asked for by.
pub(super) fn load_all(
    roots: Vec<(String, Library)>,
    search: &Search<'_>,
) -> BTreeMap<String, Library> {
    let mut pending: VecDeque<_> =
        roots.iter().flat_map(|(_, root)| root.needed().to_vec()).collect();
    let mut loaded = BTreeMap::from_iter(roots);
    while let Some(name) = pending.pop_front() {
        if !loaded.contains_key(&name)
            && let Some(library) = search(&name)
        {
            pending.extend(library.needed().to_vec());
            loaded.insert(name, library);
        }
    }
    loaded
}
