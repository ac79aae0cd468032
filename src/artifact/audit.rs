//! The relocation audit: what loads after a move, and would still not work.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use globset::GlobMatcher;

use super::findings::{Finding, FindingKind};
use super::mentions::{Form, Mention, OldPlaces};
use super::prefix::Site;
use super::scan::{Scanned, scan};
use super::{Error, Manifest};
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
/// Where some hosts have programs that others lack.
const OPTIONAL_PROGRAMS: [&str; 2] = ["/usr/", "/opt/"];
/// A program names its sources in its assertions, and never opens them.
const SOURCES: [&str; 14] =
    ["S", "c", "cc", "cpp", "cu", "cxx", "f90", "go", "h", "hpp", "hxx", "inc", "rs", "s"];
/// Python corrects the path in these as it loads them, and a linker has no use for those in the rest.
const COMPILED: [&str; 3] = ["pyc", "a", "o"];

#[derive(Default)]
pub struct Audit {
    /// The inputs whose files are searched.
    pub inputs: BTreeMap<String, OldPlaces>,
    pub accept: Vec<GlobMatcher>,
    /// Whether every finding is an error.
    pub strict: bool,
}

/// What one reading of a file gave.
pub(super) struct Examined {
    pub scanned: Scanned,
    pub findings: Vec<Finding>,
    pub sites: Vec<Site>,
}

impl Audit {
    fn accepts(&self, path: &RelativePath) -> bool {
        self.accept.iter().any(|pattern| pattern.is_match(path))
    }

    pub(super) fn examine(
        &self,
        path: &RelativePath,
        placed: &Placed,
        is_edited: bool,
        layout: &Layout,
    ) -> io::Result<Examined> {
        let old = placed.origin.as_ref().and_then(|origin| {
            self.inputs.get(&origin.input).filter(|old| old.covers(&origin.path))
        });
        let is_searched = !has_extension(path.as_str(), &COMPILED) && !self.accepts(path);
        let Some(old) = old.filter(|_| is_searched) else {
            let scanned = scan(&placed.source, &[], |_| {})?;
            return Ok(Examined { scanned, findings: Vec::new(), sites: Vec::new() });
        };
        let elf = Elf::open(&placed.source)?.ok();
        let interpreter =
            if placed.executable && elf.is_none() { interpreter_of(placed)? } else { None };
        let mut folders: Vec<&str> = old.all().collect();
        if !placed.vendor && (elf.is_some() || interpreter.is_some()) {
            folders.extend(SYSTEM_FOLDERS);
        }
        let (loaded, mut mentions, mut on_host) =
            (elf.as_ref().map(Elf::loaded_ranges), Vec::new(), None);
        let scanned = scan(&placed.source, &folders, |mention| {
            let Mention { at, path, .. } = &mention;
            let is_idle = loaded.as_ref().is_some_and(|loaded| {
                has_extension(path, &SOURCES) || !loaded.iter().any(|part| part.contains(at))
            });
            if is_idle {
                return;
            }
            if old.all().any(|old| old == mention.folder()) {
                mentions.push(mention);
            } else if on_host.is_none()
                && interpreter.as_ref() != Some(path)
                && !old.all().any(|old| Path::new(path).starts_with(old))
                && is_left_behind(path, layout)
            {
                on_host = Some(mention.path);
            }
        })?;

        let form = match (&elf, scanned.has_nul) {
            _ if placed.vendor => Form::Untouchable,
            (Some(elf), _) => Form::Program(elf),
            (None, true) => Form::Data,
            (None, false) => Form::Text { interpreter: interpreter.as_deref() },
        };
        let mentions = old.sites(&placed.source, form, mentions, layout)?;
        let sites = mentions.iter().filter_map(|(_, site)| *site).collect();
        let found = |kind, detail: &str| Finding::new(kind, path.clone(), detail);
        let mut findings: Vec<Finding> =
            on_host.iter().map(|it| found(FindingKind::SystemPath, it)).collect();
        let (starting, others): (Vec<_>, Vec<_>) = mentions
            .iter()
            .partition(|(mention, _)| mention.is_interpreter(interpreter.as_deref()));
        // One that cannot be rewritten speaks for the file.
        if let Some((mention, site)) = others.into_iter().min_by_key(|(_, site)| site.is_some()) {
            let rewritten = site.is_some();
            findings.push(Finding { rewritten, ..found(FindingKind::OldPlace, &mention.path) });
        }
        if let Some(program) = &interpreter {
            let rewritten = starting.first().map(|(_, site)| site.is_some());
            findings.extend(judge_interpreter(program, rewritten).map(|kind| Finding {
                rewritten: rewritten == Some(true),
                ..found(kind, program)
            }));
        }
        let of_elf = elf.iter().flat_map(|elf| judge_elf(elf, is_edited));
        findings.extend(of_elf.map(|(kind, detail)| found(kind, &detail)));
        Ok(Examined { scanned, findings, sites })
    }

