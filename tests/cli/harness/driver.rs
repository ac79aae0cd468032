//! Intel's real GPU driver, as Debian packages. Debian drops its files within weeks, so they are
//! taken by name on first use, and no pin names them.

use std::path::PathBuf;
use std::process::Command;

use super::{Runs, Workspace, tools};

/// A current driver, with all that it depends on, down to its suite's libc6.
pub fn testing() -> Vec<PathBuf> {
    packages("driver", "testing", "['libze-intel-gpu1', 'intel-opencl-icd']")
}

/// The files of [`testing`].
pub fn testing_unpacked() -> PathBuf {
    tools::once("driver-testing-unpacked", |folder| {
        for package in testing() {
            Command::new("dpkg-deb").arg("-x").arg(&package).arg(folder).run().succeeds();
        }
    })
}

/// Release 22.43, which loads, and whose compiler crashes on our kernels.
pub fn debian_12() -> Vec<PathBuf> {
    packages("driver", "bookworm", "['intel-opencl-icd']")
}

/// That driver's files, for a host that has its own C and C++ libraries.
pub fn debian_12_unpacked() -> PathBuf {
    tools::once("driver-bookworm-unpacked", |folder| {
        for package in debian_12() {
            let name = package.file_name().unwrap().to_str().unwrap();
            if !["libc6_", "libgcc-s1_", "libstdc++6_", "zlib1g_"]
                .iter()
                .any(|own| name.starts_with(own))
            {
                Command::new("dpkg-deb").arg("-x").arg(&package).arg(folder).run().succeeds();
            }
        }
    })
}

/// With all that they depend on, kept under the name `kind`.
pub fn packages(kind: &str, suite: &str, names: &str) -> Vec<PathBuf> {
    let folder = tools::once(&format!("{kind}-{suite}"), |folder| {
        let workspace = Workspace::shared();
        let source = format!("{{ debs = {names}, suite = '{suite}', depends = true }}");
        let recipe =
            format!("schema = 1\nname = 'driver'\nversion = '1'\nsource.driver = {source}");
        workspace.write("recipe.toml", recipe);
        workspace.bundle(["lock", "."]).succeeds();
        workspace.bundle(["fetch", "."]).succeeds();
        let lockfile: toml::Table = workspace.read("lockfile.toml").parse().unwrap();
        fs_err::create_dir_all(folder).unwrap();
        for pin in lockfile["input"][0]["pins"].as_array().unwrap() {
            let last = |field: &str, separator| pin[field].as_str()?.rsplit(separator).next();
            let download = workspace.store.join("v1/downloads").join(last("digest", ':').unwrap());
            fs_err::copy(download, folder.join(last("file", '/').unwrap())).unwrap();
        }
    });
    let mut files: Vec<PathBuf> =
        fs_err::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    files.sort();
    files
}
