//! Power cuts. A command is stopped before each call that syncs or changes a name, and the folder
//! `disk` is then made anew from what had been synced.

use std::collections::{BTreeMap, HashMap};
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, OFlags};

use super::project::Project;
use crate::harness::{Run, Runs, checkout, sha256};

/// What a file system may keep beyond what was synced.
#[derive(Clone, Copy, Debug)]
enum Luck {
    Nothing,
    /// Every name, as ext4's journal does within seconds. The files are empty.
    Names,
    /// Their lengths too. The files are all NUL bytes.
    Lengths,
}

#[derive(Clone)]
struct Child {
    inode: u64,
    mode: u32,
    target: PathBuf,
}

/// Folders and files, by their inodes.
#[derive(Clone, Default)]
struct Disk {
    root: u64,
    folders: HashMap<u64, BTreeMap<PathBuf, Child>>,
    files: HashMap<u64, Vec<u8>>,
}

impl Disk {
    /// While the descriptors are held, no inode's number is given out again.
    fn read(root: &Path) -> (Self, Vec<impl Sized + use<>>) {
        let (mut disk, mut held) = (Self::default(), Vec::new());
        disk.root = root.metadata().unwrap().ino();
        for found in walkdir::WalkDir::new(root).min_depth(1) {
            let path = found.unwrap().into_path();
            let (found, above) = (path.symlink_metadata().unwrap(), path.parent().unwrap());
            let flags = (OFlags::PATH | OFlags::NOFOLLOW).bits().cast_signed();
            let mut options = fs_err::OpenOptions::new();
            options.options_mut().read(true).custom_flags(flags);
            held.push(options.open(&path).unwrap());
            let target = path.read_link().unwrap_or_default();
            let child = Child { inode: found.ino(), mode: found.mode(), target };
            let folder = disk.folders.entry(above.metadata().unwrap().ino()).or_default();
            folder.insert(path.file_name().unwrap().into(), child);
            if found.is_file() {
                disk.files.insert(found.ino(), fs_err::read(&path).unwrap());
            }
        }
        (disk, held)
    }

