//! A folder and a store for each test, and the checks that tests make of a command.

pub mod current;
pub mod device;
pub mod driver;
mod isolation;
pub mod ollama;
mod run;
pub mod server;
pub mod tools;

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub use isolation::Stranger;
pub use run::{Background, Run, Runs, free_port, kill_at_every, wait_until};

pub const BUNDLE: &str = env!("CARGO_BIN_EXE_bundle");

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The user's own store, so that the toolchain is fetched once for the tests and for real use.
pub fn shared_store() -> PathBuf {
    let in_cache = || dirs::cache_dir().unwrap().join("bundle");
    std::env::var_os("BUNDLE_STORE").map_or_else(in_cache, PathBuf::from)
}

/// What tests keep between runs. It lies beside the store, so that hard links reach it.
pub fn kept(name: &str) -> PathBuf {
    let folder = shared_store().with_file_name("bundle-tests");
    fs_err::create_dir_all(&folder).unwrap();
    folder.join(name)
}

/// Waits until no other test, in any process, holds the lock of that name.
pub fn exclusive(name: &str) -> fs_err::File {
    let file = fs_err::File::create(kept(&format!("{name}.lock"))).unwrap();
    file.file().lock().unwrap();
    file
}

/// A store that has the sources of `hello` and has built nothing.
static TOOLCHAIN_STORE: LazyLock<PathBuf> = LazyLock::new(|| {
    let store = kept("toolchain-store");
    Command::new(BUNDLE).args(["fetch", "hello", "--store"]).arg(&store).run().succeeds();
    store
});

/// An empty working folder, removed when dropped, and the store that commands in it use.
pub struct Workspace {
    root: tempfile::TempDir,
    pub store: PathBuf,
}

impl Workspace {
    /// With an empty store of its own.
    pub fn new() -> Self {
        isolation::obey_file_modes();
        let root = tempfile::Builder::new().prefix("test-").tempdir_in(kept("")).unwrap();
        fs_err::create_dir(root.path().join("work")).unwrap();
        Self { store: root.path().join("store"), root }
    }

    /// With a store of its own that has gcc, and a copy of `hello` to edit in `recipes/hello`.
    /// The store's files are hard links: replace one, never write into it.
    pub fn with_hello() -> Self {
        let workspace = Self::new();
        Command::new("cp").arg("-al").arg(&*TOOLCHAIN_STORE).arg(&workspace.store).run().succeeds();
        workspace.bundle(["init", "hello"]).succeeds();
        workspace
    }

    /// With the user's store, for the real recipes.
    pub fn shared() -> Self {
        let mut workspace = Self::new();
        workspace.store = shared_store();
        workspace
    }

    /// With the user's downloads and results, and no pin of theirs: a stand-in must not become one.
    pub fn with_own_pins() -> Self {
        let workspace = Self::new();
        fs_err::create_dir_all(workspace.store.join("v1")).unwrap();
        for area in ["v1/downloads", "v1/listings", "v1/locks", "v1/results", "v1/trees"] {
            fs_err::create_dir_all(shared_store().join(area)).unwrap();
            fs_err::os::unix::fs::symlink(shared_store().join(area), workspace.store.join(area))
                .unwrap();
        }
        workspace
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.path().join("work").join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(&path, content).unwrap();
        path
    }

    pub fn write_program(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write(path, content);
        fs_err::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs_err::read_to_string(self.path(path)).unwrap()
    }

    /// Replaces text that must be there.
    pub fn edit(&self, path: &str, old: &str, new: &str) {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no `{old}`");
        self.write(path, text.replacen(old, new, 1));
    }

    /// Any program, to run in the working folder.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("BUNDLE_STORE", &self.store).env("NO_COLOR", "1");
        command
    }

    pub fn command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = self.program(BUNDLE);
        command.args(arguments);
        command
    }

    pub fn bundle(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Run {
        self.command(arguments).run()
    }

    /// Runs a bash script that must succeed, with the program under test as `$BUNDLE`.
    #[track_caller]
    pub fn shell(&self, script: &str) -> Run {
        let mut bash = self.program("bash");
        bash.args(["-euo", "pipefail", "-c", script]).env("BUNDLE", BUNDLE).run().succeeds()
    }

    /// Runs `bundle build`, which must succeed, and returns the artifact's path.
    #[track_caller]
    pub fn build(&self, arguments: &[&str]) -> PathBuf {
        self.command(["build"]).args(arguments).run().succeeds().last_line().into()
    }

    /// Writes `recipe.toml`, whose output is the whole of one source, given by its keys.
    pub fn copying_recipe(&self, source: &str) {
        let head = "schema = 1\nname = 'copy'\nversion = '1'\n";
        let output = "[output.copy]\nfiles = { files = 'input:.' }\n";
        self.write("recipe.toml", format!("{head}[source.input]\n{source}\n{output}"));
    }

    /// Unpacks with the system's tar and its default settings.
    pub fn unpack(&self, artifact: &Path, folder: &str) -> PathBuf {
        let folder = self.path(folder);
        fs_err::create_dir_all(&folder).unwrap();
        self.program("tar").arg("-xf").arg(artifact).arg("-C").arg(&folder).run().succeeds();
        folder
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        make_removable(self.root.path());
    }
}

/// A store's folders are read-only. Its files may be links to a kept store, so they stay so.
fn make_removable(folder: &Path) {
    let unlock = ["-type", "d", "-exec", "chmod", "u+rwx", "{}", "+"];
    let _ = Command::new("find").arg(folder).args(unlock).output();
}

pub fn sha256(file: &Path) -> String {
    Command::new("sha256sum").arg(file).run().succeeds().stdout[..64].to_owned()
}

/// The same numbers for one seed, so that a failure can be run again.
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> [u8; 8] {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.0.to_be_bytes()
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (usize::from_be_bytes(self.next()) >> 32) % limit
    }
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = Random(seed);
    std::iter::repeat_with(|| random.next()[0]).take(length).collect()
}
