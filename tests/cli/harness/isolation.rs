//! Runs things apart from this machine: in a bare root, or as another user.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

use super::{BUNDLE, Runs, Workspace};

const HOST_FOLDERS: [&str; 3] = ["/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];
const OTHER_USER: &str = "4242";

/// Root ignores file modes, which hides faults that every other user meets. The programs that this
/// thread starts from now on do not.
pub fn obey_file_modes() {
    if geteuid().is_root() {
        for power in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
            remove_capability_from_bounding_set(power).unwrap();
        }
    }
}

impl Workspace {
    /// bubblewrap, with `tree` at `place` in a root that has only the host libraries that its
    /// manifest declares. Add mounts and variables, then the program.
    pub fn bare_root(&self, tree: &Path, place: &str) -> Command {
        let manifest = self.command(["inspect", "--json"]).arg(tree).run().succeeds().json();
        let mut root = self.program("bwrap");
        root.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", "/tmp");
        root.args(["--unshare-all", "--die-with-parent", "--chdir", "/tmp"]);
        root.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for library in manifest["host"]["libraries"].as_array().unwrap() {
            let name = library.as_str().unwrap();
            let mut copies = HOST_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
            let file = copies.find(|file| file.exists()).unwrap();
            root.arg("--ro-bind").arg(file).arg(format!("/usr/lib/{name}"));
        }
        root.args(["--symlink", "usr/lib", "/lib64", "--symlink", "lib", "/usr/lib64"]);
        root.arg("--ro-bind").arg(tree).arg(place);
        root
    }
}

/// An ordinary user with an empty home, which holds a copy of the program.
pub struct Stranger {
    home: tempfile::TempDir,
}

impl Stranger {
    pub fn new() -> Self {
        let home = tempfile::Builder::new().prefix("bundle stranger ").tempdir().unwrap();
        fs_err::set_permissions(home.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
        fs_err::copy(BUNDLE, home.path().join("bundle")).unwrap();
        Self { home }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.home.path().join(path)
    }

    /// Bash in their home, with the program as `$BUNDLE`. Only root can become someone else, so
    /// any other user takes the new identity in a user namespace.
    pub fn shell(&self, script: &str) -> Command {
        let mut command;
        if geteuid().is_root() {
            command = Command::new("setpriv");
            command.args(["--reuid", OTHER_USER, "--regid", OTHER_USER, "--clear-groups"]);
        } else {
            command = Command::new("unshare");
            command.args(["--map-user", OTHER_USER, "--map-group", OTHER_USER]);
        }
        command.args(["bash", "-euo", "pipefail", "-c", script]).current_dir(self.home.path());
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", self.home.path());
        command.env("BUNDLE", self.path("bundle"));
        command
    }

    /// Gives them a store with the downloads of `store`, and nothing unpacked or built.
    pub fn take_downloads(&self, store: &Path) {
        self.shell("mkdir -p .cache/bundle/v1/downloads").run().succeeds();
        for download in fs_err::read_dir(store.join("v1/downloads")).unwrap() {
            let download = download.unwrap();
            if download.path().extension().is_none() {
                let copy = self.path(".cache/bundle/v1/downloads").join(download.file_name());
                fs_err::copy(download.path(), copy).unwrap();
            }
        }
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        super::make_removable(self.home.path());
    }
}
