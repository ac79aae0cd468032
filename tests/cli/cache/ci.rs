//! The CI templates: linted, and their shell steps run.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Team;
use super::expression::Context;
use super::runner::{Job, gitlab_script, template};
use super::servers::{Kind, PASSWORD, Server};
use crate::harness::{BUNDLE, Run, Runs, Workspace, checkout, tools};

/// With text that a careless template would run, or split.
const RECIPE: &str = "-my $(touch injected) recipe";

fn linters() -> PathBuf {
    tools::source("tests/tools/cache", "linters").join("bin")
}

/// A team with a recipe in an awkward folder, and the commit that its templates install.
/// To spare a release build, what they install is a crate that starts the program under test.
fn project() -> (Team, String, String) {
    let mut team = Team::compiling(
        "echo made >/out/file; x86_64-conda-linux-gnu-gcc -xc -o /out/passes - <<<'int main() {}'",
    );
    let check = "host.from = 'gcc'\n[check.runs]\nrun = ['/artifact/{{folder}}/passes']\n";
    team.write("recipe.toml", team.read("recipe.toml") + check);
    team.write(
        "tool/Cargo.toml",
        "[package]\nname = 'bundle'\nversion = '1.0.0'\nedition = '2024'\n[workspace]\n",
    );
    let main = format!(
        "use std::os::unix::process::CommandExt;\n\
         fn main() {{ panic!(\"{{}}\", std::process::Command::new(r#\"{BUNDLE}\"#).args(std::env::args_os().skip(1)).exec()) }}"
    );
    team.write("tool/src/main.rs", main);
    let commit = team.shell(&format!(
        "mkdir -- '{RECIPE}'; mv -- recipe.toml make.sh '{RECIPE}'; cd tool; cargo generate-lockfile --offline
         git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm tool; git rev-parse HEAD"
    ));
    let rustup = std::env::var("RUSTUP_HOME")
        .unwrap_or_else(|_| dirs::home_dir().unwrap().join(".rustup").display().to_string());
    team.variables =
        vec![("RUSTUP_HOME", rustup), ("CARGO_HOME", team.path("cargo").display().to_string())];
    let repository = url::Url::from_file_path(team.path("tool")).unwrap().into();
    (team, repository, commit.last_line().to_owned())
}

/// The runner's `sysctl` is Ubuntu 24.04's, and its `sudo` only says what it was asked.
pub fn runner_path(team: &Team) -> String {
    team.write_program("runner/sysctl", "#!/bin/sh\necho 1\n");
    team.write_program("runner/sudo", "#!/bin/sh\necho sudo \"$@\"\n");
    format!(
        "{}:{}:{}",
        team.path("runner").display(),
        linters().display(),
        std::env::var("PATH").unwrap()
    )
}

#[test]
fn actionlint_and_shellcheck_pass_the_templates() {
    let (workspace, linters) = (Workspace::new(), linters());
    workspace
        .program("cp")
        .arg("-r")
        .arg(checkout("templates/github"))
        .arg(".github")
        .run()
        .succeeds();
    workspace
        .program("cp")
        .arg("-r")
        .arg(checkout(".github/workflows"))
        .arg(".github")
        .run()
        .succeeds();
    workspace.shell("git init -q");
    let lint = || {
        workspace
            .program(linters.join("actionlint"))
            .arg("-shellcheck")
            .arg(linters.join("shellcheck"))
            .run()
    };
    lint().succeeds();
    workspace.edit(".github/workflows/bundle.yml", " trust:", " trusts:");
    lint().exits(1).says("trusts");

    // actionlint reads no script of an action's.
    let action = template("github/actions/bundle/action.yml");
    let steps = action["runs"]["steps"].as_array().unwrap().iter();
    let gitlab = [
        ("gitlab-ci", "tool"),
        ("gitlab-ci", "plan"),
        ("bundle-job", ".bundle"),
        ("publish", "publish"),
    ]
    .map(|(file, job)| gitlab_script(&template(&format!("gitlab/{file}.yml"))[job]));
    let scripts = ["release", "published", "install.sh.in"].map(|it| checkout("scripts").join(it));
    workspace.program(linters.join("shellcheck")).args(scripts).run().succeeds();
    for script in
        steps.filter_map(|step| step["run"].as_str()).chain(gitlab.iter().map(String::as_str))
    {
        let file = workspace.write("script", format!("#!/bin/bash\nset -e\n{script}"));
        // SC2153 guesses at misspellings among variables that it cannot see being set.
        workspace
            .program(linters.join("shellcheck"))
            .arg("--exclude=SC2153")
            .arg(file)
            .run()
            .succeeds();
    }
}

