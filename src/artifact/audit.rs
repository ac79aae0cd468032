//! The relocation audit: what loads after a move, and would still not work.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Read};

use globset::GlobMatcher;
use serde::Serialize;

use super::Error;
use super::scan::{Scanned, scan};
use crate::closure::{Elf, Layout, Placed, Symbols};
use crate::progress;
use crate::store::{Entry, RelativePath, Tree};

/// Where a program looks for files of its own, if it was built to be installed for the system.
const SYSTEM_FOLDERS: [&str; 3] = ["/usr", "/etc", "/opt"];
const DATA_FOLDERS: [&str; 4] = ["share", "lib", "lib64", "libexec"];
/// What a program finds in those is the host's to provide.
#[rustfmt::skip]
const HOSTS_DATA: [&str; 24] = [
    "X11", "applications", "ca-certificates", "debug", "dict", "doc", "fonts", "gconv", "i18n",
    "icons", "info", "lib", "locale", "man", "mime", "misc", "os-release", "pixmaps", "pki", "ssl",
    "systemd", "terminfo", "themes", "zoneinfo",
];
const HOSTS_PROGRAMS: [&str; 4] = ["/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/"];
/// A program names its sources in its assertions, and never opens them.
const SOURCES: [&str; 14] =
    ["S", "c", "cc", "cpp", "cu", "cxx", "f90", "go", "h", "hpp", "hxx", "inc", "rs", "s"];
/// Python corrects the path in these as it loads them, and a linker has no use for those in the rest.
const COMPILED: [&str; 3] = ["pyc", "a", "o"];

#[derive(Default)]
pub struct Audit {
    /// The inputs whose files are searched, each with the folders that it was made in.
    pub old_places: BTreeMap<String, Vec<String>>,
    /// Of those folders, the ones that were the input's own root.
    pub old_roots: BTreeMap<String, Vec<String>>,
    pub accept: Vec<GlobMatcher>,
    /// Whether a finding is an error.
    pub strict: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub path: RelativePath,
    pub kind: FindingKind,
    /// The first path or name of that kind in the file.
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    OldPlace,
    Interpreter,
    Link,
    SystemPath,
    GlibcPrivate,
    MovedDynamic,
    UncheckedSymbols,
}

impl Audit {
    pub(super) fn examine(
        &self,
        path: &RelativePath,
        placed: &Placed,
        is_edited: bool,
        layout: &Layout,
    ) -> io::Result<(Scanned, Vec<Finding>)> {
        let input = placed.origin.as_ref().and_then(|origin| self.old_places.get(&origin.input));
        let Some(old_places) = input.filter(|_| !has_extension(path.as_str(), &COMPILED)) else {
            return Ok((scan(&placed.source, &[], |_, _| {})?, Vec::new()));
        };
        let mut found = BTreeMap::new();
        let elf = Elf::open(&placed.source)?.ok();
        let interpreter =
            if placed.executable && elf.is_none() { interpreter_of(placed)? } else { None };
        let mut folders: Vec<&str> = old_places.iter().map(String::as_str).collect();
        if !placed.vendor && (elf.is_some() || interpreter.is_some()) {
            folders.extend(SYSTEM_FOLDERS);
        }
        let loaded = elf.as_ref().map(Elf::loaded_ranges);
        let scanned = scan(&placed.source, &folders, |offset, named| {
            let is_idle = loaded.as_ref().is_some_and(|loaded| {
                has_extension(named, &SOURCES) || !loaded.iter().any(|part| part.contains(&offset))
            });
            let is_old = |old: &String| std::path::Path::new(named).starts_with(old);
            let kind = if old_places.iter().any(is_old) {
                FindingKind::OldPlace
            } else {
                FindingKind::SystemPath
            };
            if !is_idle
                && interpreter.as_deref() != Some(named)
                && (kind == FindingKind::OldPlace || is_left_behind(named, layout))
            {
                found.entry(kind).or_insert_with(|| named.to_owned());
            }
        })?;

        let is_hosts = |program: &String| HOSTS_PROGRAMS.iter().any(|bin| program.starts_with(bin));
        found.extend(
            interpreter.filter(|it| !is_hosts(it)).map(|it| (FindingKind::Interpreter, it)),
        );
        if let Some(elf) = &elf {
            let mut needs =
                Symbols::read(elf).into_iter().flat_map(|it| it.version_needs.into_values());
            let private = needs.find(|need| need.name == "GLIBC_PRIVATE");
            found.extend(private.map(|need| (FindingKind::GlibcPrivate, need.library.to_owned())));
            found.extend(
                (is_edited && elf.has_appended_dynamic())
                    .then(|| (FindingKind::MovedDynamic, "_DYNAMIC".to_owned())),
            );
        }
        let findings =
            found.into_iter().map(|(kind, detail)| Finding { path: path.clone(), kind, detail });
        Ok((scanned, findings.collect()))
    }

