//! Unpacking and patching a source.

use std::io::Write;

use tar::EntryType::{self, Fifo, Link, Regular, Symlink};

use crate::harness::{Run, Workspace};

/// Each member is a kind, a name and a link's target, written with no check at all.
pub fn tar_of(members: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for (kind, name, target) in members {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(*kind);
        header.set_mode(0o644);
        header.set_size(0);
        header.set_cksum();
        tar.append(&header, std::io::empty()).unwrap();
    }
    tar.into_inner().unwrap()
}

pub fn fetch_file(workspace: &Workspace, file: &str, more_keys: &str) -> Run {
    let url = url::Url::from_file_path(workspace.path(file)).unwrap();
    workspace.copying_recipe(&format!("url = '{url}'\n{more_keys}"));
    let _ = fs_err::remove_file(workspace.path("lockfile.toml"));
    workspace.bundle(["lock"]).succeeds();
    workspace.bundle(["fetch", ".", "--json"])
}

pub fn tree_of(fetched: Run) -> String {
    fetched.succeeds().json()["sources"]["input"].as_str().unwrap().to_owned()
}

#[test]
fn an_archive_cannot_write_outside_its_tree() {
    let workspace = Workspace::new();
    let victim = workspace.write("outside/victim", "untouched");
    let (victim, outside) = (victim.to_str().unwrap(), workspace.path("outside"));
    let (outside, up) = (outside.to_str().unwrap(), "../../../../work/outside");
    for (members, message) in [
        (&[(Regular, "../../../../work/outside/new", "")][..], ".."),
        (&[(Regular, victim, "")], "victim"),
        (&[(Symlink, "door", outside), (Regular, "door/new", "")], "leaves its tree"),
        (&[(Symlink, "door", up), (Regular, "door/victim", "")], "leaves its tree"),
        (&[(Symlink, "a", "."), (Symlink, "b", "a/.."), (Regular, "b/new", "")], "leaves its tree"),
        (&[(Symlink, "loop", "loop"), (Regular, "loop/new", "")], "loops"),
        (&[(Link, "copy", victim)], "victim"),
        (&[(Symlink, "door", outside), (Link, "copy", "door/victim")], "hard link"),
        (&[(Fifo, "pipe", "")], "device, socket or pipe"),
    ] {
        workspace.write("bad.tar", tar_of(members));
        fetch_file(&workspace, "bad.tar", "").exits(1).says("cannot unpack bad.tar").says(message);
    }
    // A file takes the place of a link, and is not written through it.
    workspace.write("over.tar", tar_of(&[(Symlink, "door", victim), (Regular, "door", "")]));
    fetch_file(&workspace, "over.tar", "").succeeds();

    let mut zip = zip::ZipWriter::new(fs_err::File::create(workspace.path("bad.zip")).unwrap());
    zip.start_file(format!("{up}/new"), zip::write::SimpleFileOptions::default()).unwrap();
    zip.write_all(b"escaped").unwrap();
    zip.finish().unwrap();
    fetch_file(&workspace, "bad.zip", "").exits(1).says("cannot unpack bad.zip");
    assert_eq!(workspace.shell("ls outside; cat outside/victim").stdout, "victim\nuntouched");
}

/// The tree's name is its digest, which is part of every step's key.
#[test]
fn every_format_gives_the_same_golden_tree_and_a_cut_one_an_error() {
    let workspace = Workspace::new();
    workspace.write("top-1.0/docs/readme", "text");
    workspace.write_program("top-1.0/run", "#!/bin/sh");
    workspace.shell(
        "python3 -c \"import shutil
for format in 'tar', 'gztar', 'bztar', 'xztar', 'zip': shutil.make_archive('top', format, '.', 'top-1.0')\"
        zstd -q top.tar; cp top.tar.gz TOP.TGZ; cp top.tar.xz top.txz",
    );
    for file in [
        "top.tar",
        "top.tar.gz",
        "TOP.TGZ",
        "top.tar.bz2",
        "top.tar.xz",
        "top.txz",
        "top.tar.zst",
        "top.zip",
    ] {
        let tree = tree_of(fetch_file(&workspace, file, ""));
        assert_eq!(
            tree.rsplit('/').next().unwrap(),
            "f2be8470d56d87dcccb98e60183073656c1b6a347a8bc95d197b402cc33d394f"
        );
        workspace.shell(&format!("truncate -s 100 {file}"));
        fetch_file(&workspace, file, "")
            .exits(1)
            .says(&format!("cannot unpack {file}"))
            .says("help:");
    }
}

#[test]
fn an_archive_is_told_by_its_bytes_unless_its_ending_is_another_formats() {
    let workspace = Workspace::new();
    workspace.write("top/file", "text");
    workspace.write("__MACOSX/top/._file", "fork");
    workspace.shell(
        "tar -czf download top; tar -cJf misnamed.tar.gz top; tar -cf plain.tgz top
        python3 -m zipfile -c v1.2 top; python3 -m zipfile -c mac.zip top __MACOSX; cp v1.2 top.jar",
    );
    for file in ["download", "misnamed.tar.gz", "plain.tgz", "v1.2", "mac.zip"] {
        assert_eq!(workspace.read(tree_of(fetch_file(&workspace, file, "")) + "/file"), "text");
    }
    let tree = tree_of(fetch_file(&workspace, "top.jar", "").says("stays one file"));
    assert!(workspace.path(tree).join("top.jar").is_file());
}