#[test]
fn the_github_workflow_builds_each_variant_once_and_then_takes_it_from_a_cache() {
    let (team, repository, commit) = project();
    let registry = Server::start(Kind::Oci);
    team.shell(r#"mkdir stores; cp -al "$BUNDLE_STORE" stores/second"#);
    let workflow = template("github/workflows/bundle.yml");
    let mut settings: Context = [
        ("env.RECIPE", RECIPE.to_owned()),
        ("github.ref", "refs/heads/main".to_owned()),
        ("github.event.repository.default_branch", "main".to_owned()),
        ("runner.temp", team.path("runner temp").display().to_string()),
        ("vars.BUNDLE_REPOSITORY", repository),
        ("vars.BUNDLE_COMMIT", commit),
        ("vars.BUNDLE_CACHE", registry.writable("github")),
        ("vars.BUNDLE_REGISTRY_USER", "ci".to_owned()),
        ("secrets.BUNDLE_REGISTRY_PASSWORD", PASSWORD.to_owned()),
        ("vars.BUNDLE_TRUST", team.read("keys/bundle.pub")),
        ("secrets.BUNDLE_SIGN_KEY", team.read("keys/bundle.key")),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into();
    let path = runner_path(&team);
    let run = |job: &str, machine: &str, mut context: Context| {
        let mut runner = Job { team: &team, machine, path: path.clone(), log: String::new() };
        runner.run(&workflow["jobs"][job]["steps"], &mut context);
        (context, runner.log)
    };
    let (planned, _) = run("plan", "planner", settings.clone());
    let matrix: Value = serde_json::from_str(&planned["steps.plan.outputs.matrix"]).unwrap();
    assert_eq!(matrix["include"].as_array().unwrap().len(), 2);
    let build = |index: usize, machine, settings: &Context| {
        let row = matrix["include"][index].as_object().unwrap().iter();
        let row =
            row.map(|(name, value)| (format!("matrix.{name}"), value.as_str().unwrap().to_owned()));
        team.shell("rm -rf 'runner temp'/bundle-????????????*");
        let (context, log) =
            run("build", machine, settings.clone().into_iter().chain(row).collect());
        assert!(log.contains(&format!("{}: OK", context["steps.bundle.outputs.file"])), "{log}");
        (context["steps.bundle.outputs.key"].clone(), log)
    };

    let (key, log) = build(0, "builder", &settings);
    assert_eq!(format!("sha256:{key}"), team.bundle(["key", "--", RECIPE]).last_line());
    assert!(
        log.contains("sudo -n sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"),
        "{log}"
    );
    let order =
        ["Building make", "Checking runs", "Pushed"].map(|line| log.find(line).expect(&log));
    assert!(order.is_sorted(), "{log}");
    settings.insert("vars.BUNDLE_CHECK".to_owned(), "false".to_owned());
    let (_, log) = build(1, "second", &settings);
    assert!(log.contains("Fetched step make") && !log.contains("Checking"), "{log}");
    assert_eq!(build(0, "third", &settings).1, "made-1-one-linux-64.tar.zst: OK\n");

    // A pull request is given no key, and here has nothing in GitHub's cache.
    settings.insert("github.ref".to_owned(), "refs/pull/7/merge".to_owned());
    settings.remove("vars.BUNDLE_CHECK");
    team.shell("rm -r github-cache");
    let (_, log) = build(1, "fork", &settings);
    assert!(log.contains("Fetched made-1-two") && !log.contains("Pushed"), "{log}");
    assert!(!team.path("injected").exists());
}

#[test]
fn the_gitlab_jobs_build_or_without_user_namespaces_take_from_the_cache() {
    let (mut team, repository, commit) = project();
    let (path, registry) = (runner_path(&team), Server::start(Kind::Oci));
    team.variables.extend([
        ("PATH", path),
        ("BUNDLE_RECIPE", RECIPE.to_owned()),
        ("BUNDLE_REPOSITORY", repository),
        ("BUNDLE_COMMIT", commit),
        ("BUNDLE_CACHE", registry.writable("gitlab")),
        ("CI_REGISTRY", registry.proxy.as_ref().unwrap().host.clone()),
        ("CI_COMMIT_REF_PROTECTED", "true".to_owned()),
        ("CI_REGISTRY_USER", "ci".to_owned()),
        ("CI_REGISTRY_PASSWORD", PASSWORD.to_owned()),
        ("BUNDLE_TRUST", team.read("keys/bundle.pub")),
        ("BUNDLE_SIGN_KEY", "keys/bundle.key".to_owned()),
    ]);
    let parent = template("gitlab/gitlab-ci.yml");
    for job in ["tool", "plan"] {
        let script = gitlab_script(&parent[job]);
        team.program_on("planner", "bash")
            .args(["-eo", "pipefail", "-c", &script])
            .run()
            .succeeds();
    }
    // GitLab refuses a child pipeline from an archive of over 5 MB, which the program would make it.
    let kept_by = |job: &Value| &parent[job.as_str().unwrap()]["artifacts"]["paths"];
    assert_eq!(*kept_by(&parent["build"]["trigger"]["include"][0]["job"]), json!(["variants.yml"]));
    let needed = &template("gitlab/bundle-job.yml")[".bundle"]["needs"][0]["job"];
    assert_eq!(*kept_by(needed), json!([".bundle-tool/bin/bundle"]));
    let child: Value = yaml_serde::from_str(&team.read("variants.yml")).unwrap();
    let job = &child["made-1-two-linux-64.tar.zst"];
    let key = team
        .bundle(["key", "--with", "folder=two", "--", RECIPE])
        .last_line()
        .replace("sha256:", "bundle-");
    assert_eq!((child.as_object().unwrap().len(), &job["cache"]["key"]), (3, &key.into()));

    let script =
        gitlab_script(&template("gitlab/bundle-job.yml")[job["extends"].as_str().unwrap()]);
    let bubblewrap = tools::source("bubblewrap", "bubblewrap").join("bin/bwrap");
    let run = |machine: &str, privileged: bool| -> Run {
        let mut container = team.program_on(machine, bubblewrap.to_str().unwrap());
        container
            .args(["--dev-bind", "/", "/", "--unshare-user"])
            .args((!privileged).then_some("--disable-userns"));
        let variables = job["variables"].as_object().unwrap().iter();
        container.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
        container.args(["bash", "-eo", "pipefail", "-c", &script]).run()
    };
    run("confined", false).exits(1).says("privileged = true").never_says("Building");
    let recipe = format!("{RECIPE}/recipe.toml");
    team.edit(&recipe, "/passes", "/absent");
    run("builder", true).exits(1).says("Building make").says("FAILED").never_says("Pushed");
    team.edit(&recipe, "/absent", "/passes");
    team.shell("rm -r bundle-out");
    run("builder", true).succeeds().says("Checking runs").says("Pushed").says(": OK");
    run("restored", false).succeeds().never_says("Fetched").says(": OK");
    team.shell("rm -r bundle-out");
    run("confined", false).succeeds().says("Fetched made-1-two").says(": OK");
    assert!(!team.path("injected").exists());
}
