//! Decides which mentions of an old place stand for the artifact's own root, and can be rewritten.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io;
use std::ops::Bound;
use std::path::Path;

use super::prefix::Site;
use crate::closure::{Elf, Layout, Node};
use crate::store::{Found, RelativePath, follow_links};

/// A file with more is a log or a listing, and would swell the manifest.
const MAX_SITES: usize = 10_000;

/// The folders in which one input's files were made.
#[derive(Default)]
pub struct OldPlaces {
    /// The names of the input's own root.
    pub roots: Vec<String>,
    pub others: Vec<String>,
    /// Whether conda may have left room in its binaries.
    pub is_padded: bool,
    /// For another recipe's artifact: the files with findings there. The rest have been judged.
    pub only: Option<BTreeSet<RelativePath>>,
}

/// A path in a file, which starts with one of the folders that were sought.
pub struct Mention {
    pub at: u64,
    pub path: String,
    /// The folder's length.
    pub length: usize,
    pub lead: Lead,
}

/// What stands right before a mention.
#[derive(Clone, Copy, PartialEq)]
pub enum Lead {
    Nothing,
    /// An `=`, with or without a quote.
    Assignment,
    /// Such as `$HOME`. In a program it may be another string, since Go and Rust end none.
    Word,
    /// Such as the `/var` of `/var/opt/app`.
    Path,
}

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Text {
        interpreter: Option<&'a str>,
    },
    Program(&'a Elf),
    /// Any other binary file. It may have a checksum, so it is changed only where conda did so.
    Data,
    Untouchable,
}

impl Mention {
    pub fn folder(&self) -> &str {
        &self.path[..self.length]
    }

    /// Whether it is the program of the file's `#!` line, of which only the start is kept.
    pub fn is_interpreter(&self, interpreter: Option<&str>) -> bool {
        const LAST_START: u64 = 8;
        self.at <= LAST_START && interpreter.is_some_and(|it| it.starts_with(&self.path))
    }
}

impl OldPlaces {
    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.roots.iter().chain(&self.others).map(String::as_str)
    }

    pub fn covers(&self, path: &RelativePath) -> bool {
        self.only.as_ref().is_none_or(|only| only.contains(path))
    }

    /// Each mention in `file`, in order, with its site if it has one.
    pub fn sites(
        &self,
        file: &Path,
        form: Form<'_>,
        mut mentions: Vec<Mention>,
        layout: &Layout,
    ) -> io::Result<Vec<(Mention, Option<Site>)>> {
        // One name of a folder may start or end another.
        mentions.sort_by_key(|it| (it.at, std::cmp::Reverse(it.length)));
        mentions.dedup_by(|next, last| next.at < last.at + last.length as u64);
        let is_root = |mention: &Mention| self.roots.iter().any(|root| root == mention.folder());
        let form = if mentions.len() > MAX_SITES { Form::Untouchable } else { form };
        let of_roots: Vec<_> =
            mentions.iter().filter(|it| is_root(it)).map(|it| (it.at, it.length)).collect();
        let mut padded = Vec::new();
        if self.is_padded && matches!(form, Form::Program(_) | Form::Data) {
            padded = Site::padded(file, &of_roots)?;
        }
        let shared = match form {
            Form::Program(elf) if padded.len() < of_roots.len() => elf.pointed_into(&of_roots),
            _ => BTreeSet::new(),
        };
        let site = |mention: &Mention| {
            let Mention { at, length, lead, .. } = *mention;
            let is_ours = is_root(mention) && lead != Lead::Path && leads_inside(mention, layout);
            if let Ok(found) = padded.binary_search_by_key(&at, |site| site.at) {
                return Some(padded[found]);
            }
            match form {
                Form::Text { interpreter: Some(program) }
                    if mention.is_interpreter(Some(program)) =>
                {
                    has_program(layout, &program[length..])
                        .then(|| Site::in_text(at, length, Some(program.len())))
                }
                Form::Text { .. } => {
                    (is_ours && lead != Lead::Word).then(|| Site::in_text(at, length, None))
                }
                Form::Program(_) if is_ours && !shared.contains(&at) => {
                    Site::in_program(at, length)
                }
                _ => None,
            }
        };
        let sites: Vec<_> = mentions.iter().map(site).collect();
        Ok(mentions.into_iter().zip(sites).collect())
    }
}

/// Whether `path` leads to a file of the artifact or, as a virtual environment's `python` does, to
/// one of the system.
fn has_program(layout: &Layout, path: &str) -> bool {
    let is_systems = Cell::new(false);
    let real = follow_links(&RelativePath::root(), path, |place| match layout.get(place) {
        Some(Node::Link(target)) => {
            is_systems.set(["/bin/", "/usr/", "/opt/"].iter().any(|it| target.starts_with(it)));
            Some(Found::Link(target))
        }
        _ => Some(Found::Folder),
    });
    real.map_or(is_systems.get(), |real| matches!(layout.get(&real), Some(Node::File(_))))
}

/// A folder of one name, such as `/out`, also turns up by chance, as a web address's path does. So
/// it counts only before a place that the artifact has, or alone as a setting's value.
fn leads_inside(mention: &Mention, layout: &Layout) -> bool {
    let inside = mention.path[mention.length..].trim_matches('/');
    let folder = inside.rsplit_once('/').map(|(folder, _)| folder);
    mention.folder()[1..].contains('/')
        || if inside.is_empty() {
            mention.lead == Lead::Assignment
        } else {
            holds(layout, inside) || folder.is_some_and(|folder| holds(layout, folder))
        }
}

/// A layout need not list the folders above its files.
fn holds(layout: &Layout, path: &str) -> bool {
    let folder = format!("{path}/");
    let mut below = layout.range::<str, _>((Bound::Included(folder.as_str()), Bound::Unbounded));
    layout.contains_key(path)
        || below.next().is_some_and(|(it, _)| it.as_str().starts_with(&folder))
}
