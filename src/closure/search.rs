//! The loader's search for one name: `DT_RPATH`, the library path, `DT_RUNPATH`, then the host.

use super::elf::{LOADER, Unusable};
use super::process::{Process, Provider, SearchFolder, arrow};
use super::stage::{Item, Staged, from_origin};
use super::{EdgeKind, Error, Rules, Soname};
use crate::store::RelativePath;

/// One file asking for one library.
pub struct Lookup<'a> {
    pub process: &'a Process,
    pub asker: usize,
    pub name: &'a str,
    pub kind: EdgeKind,
    pub rules: &'a Rules,
}

impl Lookup<'_> {
    pub fn chain(&self) -> String {
        format!("{}{}{}", self.process.chain(self.asker), arrow(self.kind), self.name)
    }

    pub fn not_in_tree(&self, stage: &Staged) -> Error {
        let remedy = match stage.libraries_named(self.name).next() {
            Some((path, _)) => format!("`{path}` is not on the search path of the file that asks"),
            None => "add it to the tree, or, if every host has it, to `host.libraries`".to_owned(),
        };
        Error::Missing { name: self.name.to_owned(), chain: self.chain(), remedy }
    }

    /// The folders that the asker searches, in order.
    pub fn folders(&self, stage: &Staged) -> Vec<SearchFolder> {
        let library_path = self.rules.library_path.iter();
        let library_path = library_path.map(|path| (RelativePath::root(), path.to_string()));
        if let Some(runpath) = self.process.own_run_path(self.asker, stage, false) {
            return library_path.chain(runpath).collect();
        }
        self.process.loaded[self.asker].rpath.iter().cloned().chain(library_path).collect()
    }

    pub fn search(&self, stage: &Staged) -> Result<Option<(Provider, RelativePath)>, Error> {
        if let Some((folder, name)) = self.name.rsplit_once('/') {
            let origin = self.process.loaded[self.asker].opened.parent();
            let folder = from_origin(folder).and_then(|way| stage.folder(&origin, way));
            return folder.map_or(Ok(None), |folder| self.open(stage, &folder, name));
        }
        // The loader itself is in every process before any search.
        if self.name != LOADER {
            for (from, way) in self.folders(stage) {
                if let Some(folder) = stage.folder(&from, &way)
                    && let Some(found) = self.open(stage, &folder, self.name)?
                {
                    return Ok(Some(found));
                }
            }
        }
        let name = self.name.parse::<Soname>().ok();
        Ok(name.filter(|name| self.rules.host.provides(name.as_str())).map(|name| {
            let opened = name.inside(&RelativePath::root());
            (Provider::Host(name), opened)
        }))
    }

    /// The search goes on past a missing or foreign file, and stops at any other.
    pub fn open(
        &self,
        stage: &Staged,
        folder: &RelativePath,
        name: &str,
    ) -> Result<Option<(Provider, RelativePath)>, Error> {
        let Ok(name) = name.parse::<Soname>() else { return Ok(None) };
        let reason = match stage.follow(folder, name.as_str()).map(|(_, item)| item) {
            None | Some(Item::Data(Unusable::Foreign)) => return Ok(None),
            Some(&Item::Object(id)) if stage.objects[id].elf.is_library() => {
                return Ok(Some((Provider::Tree(id), name.inside(folder))));
            }
            Some(Item::Object(_)) => "it is a program".to_owned(),
            Some(Item::Data(unusable)) => unusable.to_string(),
            Some(Item::Directory | Item::Link(_)) => "it is a folder".to_owned(),
        };
        let file = format!("`{}`", name.inside(folder));
        Err(Error::NotALibrary { file, reason, chain: self.chain() })
    }
}