    /// Drops what is accepted, and fails if the rest is certain to break, or must not be there.
    pub(super) fn conclude(&self, manifest: &mut Manifest, tree: &Tree) -> Result<(), Error> {
        let matches =
            |pattern: &&GlobMatcher| tree.entries.keys().any(|path| pattern.is_match(path));
        if let Some(pattern) = self.accept.iter().find(|pattern| !matches(pattern)) {
            return Err(Error::AcceptsNothing(pattern.glob().to_string()));
        }
        manifest.findings.retain(|finding| !self.accepts(&finding.path));
        let is_error = |finding: &Finding| self.strict || finding.is_certain();
        if !manifest.findings.iter().any(is_error) {
            return Ok(());
        }
        Err(Error::NotRelocatable {
            files: manifest.count_found(is_error),
            verb: if manifest.findings.iter().filter(|it| is_error(it)).all(Finding::is_certain) {
                "would"
            } else {
                "may"
            },
            findings: manifest.describe_findings(is_error, usize::MAX).join("\n"),
        })
    }
}

/// `rewritten` is known for one that lies in an old place.
fn judge_interpreter(program: &str, rewritten: Option<bool>) -> Option<FindingKind> {
    let is_in = |folders: &[&str]| folders.iter().any(|folder| program.starts_with(folder));
    match rewritten {
        Some(true) => Some(FindingKind::Interpreter),
        _ if is_in(&HOSTS_PROGRAMS) => None,
        None if is_in(&OPTIONAL_PROGRAMS) || !program.starts_with('/') => {
            Some(FindingKind::Interpreter)
        }
        _ => Some(FindingKind::LostInterpreter),
    }
}

fn judge_elf(elf: &Elf, is_edited: bool) -> impl Iterator<Item = (FindingKind, String)> {
    let mut needs = Symbols::read(elf).into_iter().flat_map(|it| it.version_needs.into_values());
    let private = needs.find(|need| need.name == "GLIBC_PRIVATE");
    let payload = elf.payload().filter(|_| is_edited && elf.has_moved_payload());
    [
        private.map(|need| (FindingKind::GlibcPrivate, need.library.to_owned())),
        payload.map(|it| (FindingKind::Payload, progress::count(it.len(), "byte"))),
        (is_edited && elf.has_appended_dynamic())
            .then(|| (FindingKind::MovedDynamic, "_DYNAMIC".to_owned())),
    ]
    .into_iter()
    .flatten()
}

/// The links that lead to nothing in `tree`, and to nothing that every host has.
pub(super) fn dangling_links(tree: &Tree) -> impl Iterator<Item = Finding> {
    tree.entries.iter().filter_map(|(path, entry)| {
        let Entry::Link { target } = entry else { return None };
        let is_sound = tree.resolve(path).is_some_and(|real| tree.get(&real).is_some())
            || ["/dev/", "/proc/", "/sys/"].iter().any(|kernel| target.starts_with(kernel));
        (!is_sound).then(|| Finding::new(FindingKind::Link, path.clone(), target))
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