    /// Drops what is accepted, and reports the rest.
    pub(super) fn conclude(
        &self,
        mut findings: BTreeSet<Finding>,
        tree: &Tree,
    ) -> Result<BTreeSet<Finding>, Error> {
        for pattern in &self.accept {
            if !tree.entries.keys().any(|path| pattern.is_match(path)) {
                return Err(Error::AcceptsNothing(pattern.glob().to_string()));
            }
            findings.retain(|finding| !pattern.is_match(&finding.path));
        }
        findings.iter().for_each(progress::warn);
        let files = findings.iter().map(|finding| &finding.path).collect::<BTreeSet<_>>().len();
        let files = progress::count(files, "file");
        match (findings.is_empty(), self.strict) {
            (true, _) => {}
            (false, true) => return Err(Error::NotRelocatable(files)),
            (false, false) => progress::warn(format_args!(
                "{files} may not work after a move; --accept (`accept` in a recipe) ignores \
                 one, and --strict (`strict`) makes this an error"
            )),
        }
        Ok(findings)
    }
}

/// The links that lead to nothing in `tree`, and to nothing that every host has.
pub(super) fn dangling_links(tree: &Tree) -> impl Iterator<Item = Finding> {
    tree.entries.iter().filter_map(|(path, entry)| {
        let Entry::Link { target } = entry else { return None };
        let is_sound = tree.resolve(path).is_some_and(|real| tree.get(&real).is_some())
            || ["/dev/", "/proc/", "/sys/"].iter().any(|kernel| target.starts_with(kernel));
        (!is_sound).then(|| Finding {
            path: path.clone(),
            kind: FindingKind::Link,
            detail: target.clone(),
        })
    })
}

fn has_extension(path: &str, extensions: &[&str]) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| extensions.contains(&extension))
}

/// The program that a `#!` line names.
fn interpreter_of(placed: &Placed) -> io::Result<Option<String>> {
    let mut start = Vec::new();
    fs_err::File::open(&placed.source)?.take(256).read_to_end(&mut start)?;
    let line = start.strip_prefix(b"#!").map(String::from_utf8_lossy);
    Ok(line.and_then(|line| Some(line.lines().next()?.split_whitespace().next()?.to_owned())))
}

/// Whether a path of the system is one that the tree holds itself, or a package's own data.
fn is_left_behind(path: &str, layout: &Layout) -> bool {
    let names: Vec<&str> = path.split('/').filter(|name| !name.is_empty()).collect();
    let plain = names.iter().filter(|name| **name != "local" && !name.ends_with("-linux-gnu"));
    match plain.collect::<Vec<_>>()[..] {
        [&"usr", folder, name, ..] if DATA_FOLDERS.contains(folder) => {
            !HOSTS_DATA.contains(name)
                && name.starts_with(char::is_alphanumeric)
                && !name.contains(".so")
        }
        [&"usr", _, _, ..] | [&"etc" | &"opt", _, ..] => {
            layout.contains_key(names.join("/").as_str())
        }
        _ => false,
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, kind, detail } = self;
        let detail = detail.escape_debug();
        match kind {
            FindingKind::OldPlace => {
                write!(f, "{path} names {detail}, which does not move with it")
            }
            FindingKind::Interpreter => {
                write!(f, "{path} is run by {detail}, which other machines lack")
            }
            FindingKind::Link => {
                write!(f, "{path} is a link to {detail}, which is not in the artifact")
            }
            FindingKind::SystemPath => {
                write!(f, "{path} looks for {detail} on the host, not in the artifact")
            }
            FindingKind::GlibcPrivate => write!(
                f,
                "{path} needs GLIBC_PRIVATE of {detail}, so it fits only the glibc that it came with"
            ),
            FindingKind::MovedDynamic => write!(
                f,
                "{path} had no room for a run path, so its own {detail} is out of date; few programs read that"
            ),
            FindingKind::UncheckedSymbols => write!(
                f,
                "{path} needs symbols that could not be checked, with no copy of {detail} here"
            ),
        }
    }
}
