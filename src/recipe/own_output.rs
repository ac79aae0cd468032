//! Lists a `path` source without what `bundle` itself has written into it, which would give each
//! build a new key, and put each artifact into the next.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::{Place, Recipe};
use crate::progress;
use crate::store::{self, Entry, RelativePath, Tree};
use crate::threads::locked;

/// Any statement of provenance that we write names it.
const BUILDER: &str = "urn:bundle:builder";
const ARTIFACT: &str = "-linux-64.tar.zst";
const BESIDE_AN_ARTIFACT: [&str; 5] =
    ["", ".sha256", ".minisig", ".intoto.json", ".intoto.json.minisig"];

static OUTPUTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// A file or folder that this command writes. Whatever else a folder holds stays in the source.
pub fn note_output(path: PathBuf) {
    locked(&OUTPUTS).push(path);
}

impl Recipe {
    /// Leaves out git's own files too, which differ between checkouts. All but the files of
    /// [`note_output`] are told by their content, so that every command sees the same tree.
    pub(super) fn scan(&self, place: &Place) -> Result<Tree, store::Error> {
        let Place::Disk(folder) = place else { return place.scan() };
        let root = fs_err::canonicalize(folder)?;
        let inside = |path: &Path| RelativePath::from_path(path.strip_prefix(&root).ok()?).ok();
        let outputs: Vec<PathBuf> =
            locked(&OUTPUTS).iter().filter_map(|it| it.canonicalize().ok()).collect();
        // Elsewhere than in a project's own folder, another recipe's artifact is meant as an input.
        let is_project =
            matches!(self.outermost().real(), Place::Disk(file) if file.starts_with(&root));
        let emptied = RefCell::new(outputs.iter().filter_map(|it| inside(it)).collect::<Vec<_>>());
        let mut tree = Tree::scan_where(&root, |found| {
            let is_own = self.is_artifact(found, is_project)
                || is_store_or_cache(found)
                || is_secret_key(found)
                || outputs.iter().any(|output| output == found && found.is_file());
            if is_own {
                progress::detail("Skipping", format_args!("{}: bundle wrote it", found.display()));
                emptied.borrow_mut().extend(inside(found).map(|path| path.parent()));
            }
            !is_own && !found.ends_with(".git")
        })?;
        // The first build saw no folder there.
        for mut folder in emptied.into_inner() {
            while tree.entries.get(&folder) == Some(&Entry::Directory)
                && tree.below(&folder).next().is_none()
            {
                tree.entries.remove(&folder);
                folder = folder.parent();
            }
        }
        Ok(tree)
    }

    /// An archive, or a file beside it, as `--out` writes them: this recipe's, or `any`.
    fn is_artifact(&self, path: &Path, any: bool) -> bool {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let parts = file.rsplit_once(ARTIFACT).filter(|(_, end)| BESIDE_AN_ARTIFACT.contains(end));
        let Some((stem, _)) = parts else { return false };
        let (name, version) = (&self.definition.name, &self.definition.version);
        match recipe_of(&path.with_file_name(format!("{stem}{ARTIFACT}.intoto.json"))) {
            Some(recipe) => any || recipe == name.as_str(),
            None => format!("{stem}-").starts_with(&format!("{name}-{version}-")),
        }
    }
}

/// The recipe that one of our statements of provenance names.
fn recipe_of(statement: &Path) -> Option<String> {
    let text = crate::text::read_settings(statement).filter(|text| text.contains(BUILDER))?;
    let statement: serde_json::Value = serde_json::from_str(&text).ok()?;
    let recipe = statement.pointer("/predicate/buildDefinition/externalParameters/recipe")?;
    recipe.as_str().map(str::to_owned)
}

fn is_store_or_cache(path: &Path) -> bool {
    let has = |names: [&str; 2]| names.iter().all(|name| path.join(name).is_dir());
    path.ends_with("v1")
        && [["trees", "listings"], ["blobs", "entries"], ["blobs", "inputs"]].into_iter().any(has)
}

/// As `keygen` writes it.
fn is_secret_key(path: &Path) -> bool {
    path.ends_with("bundle.key")
        && crate::text::read_settings(path).is_some_and(|text| text.contains("untrusted comment:"))
}
