//! `setup`, `--follow`, `install` and `image` for an owner who can build nothing.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use super::Project;
use super::runners::{install_ollama, tag};
use crate::arc::machine::{B580, Machine};
use crate::harness::{BUNDLE, Runs, tools};

const PREFIX: &str = "root/usr/local";

pub struct Owner<'a> {
    project: &'a Project,
    pub machine: Machine,
}

impl<'a> Owner<'a> {
    pub fn of(project: &'a Project) -> Self {
        Self { project, machine: Machine::with(&[B580]).with_driver() }
    }

    pub fn upgrade_ollama(&self) {
        install_ollama(self.project, &self.machine.path(PREFIX));
    }

    /// With no programs, and no right to make a user namespace.
    pub fn run(&self, program: &str, arguments: &str) -> Command {
        let bubblewrap = tools::source("bubblewrap", "bubblewrap").join("bin/bwrap");
        let mut command = self.machine.program(bubblewrap);
        command.args(["--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--", program]);
        command.args(arguments.split_whitespace()).env_clear().env("PATH", "/nowhere");
        command.env("HOME", "/home/owner").env("BUNDLE_STORE", self.machine.path("store"));
        command.env("NO_COLOR", "1").env("BUNDLE_PYTHON_INDEX", &self.project.wheels.address);
        command
    }

    fn setup(&self, more: &str) -> Command {
        self.run(BUNDLE, &format!("setup --root root {more}"))
    }

    fn flags(&self) -> String {
        let [cache, key] = ["cache", "keys/bundle.pub"].map(|path| self.project.path(path));
        format!("--cache {} --trust {}", cache.display(), key.display())
    }

    /// The manifest of the installed runner, which must be intact.
    pub fn installed(&self) -> Value {
        let runner = format!("{PREFIX}/lib/ollama/sycl");
        self.machine.bundle(["verify", &runner]).succeeds();
        self.machine.bundle(["inspect", "--json", &runner]).json()
    }
}

/// The stand-in runner has no backend, so the diagnosis that ends `setup` fails.
#[test]
fn setup_finds_a_release_that_it_has_never_heard_of_and_remembers_the_cache() {
    let project = Project::of_runners();
    tag(&project, "0.98.0", "a");
    project.publish_runners("--new=1").run().succeeds();
    let owner = Owner::of(&project);
    owner.upgrade_ollama();
    project.wheels.take_count();

    let plan = owner.setup(&format!("--dry-run {}", owner.flags())).run().succeeds();
    plan.says("for Ollama 0.98.0, published in").says("kB to download").never_says("sandbox");
    assert!(!owner.machine.path("store").exists() && project.wheels.take_count() == 0);
    owner.setup(&format!("--yes {}", owner.flags())).run().says("The runner is installed");
    assert_eq!(owner.installed()["version"], "0.98.0");
    let remembered = owner.machine.path("root/home/owner/.config/bundle/publisher.json");
    assert_eq!(remembered.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    // Ollama is upgraded before the publisher has noticed.
    tag(&project, "0.99.0", "b");
    owner.upgrade_ollama();
    let miss = owner.setup("").run().exits(1).says("no terminal").says("not published in");
    miss.says("GB to download and about").says("of compiling");
    owner.setup("--yes --require-cache").run().exits(1).says("forbids building the runner");
    owner.setup("--dry-run --cache=").run().succeeds().says("no cache of runners is set");

    project.publish_runners("--new=1").run().succeeds();
    project.wheels.take_count();
    project.bundle(["keygen", "others"]).succeeds();
    let mut standing = owner.setup("--yes --json");
    let report = standing.env("BUNDLE_TRUST", project.path("others/bundle.pub")).run().json();
    assert_eq!(report["plan"]["runner"]["from"], "cache");
    assert_eq!((&owner.installed()["version"], project.wheels.take_count()), (&"0.99.0".into(), 0));
}

#[test]
fn setup_refuses_an_index_by_name_and_changes_nothing() {
    let project = Project::of_runners();
    project.publish_runners("").run().succeeds();
    project.shell("rm -r cache/v1/signatures");
    let owner = Owner::of(&project);
    owner.upgrade_ollama();
    let state = || owner.machine.shell("find . -printf '%p %C@\n'").stdout;
    let before = state();
    owner.setup(&format!("--yes {}", owner.flags())).run().exits(1).says("not signed by a trusted");
    assert_eq!(state(), before);
}

#[test]
fn follow_waits_for_the_publisher_and_then_would_build() {
    let project = Project::of_runners();
    project.publish_runners("").run().succeeds();
    tag(&project, "0.99.0", "b");
    let owner = Owner::of(&project);
    owner.upgrade_ollama();
    owner.machine.shell("mkdir run");
    let stage = |stage: &str| {
        let mut stage = owner.setup(&format!("--stage {stage} {}", owner.flags()));
        stage.env("RUNTIME_DIRECTORY", "run");
        stage
    };
    stage("get").run().exits(1).says("has not published a runner for Ollama 0.99.0 yet");
    stage("get").env("BUNDLE_FOLLOW_WAIT", "0s").run().exits(1).says("git cannot fetch");
    project.publish_runners("--new=1").run().succeeds();
    stage("get").run().succeeds();
    stage("install").run().succeeds();
    assert_eq!(owner.installed()["version"], "0.99.0");
}

#[test]
fn with_no_ollama_the_newest_published_full_brings_its_own() {
    let project = Project::of_runners();
    tag(&project, "0.98.0", "a");
    tag(&project, "0.99.0", "a");
    project.publish_runners("--new --output full").run().succeeds();
    let owner = Owner::of(&project);
    owner
        .setup(&format!("--yes --prefix {PREFIX} {}", owner.flags()))
        .run()
        .says("with Ollama 0.99.0");
    assert!(owner.machine.read(format!("{PREFIX}/bin/ollama")).contains("0.99.0"));
    assert!(!owner.machine.path(PREFIX).join("lib/ollama/cuda").exists());

    let install = |more: &str| {
        let line =
            format!("install ollama-sycl --root root --prefix root/other --output full {more}");
        owner.run(BUNDLE, &format!("{line} --require-cache {}", owner.flags())).run()
    };
    install("--with Ollama=v0.98.0").succeeds().says("0.98.0");
    install("--with ollama=latest").succeeds().says("to 0.99.0");
    install("--with ollama=0.97.0").exits(1).says("has not published");
}

#[test]
fn an_image_of_a_published_artifact_is_that_of_the_built_one() {
    let project = Project::new();
    project.write_program("builds/a/small", fs_err::read("/usr/bin/true").unwrap());
    project.publish("cache", "1.0");
    let image = |arguments: &str| {
        let flags = "--json --out image.tar --entrypoint lib/tool/own/small";
        let mut image = project.on("builder", &format!("image {arguments} {flags}"));
        image
            .env("BUNDLE_STORE", crate::harness::shared_store())
            .env_remove("BUNDLE_CONDA_CHANNEL");
        image.run().succeeds().json()["digest"].clone()
    };
    let built = project.on("builder", "build .").run().succeeds();
    let published = image("tool --cache cache --trust keys/bundle.pub --require-cache");
    assert_eq!(published, image(built.last_line()));
}
