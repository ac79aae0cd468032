//! The repository that runs itself: from a new tag, through its workflows, to an owner's runner.

use std::path::Path;

use serde_json::Value;

use super::super::ci::runner_path;
use super::super::expression::{Context, context, holds};
use super::super::runner::{Job, gitlab_script, template, workflow};
use super::super::servers::{Kind, PASSWORD, Server};
use super::owner::Owner;
use super::runners::tag;
use super::{Project, Team};
use crate::harness::{BUNDLE, Runs, checkout};

/// To spare a release build, this compiles the real `main.rs` against the library under test.
const CARGO: &str = r#"#!/bin/bash
set -eu
if [[ $1 == install ]]; then
    mkdir -p "$4/bin"; exec ln -s "$PROGRAM" "$4/bin/bundle"
fi
libraries=$(dirname "$PROGRAM")/deps; out=target/x86_64-unknown-linux-gnu/release; mkdir -p $out
newest() { echo "$1=$(ls -t "$libraries/lib$1"-*.rlib | head -1)"; }
CARGO_MANIFEST_DIR=$CHECKOUT rustc --edition 2024 "$CHECKOUT/src/main.rs" -C strip=symbols -o $out/bundle \
    -L "dependency=$libraries" --extern "$(newest bundle)" --extern "$(newest include_dir)"
"#;

