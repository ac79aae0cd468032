//! Comparisons: an artifact with its manifest, and one artifact with another.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};

use goblin::elf::Elf;
use serde::Serialize;

use super::manifest::Manifest;
use super::{Artifact, Error};
use crate::store::{Digest, Entry, RelativePath, Tree};

/// How an artifact's files depart from its manifest.
#[derive(Debug, Default, Serialize)]
pub struct Verdict {
    pub changed: Vec<RelativePath>,
    pub missing: Vec<RelativePath>,
    pub extra: Vec<RelativePath>,
}

impl Verdict {
    /// A folder counts only where it is empty, since its files already tell the rest.
    pub fn between(expected: &Tree, found: &Tree) -> Self {
        let only_in = |one: &Tree, other: &Tree| -> Vec<RelativePath> {
            let absent = one.entries.keys().filter(|path| other.get(path).is_none());
            absent.filter(|path| one.below(path).next().is_none()).cloned().collect()
        };
        let changed = expected
            .entries
            .iter()
            .filter(|(path, entry)| found.get(path).is_some_and(|other| other != *entry));
        Self {
            changed: changed.map(|(path, _)| path.clone()).collect(),
            missing: only_in(expected, found),
            extra: only_in(found, expected),
        }
    }

    pub fn is_intact(&self) -> bool {
        self.changed.is_empty() && self.missing.is_empty() && self.extra.is_empty()
    }
}

pub fn verify(artifact: &Artifact) -> Result<Verdict, Error> {
    let mut trees = [artifact.manifest.tree(), artifact.contents()?];
    for tree in trees.iter_mut().filter(|_| artifact.is_unpacked()) {
        tree.entries.retain(|path, _| !is_runtime_cache(path));
    }
    Ok(Verdict::between(&trees[0], &trees[1]))
}

/// What Python and fontconfig write into their own tree as they run, in place of any that came with it.
pub fn is_runtime_cache(path: &RelativePath) -> bool {
    let name = path.file_name();
    match path.parent().file_name() {
        "__pycache__" => name.rsplit('.').next() == Some("pyc"),
        "fontconfig" => name.contains(".cache-") || name == "CACHEDIR.TAG",
        _ => name == "__pycache__",
    }
}

#[derive(Debug, Serialize)]
pub struct Difference {
    /// Name, version, options, key and host needs.
    pub properties: Vec<ValueChange>,
    pub packages: Vec<ValueChange>,
    pub files: Vec<FileChange>,
    pub old_size: u64,
    pub new_size: u64,
}

#[derive(Debug, Serialize)]
pub struct ValueChange {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct FileChange {
    pub path: RelativePath,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    /// The ELF sections that differ.
    pub sections: Vec<String>,
}

impl Difference {
    pub fn is_empty(&self) -> bool {
        self.properties.is_empty() && self.packages.is_empty() && self.files.is_empty()
    }
}

pub fn diff(old: &Artifact, new: &Artifact) -> Result<Difference, Error> {
    let (old_tree, new_tree) = (old.contents()?, new.contents()?);
    let Verdict { changed, missing, extra } = Verdict::between(&old_tree, &new_tree);
    let is_file = |tree: &Tree, path: &RelativePath| tree.get(path).is_some_and(Entry::is_file);
    let in_both: Vec<&RelativePath> = changed
        .iter()
        .filter(|path| is_file(&old_tree, path) && is_file(&new_tree, path))
        .collect();
    let (mut old_sections, mut new_sections) =
        (sections_of(old, &in_both)?, sections_of(new, &in_both)?);

    let paths: BTreeSet<RelativePath> =
        changed.iter().cloned().chain(missing).chain(extra).collect();
    let files = paths.into_iter().map(|path| {
        let sections = changes(
            old_sections.remove(&path).unwrap_or_default(),
            new_sections.remove(&path).unwrap_or_default(),
        );
        let sections = sections.into_iter().map(|change| change.name).collect();
        FileChange {
            old: old_tree.get(&path).cloned(),
            new: new_tree.get(&path).cloned(),
            sections,
            path,
        }
    });
    let versions = |manifest: &Manifest| {
        manifest.packages.iter().map(|it| (it.name.clone(), it.version.clone())).collect()
    };
    Ok(Difference {
        properties: changes(properties(&old.manifest), properties(&new.manifest)),
        packages: changes(versions(&old.manifest), versions(&new.manifest)),
        files: files.collect(),
        old_size: old_tree.size(),
        new_size: new_tree.size(),
    })
}

type Values = BTreeMap<String, String>;

fn changes(mut old: Values, mut new: Values) -> Vec<ValueChange> {
    let names: BTreeSet<String> = old.keys().chain(new.keys()).cloned().collect();
    let all = names.into_iter().map(|name| ValueChange {
        old: old.remove(&name),
        new: new.remove(&name),
        name,
    });
    all.filter(|change| change.old != change.new).collect()
}

fn properties(manifest: &Manifest) -> Values {
    let Manifest { identity, host, .. } = manifest;
    let fixed = [
        ("name", Some(identity.name.clone())),
        ("version", identity.version.clone()),
        ("output", identity.output.clone()),
        ("key", identity.key.as_ref().map(ToString::to_string)),
        ("host glibc", host.floor.glibc.as_ref().map(ToString::to_string)),
        ("host GLIBCXX", host.floor.glibcxx.as_ref().map(ToString::to_string)),
        ("host CXXABI", host.floor.cxxabi.as_ref().map(ToString::to_string)),
        ("host processor", host.processor.as_ref().map(ToString::to_string)),
        ("host libraries", Some(crate::recipe::list(&host.libraries))),
    ];
    let options =
        identity.options.iter().map(|(name, value)| (format!("option {name}"), value.clone()));
    let known = fixed.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    known.chain(options).collect()
}

fn sections_of(
    artifact: &Artifact,
    paths: &[&RelativePath],
) -> Result<BTreeMap<RelativePath, Values>, Error> {
    let mut found = BTreeMap::new();
    artifact.read_files(paths, |path, content| {
        found.insert(path.clone(), section_digests(content)?);
        Ok(())
    })?;
    Ok(found)
}

/// Nothing for a file that is not ELF, or is too large to hold in memory.
fn section_digests(content: &mut dyn Read) -> io::Result<Values> {
    const MAX_BYTES: u64 = 256 << 20;
    let mut bytes = Vec::new();
    content.take(4).read_to_end(&mut bytes)?;
    if bytes != goblin::elf::header::ELFMAG {
        return Ok(Values::new());
    }
    if content.take(MAX_BYTES).read_to_end(&mut bytes)? as u64 == MAX_BYTES {
        return Ok(Values::new());
    }
    let Ok(elf) = Elf::parse(&bytes) else { return Ok(Values::new()) };
    let mut digests = Values::new();
    for section in &elf.section_headers {
        let body = section.file_range().and_then(|range| bytes.get(range));
        if let (Some(name), Some(body)) = (elf.shdr_strtab.get_at(section.sh_name), body) {
            digests.entry(name.to_owned()).or_default().push_str(&Digest::of(body).hex());
        }
    }
    Ok(digests)
}

/// Whether `path` is an artifact that nobody has changed.
pub fn is_intact(path: &std::path::Path) -> bool {
    Artifact::open(path).and_then(|found| verify(&found)).is_ok_and(|verdict| verdict.is_intact())
}
