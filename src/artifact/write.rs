//! Turns a staged tree into a deterministic `.tar.zst`, with its manifest and SBOM.
//! Any change to the bytes written here needs a new builder epoch.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use zstd::stream::raw::CParameter;

use super::audit::{Audit, Examined, dangling_links};
use super::findings::{Finding, FindingKind};
use super::limits::SizeLimits;
use super::manifest::{
    FORMAT, FileRecord, HostNeeds, Identity, METADATA_FOLDER, Manifest, Package, pretty,
};
use super::{Error, sbom};
use crate::closure::{self, Layout, Node, Placed, Rules, Soname};
use crate::lock::PLATFORM;
use crate::store::{Digest, Entry, RelativePath, TarWriter};

const LEVEL: i32 = 9;
/// 128 MiB, the largest window that `zstd -d` takes without a flag.
const WINDOW_LOG: u32 = 27;
/// Fixed, since it decides the bytes; and small, since each worker holds one job in memory.
const JOB_BYTES: u32 = 16 << 20;
/// A file is stored sparse only if that saves this much, and half of it: not every tar reads one.
const MIN_SPARSE_BYTES: u64 = 16 << 20;
const MAX_WORKERS: usize = 4;

/// A tree whose libraries have been collected.
pub struct Staged<'a> {
    pub identity: Identity,
    pub layout: Layout,
    pub rules: &'a Rules,
    /// What the search folders have under a name.
    pub search: &'a (dyn Fn(&Soname) -> Vec<Placed> + Sync),
    pub edited: BTreeSet<RelativePath>,
    pub packages: Vec<Package>,
    /// The package that each file came from.
    pub owners: BTreeMap<RelativePath, String>,
    /// Files with one number are stored once, as hard links, if they have the same bytes.
    pub twins: BTreeMap<RelativePath, (u64, u64)>,
    pub audit: &'a Audit,
    /// For files that are made here.
    pub scratch: &'a Path,
}

/// What one reading of a file, folder or link gave.
struct Surveyed {
    record: FileRecord,
    holes: Vec<Range<u64>>,
    findings: Vec<Finding>,
}

