//! `bundle inspect`

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use super::Context;
use super::report::{Outcome, Report, size};
use crate::artifact::{Artifact, METADATA_FOLDER, Manifest};
use crate::progress::count;
use crate::recipe::{Upstream, list};
use crate::store::{Entry, RelativePath, Tree};

#[derive(clap::Args)]
pub struct Arguments {
    /// An archive, or the folder that it was unpacked in
    artifact: PathBuf,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        context.finish(&Artifact::open(&self.artifact)?.manifest)
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { identity, host, .. } = self;
        let options = identity.options.iter().map(|(name, value)| format!("{name}={value}"));
        let title: Vec<String> = [identity.name.clone()]
            .into_iter()
            .chain(identity.version.clone())
            .chain(identity.output.clone())
            .chain(options)
            .collect();
        writeln!(
            f,
            "{} for {}, {} unpacked",
            title.join(" "),
            self.platform,
            size(self.unpacked_size())
        )?;
        if let Some(key) = identity.key {
            writeln!(f, "key {key}")?;
        }

        writeln!(f, "\nFiles")?;
        let rows = self.rows();
        let width = rows.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or_default();
        for (name, bytes, note) in rows {
            writeln!(
                f,
                "{}",
                format!("  {name:width$}  {:>9}  {note}", bytes.map(size).unwrap_or_default())
                    .trim_end()
            )?;
        }

        if !self.packages.is_empty() {
            writeln!(f, "\nPackages")?;
        }
        for package in &self.packages {
            let mut label = format!("{} {}", package.name, package.version);
            if let Some(url) = package.upstream.as_ref().map(Upstream::url) {
                label =
                    format!("{} {}, from {label}", url.name(), url.version().unwrap_or_default());
            }
            writeln!(
                f,
                "  {label:32}  {}",
                package.license.as_deref().unwrap_or("no licence stated")
            )?;
        }

        if !identity.skipped_patches.is_empty() {
            writeln!(f, "\nOptional patches that were left out")?;
        }
        for skipped in &identity.skipped_patches {
            writeln!(f, "  {}, of {}: {}", skipped.patch, skipped.source, skipped.reason)?;
        }

        if let Some(place) = &self.rewritten_for {
            writeln!(f, "\nRewritten for {place}: {}", count(self.tied_files().count(), "file"))?;
        }
        if !self.findings.is_empty() {
            writeln!(f, "\nWhat may break in a move")?;
        }
        let causes = self.describe_findings(|_| true, usize::MAX);
        causes.iter().flat_map(|it| it.lines()).try_for_each(|line| writeln!(f, "  {line}"))?;

        writeln!(f, "\nThe host provides")?;
        host.processor
            .iter()
            .try_for_each(|level| writeln!(f, "  a processor of {level} or later"))?;
        for (name, version) in [
            ("glibc", &host.floor.glibc),
            ("GLIBCXX", &host.floor.glibcxx),
            ("CXXABI", &host.floor.cxxabi),
        ] {
            version.iter().try_for_each(|version| writeln!(f, "  {name} {version} or later"))?;
        }
        writeln!(f, "  {}", list(&host.libraries))?;
        host.provided
            .iter()
            .try_for_each(|path| writeln!(f, "  {path}, where the artifact is unpacked"))
    }
}

impl Manifest {
    /// The tree's lines: a drawn name, a size and a note. Licences and records are summed up.
    fn rows(&self) -> Vec<(String, Option<u64>, String)> {
        let tree = self.tree();
        let mut children: BTreeMap<RelativePath, Vec<&RelativePath>> = BTreeMap::new();
        for path in tree.entries.keys() {
            children.entry(path.parent()).or_default().push(path);
        }
        let mut rows = Vec::new();
        let mut pending = vec![(RelativePath::root(), String::new(), String::new())];
        while let Some((path, lead, indent)) = pending.pop() {
            let (row, open) = self.row(&tree, &path, &lead);
            rows.extend((!path.is_root()).then_some(row));
            for (index, child) in children
                .remove(&path)
                .filter(|_| open)
                .unwrap_or_default()
                .into_iter()
                .rev()
                .enumerate()
            {
                let (branch, trunk) = if path.is_root() {
                    ("", "")
                } else if index == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                pending.push((
                    child.clone(),
                    format!("{indent}{branch}"),
                    format!("{indent}{trunk}"),
                ));
            }
        }
        rows
    }

    /// One line, and whether what is below it gets lines too.
    fn row(
        &self,
        tree: &Tree,
        path: &RelativePath,
        lead: &str,
    ) -> ((String, Option<u64>, String), bool) {
        let name = format!("{lead}{}", path.file_name());
        match tree.get(path) {
            Some(Entry::File { size, .. }) => {
                let record = &self.files[path];
                let origin =
                    record.package.as_deref().or(record.origin.as_deref()).unwrap_or_default();
                (
                    (
                        name,
                        Some(*size),
                        format!("{origin}{}", if record.edited { " (relocated)" } else { "" }),
                    ),
                    false,
                )
            }
            Some(Entry::Link { target }) => ((name, None, format!("-> {target}")), false),
            _ if path.parent() == self.identity.home
                && [METADATA_FOLDER, "licenses"].contains(&path.file_name()) =>
            {
                let sizes: Vec<u64> = tree
                    .below(path)
                    .filter(|(_, entry)| entry.is_file())
                    .map(|(_, entry)| entry.size())
                    .collect();
                (
                    (
                        name + "/",
                        Some(sizes.iter().fold(0, |sum, size| size.saturating_add(sum))),
                        count(sizes.len(), "file"),
                    ),
                    false,
                )
            }
            _ => ((name + "/", None, String::new()), true),
        }
    }
}

impl Report for Manifest {}
