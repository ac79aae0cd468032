//! A folder of compiled files. `tree/` in it is what gets packed; the rest is there to search.

use std::collections::BTreeSet;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use miette::Diagnostic;
use tempfile::TempDir;

use crate::closure::{
    Error, Layout, Node, Placed, Proof, Rules, Soname, collect, prove, system_library_folders,
};
use crate::store::RelativePath;

/// `main` succeeds only if it gets its answer from `a`, which may get it from `b`.
pub const MAIN: &str = "int a(void); int main(void) { return a() != 42; }";
pub const A: &str = "int a(void) { return 42; }";
pub const A_VIA_B: &str = "int b(void); int a(void) { return b(); }";
pub const B: &str = "int b(void) { return 42; }";
pub const A_VIA_PLUGIN: &str = r#"#include <dlfcn.h>
    int a(void) {
        void *plugin = dlopen("libplugin.so", RTLD_NOW);
        return plugin ? ((int (*)(void))dlsym(plugin, "b"))() : 0;
    }"#;
pub const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,";
pub const RUNPATH: &str = "-Wl,--enable-new-dtags,-rpath,";

pub struct Fixture {
    folder: TempDir,
    pub rules: Rules,
    /// File names that are a vendor's.
    pub vendor: Vec<&'static str>,
    pub search: Vec<&'static str>,
}

/// A tree that was collected, proved, and written to another place.
pub struct Packed {
    folder: TempDir,
    pub layout: Layout,
    pub edited: BTreeSet<RelativePath>,
    pub proof: Proof,
}

impl Fixture {
    pub fn new() -> Self {
        let mut rules = Rules { libdir: RelativePath::fixed("lib"), ..Rules::default() };
        rules.host.reference = system_library_folders();
        Self { folder: TempDir::new().unwrap(), rules, vendor: Vec::new(), search: vec!["deps"] }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    fn new_path(&self, path: &str) -> PathBuf {
        fs_err::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        self.path(path)
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs_err::read(self.path(path)).unwrap()
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs_err::write(self.new_path(path), bytes).unwrap();
        fs_err::set_permissions(self.path(path), Permissions::from_mode(0o755)).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        fs_err::os::unix::fs::symlink(target, self.new_path(path)).unwrap();
    }

    pub fn tool(&self, program: &str, arguments: &[&str]) -> String {
        let output = Command::new(program).args(arguments).current_dir(self.path("")).output();
        let Output { status, stdout, stderr } = output.unwrap();
        assert!(status.success(), "{program}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8([stdout, stderr].concat()).unwrap()
    }

    /// `flags` are split at spaces, and paths in them start at the fixture's folder.
    pub fn program(&self, path: &str, source: &str, flags: &str) {
        self.write("source.c", source);
        self.new_path(path);
        let mut arguments = vec!["-fPIC", "-o", path, "-Wl,--no-as-needed", "source.c"];
        arguments.push("-Wl,--allow-shlib-undefined");
        arguments.extend(flags.split_whitespace());
        self.tool("gcc", &arguments);
    }

    /// Its soname is its file name, unless `flags` give another.
    pub fn library(&self, path: &str, source: &str, flags: &str) {
        let name = path.rsplit('/').next().unwrap();
        self.program(path, source, &format!("-shared -Wl,-soname,{name} {flags}"));
    }

    pub fn dlopen(&mut self, caller: &str, name: &str) {
        self.rules.dlopen.entry(caller.to_owned()).or_default().push(name.parse().unwrap());
    }

    pub fn runs(&self, program: &str) -> bool {
        run(&mut Command::new(self.path(program))).status.success()
    }

    pub fn placed(&self, source: &Path) -> Placed {
        let vendor = self.vendor.iter().any(|name| source.ends_with(name));
        Placed { source: source.to_owned(), executable: true, vendor, origin: None }
    }

    pub fn layout_of(&self, folder: &str) -> Layout {
        let mut layout = Layout::new();
        for entry in walkdir::WalkDir::new(self.path(folder)).min_depth(1) {
            let entry = entry.unwrap();
            let node = match fs_err::read_link(entry.path()) {
                Ok(target) => Node::Link(target.display().to_string()),
                Err(_) if entry.path().is_dir() => Node::Directory,
                Err(_) => Node::File(self.placed(entry.path())),
            };
            layout.insert(RelativePath::from_path(entry.relative_path()).unwrap(), node);
        }
        layout
    }

    pub fn prove(&self) -> Result<Proof, Error> {
        prove(&self.layout_of("tree"), &self.rules)
    }

    pub fn candidates(&self, name: &Soname) -> Vec<Placed> {
        let paths = self.search.iter().map(|folder| self.path(&format!("{folder}/{name}")));
        paths.filter(|path| path.is_file()).map(|path| self.placed(&path)).collect()
    }

    pub fn pack(&self) -> Result<Packed, Error> {
        Packed::new(self.layout_of("tree"), &self.rules, &|name| self.candidates(name))
    }
}

impl Packed {
    pub fn new(
        mut layout: Layout,
        rules: &Rules,
        search: &dyn Fn(&Soname) -> Vec<Placed>,
    ) -> Result<Self, Error> {
        let folder = TempDir::new().unwrap();
        let edited = collect(&mut layout, rules, search, folder.path())?;
        let proof = prove(&layout, rules)?;
        let packed = Self { folder, layout, edited, proof };
        for (path, node) in packed.layout.iter().chain(&rules.provided) {
            let path = packed.path(path.as_str());
            fs_err::create_dir_all(path.parent().unwrap()).unwrap();
            match node {
                Node::Directory => fs_err::create_dir_all(path).unwrap(),
                Node::Link(target) => fs_err::os::unix::fs::symlink(target, path).unwrap(),
                Node::File(placed) => {
                    fs_err::copy(&placed.source, &path).unwrap();
                    fs_err::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
                }
            }
        }
        Ok(packed)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join("moved tree").join(path)
    }

    pub fn read(&self, path: &str) -> Vec<u8> {
        fs_err::read(self.path(path)).unwrap()
    }

    #[track_caller]
    pub fn assert_runs(&self, program: &str) {
        let output = run(&mut Command::new(self.path(program)));
        assert!(output.status.success(), "{output:?}");
    }

    pub fn files(&self) -> Vec<&str> {
        let files = self.layout.iter().filter(|(_, node)| matches!(node, Node::File(_)));
        files.map(|(path, _)| path.as_str()).collect()
    }
}

pub fn names(paths: &BTreeSet<RelativePath>) -> Vec<&str> {
    paths.iter().map(RelativePath::as_str).collect()
}

/// Runs with every symbol bound at once, and none of cargo's library paths.
pub fn run(command: &mut Command) -> Output {
    if !command.get_envs().any(|(name, _)| name == "LD_LIBRARY_PATH") {
        command.env_remove("LD_LIBRARY_PATH");
    }
    loop {
        match command.env("LD_BIND_NOW", "1").output() {
            // Another test's child may briefly hold a file that this one has just written.
            Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                std::thread::yield_now();
            }
            output => return output.unwrap(),
        }
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Error>, phrases: &[&str]) {
    let Err(error) = result else { panic!("no error that says {phrases:?}") };
    let help = error.help().expect("every error has a remedy");
    let message = format!("{error}\n{help}");
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in:\n{message}");
    }
}