impl Staged<'_> {
    /// Adds a file that belongs to the artifact's metadata or licences.
    pub fn add(&mut self, path: &RelativePath, node: Node) -> Result<(), Error> {
        let path = self.identity.home.join(path);
        match self.layout.insert(path.clone(), node) {
            None | Some(Node::Directory) => Ok(()),
            Some(_) => Err(Error::Reserved(path)),
        }
    }

    pub fn add_text(&mut self, path: &RelativePath, text: &str) -> Result<(), Error> {
        let source = self.scratch.join(Digest::of(text).hex());
        fs_err::write(&source, text)?;
        self.add(
            path,
            Node::File(Placed { source, executable: false, vendor: false, origin: None }),
        )
    }

    /// Proves and audits the tree, then writes it. The bytes do not depend on `workers`.
    pub fn write(mut self, archive: impl Write, workers: usize) -> Result<Manifest, Error> {
        self.relocate_pkg_config_files()?;
        let mut limits = SizeLimits::default();
        self.layout.iter().try_for_each(|(path, node)| limits.count(path, node))?;
        // Hashed before the proof and again in the archive, so what ships is what was proved.
        let surveyed =
            self.layout.par_iter().map(|(path, node)| Ok((path, self.survey(path, node)?)));
        let (mut files, mut holes, mut findings) =
            (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
        for (path, found) in surveyed.collect::<io::Result<Vec<_>>>()? {
            files.insert(path.clone(), found.record);
            holes.extend((!found.holes.is_empty()).then(|| (path.clone(), found.holes)));
            findings.extend(found.findings);
        }
        let proof = closure::prove(&self.layout, self.rules)?;
        for (kind, found) in [
            (FindingKind::RefusedPlugin, proof.refused),
            (FindingKind::StartOnly, proof.start_only),
            (FindingKind::Processor, proof.above_processor),
            (FindingKind::LateSymbols, proof.bound_late),
            (FindingKind::UncheckedSymbols, proof.unchecked),
        ] {
            findings
                .extend(found.into_iter().map(|(path, detail)| Finding::new(kind, path, detail)));
        }
        // Most such names are of libraries that the file does without.
        let offered = proof.unfound.into_iter().filter(|(_, name)| !(self.search)(name).is_empty());
        findings.extend(
            offered
                .map(|(path, name)| Finding::new(FindingKind::OpenedLibrary, path, name.as_str())),
        );
        let host = HostNeeds {
            floor: proof.floor,
            processor: proof.processor,
            libraries: proof.host_libraries,
            provided: self.rules.provided.keys().cloned().collect(),
        };
        let mut manifest = Manifest {
            format: FORMAT,
            platform: PLATFORM.to_owned(),
            identity: self.identity.clone(),
            host,
            packages: self.packages.clone(),
            roots: proof.roots,
            edges: proof.edges,
            findings,
            rewritten_for: None,
            files,
        };
        let sbom_path = RelativePath::fixed(METADATA_FOLDER).join(&RelativePath::fixed(sbom::FILE));
        self.add_text(&sbom_path, &pretty(&sbom::describe(&manifest)))?;
        let sbom_path = self.identity.home.join(&sbom_path);
        let record = self.survey(&sbom_path, &self.layout[&sbom_path])?.record;
        manifest.files.insert(sbom_path, record);
        if manifest.files.contains_key(&manifest.path()) {
            return Err(Error::Reserved(manifest.path()));
        }

        let mut at_run_time = manifest.tree();
        for path in self.rules.provided.keys() {
            at_run_time.insert(path.clone(), Entry::Directory);
        }
        manifest.findings.extend(dangling_links(&at_run_time));
        self.audit.conclude(&mut manifest, &at_run_time)?;
        drop(at_run_time);
        self.archive(&manifest, &holes, compressor(archive, workers)?)?.finish()?.flush()?;
        Ok(manifest)
    }

    fn archive<W: Write>(
        &self,
        manifest: &Manifest,
        holes: &BTreeMap<RelativePath, Vec<Range<u64>>>,
        writer: W,
    ) -> Result<W, Error> {
        let mut tar = TarWriter::new(writer);
        // The manifest goes first, so that reading it does not decompress the rest.
        let text = manifest.render()?;
        let entry =
            Entry::File { digest: Digest::of(&text), size: text.len() as u64, executable: false };
        tar.append(&manifest.path(), &entry, || Ok(text.as_bytes()))?;
        let (tree, mut first_names) = (manifest.tree(), HashMap::new());
        for (path, entry) in &tree.entries {
            match self.layout.get(path) {
                Some(Node::File(placed)) => {
                    let twin = self
                        .twins
                        .get(path)
                        .map(|number| first_names.entry((number, entry)).or_insert(path));
                    if let Some(first) = twin.filter(|first| **first != path) {
                        tar.append_hard_link(path, entry, first)?;
                    } else {
                        let holes = holes.get(path).map_or(&[][..], Vec::as_slice);
                        tar.append_sparse(path, entry, holes, || {
                            fs_err::File::open(&placed.source)
                        })?;
                    }
                }
                // Listing a folder above the home would reset its mode, or replace a link, when unpacked.
                None if path.strip_prefix(&self.identity.home).is_none() => {}
                _ => tar.append(path, entry, || Ok(io::empty()))?,
            }
        }
        Ok(tar.finish()?)
    }

    fn survey(&self, path: &RelativePath, node: &Node) -> io::Result<Surveyed> {
        let edited = self.edited.contains(path);
        let (mut holes, mut findings, mut prefix) = Default::default();
        let (entry, origin) = match node {
            Node::Directory => (Entry::Directory, None),
            Node::Link(target) => (Entry::Link { target: target.clone() }, None),
            Node::File(placed) => {
                let scanned;
                Examined { scanned, findings, sites: prefix } =
                    self.audit.examine(path, placed, edited, &self.layout)?;
                let zeros: u64 = scanned.holes.iter().map(|hole| hole.end - hole.start).sum();
                if zeros >= MIN_SPARSE_BYTES.max(scanned.size / 2) {
                    holes = scanned.holes;
                }
                let (digest, size, executable) = (scanned.digest, scanned.size, placed.executable);
                let origin = placed.origin.as_ref().map(ToString::to_string);
                (Entry::File { digest, size, executable }, origin)
            }
        };
        let record =
            FileRecord { entry, origin, package: self.owners.get(path).cloned(), edited, prefix };
        Ok(Surveyed { record, holes, findings })
    }
}

/// zstd gives the same bytes for one worker as for many, but other bytes for none.
pub fn compressor<W: Write>(writer: W, workers: usize) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(writer, LEVEL)?;
    encoder.multithread(u32::try_from(workers.clamp(1, MAX_WORKERS)).unwrap_or(1))?;
    encoder.set_parameter(CParameter::JobSize(JOB_BYTES))?;
    encoder.long_distance_matching(true)?;
    encoder.window_log(WINDOW_LOG)?;
    encoder.include_checksum(true)?;
    Ok(encoder)
}
