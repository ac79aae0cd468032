//! The recipes inside this program. The checkout sorts them into a folder for each kind; here,
//! and in what `init` copies, they lie side by side.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

use include_dir::Dir;

pub const KINDS: [&str; 3] = ["base", "products", "examples"];

/// Each file by its path in the checkout's `recipes`, and the lockfile.
static SHIPPED: OnceLock<(BTreeMap<&Path, &[u8]>, &str)> = OnceLock::new();

pub fn provide(recipes: &'static Dir<'static>, lockfile: &'static str) {
    let (mut files, mut folders) = (BTreeMap::new(), vec![recipes]);
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().map(|file| (file.path(), file.contents())));
    }
    SHIPPED.get_or_init(|| (files, lockfile));
}

fn shipped() -> &'static (BTreeMap<&'static Path, &'static [u8]>, &'static str) {
    // Unit tests have no `main`, and run in the checkout.
    #[cfg(test)]
    SHIPPED.get_or_init(|| {
        let found = walkdir::WalkDir::new("recipes").into_iter().flatten();
        let files = found.filter_map(|found| {
            let path: &Path = Box::leak(found.path().strip_prefix("recipes").ok()?.into());
            Some((path, &*fs_err::read(found.path()).ok()?.leak()))
        });
        (files.collect(), fs_err::read_to_string("lockfile.toml").unwrap().leak())
    });
    SHIPPED.get().expect("`run` provides them")
}

pub fn lockfile() -> &'static str {
    shipped().1
}

pub fn paths() -> impl Iterator<Item = &'static Path> {
    shipped().0.keys().filter_map(|path| KINDS.iter().find_map(|kind| path.strip_prefix(kind).ok()))
}

pub fn read(path: &Path) -> Option<Vec<u8>> {
    let bytes = KINDS.iter().find_map(|kind| shipped().0.get(&*Path::new(kind).join(path)))?;
    if path.extension().is_none_or(|ending| ending != "toml") {
        return Some(bytes.to_vec());
    }
    let flatten = |text: String, kind| text.replace(&format!("../{kind}/"), "");
    Some(KINDS.iter().fold(String::from_utf8_lossy(bytes).into_owned(), flatten).into())
}
