//! Python indexes and conda channels, read as pip and conda read them.

use serde_json::json;

use crate::harness::server::{Answer, Server};
use crate::harness::{Run, Runs, Workspace, checkout, sha256};

/// Pins from a stand-in index that wants a login. Each of `tags` may have attributes after it.
fn pin_wheel(tags: &[&str]) -> (String, Run) {
    pin_wheel_in(&Workspace::new(), tags, "")
}

/// `more` follows `wheels` in the recipe. The first is empty if nothing was pinned.
fn pin_wheel_in(workspace: &Workspace, tags: &[&str], more: &str) -> (String, Run) {
    workspace.shell("touch module.py; python3 -m zipfile -c wheel module.py");
    let wheel = fs_err::read(workspace.path("wheel")).unwrap();
    let links: Vec<String> = (tags.iter().map(|tag| tag.split_once(' ').unwrap_or((tag, ""))))
        .map(|(tag, more)| format!("<a href='/file' {more}>thing-1.0-{tag}.whl</a>"))
        .collect();
    let index = Server::start(move |request, _| match request.path.as_str() {
        _ if request.header("authorization") != "Basic bWU6czNjcmV0" => {
            Answer::Status("401 Unauthorized".to_owned())
        }
        "/file" => Answer::File(wheel.clone()),
        _ => Answer::File(links.concat().into()),
    });
    workspace.copying_recipe(&format!("wheels = ['thing==1.0']\n{more}"));
    let netrc = workspace.write("netrc", "machine 127.0.0.1 login me password s3cret");
    let mut lock = workspace.command(["lock"]);
    let run = lock.env("BUNDLE_PYTHON_INDEX", index.address).env("NETRC", netrc).run();
    if run.code != Some(0) {
        return (String::new(), run);
    }
    let lockfile = workspace.read("lockfile.toml");
    (lockfile.split("thing-1.0-").nth(1).unwrap().split(".whl").next().unwrap().to_owned(), run)
}

#[test]
fn the_most_specific_wheel_that_runs_anywhere_is_pinned() {
    let best_first = [
        "2-py3-none-manylinux_2_28_x86_64",
        "py3-none-manylinux_2_28_x86_64",
        "cp38-abi3-manylinux2014_x86_64.manylinux_2_17_x86_64",
        "py3-none-manylinux1_x86_64",
        "py3-none-any",
        "py3-none-manylinux_2_39_x86_64",
        "cp312-cp312-manylinux_2_28_x86_64",
        "py3-none-musllinux_1_2_x86_64",
    ];
    for first in 0..best_first.len() - 1 {
        assert_eq!(pin_wheel(&best_first[first..]).0, best_first[first]);
    }
}

#[test]
fn a_yanked_file_is_the_last_choice_and_is_named() {
    let (pinned, run) = pin_wheel(&["1-py3-none-any data-yanked", "py3-none-any"]);
    assert_eq!(pinned, "py3-none-any");
    run.never_says("yanked");
    pin_wheel(&["py3-none-any data-yanked='it eats files'"])
        .1
        .says("yanked by its author: it eats files");
}

