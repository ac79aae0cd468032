//! Refuses a source whose tree has a stand-in where content belongs.

use std::io;

use super::archive::Format;
use super::submodules::{LIST, empty_submodules, is_empty_folder};
use super::{Error, Package, PinnedSource};
use crate::progress;
use crate::recipe::{Place, SourceKind};
use crate::store::{Entry, Folder, RelativePath};

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1";
/// From one with no extension to the largest that Git LFS reads.
const LFS_POINTER_BYTES: std::ops::Range<u64> = 120..1024;

impl PinnedSource<'_> {
    /// `tree` is what is left of `packages` after `subdir`, `exclude` and the patches.
    pub(super) fn require_whole(
        &self,
        packages: &[Package<'_>],
        tree: &Folder,
    ) -> Result<(), Error> {
        if self.source.is_cargo_lock()
            || self.pins.first().is_some_and(|pin| pin.kind.is_package_set())
        {
            return Ok(());
        }
        self.require_unpacked(tree)?;
        self.require_submodules(packages, tree)?;
        let pointers @ [first, ..] = &lfs_pointers(tree)?[..] else { return Ok(()) };
        let count = progress::count(pointers.len(), "Git LFS pointer");
        let remedy = if self.source.path().is_some() {
            "run `git lfs pull` there, or `exclude` what the build does not need"
        } else {
            "`exclude` them, and add what the build needs as a `url` source"
        };
        Err(self
            .refusal(&format!("has {count} in place of content, the first at `{first}`"), remedy))
    }

    fn require_unpacked(&self, tree: &Folder) -> Result<(), Error> {
        const KEEP: &str = "write `unpack = false` to take the file as it is, for a step to unpack";
        let [pin] = self.pins else { return Ok(()) };
        let Some((file, _)) =
            tree.file(&pin.file).filter(|_| tree.tree.entries.len() == 1 && self.source.unpacks())
        else {
            return Ok(());
        };
        match Format::of(&file, &pin.file)? {
            Format::Unreadable => {
                let problem =
                    format!("is {}, an archive in a format that bundle cannot unpack", pin.file);
                return Err(self.refusal(
                    &problem,
                    &format!(
                        "take a zip, or a tar in gzip, bzip2, xz, lzma, lzip or zstd; or {KEEP}"
                    ),
                ));
            }
            Format::Container => progress::warn(format_args!(
                "{} holds an archive, and stays one file, as such files are used whole; {KEEP}",
                pin.file
            )),
            _ => {}
        }
        Ok(())
    }

    fn require_submodules(&self, packages: &[Package<'_>], tree: &Folder) -> Result<(), Error> {
        let remedy = match self.source.kind {
            SourceKind::Git { .. } => "run `bundle lock`, which pins it",
            SourceKind::Url { .. } => {
                "an archive of a repository lacks its submodules: use a `git` source"
            }
            SourceKind::Path { .. } => "run `git submodule update --init --recursive` there",
            // Whoever publishes a package has chosen what it holds.
            _ => return Ok(()),
        };
        let (needs, subdir) = (self.needs()?, self.source.subdir.clone().unwrap_or_default());
        for Package { folder, top, .. } in packages {
            let local = self.with_lists_above(folder, &subdir)?;
            let folder = local.as_ref().unwrap_or(folder);
            for list in folder.tree.entries.keys().filter(|path| path.file_name() == LIST) {
                for (path, _) in empty_submodules(folder, &list.parent()) {
                    if let Some(path) = path.strip_prefix(top).filter(&needs)
                        && let Some(path) = path.strip_prefix(&subdir)
                        && is_empty_folder(tree, &path)
                    {
                        let remedy =
                            format!("{remedy}; or `exclude` it, if the build does not need it");
                        return Err(self.refusal(&format!("lacks its submodule `{path}`"), &remedy));
                    }
                }
            }
        }
        Ok(())
    }

    /// The store's copy of a local folder lacks the lists of submodules above `subdir`.
    fn with_lists_above(
        &self,
        copy: &Folder,
        subdir: &RelativePath,
    ) -> Result<Option<Folder>, Error> {
        let local = self.source.path().map(|_| self.recipe.local_tree(self.name)).transpose()?;
        let Some((Place::Disk(root), _)) = local else { return Ok(None) };
        let mut folder = Folder { root: root.clone(), tree: copy.tree.clone() };
        for above in
            std::iter::successors(Some(subdir.clone()), |it| (!it.is_root()).then(|| it.parent()))
                .skip(1)
        {
            let list = above.join(&RelativePath::fixed(LIST));
            folder
                .tree
                .entries
                .extend(Entry::read(&root.join(&list)).ok().map(|entry| (list, entry)));
        }
        Ok(Some(folder))
    }

    fn refusal(&self, problem: &str, remedy: &str) -> Error {
        let message = format!("source `{}` {problem}", self.name);
        self.recipe.error(&self.name.span, message).with_remedy(remedy).into()
    }
}

/// The files that stand for content which Git LFS keeps outside the repository.
fn lfs_pointers(folder: &Folder) -> io::Result<Vec<&RelativePath>> {
    let mut pointers = Vec::new();
    for (path, entry) in &folder.tree.entries {
        if LFS_POINTER_BYTES.contains(&entry.size())
            && let Some(rest) =
                fs_err::read(folder.root.join(path))?.strip_prefix(LFS_POINTER.as_bytes())
            && memchr::memmem::find(rest, b"\noid sha256:").is_some()
        {
            pointers.push(path);
        }
    }
    Ok(pointers)
}
