//! What glibc's loader does for one root: breadth first, and each library once.

use super::process::{Group, Process};
use super::search::Lookup;
use super::stage::{ObjectId, Staged};
use super::{EdgeKind, Error, Rules, Soname};
use crate::store::RelativePath;

/// Called when the search fails. It may change the stage, and gives the path to load.
pub type OnMissing<'a> = dyn FnMut(&mut Staged, &Lookup) -> Result<RelativePath, Error> + 'a;

pub struct Loader<'a> {
    pub stage: &'a mut Staged,
    pub rules: &'a Rules,
    pub on_missing: &'a mut OnMissing<'a>,
}

impl Loader<'_> {
    pub fn start(&mut self, root: ObjectId) -> Result<Process, Error> {
        let mut process = Process::new(root, self.stage);
        self.load_group(&mut process, 0, false)?;
        Ok(process)
    }

    pub fn dlopen(
        &mut self,
        process: &mut Process,
        caller: usize,
        (name, presumed): (&Soname, bool),
    ) -> Result<(), Error> {
        let first = process.loaded.len();
        self.request(process, caller, name.as_str(), EdgeKind::Dlopen)?;
        self.load_group(process, first, presumed)
    }

    fn load_group(
        &mut self,
        process: &mut Process,
        first: usize,
        presumed: bool,
    ) -> Result<(), Error> {
        let mut next = first;
        while let Some(loaded) = process.loaded.get(next) {
            if let Some(object) = loaded.object(self.stage).filter(|object| !object.provided) {
                let needed = object.linkage.needed.clone();
                process.read_rpath(next, self.stage);
                for name in needed {
                    self.request(process, next, &name, EdgeKind::Needed)?;
                }
            }
            next += 1;
        }
        if next > first {
            process.groups.push(Group { members: first..next, presumed });
        }
        Ok(())
    }

    fn request(
        &mut self,
        process: &mut Process,
        asker: usize,
        name: &str,
        kind: EdgeKind,
    ) -> Result<(), Error> {
        let answer = if let Some(&known) = process.by_name.get(name) {
            known
        } else {
            let request = Lookup { process, asker, name, kind, rules: self.rules };
            let (target, opened) = if let Some(found) = request.search(self.stage)? {
                found
            } else {
                let path = (self.on_missing)(self.stage, &request)?;
                let found = request.open(self.stage, &path.parent(), path.file_name())?;
                process.read_rpath(asker, self.stage);
                found.ok_or(Error::Occupied(path))?
            };
            let answer = process.admit(self.stage, target, opened, Some((asker, kind)));
            // A name with a slash means another file to an asker in another folder.
            if !name.contains('/') {
                process.by_name.insert(name.to_owned(), answer);
            }
            answer
        };
        process.loaded[asker].answers.push((name.to_owned(), kind, answer));
        Ok(())
    }
}