#[test]
fn sparse_files_are_read_as_tar_does_and_backslashes_as_unzip_does() {
    let workspace = Workspace::new();
    workspace.shell(
        r#"mkdir top; truncate -s 3M top/holes top/nothing; echo after >top/plain
        for block in $(seq 1 5 400); do echo data | dd of=top/holes bs=4K seek=$block conv=notrunc status=none; done
        tar --format=pax -Scf pax.tar top; tar --format=gnu -Scf gnu.tar top
        tar --format=pax --sparse-version=0.1 -Scf old.tar top; grep -q GNUSparseFile pax.tar
        python3 -c "import zipfile
with zipfile.ZipFile('windows.zip', 'w') as zip:
    for name, text in ('top/', ''), ('top/a/b', 'text'):
        member = zipfile.ZipInfo(name.replace('/', chr(92))); member.create_system = 0
        zip.writestr(member, text)""#,
    );
    for file in ["pax.tar", "gnu.tar"] {
        workspace.shell(&format!("diff -r top '{}'", tree_of(fetch_file(&workspace, file, ""))));
    }
    fetch_file(&workspace, "old.tar", "").exits(1).says("sparse file");
    assert_eq!(workspace.read(tree_of(fetch_file(&workspace, "windows.zip", "")) + "/a/b"), "text");
}

#[test]
fn a_patch_applies_exactly_or_is_an_error() {
    let workspace = Workspace::new();
    workspace.write("top/src/file", "moved\none\ntwo\nthree\n");
    workspace.shell("tar -cf top.tar top");
    let keys = "subdir = 'src'\npatches = ['fix.patch']";
    let patch = "Why.\n\n--- a/file\n+++ b/file\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n";
    for text in [patch.to_owned(), patch.replace('\n', "\r\n")] {
        workspace.write("fix.patch", text);
        let tree = tree_of(fetch_file(&workspace, "top.tar", keys));
        assert_eq!(workspace.read(tree + "/file"), "moved\none\n2\nthree\n");
    }
    // Patching did not reach the file that the unpatched tree shares.
    let unpatched = tree_of(fetch_file(&workspace, "top.tar", ""));
    assert!(workspace.read(unpatched + "/src/file").contains("two"));

    for (old, new) in
        [(" three", " four"), ("/file", "/other"), ("/file", "/../file"), (patch, "Why.")]
    {
        workspace.write("fix.patch", patch.replace(old, new));
        fetch_file(&workspace, "top.tar", keys).exits(1).says("fix.patch does not apply");
    }
}

#[test]
fn what_gnu_tar_and_bsdtar_write_unpacks_as_gnu_tar_does() {
    let workspace = Workspace::new();
    workspace.write("top/folder/file", "text");
    workspace.write_program("top/run", "#!/bin/sh");
    workspace.shell("cd top; mkdir empty; ln run again; ln -s run link; ln -P link second-link");
    for (file, command) in [
        ("a.tar.lzma", "tar --lzma -c top"),
        ("a.tar.lz", "tar --lzip -c top"),
        (
            "members.tar.lz",
            "tar -c top >whole; head -c 999 whole | lzip; tail -c +1000 whole | lzip",
        ),
        ("padded.tgz", "bsdtar -czf - top | cat"),
        ("padded.tbz", "bsdtar -cjf - top | cat"),
        ("parallel", "tar -c top | pzstd -q"),
        ("a.tar.zstd", "tar --zstd -c top"),
        ("download.php", "tar -cz top"),
        ("top-4.1.Final", "tar -cz top"),
        ("release-1.x", "tar -cJ top"),
        ("oldest", "tar --format=v7 -c top"),
        ("oldest-bsd.tar", "bsdtar --format=v7 -cf - top"),
        ("incremental.tar", "tar --incremental -c top"),
        (
            "appended.tar",
            "mkdir -p old/top; ln -s empty old/top/folder; tar -c -C old top/folder -C .. top",
        ),
        ("twice.tar", "tar -c top top/run top/run"),
        ("pax.tar", "bsdtar --format=pax -cf - ./top"),
    ] {
        workspace.shell(&format!("({command}) >{file}"));
        let tree = tree_of(fetch_file(&workspace, file, "").never_says("warning"));
        workspace.shell(&format!(
            "diff -r --no-dereference top '{tree}'; test -x '{tree}/again' # {file}"
        ));
    }
}

#[test]
fn an_archive_that_cannot_be_unpacked_is_an_error_unless_it_is_wanted_whole() {
    let workspace = Workspace::new();
    workspace.write("top/file", "text");
    for file in
        ["a.tar.Z", "a.taz", "a.tar.lz4", "a.7z", "a.cpio", "a.cpio.gz", "a.xar", "a.tar.uu"]
    {
        let format = if file == "a.xar" {
            "--format=xar"
        } else if file == "a.taz" {
            "-Z"
        } else {
            "-a"
        };
        workspace.shell(&format!("bsdtar {format} -cf {file} top"));
        fetch_file(&workspace, file, "").exits(1).says("cannot unpack").says("unpack = false");
    }
    workspace.shell("tar -czf a.tar.gz top; python3 -m zipfile -c a.jar top");
    for file in ["a.7z", "a.tar.gz", "a.jar"] {
        let tree = tree_of(fetch_file(&workspace, file, "unpack = false").never_says("warning"));
        workspace.shell(&format!("cmp {file} '{tree}/{file}'"));
    }
}
