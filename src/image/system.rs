//! Our own base layer: glibc, the C++ library and a shell, from conda packages.

use super::files::Files;
use super::parts::Parts;
use crate::artifact;
use crate::fetch::{Fetcher, Package};
use crate::store::{self, RelativePath};
use crate::system::Error;

pub const OS_RELEASE: &str = "etc/os-release";
/// It is no distribution, and a scanner must not take it for one.
const OUR_RELEASE: &str =
    "NAME=\"bundle base\"\nID=bundle\nVERSION_ID=1\nPRETTY_NAME=\"bundle base 1 (conda-forge)\"\n";
pub const CERTIFICATES: &str = "etc/ssl/certs/ca-certificates.crt";
/// The one folder of libraries. It is Debian's, so that a driver's packages can replace any.
pub const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// Where conda's packages keep their libraries, and where its sysroot keeps glibc's.
const CONDA_LIBRARIES: [&str; 2] = ["lib", "x86_64-conda-linux-gnu/sysroot/lib64"];
/// The other packages' programs are tools for those libraries.
const PROGRAMS_OF: [&str; 3] = ["bash", "coreutils", "grep"];
const LINKS: [(&str, &str); 5] = [
    ("bin", "usr/bin"),
    ("lib", "usr/lib"),
    // The sysroot's loader searches here, and Debian's searches `LIBRARIES`.
    ("lib64", LIBRARIES),
    ("sbin", "usr/sbin"),
    ("usr/bin/sh", "bash"),
];
const FOLDERS: [&str; 6] = ["dev", "proc", "root", "run", "sys", "usr/sbin"];
const SETTINGS: [(&str, &str); 4] = [
    (OS_RELEASE, OUR_RELEASE),
    ("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
    ("etc/group", "root:x:0:\n"),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

pub fn base(fetcher: &Fetcher<'_>, parts: &Parts) -> Result<Files, Error> {
    let mut files = certificates(fetcher, parts)?;
    for package in parts.conda(fetcher, "base")? {
        let has_programs = package.pin.is_some_and(|pin| PROGRAMS_OF.contains(&pin.name.as_str()));
        take(&package, &mut files, |path| {
            let folder = match path.parent().as_str() {
                "bin" if has_programs => "usr/bin",
                from if CONDA_LIBRARIES.contains(&from) && path.file_name().contains(".so.") => {
                    LIBRARIES
                }
                _ => return None,
            };
            Some(RelativePath::fixed(folder).join(&path.base()))
        })?;
    }
    for (path, target) in LINKS {
        files.add_link(RelativePath::fixed(path), target);
    }
    for path in FOLDERS {
        files.add_folder(RelativePath::fixed(path));
    }
    files.add_shared_folder(RelativePath::fixed("tmp"));
    for (path, text) in SETTINGS {
        files.add_bytes(RelativePath::fixed(path), text);
    }
    Ok(files)
}

/// For someone else's base that has no such file. These are the values that its format assumes.
pub fn plain_release() -> Files {
    let mut files = Files::default();
    files.add_bytes(RelativePath::fixed(OS_RELEASE), "NAME=Linux\nID=linux\nPRETTY_NAME=Linux\n");
    files
}

/// Mozilla's certificates in one file.
pub fn certificates(fetcher: &Fetcher<'_>, parts: &Parts) -> Result<Files, Error> {
    let mut files = Files::default();
    for package in parts.conda(fetcher, "certificates")? {
        take(&package, &mut files, |path| {
            (path.as_str() == "ssl/cacert.pem").then(|| RelativePath::fixed(CERTIFICATES))
        })?;
    }
    Ok(files)
}

/// Adds what `place` has a place for, with the licences and the record that scanners look for.
fn take(
    package: &Package<'_>,
    files: &mut Files,
    place: impl Fn(&RelativePath) -> Option<RelativePath>,
) -> Result<(), store::Error> {
    let folder = &package.folder;
    let mut wanted: Vec<_> =
        package.installed().filter_map(|(path, _)| Some((place(&path)?, path))).collect();
    let Some(pin) = package.pin.filter(|_| !wanted.is_empty()) else { return Ok(()) };
    files.packages.insert(artifact::Package::pinned(pin));
    let texts = RelativePath::fixed("info/licenses");
    let kept_texts: RelativePath = format!("usr/share/licenses/{}", pin.name).parse()?;
    for (path, _) in folder.tree.below(&texts) {
        wanted.extend(path.strip_prefix(&texts).map(|text| (kept_texts.join(&text), path.clone())));
    }
    let build = pin.file.file_name().trim_end_matches(".conda").trim_end_matches(".tar.bz2");
    let record = format!("usr/conda-meta/{build}.json").parse()?;
    wanted.push((record, RelativePath::fixed("info/index.json")));
    for (to, from) in wanted {
        if let Some(entry) = folder.tree.get(&from) {
            files.add(to, entry.clone(), folder.root.join(from));
        }
    }
    Ok(())
}
