//! Submodules. Each is one more pin of its source, whose `file` lies in the submodule's folder.

use std::collections::BTreeMap;

use url::Url;

use super::{Error, Fetcher, Pin, PinnedSource};
use crate::recipe::SourceUrl;
use crate::store::{self, Entry, Folder, RelativePath};

pub const LIST: &str = ".gitmodules";

/// The folder and the address of each that the list in `root` names, and that is empty.
/// As for git, `update = none` leaves one out.
pub fn empty_submodules(folder: &Folder, root: &RelativePath) -> Vec<(RelativePath, String)> {
    let Some((file, _)) = folder.file(&root.join(&RelativePath::fixed(LIST))) else {
        return Vec::new();
    };
    let text = crate::text::read_settings(file).unwrap_or_default();
    let listed = sections(&text).into_values().filter_map(|mut keys| {
        let path = root.join(&keys.get("path")?.trim_end_matches('/').parse().ok()?);
        let is_wanted = keys.get("update").is_none_or(|update| update != "none");
        is_wanted.then(|| (path, keys.remove("url").unwrap_or_default()))
    });
    listed.filter(|(path, _)| is_empty_folder(folder, path)).collect()
}

/// The keys of each submodule. Git's syntax is not INI's, and a `url` source must not need git.
fn sections(text: &str) -> BTreeMap<String, BTreeMap<String, String>> {
    let (mut sections, mut name) = (BTreeMap::<_, BTreeMap<_, _>>::new(), String::new());
    for line in text.replace("\r\n", "\n").replace("\\\n", "").lines() {
        let mut line = line.trim();
        if let Some((header, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            name = unquote(header.split_once([' ', '\t', '.']).unwrap_or_default().1);
            line = rest;
        }
        if let Some((key, value)) = line.split_once('=') {
            let keys = sections.entry(name.clone()).or_default();
            keys.insert(key.trim().to_ascii_lowercase(), unquote(value));
        }
    }
    sections
}

/// A value without its quotes, its escapes, and a comment after it.
fn unquote(value: &str) -> String {
    let (mut text, mut is_quoted, mut letters) = (String::new(), false, value.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '\\' => text.extend(letters.next()),
            '#' | ';' if !is_quoted => break,
            _ => text.push(letter),
        }
    }
    text.trim().to_owned()
}

pub fn is_empty_folder(folder: &Folder, path: &RelativePath) -> bool {
    folder.tree.get(path) == Some(&Entry::Directory) && folder.tree.below(path).next().is_none()
}

impl Fetcher<'_> {
    /// Gives a repository's `pins` the submodules that any of `users` needs, and no others.
    pub fn pin_submodules(
        &self,
        pins: &mut Vec<Pin>,
        users: &[PinnedSource<'_>],
    ) -> Result<(), Error> {
        let needs: Vec<_> = users.iter().map(PinnedSource::needs).collect::<Result<_, _>>()?;
        let is_needed = |path: &RelativePath| needs.iter().any(|needs| needs(path));
        pins.retain(|pin| pin.file.parent().is_root() || is_needed(&pin.file.parent()));
        let mut pending = pins.clone();
        while let Some(parent) = pending.pop() {
            let (root, Some(url)) = (parent.file.parent(), &parent.url) else { continue };
            let mut lacking = empty_submodules(&self.package(&parent)?.folder, &root);
            lacking.retain(|(path, _)| {
                is_needed(path) && pins.iter().all(|pin| pin.file.parent() != *path)
            });
            if lacking.is_empty() {
                continue;
            }
            let (git, commit) = self.fetch_revision(url, &parent)?;
            for (path, address) in lacking {
                let failed = |cause: String| Error::Submodule { path: path.clone(), cause };
                let inside = path.strip_prefix(&root).unwrap_or_default();
                let url = locate(url, &address).map_err(failed)?;
                let name = SourceUrl(url.clone()).repository_name();
                let draft = Pin {
                    file: format!("{path}/{name}.tar").parse().map_err(store::Error::from)?,
                    name,
                    version: git.local(&[
                        "rev-parse",
                        "--verify",
                        &format!("{commit}:{inside}"),
                    ])?,
                    url: Some(url.clone()),
                    ..parent.clone()
                };
                let pin = self.pin(draft, &url, None).map_err(|error| failed(error.to_string()))?;
                pins.push(pin.clone());
                pending.push(pin);
            }
        }
        pins.sort();
        Ok(())
    }
}

/// `./` and `../` start from the address of the repository that names it.
fn locate(parent: &Url, address: &str) -> Result<Url, String> {
    let (mut whole, mut rest) = (String::new(), address);
    if rest.starts_with("./") || rest.starts_with("../") {
        whole = format!("{}/", SourceUrl(parent.clone()).to_string().trim_end_matches('/'));
        while let Some((step @ ("." | ".."), after)) = rest.split_once('/') {
            if step == ".." {
                whole.truncate(
                    whole[..whole.len().saturating_sub(1)]
                        .rfind(['/', ':'])
                        .map_or(0, |end| end + 1),
                );
            }
            rest = after;
        }
    }
    whole += rest;
    // Some forges put their user's name in the address that they offer.
    if let Some(mut url) = Url::parse(&whole).ok().filter(|url| url.scheme().starts_with("http")) {
        let _ = url.set_username("").and_then(|()| url.set_password(None));
        whole = url.into();
    }
    let SourceUrl(url) = whole.parse::<SourceUrl>().map_err(|invalid| invalid.0)?;
    if url.scheme() == "file" && parent.scheme() != "file" {
        return Err(
            "a repository from the network may not name a folder of this machine".to_owned()
        );
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_git_reads_it() {
        let located = |parent: &str, address| {
            locate(&parent.parse::<SourceUrl>().unwrap().0, address)
                .map(|url| SourceUrl(url).to_string())
        };
        for (parent, address, expected) in [
            ("https://forge.test/a/b.git/", "../c.git", "https://forge.test/a/c.git"),
            ("https://forge.test/a/b", "./c", "https://forge.test/a/b/c"),
            ("git@forge.test:a/b.git", "../../c/d", "git@forge.test:c/d"),
            ("https://forge.test/a", "https://me@other.test/c", "https://other.test/c"),
            ("file:///a", "/b", "file:///b"),
        ] {
            assert_eq!(located(parent, address).unwrap(), expected);
        }
        for address in ["/b", "file:///b", "ext::sh -c true", "-u:x"] {
            assert!(located("https://forge.test/a", address).is_err(), "{address}");
        }
    }
}
