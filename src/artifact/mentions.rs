//! Decides which mentions of an old place stand for the artifact's own root, and can be rewritten.

use std::collections::BTreeSet;
use std::io;
use std::ops::Bound;
use std::path::Path;

use super::prefix::Site;
use crate::closure::Layout;
use crate::store::RelativePath;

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
    /// Whether it follows an `=`, with or without a quote.
    pub is_assigned: bool,
}

#[derive(Clone, Copy)]
pub enum Form<'a> {
    Text {
        interpreter: Option<&'a str>,
    },
    Program,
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
        let mut padded = Vec::new();
        if self.is_padded && matches!(form, Form::Program | Form::Data) {
            let of_roots = mentions.iter().filter(|it| is_root(it)).map(|it| (it.at, it.length));
            padded = Site::padded(file, &of_roots.collect::<Vec<_>>())?;
        }
        let site = |mention: &Mention| {
            let Mention { at, length, .. } = *mention;
            let is_ours = is_root(mention) && leads_inside(mention, layout);
            match form {
                Form::Text { interpreter: Some(program) }
                    if mention.is_interpreter(Some(program)) =>
                {
                    let is_shipped = holds(layout, program[length..].trim_start_matches('/'));
                    is_shipped.then(|| Site::in_text(at, length, Some(program.len())))
                }
                Form::Text { .. } => is_ours.then(|| Site::in_text(at, length, None)),
                _ => match padded.binary_search_by_key(&at, |site| site.at) {
                    Ok(found) => Some(padded[found]),
                    Err(_) => Site::in_program(at, length)
                        .filter(|_| is_ours && matches!(form, Form::Program)),
                },
            }
        };
        Ok(mentions
            .into_iter()
            .map(|mention| (site(&mention), mention))
            .map(|(site, it)| (it, site))
            .collect())
    }
}

/// A folder of one name, such as `/out`, also turns up by chance, as a web address's path does. So
/// it counts only before a place that the artifact has, or alone as a setting's value.
fn leads_inside(mention: &Mention, layout: &Layout) -> bool {
    let inside = mention.path[mention.length..].trim_matches('/');
    let folder = inside.rsplit_once('/').map(|(folder, _)| folder);
    mention.folder()[1..].contains('/')
        || if inside.is_empty() {
            mention.is_assigned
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
