//! What may break when a tree is moved, and how that is told: by cause, the worst first.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

use super::Manifest;
use crate::progress::{self, count};
use crate::store::{Entry, RelativePath};

/// The lines that a warning has for each cause. `inspect` has them all.
const LINES_SHOWN: usize = 6;
/// From this many files of one folder on, they share a line.
const FILES_TO_FOLD: usize = 4;
/// Few places to install in have a longer path.
const ENOUGH_ROOM: usize = 128;

/// The fields' order is that of the manifest's list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    /// Whether `install` and `image` fix it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
    pub kind: FindingKind,
    pub path: RelativePath,
    /// The first path or name of that kind in the file.
    pub detail: String,
}

/// The worst come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    LostInterpreter,
    RefusedPlugin,
    Link,
    Interpreter,
    OldPlace,
    OpenedLibrary,
    SystemPath,
    GlibcPrivate,
    StartOnly,
    Processor,
    LateSymbols,
    UncheckedSymbols,
    Payload,
    MovedDynamic,
    /// Of a later release.
    #[serde(other)]
    Other,
}

impl Finding {
    pub fn new(kind: FindingKind, path: RelativePath, detail: impl Into<String>) -> Self {
        Self { rewritten: false, kind, path, detail: detail.into() }
    }

    pub fn is_certain(&self) -> bool {
        matches!(self.kind, FindingKind::LostInterpreter | FindingKind::RefusedPlugin)
    }

    /// What the files with such a finding share, and what stands between a file and its detail.
    fn words(&self) -> (&'static str, &'static str) {
        match self.kind {
            FindingKind::Interpreter if self.rewritten => (
                "scripts that start only once `install` or `image` has rewritten them",
                "is run by",
            ),
            FindingKind::OldPlace if self.rewritten => {
                ("files that name the old prefix until `install` or `image` rewrites it", "names")
            }
            FindingKind::LostInterpreter => (
                "scripts whose interpreter stays behind; ship it, or write `#!/usr/bin/env NAME`",
                "is run by",
            ),
            FindingKind::RefusedPlugin => {
                ("plug-ins that glibc refuses to open; link them again", "")
            }
            FindingKind::StartOnly => {
                ("libraries that can be linked, but not opened at run time", "")
            }
            FindingKind::Link => ("links to what is not in the artifact", "is a link to"),
            FindingKind::Interpreter => ("scripts whose interpreter many hosts lack", "is run by"),
            FindingKind::OldPlace => {
                ("files that name a folder which does not move with them", "names")
            }
            FindingKind::OpenedLibrary => (
                "libraries that may be opened, and that --dlopen (`dlopen`) would collect",
                "names",
            ),
            FindingKind::SystemPath => {
                ("files that look on the host, not in the artifact", "looks for")
            }
            FindingKind::GlibcPrivate => {
                ("files that fit only the glibc that they came with", "needs GLIBC_PRIVATE of")
            }
            FindingKind::Processor => {
                ("plug-ins that need a newer processor than the rest", "needs")
            }
            FindingKind::LateSymbols => (
                "files that work only if another library is opened first, with RTLD_GLOBAL",
                "needs symbols of",
            ),
            FindingKind::UncheckedSymbols => {
                ("files whose symbols could not be checked", "had no copy here of")
            }
            FindingKind::Payload => {
                ("files whose payload has moved to their new end; few programs mind", "ends in")
            }
            FindingKind::MovedDynamic => {
                ("files that had no room for a run path; few programs mind", "has an outdated")
            }
            FindingKind::Other => ("files that a later release has found fault with", "has"),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = format!("{} {}", self.words().1, self.detail.escape_debug());
        write!(f, "{} {}", self.path, words.trim_start())
    }
}

impl Manifest {
    /// A paragraph for each cause among the findings that are `wanted`, of at most `most` lines.
    pub fn describe_findings(&self, wanted: impl Fn(&Finding) -> bool, most: usize) -> Vec<String> {
        let findings: Vec<&Finding> = self.findings.iter().filter(|it| wanted(it)).collect();
        let causes = findings.chunk_by(|one, next| one.words() == next.words());
        causes.map(|findings| self.describe_cause(findings, most)).collect()
    }

    /// Programs come first, and a folder's many other files take one line.
    fn describe_cause(&self, findings: &[&Finding], most: usize) -> String {
        let mut folders: BTreeMap<Option<String>, Vec<&Finding>> = BTreeMap::new();
        for &finding in findings {
            let entry = self.files.get(&finding.path).map(|record| &record.entry);
            let is_program = matches!(entry, Some(Entry::File { executable: true, .. }));
            let top = finding.path.parent().components().take(2).collect::<Vec<_>>().join("/");
            let is_alike = matches!(finding.kind, FindingKind::OldPlace | FindingKind::Link);
            folders.entry((is_alike && !is_program).then_some(top)).or_default().push(finding);
        }
        let mut lines = Vec::new();
        for (folder, findings) in folders {
            match folder.filter(|_| findings.len() >= FILES_TO_FOLD) {
                Some(folder) => lines.push(format!(
                    "{} (and {} more in ./{folder})",
                    findings[0],
                    findings.len() - 1
                )),
                None => lines.extend(findings.iter().map(ToString::to_string)),
            }
        }
        let files = findings.iter().map(|it| &it.path).collect::<BTreeSet<_>>().len();
        let mut text = format!("{} ({files})", findings[0].words().0);
        for line in lines.iter().take(most) {
            let _ = write!(text, "\n  {line}");
        }
        if lines.len() > most {
            let _ = write!(text, "\n  and more, which `bundle inspect` lists");
        }
        text
    }

    pub fn warn_of(&self, wanted: impl Fn(&Finding) -> bool) {
        self.describe_findings(wanted, LINES_SHOWN).into_iter().for_each(progress::warn);
    }

    /// For whoever builds it, and so can do something about them.
    pub fn warn_packager(&self) {
        self.warn_of(|_| true);
        if let Some(room) = self.room().filter(|room| *room < ENOUGH_ROOM) {
            progress::warn(format_args!(
                "`install` will refuse a place of over {room} bytes, its `lib/bundle/NAME/current` \
                 included; to leave more room, build in a folder with a longer name"
            ));
        }
        if !self.findings.is_empty() {
            progress::warn(format_args!(
                "{} may not work after a move; --accept (`accept` in a recipe) ignores \
                 one, and --strict (`strict`) makes this an error",
                self.count_found(|_| true)
            ));
        }
    }

    /// As in `2 files`.
    pub(super) fn count_found(&self, wanted: impl Fn(&Finding) -> bool) -> String {
        let paths = self.findings.iter().filter(|it| wanted(it)).map(|finding| &finding.path);
        count(paths.collect::<BTreeSet<_>>().len(), "file")
    }
}
