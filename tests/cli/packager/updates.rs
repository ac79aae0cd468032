//! `bundle update --dry-run`.

use serde_json::json;

use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, Workspace};

#[test]
fn newer_final_releases_are_listed_and_nothing_is_downloaded_or_written() {
    let workspace = Workspace::new();
    workspace.shell("touch module.py; python3 -m zipfile -c wheel module.py");
    let wheel = fs_err::read(workspace.path("wheel")).unwrap();
    let link =
        |(version, more)| format!("<a href='/file' {more}>thing-{version}-py3-none-any.whl</a>");
    let links =
        [("1.9", ""), ("1.10", ""), ("2.0rc1", ""), ("3.0", "data-yanked")].map(link).concat();
    let index = Server::start(move |request, _| {
        Answer::File(if request.path == "/file" { wheel.clone() } else { links.clone().into() })
    });
    let bundle = |arguments: &[&str]| {
        workspace.command(arguments).env("BUNDLE_PYTHON_INDEX", &index.address).run().succeeds()
    };
    let url = format!("[source.plain]\nurl = 'file://{}'", workspace.path("wheel").display());
    workspace.copying_recipe(&format!("wheels = ['thing==1.9']\n{url}"));
    bundle(&["lock"]);
    let (lockfile, asked) = (workspace.read("lockfile.toml"), index.requests().len());
    assert_eq!(
        bundle(&["update", "--dry-run"]).stdout,
        "input: thing 1.9 (1.10 needs an edit of the recipe)\n\
         Not checked, being a URL or not pinned yet: plain\n"
    );
    assert_eq!(workspace.read("lockfile.toml"), lockfile);
    assert!(index.requests()[asked..].iter().all(|request| request.path != "/file"));

    workspace.edit("recipe.toml", "1.9", "1.10");
    bundle(&["lock"]);
    bundle(&["update", "input", "--dry-run"]).says("No pin has a newer").never_says("plain");
}

#[test]
fn a_conda_pin_shows_what_update_would_take_and_what_its_spec_rules_out() {
    let workspace = Workspace::new();
    let publish = |versions: &[&str]| {
        let records = versions.iter().zip(1..).map(|(version, digit)| {
            let record = json!({ "name": "thing", "version": version, "build": "0", "build_number": 0,
                "subdir": "linux-64", "depends": [], "size": 1, "sha256": format!("{digit:064}") });
            (format!("thing-{version}-0.conda"), record)
        });
        let records: serde_json::Map<_, _> = records.collect();
        let index = json!({ "packages": {}, "packages.conda": records });
        workspace.write("channel/linux-64/repodata.json", index.to_string());
    };
    workspace.write("channel/noarch/repodata.json", r#"{ "packages": {} }"#);
    let channel = format!("file://{}", workspace.path("channel").display());
    let bundle = |arguments: &[&str]| {
        workspace.command(arguments).env("BUNDLE_CONDA_CHANNEL", &channel).run().succeeds()
    };
    workspace.copying_recipe("conda = ['thing=1']");
    publish(&["1.0"]);
    bundle(&["lock"]);
    publish(&["1.0", "1.1", "2.0"]);
    assert_eq!(
        bundle(&["update", "--dry-run", "--json"]).json()["newer"],
        json!([{ "source": "input", "name": "thing", "pinned": "1.0", "update": "1.1", "newest": "2.0" }])
    );
}

#[test]
fn a_real_crate_with_later_releases_is_listed() {
    let workspace = Workspace::new();
    workspace.copying_recipe("crate = 'itoa@1.0.9'");
    workspace.bundle(["lock"]).succeeds();
    workspace.bundle(["update", "--dry-run"]).succeeds().says("input: itoa 1.0.9 (");
}