/// `gh release create TAG --verify-tag FILE…`
const GH: &str = r#"#!/bin/bash
folder=${GITHUB_SERVER_URL#file://}/$GITHUB_REPOSITORY/releases/download/$3
mkdir -p "$folder" && cp "${@:5}" "$folder"
"#;

/// A stand-in for GitHub: a bare repository, its releases' files, and a web server for its pages.
pub struct GitHub {
    pages: Server,
    path: String,
}

impl GitHub {
    pub fn host(team: &mut Team) -> Self {
        team.write_program("runner/cargo", CARGO);
        team.write_program("runner/gh", GH);
        team.program("cp")
            .arg("-r")
            .args(["scripts", "LICENSE"].map(checkout))
            .arg(".")
            .run()
            .succeeds();
        team.shell(
            "git init -q --bare github/team/bundle; minisign -G -W -s release.key -p release.pub",
        );
        let home = dirs::home_dir().unwrap().join(".rustup").display().to_string();
        let server = format!("file://{}", team.path("github").display());
        team.variables.extend([
            ("RUSTUP_HOME", std::env::var("RUSTUP_HOME").unwrap_or(home)),
            ("PROGRAM", BUNDLE.to_owned()),
            ("CHECKOUT", env!("CARGO_MANIFEST_DIR").to_owned()),
            ("GITHUB_SERVER_URL", server),
            ("GITHUB_REPOSITORY", "team/bundle".to_owned()),
            ("GITHUB_REF_NAME", concat!("v", env!("CARGO_PKG_VERSION")).to_owned()),
        ]);
        Self { pages: Server::start(Kind::Http), path: runner_path(team) }
    }

    /// On a fresh machine but for its store. Returns the log.
    pub fn run(&self, team: &Team, job: &Value) -> String {
        team.shell("rm -rf temp; mkdir temp");
        let mut settings: Context = context([
            ("github.event_name", "schedule"),
            ("runner.temp", team.path("temp").to_str().unwrap()),
            ("pages.base_url", &self.pages.readable("pages")),
            ("pages.folder", self.pages.folder("pages").to_str().unwrap()),
            ("vars.BUNDLE_TRUST", &team.read("keys/bundle.pub")),
            ("secrets.BUNDLE_SIGN_KEY", &team.read("keys/bundle.key")),
            ("secrets.RELEASE_SIGN_KEY", &team.read("release.key")),
        ]);
        assert!(holds(&job["if"], &settings));
        let mut runner =
            Job { team, machine: "builder", path: self.path.clone(), log: String::new() };
        runner.run(&job["steps"], &mut settings);
        runner.log
    }

    /// Makes a release, and types the owner's one line. Returns the program.
    pub fn release_and_install(&self, team: &Team, home: &Path) -> String {
        self.run(team, &workflow("release")["jobs"]["release"]);
        let line =
            "curl -fsSL file://$(echo $PWD/github/team/bundle/releases/download/*)/install.sh | sh";
        let install = || team.program("bash").args(["-c", line]).env("HOME", home).run();
        let program = home.join(".local/bin/bundle").display().to_string();
        install().succeeds().says(&format!("{program} setup"));
        team.shell("echo >>$(echo github/team/bundle/releases/download/*/*.tgz)");
        install().exits(1).says("is not the file that was released");
        assert_eq!(fs_err::read_dir(home.join(".local/bin")).unwrap().count(), 1);
        program
    }
}

#[test]
fn a_new_tag_is_published_and_an_owner_with_only_the_install_script_gets_its_runner() {
    let mut project = Project::of_runners();
    let github = GitHub::host(&mut project.team);
    let publish = &workflow("publish")["jobs"]["publish"];
    assert!(github.run(&project, publish).contains("published ollama-sycl-0.30.0-full"));
    let owner = Owner::of(&project);
    let program = github.release_and_install(&project, &owner.machine.path("home"));

    tag(&project, "0.99.0", "b");
    let log = github.run(&project, publish);
    assert!(
        log.contains("published ollama-sycl-0.99.0-runner") && log.contains("present   0.30.0")
    );
    let commits = || project.shell("git -C github/team/bundle rev-list --count published").stdout;
    github.run(&project, publish);
    assert_eq!(commits(), "2\n");

    owner.upgrade_ollama();
    owner.run(&program, "setup --root root --yes").run().says("published in http://127.0.0.1");
    assert_eq!(owner.installed()["version"], "0.99.0");
}

#[test]
fn a_release_takes_in_no_secret_key_and_no_login() {
    let team = Team::copying();
    let (public, secret) = (team.read("keys/bundle.pub"), team.read("keys/bundle.key"));
    for (cache, key) in
        [("https://cache.example", &secret), ("https://me:pw@cache.example", &public)]
    {
        let mut release = team.program(checkout("scripts/release"));
        release.args(["keys/bundle.key", "out"]).env("BUNDLE_DEFAULT_CACHE", cache);
        release.env("BUNDLE_DEFAULT_TRUST", key).run().exits(2).says("BUNDLE_DEFAULT_");
    }
}

#[test]
fn the_gitlab_twin_publishes_in_the_projects_registry() {
    let (mut project, registry) = (Project::of_runners(), Server::start(Kind::Oci));
    let host = registry.proxy.as_ref().unwrap().host.clone();
    project.write_program("runner/cargo", CARGO);
    let mut job = project.program_on("builder", "bash");
    job.env("PATH", runner_path(&project)).envs([
        ("PROGRAM", BUNDLE),
        ("CI_REGISTRY", &host),
        ("CI_REGISTRY_IMAGE", &format!("{host}/team/bundle")),
        ("CI_REGISTRY_USER", "ci"),
        ("CI_REGISTRY_PASSWORD", PASSWORD),
        ("BUNDLE_SIGN_KEY", "keys/bundle.key"),
    ]);
    let script = gitlab_script(&template("gitlab/publish.yml")["publish"]);
    job.args(["-eo", "pipefail", "-c", &script]).run().succeeds().says("0.30.0-full");

    let variables = project.variables.clone();
    registry.log_in(&mut project.team, PASSWORD);
    project.team.variables = variables;
    let flags = format!("--cache oci://{host}/team/bundle/published --trust ../keys/bundle.pub");
    let mut install =
        project.on("owner", &format!("install ollama-sycl --output full --prefix p {flags}"));
    install.current_dir(project.path("owner")).run().succeeds().says("0.30.0");
}
