//! `bundle pack`

use std::collections::BTreeSet;
use std::fmt;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use globset::{GlobBuilder, GlobMatcher};
use serde::Serialize;

use super::Context;
use super::report::{Outcome, Report, file_error, size};
use crate::artifact::{self, Audit, Finding, Prebuilt, USUAL_HOST_LIBRARIES};
use crate::closure::{self, Edge, Plugins, Soname};
use crate::progress;
use crate::recipe::Name;
use crate::store::{BUFFER_SIZE, Digest, Hashing, replace_file, require_replaceable};
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct Arguments {
    /// The tree to pack; it is never changed
    #[arg(value_name = "DIR")]
    tree: PathBuf,

    /// The artifact's name, by which `install` tells it from others; by default `packed`
    #[arg(long, value_name = "NAME")]
    name: Option<Name>,

    /// The artifact's version
    #[arg(long, value_name = "VERSION")]
    version: Option<Name>,

    /// Who hands it out, for its SBOM
    #[arg(long, value_name = "NAME")]
    supplier: Option<String>,

    /// A folder to collect libraries from; no other is searched
    #[arg(long, value_name = "DIR")]
    search: Vec<PathBuf>,

    /// A library that is opened at run time
    #[arg(long, value_name = "NAME")]
    dlopen: Vec<Soname>,

    /// A library that the host provides, beside glibc, `libstdc++` and `libgcc_s`
    #[arg(long, value_name = "NAME")]
    host: Vec<Soname>,

    /// Collect this library although hosts usually have it, as when theirs may be too old
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(USUAL_HOST_LIBRARIES).try_map(|name| name.parse::<Soname>()))]
    carry: Vec<Soname>,

    /// The host's program that opens the tree's plug-ins, or a library of it; read for its symbols
    #[arg(long, value_name = "FILE")]
    host_program: Vec<PathBuf>,

    /// The plug-ins are opened with `RTLD_GLOBAL`, so they may use each other's symbols
    #[arg(long)]
    global_plugins: bool,

    /// Ignore relocation and unresolved-symbol findings in files that match, and never rewrite them
    #[arg(long, value_name = "PATTERN", value_parser = pattern)]
    accept: Vec<GlobMatcher>,

    /// Fail for what may break in a move, and not only for what is certain to
    #[arg(long)]
    strict: bool,

    /// The archive to write
    #[arg(short, long, value_name = "FILE", required_unless_present = "dry_run")]
    out: Option<PathBuf>,

    /// List what each file would load, and write nothing; symbols are not checked
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Packed {
    path: PathBuf,
    digest: Digest,
    size: u64,
    findings: BTreeSet<Finding>,
}

#[derive(Serialize)]
struct Loads {
    edges: BTreeSet<Edge>,
}

impl Arguments {
    pub fn run(self, context: &Context) -> Outcome {
        let prebuilt = Prebuilt {
            name: self.name,
            version: self.version,
            supplier: self.supplier,
            root: self.tree,
            search: self.search,
            dlopen: self.dlopen,
            host: self.host,
            carry: self.carry,
            plugins: Plugins {
                host_program: self.host_program,
                are_global: self.global_plugins,
                unused: self.accept.clone(),
            },
        };
        let Some(path) = self.out.filter(|_| !self.dry_run) else {
            let collected = prebuilt.collect()?;
            return context
                .finish(&Loads { edges: closure::resolve(&collected.layout, &collected.rules)? });
        };
        refuse_inside(&path, &prebuilt.root)?;
        let collected = prebuilt.collect()?;
        require_replaceable(&path, artifact::is_intact)?;
        let audit = Audit { accept: self.accept, strict: self.strict, ..Audit::default() };
        let (mut hashing, mut findings) = (Hashing::new(io::sink()), BTreeSet::new());
        replace_file(&path, |file| {
            let mut archive = Hashing::new(file);
            let buffered = BufWriter::with_capacity(BUFFER_SIZE, &mut archive);
            let manifest = collected.write(audit, buffered, context.jobs())?;
            manifest.warn_packager();
            findings = manifest.findings;
            hashing = archive.redirect(io::sink());
            Ok::<_, artifact::Error>(())
        })?;
        let (digest, bytes) = hashing.finish();
        progress::say(
            "Packed",
            format_args!("{}: {}, {digest}", prebuilt.root.display(), size(bytes)),
        );
        context.finish(&Packed { path, digest, size: bytes, findings })
    }
}

fn pattern(text: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(GlobBuilder::new(text).literal_separator(true).build()?.compile_matcher())
}

fn refuse_inside(archive: &Path, tree: &Path) -> miette::Result<()> {
    let tree = fs_err::canonicalize(tree).map_err(file_error)?;
    let archive = std::path::absolute(archive).map_err(file_error)?;
    let folder = archive.ancestors().skip(1).find_map(|folder| fs_err::canonicalize(folder).ok());
    if folder.is_some_and(|folder| folder.starts_with(&tree)) {
        return Err(Usage::new(
            "the archive would be written into the tree that it packs",
            "give -o a place outside it",
        )
        .into());
    }
    Ok(())
}

impl fmt::Display for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.path.display())
    }
}

impl Report for Packed {}

impl fmt::Display for Loads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.edges
            .iter()
            .try_for_each(|edge| writeln!(f, "{} {}", edge.from, super::why::describe(edge)))
    }
}

impl Report for Loads {}