#[test]
fn a_channel_may_answer_403_have_a_large_index_and_hold_a_post_link_script() {
    let workspace = Workspace::new();
    workspace.write("info/paths.json", r#"{"paths": [], "paths_version": 1}"#);
    workspace.write("bin/.thing-post-link.sh", "");
    workspace.shell("tar -cjf package info bin");
    let package = fs_err::read(workspace.path("package")).unwrap();
    let record = json!({
        "name": "thing", "version": "1", "build": "0", "build_number": 0, "depends": [],
        "subdir": "noarch", "size": package.len(), "sha256": sha256(&workspace.path("package")),
    });
    let channel = Server::start(move |request, _| match request.path.as_str() {
        "/linux-64/repodata.json" => {
            Answer::File(("{}".to_owned() + &" ".repeat(257 << 20)).into())
        }
        "/noarch/repodata.json" => {
            Answer::File(json!({ "packages": { "thing-1-0.tar.bz2": record } }).to_string().into())
        }
        "/noarch/thing-1-0.tar.bz2" => Answer::File(package.clone()),
        _ => Answer::Status("403 Forbidden".to_owned()),
    });
    workspace.copying_recipe("conda = ['thing']");
    let run = |command| {
        workspace.command([command, "."]).env("BUNDLE_CONDA_CHANNEL", &channel.address).run()
    };
    run("lock").succeeds();
    run("fetch").succeeds().says("Skipping bin/.thing-post-link.sh");
}

#[test]
fn a_noarch_python_package_runs_in_a_step() {
    let workspace = Workspace::shared();
    workspace.unpack(&workspace.build(&[checkout("tests/tools/noarch").to_str().unwrap()]), "tree");
    assert!(workspace.read("tree/help").starts_with("usage: meson"));
}

#[test]
fn a_kept_index_is_downloaded_again_only_if_it_has_changed_or_is_damaged() {
    let dates = ["Thu, 01 Jan 2026 00:00:00 GMT", "Fri, 02 Jan 2026 00:00:00 GMT"];
    for (header, condition, stamps) in [
        ("etag", "if-none-match", ["\"1\"", "\"2\""]),
        ("last-modified", "if-modified-since", dates),
    ] {
        let workspace = Workspace::new();
        let (edition, sent) = (workspace.write("edition", "0"), workspace.write("sent", ""));
        let channel = Server::start(move |request, _| {
            let edition: usize = fs_err::read_to_string(&edition).unwrap().parse().unwrap();
            if request.path.contains(".zst") {
                return Answer::Status("404 Not Found".to_owned());
            } else if request.header(condition) == stamps[edition] {
                return Answer::Status("304 Not Modified".to_owned());
            }
            fs_err::write(&sent, "yes").unwrap();
            let record = json!({
                "name": "thing", "version": edition.to_string(), "build": "0", "build_number": 0,
                "subdir": "noarch", "size": 1, "sha256": "0".repeat(64),
            });
            let packages = json!({ "packages": { format!("thing-{edition}-0.tar.bz2"): record } });
            let index = if request.path.starts_with("/noarch") { packages } else { json!({}) };
            Answer::Page(
                format!("200 OK\r\n{header}: {}", stamps[edition]),
                index.to_string().into(),
            )
        });
        workspace.copying_recipe("conda = ['thing']");
        let downloads = || {
            workspace.write("sent", "");
            workspace
                .command(["update"])
                .env("BUNDLE_CONDA_CHANNEL", &channel.address)
                .run()
                .succeeds();
            workspace.read("sent") == "yes"
        };
        assert!(downloads() && !downloads());
        workspace.write("edition", "1");
        assert!(downloads() && !downloads());
        workspace.shell("for file in $BUNDLE_STORE/v1/downloads/*; do truncate -s -9 $file; done");
        assert!(downloads());
        assert!(workspace.read("lockfile.toml").contains("thing-1-0"));
    }
}

const BY_PYTHON: [&str; 5] = [
    "cp310-cp310-manylinux_2_17_x86_64",
    "cp312-cp312-manylinux_2_17_x86_64",
    "cp313-cp313-manylinux_2_17_x86_64",
    "cp313-cp313t-manylinux_2_17_x86_64",
    "pp310-pypy310_pp73-manylinux_2_17_x86_64",
];

#[test]
fn a_wheel_is_for_the_python_that_is_named_and_never_for_an_arbitrary_one() {
    let pin = |tags: &[&str], more: &str| pin_wheel_in(&Workspace::new(), tags, more);
    pin(&BY_PYTHON, "").1.exits(1).says("cp310-cp310, cp312-cp312").says("python = \"3.12\"");
    pin(&BY_PYTHON, "python = '3.11'").1.exits(1).says("no wheel for Python 3.11");
    for (python, tag) in ["3.10", "3.12.4", "3.13", "3.13t"].into_iter().zip(BY_PYTHON) {
        assert_eq!(pin(&BY_PYTHON, &format!("python = '{python}'")).0, tag);
    }
    let stable = ["cp312-abi3-manylinux1_x86_64", "cp38-abi3-manylinux1_x86_64", "py3-none-any"];
    for (more, best) in
        [("python = '3.13'", 0), ("python = '3.11'", 1), ("", 1), ("python = '3.7'", 2)]
    {
        assert_eq!(pin(&stable, more).0, stable[best], "{more}");
    }
}

#[test]
fn a_wheel_follows_the_python_that_conda_pins() {
    let workspace = Workspace::new();
    let pin_python = |version: &str, kept: &str| {
        let file = format!("linux-64/python-{version}-0_cpython.conda");
        let digest = format!("sha256:{}", "0".repeat(64));
        workspace.write("lockfile.toml", format!(
            "version = 1\nplatform = 'linux-64'\n[[input]]\nkind = 'conda'\nrequest = ['python']\n\
             pins = [{{ kind = 'conda', name = 'python', version = '{version}', file = '{file}', size = 1, digest = '{digest}' }}]\n{kept}"
        ));
    };
    let more =
        "[source.python]\nconda = ['python']\n[output.copy.provided]\nx = 'python:bin/python'";
    pin_python("3.12.4", "");
    assert_eq!(pin_wheel_in(&workspace, &BY_PYTHON, more).0, BY_PYTHON[1]);
    let lockfile = workspace.read("lockfile.toml");
    pin_python("3.13.1", &lockfile[lockfile.rfind("[[input]]").unwrap()..]);
    workspace.bundle(["key", "."]).exits(1).says("not for the recipe's Python, 3.13");
    assert_eq!(pin_wheel_in(&workspace, &BY_PYTHON, more).0, BY_PYTHON[2]);
    workspace.bundle(["key", "."]).succeeds();
}

#[test]
fn of_two_conda_packages_with_one_file_the_one_that_depends_on_the_other_wins() {
    let workspace = Workspace::new();
    let mut records = serde_json::Map::new();
    for (name, depends) in [("app", vec!["base >=1"]), ("base", vec![])] {
        let file = format!("{name}-1-0.tar.bz2");
        workspace.write("info/paths.json", r#"{"paths": [], "paths_version": 1}"#);
        workspace.write("info/index.json", json!({ "depends": depends }).to_string());
        workspace.write("shared", name);
        workspace
            .shell(&format!("mkdir -p channel/noarch; tar -cjf channel/noarch/{file} info shared"));
        let package = workspace.path("channel/noarch").join(&file);
        let (size, hash) = (package.metadata().unwrap().len(), sha256(&package));
        records.insert(
            file,
            json!({
                "name": name, "version": "1", "build": "0", "build_number": 0, "depends": depends,
                "subdir": "noarch", "size": size, "sha256": hash,
            }),
        );
    }
    workspace.write("channel/noarch/repodata.json", json!({ "packages": records }).to_string());
    workspace.write("channel/linux-64/repodata.json", "{}");
    workspace.copying_recipe("conda = ['app']");
    let script =
        "export BUNDLE_CONDA_CHANNEL=file://$PWD/channel; $BUNDLE lock >&2; $BUNDLE fetch . --json";
    assert_eq!(
        workspace.read(crate::archives::tree_of(workspace.shell(script)) + "/shared"),
        "app"
    );
}
