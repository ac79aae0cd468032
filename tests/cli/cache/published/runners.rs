//! Stand-ins for Ollama's repository, its releases and the runner's recipe, which build in no time.

use std::process::Command;

use super::{Project, Team};
use crate::harness::{Runs, Workspace};

const RECIPE: &str = "schema = 2
name = 'ollama-sycl'
version = '{{ollama}}'
default-output = 'runner'

[option.ollama.value]
'0.30.0' = { build = 'a' }

[option.ollama.unlisted]
minimum = '0.30'
read = { build = 'ollama-source:LLAMA_CPP_VERSION' }

[source.ollama-source]
git = 'https://forge.example/ollama'
rev = 'v{{ollama}}'
lock = false

[source.ollama]
git = 'https://forge.example/ollama'
rev = 'v{{ollama}}'
lock = false
exclude = ['lib/ollama/cuda']
vendor = true

[source.own]
path = '../../builds/{{ollama.build}}'

[source.vendor]
wheels = ['thing==1.0']
vendor = true

[output.runner]
home = 'lib/ollama/sycl'
provided = { 'lib/ollama/libggml-base.so.0' = 'ollama:lib/ollama/libggml-base.so.0' }
files = { 'lib/ollama/sycl/' = ['own:{large,libggml-sycl.so}', 'vendor:lib/{packed,stored}'] }

[output.full]
extends = 'runner'
files = { 'bin/ollama' = 'ollama:bin/ollama', 'lib/ollama' = 'ollama:lib/ollama' }
";

impl Project {
    /// A project whose `ollama-sycl` is the stand-in, and whose Ollama has released 0.30.0.
    pub fn of_runners() -> Self {
        let mut team = Team::of(Workspace::new());
        team.write("recipes/ollama-sycl/recipe.toml", RECIPE);
        team.write("forge/ollama/LICENSE", "Ollama's terms.\n");
        team.write("forge/ollama/lib/ollama/cuda/large", "Nobody asked for this.\n");
        team.shell(
            "mkdir -p builds/{a,b}; library() { gcc -shared -nostdlib -xc -o $1 - <<<\"int $2;\"; }
            library forge/ollama/lib/ollama/libggml-base.so.0 ggml_base
            for build in a b; do library builds/$build/libggml-sycl.so build_$build; done",
        );
        tag(&team, "0.30.0", "a");
        team.variables.push(mirror(&team));
        Self::of(team, "ollama-sycl")
    }

    pub fn publish_runners(&self, more: &str) -> Command {
        self.on("builder", &format!("publish --json --cache cache --sign keys/bundle.key {more}"))
    }
}

pub fn mirror(workspace: &Workspace) -> (&'static str, String) {
    let forge = workspace.path("forge");
    ("BUNDLE_URL_MIRRORS", format!("https://forge.example=file://{}", forge.display()))
}

/// Releases an Ollama that names `build`. It tells its version, and answers any request with a 404.
pub fn tag(workspace: &Workspace, release: &str, build: &str) {
    let program = format!(
        "#!/bin/sh\n[ $1 = serve ] && exec /usr/bin/python3 -m http.server -b 127.0.0.1 -d $HOME ${{OLLAMA_HOST#*:}}\n\
         echo ollama version is {release}\n"
    );
    workspace.write_program("forge/ollama/bin/ollama", program);
    workspace.write("forge/ollama/LLAMA_CPP_VERSION", build);
    workspace.shell(&format!(
        "cd forge/ollama; export GIT_CONFIG_GLOBAL=/dev/null; git init -q; git add -A
        git -c user.name=a -c user.email=a@example.org commit -qm release; git tag v{release}"
    ));
}

/// Does what Ollama's installer does with the newest release.
pub fn install_ollama(project: &Workspace, prefix: &std::path::Path) {
    let script = r#"rm -rf "$0/lib/ollama"; mkdir -p "$0"; cp -r forge/ollama/{bin,lib} "$0""#;
    project.program("bash").args(["-ec", script]).arg(prefix).run().succeeds();
}

#[test]
fn new_publishes_the_recent_releases_that_the_index_lacks_and_reports_one_that_fails() {
    let project = Project::of_runners();
    for (release, build) in [
        ("0.29.0", "a"),
        ("0.31.0", "a"),
        ("0.32.0", "absent"),
        ("0.100.0", "b"),
        ("0.101.0-rc1", "b"),
    ] {
        tag(&project, release, build);
    }
    let report = project.publish_runners("--new=3").run().exits(1).says("0.32.0 failed").json();
    let files = report["published"].as_array().unwrap().iter().map(|added| &added["file"]);
    let expected =
        ["0.100.0", "0.31.0"].map(|it| format!("ollama-sycl-{it}-runner-linux-64.tar.zst"));
    assert!(files.eq(&expected), "{report}");
    assert_eq!(report["failed"][0]["release"], "0.32.0");

    project.shell("cp -r builds/b builds/absent");
    let report = project.publish_runners("--new").run().succeeds().json();
    assert_eq!(report["present"], serde_json::json!(["0.100.0", "0.31.0"]));
    assert_eq!(report["published"].as_array().unwrap().len(), 2);

    // With nothing new, a machine that has an empty store fetches no source and writes nothing.
    let state = || project.shell("find cache -type f -printf '%p %C@\n'").stdout;
    let before = state();
    let mut idle = project.on("fresh", "publish --new --cache cache --sign keys/bundle.key");
    idle.run().succeeds().never_says("Fetched").says("present   0.100.0");
    assert_eq!(state(), before);

    // A new key signs at once, and a changed recipe is published again.
    project.shell("mv keys old; $BUNDLE keygen keys");
    project
        .publish_runners("--new=1 --trust old/bundle.pub")
        .run()
        .succeeds()
        .never_says("Published");
    project.write("builds/a/large", "fixed");
    project.publish_runners("--new=1").run().succeeds().says("Published ollama-sycl-0.100.0");
    project.publish_runners("--new --with ollama=0.31.0").run().exits(2).says("--new");
}

#[test]
fn key_and_plan_pin_a_new_release_and_name_what_they_leave_out() {
    let project = Project::of_runners();
    tag(&project, "0.31.0", "b");
    let recipe = "recipes/ollama-sycl/recipe.toml";
    project.edit(
        recipe,
        "\n\n[option.ollama.unlisted]",
        "\n'0.31.0' = { build = 'b' }\n[option.ollama.unlisted]",
    );
    // A folder counts as offline, so this is a server.
    let port = crate::harness::free_port();
    let mut daemon = project.program("bash");
    let serve =
        "exec \"$(git --exec-path)/git-daemon\" --listen=127.0.0.1 --base-path=forge --export-all";
    daemon.args(["-c", &format!("{serve} --port={port}")]);
    let _daemon = crate::harness::Background::listening(&mut daemon, &project.path("log"), port);
    let run = |machine: &str, arguments: &str| {
        let mirror = format!("https://forge.example=git://127.0.0.1:{port}");
        project.on(machine, arguments).env("BUNDLE_URL_MIRRORS", mirror).run().succeeds()
    };
    let offline = || project.on("first", "plan --offline").env_remove("BUNDLE_URL_MIRRORS").run();
    offline().exits(1).says("leaving out ollama=0.30.0");
    run("first", "key");
    run("first", "plan --offline").says("leaving out ollama=0.31.0");
    let key = run("first", "key --with ollama=0.31.0");
    assert_eq!(run("second", "plan --json").json()["variants"][1]["key"], key.last_line());
}
