//! Programs that others built: what is collected for them is what the real loader loads.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::fixture::{Fixture, Packed, run};
use crate::closure::elf::INTERPRETER;
use crate::closure::{
    Layout, Node, Origin, Placed, Soname, glibc_libraries, system_library_folders,
};
use crate::store::RelativePath;

/// Without `BUNDLE_TEST_ELF_FOLDER`, about this many files of `/usr/bin` are tried.
const SAMPLE: usize = 20;

/// The libraries beside glibc's that the loader maps for `file`, without running it. `None` if a
/// library or a symbol is missing.
fn traced(file: &Path) -> Option<BTreeSet<PathBuf>> {
    let mut loader = Command::new(INTERPRETER);
    let output = run(loader.arg(file).env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_WARN", "1"));
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if !output.status.success() || report.contains("not found") || report.contains("undefined") {
        return None;
    }
    let found = report.lines().filter_map(|line| line.rsplit_once(" (")?.0.split_once(" => "));
    let others =
        found.filter(|(name, _)| !glibc_libraries().any(|own| own.as_str() == name.trim()));
    Some(others.map(|(_, path)| fs_err::canonicalize(path).unwrap()).collect())
}

fn placed(path: &Path) -> Placed {
    let source = fs_err::canonicalize(path).unwrap();
    let path = RelativePath::from_path(source.strip_prefix("/").unwrap()).unwrap();
    let origin = Some(Origin { input: "system".to_owned(), path });
    Placed { origin, source, executable: true, vendor: false }
}

/// Packs one file from where the system keeps its libraries, and says whether it loads.
fn compare(file: &Path, elf: &goblin::elf::Elf) -> bool {
    let origin = file.parent().unwrap().to_str().unwrap();
    let entries = elf.runpaths.iter().chain(&elf.rpaths).flat_map(|path| path.split(':'));
    let own = entries.map(|entry| PathBuf::from(entry.replace("$ORIGIN", origin)));
    let folders: Vec<_> = own.chain(system_library_folders()).collect();
    let search = |name: &Soname| {
        let mut paths = folders.iter().map(|folder| folder.join(name.as_str()));
        paths.find(|path| path.is_file()).iter().map(|path| placed(path)).collect()
    };
    let layout = Layout::from([(RelativePath::fixed("bin/file"), Node::File(placed(file)))]);
    let packed = Packed::new(layout, &Fixture::new().rules, &search);
    let expected = if elf.libraries.is_empty() { Some(BTreeSet::new()) } else { traced(file) };
    let (packed, expected) = match (packed, expected) {
        (Ok(packed), Some(expected)) => (packed, expected),
        (Err(_), None) => return false,
        (packed, _) => panic!("the loader disagrees on {}: {:?}", file.display(), packed.err()),
    };

    let (mut sources, mut copies) = (BTreeSet::new(), BTreeSet::new());
    for (path, node) in packed.layout.iter().filter(|(path, _)| path.as_str() != "bin/file") {
        if let Node::File(placed) = node {
            sources.insert(Path::new("/").join(&placed.origin.as_ref().unwrap().path));
            copies.insert(fs_err::canonicalize(packed.path(path.as_str())).unwrap());
        }
    }
    assert_eq!(sources, expected, "{}", file.display());
    if !elf.libraries.is_empty() {
        assert_eq!(traced(&packed.path("bin/file")), Some(copies), "packed {}", file.display());
    }
    true
}

#[test]
fn a_folders_files_pack_to_what_the_loader_loads() {
    let chosen = crate::variables::inherited().remove("BUNDLE_TEST_ELF_FOLDER");
    let entries = fs_err::read_dir(chosen.clone().unwrap_or("/usr/bin".into())).unwrap();
    let files: BTreeSet<_> = entries
        .filter_map(|entry| fs_err::canonicalize(entry.unwrap().path()).ok())
        .filter(|path| path.is_file())
        .collect();
    let step = if chosen.is_some() { 1 } else { files.len().div_ceil(SAMPLE) };
    let (mut loaded, mut refused) = (0, 0);
    for file in files.iter().step_by(step) {
        // An ordinary user may not read every program.
        let bytes = fs_err::read(file).unwrap_or_default();
        if let Ok(elf) = goblin::elf::Elf::parse(&bytes) {
            *if compare(file, &elf) { &mut loaded } else { &mut refused } += 1;
        }
    }
    println!("{loaded} ELF files load the same libraries, and {refused} load for neither");
    assert!(loaded > 0);
}