    /// Writes what is left of `self` and of the `later` state, by the records in `synced`.
    fn write_after_cut(&self, later: &Self, synced: &Path, luck: Luck, folder: u64, place: &Path) {
        let record = |inode: u64| fs_err::read(synced.join(inode.to_string())).ok();
        let children = match luck {
            Luck::Nothing => {
                record(folder).map(|it| parse(&it)).or(self.folders.get(&folder).cloned())
            }
            Luck::Names | Luck::Lengths => later.folders.get(&folder).cloned(),
        };
        fs_err::create_dir(place).unwrap();
        for (name, Child { inode, mode, target }) in children.unwrap_or_default() {
            let path = place.join(name);
            match FileType::from_raw_mode(mode) {
                FileType::Directory => self.write_after_cut(later, synced, luck, inode, &path),
                FileType::Symlink => {
                    fs_err::os::unix::fs::symlink(target, path).unwrap();
                    continue;
                }
                _ => {
                    let length = later.files.get(&inode).filter(|_| matches!(luck, Luck::Lengths));
                    let bytes = record(inode).or(self.files.get(&inode).cloned());
                    fs_err::write(&path, bytes.unwrap_or(vec![0; length.map_or(0, Vec::len)]))
                        .unwrap();
                }
            }
            fs_err::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
    }
}

fn parse(listing: &[u8]) -> BTreeMap<PathBuf, Child> {
    let children = str::from_utf8(listing).unwrap().lines().filter_map(|line| {
        let [inode, mode, target, name] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let (inode, mode) = (inode.parse().unwrap(), mode.parse().unwrap());
        (name != "." && name != "..")
            .then(|| (name.into(), Child { inode, mode, target: target.into() }))
    });
    children.collect()
}

/// `line` is split at its spaces, and its store is on the disk.
fn bundle(project: &Project, line: &str) -> Run {
    project.bundle(line.split(' ')).env("BUNDLE_STORE", "disk/store").run()
}

/// Cuts the power at each point of `command`, and after its end. `next` is told whether the command
/// had ended. Returns the number of points.
fn cut_at_each_point(
    project: &Project,
    prepare: &str,
    command: &str,
    next: impl Fn(bool),
) -> usize {
    let workspace = &project.workspace;
    let (disk, synced) = (workspace.path("disk"), workspace.path("synced"));
    let script = format!(
        "gcc -w -shared -fPIC -o cut.so '{}'; mkdir disk; export BUNDLE_STORE=disk/store; {prepare}",
        checkout("tests/cli/faults/power_cut.c").display()
    );
    project.program("bash").args(["-ec", &script]).run().succeeds();
    let prepared = Disk::read(&disk).0;
    let clear = |folders| {
        workspace.shell(&format!("mkdir -p {folders}; chmod -R u+w {folders}; rm -r {folders}"))
    };
    let all = [Luck::Nothing, Luck::Names, Luck::Lengths];
    for point in 0.. {
        clear("disk synced");
        fs_err::create_dir(&synced).unwrap();
        prepared.write_after_cut(&prepared, &synced, Luck::Nothing, prepared.root, &disk);
        let (before, _held) = Disk::read(&disk);
        let mut run = project.bundle(command.split(' '));
        run.env("BUNDLE_STORE", "disk/store").env("LD_PRELOAD", workspace.path("cut.so"));
        let run = run.env("SYNCED", &synced).env("CUT_AT", point.to_string()).run();
        let (later, has_ended) = (Disk::read(&disk).0, run.code.is_some());
        for &luck in if has_ended { &all[..] } else { &all[point % 3..][..1] } {
            println!("point {point}, {luck:?}");
            clear("disk");
            before.write_after_cut(&later, &synced, luck, before.root, &disk);
            next(has_ended);
        }
        if has_ended {
            run.succeeds();
            return point;
        }
    }
    unreachable!("a command ends")
}

#[test]
fn in_a_build_and_its_copy_to_out() {
    let project = Project::new();
    let copy = project.workspace.path("disk/dist/quick-1-linux-64.tar.zst");
    let points = cut_at_each_point(&project, "true", "build . --out disk/dist", |has_ended| {
        if has_ended || copy.exists() {
            assert_eq!(sha256(&copy), project.digest);
        }
        let built = bundle(&project, "build . --out disk/dist").succeeds();
        assert_eq!(sha256(built.last_line().as_ref()), project.digest);
        bundle(&project, "gc --dry-run").succeeds();
    });
    assert!(points > 50, "{points}");
}

#[test]
fn in_a_push() {
    let project = Project::new();
    let push = "build . --cache disk/shared/cache --push --sign keys/bundle.key";
    let pull = || {
        let store = tempfile::tempdir_in(project.workspace.path("")).unwrap().keep();
        let line =
            "build . --cache disk/shared/cache --trust keys/bundle.pub --require-cache --store";
        project.bundle(line.split(' ')).arg(store).run()
    };
    let points =
        cut_at_each_point(&project, "$BUNDLE keygen keys; $BUNDLE build .", push, |has_ended| {
            let mut pulled = pull().never_says("damaged").never_says("corrupt");
            if !has_ended && pulled.code != Some(0) {
                bundle(&project, push).succeeds();
                pulled = pull();
            }
            assert_eq!(sha256(pulled.succeeds().last_line().as_ref()), project.digest);
        });
    assert!(points > 10, "{points}");
}

#[test]
fn in_an_install() {
    let project = Project::new();
    let prepare = "for version in 1 2; do
            sed -i \"s/^version = .*/version = '$version'/\" recipe.toml; echo $version >data/version
            cp $($BUNDLE build . --store elsewhere) $version.tar.zst
        done
        $BUNDLE install 1.tar.zst --prefix disk/prefix";
    let install = "install 2.tar.zst --prefix disk/prefix";
    let in_use = || {
        let home = "disk/prefix/lib/bundle/quick/current";
        assert_eq!(
            project.workspace.read(format!("{home}/counted/9")),
            "/in/data/noise /in/data/patched /in/data/version 9\n"
        );
        bundle(&project, &format!("verify {home}")).succeeds();
        project.workspace.read(format!("{home}/data/version"))
    };
    let points = cut_at_each_point(&project, prepare, install, |has_ended| {
        let version = in_use();
        assert!(version == "2\n" || !has_ended && version == "1\n", "{version:?}");
        bundle(&project, install).succeeds();
        assert_eq!(in_use(), "2\n");
        bundle(&project, "rollback --prefix disk/prefix").succeeds();
        assert_eq!(in_use(), "1\n");
    });
    assert!(points > 10, "{points}");
}

#[test]
fn in_keygen() {
    let project = Project::new();
    let points = cut_at_each_point(&project, "true", "keygen disk/new/keys", |has_ended| {
        let is_there = |name: &str| project.workspace.path("disk/new/keys").join(name).exists();
        if !has_ended && !is_there("bundle.key") {
            bundle(&project, "keygen disk/new/keys").succeeds();
        }
        let sign = "build . --store undisturbed --out disk/dist --sign disk/new/keys/bundle.key";
        if has_ended || is_there("bundle.pub") {
            bundle(&project, &format!("{sign} --trust disk/new/keys/bundle.pub")).succeeds();
        } else {
            bundle(&project, sign).succeeds();
            bundle(&project, "keygen disk/new/keys").exits(1).says("bundle.key");
        }
    });
    assert!(points > 4, "{points}");
}
