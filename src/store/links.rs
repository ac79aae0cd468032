//! Follows symbolic links through a listing, as the kernel would on disk.

use super::RelativePath;

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// What a listing has at a path.
pub enum Found<'a> {
    Folder,
    Link(&'a str),
    /// A path may end here, and cannot go on.
    File,
}

/// Where `way` leads from `folder`: `..` leaves the folder that a link led to. `None` if it loops,
/// leaves the tree, or meets a name that `look` does not find.
pub fn follow_links<'a>(
    folder: &RelativePath,
    way: &'a str,
    look: impl Fn(&RelativePath) -> Option<Found<'a>>,
) -> Option<RelativePath> {
    let mut pending: Vec<&str> = way.split('/').rev().collect();
    let (mut reached, mut links) = (folder.clone(), 0);
    while let Some(name) = pending.pop() {
        if name == ".." {
            reached = (!reached.is_root()).then(|| reached.parent())?;
            continue;
        }
        let next = reached.join(&name.parse().ok()?);
        match look(&next)? {
            Found::Link(target) if links == MAX_LINKS || target.starts_with('/') => return None,
            Found::Link(target) => {
                links += 1;
                pending.extend(target.split('/').rev());
            }
            Found::Folder => reached = next,
            Found::File => return pending.is_empty().then_some(next),
        }
    }
    Some(reached)
}
