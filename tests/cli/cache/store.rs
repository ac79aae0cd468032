//! `gc`, `store verify` and `store usage`.

use std::path::PathBuf;

use serde_json::Value;

use super::{DATA_BYTES, Team, flip, rewrite};
use crate::harness::server::{Answer, Server};
use crate::harness::{Background, Runs, Stranger, Workspace, kill_at_every};

fn gc(workspace: &Workspace, more: &[&str]) -> Value {
    workspace.command(["gc", "--json"]).args(more).run().succeeds().json()
}

fn disk_use(workspace: &Workspace) -> u64 {
    let areas = r#"cd "$BUNDLE_STORE"/v1; find trees listings results downloads roots -mindepth 1 -printf '%i %b\n'"#;
    let blocks = workspace.shell(&format!("{areas} | sort -u | cut -d' ' -f2")).stdout;
    blocks.lines().map(|blocks| blocks.parse::<u64>().unwrap() * 512).sum()
}

/// Builds a copying recipe in a folder of its own.
fn build_project(team: &Team, name: &str, seed: u64) -> PathBuf {
    team.set_data(seed);
    team.shell(&format!("mkdir {name}; cp -r recipe.toml files {name}"));
    team.build(&[name])
}

#[test]
fn gc_keeps_all_that_the_latest_build_needs_and_a_dry_run_tells_the_truth() {
    let workspace = Workspace::with_hello();
    workspace.shell(r#"rm -f "$BUNDLE_STORE"/v1/roots/*"#);
    let old = workspace.build(&["hello"]);
    workspace.edit("recipes/hello/compile.sh", "-O2", "-O0");
    let (new, other) =
        (workspace.build(&["hello"]), workspace.build(&["hello", "--with", "greeting=hej"]));

    let (before, dry) = (disk_use(&workspace), gc(&workspace, &["--dry-run"]));
    assert_eq!(disk_use(&workspace), before);
    let real = gc(&workspace, &[]);
    assert_eq!((&dry["removed"], &dry["freed"]), (&real["removed"], &real["freed"]));
    assert_eq!(real["kept"], disk_use(&workspace));
    assert_eq!([old.exists(), new.exists(), other.exists()], [false, true, true]);
    assert_eq!(gc(&workspace, &[])["freed"], 0);

    workspace.edit("recipes/hello/recipe.toml", r#""bin/hello" ="#, r#""bin/hi" ="#);
    let repacked = workspace.bundle(["build", "hello", "--offline"]).succeeds();
    repacked.never_says("Building").never_says("Unpacking");

    let usage = workspace.bundle(["store", "usage", "--json"]).succeeds().json();
    assert_eq!(usage["size"], disk_use(&workspace));
    assert_eq!([&usage["parts"][0]["recipe"], &usage["parts"][0]["name"]], ["hello", "source gcc"]);
    workspace.bundle(["store", "usage"]).succeeds().says("trees that `bundle gc` would remove");
}

#[test]
fn a_failed_build_releases_neither_its_toolchain_nor_the_last_good_artifact() {
    let team = Team::compiling("echo made >/out/file");
    team.shell(r#"rm -f "$BUNDLE_STORE"/v1/roots/*; cp make.sh good.sh"#);
    let fail = || {
        team.write("make.sh", "false");
        team.bundle(["build", "."]).exits(1);
        gc(&team, &[]);
        team.shell("cp good.sh make.sh");
        team.bundle(["build", ".", "--offline", "--json"]).succeeds().json()
    };
    assert_eq!([&fail()["from"], &fail()["from"]], ["build", "store"]);
    team.bundle(["shell"]).exits(1).says("no failed step");
}

#[test]
fn gc_goes_by_the_recipes_that_exist_or_by_age_or_by_size() {
    let team = Team::copying();
    let artifacts = [("deleted", 1), ("idle", 2), ("older", 3), ("newer", 4)]
        .map(|(name, seed)| build_project(&team, name, seed));
    let left = || artifacts.each_ref().map(|artifact| artifact.exists());
    team.shell("rm -r deleted");
    gc(&team, &["--max-size", "1 GiB"]);
    assert_eq!(left(), [true; 4]);
    gc(&team, &[]);
    assert_eq!(left(), [false, true, true, true]);

    team.shell(r#"find "$BUNDLE_STORE" -exec touch -h -d '40 days ago' {} +"#);
    team.build(&["older"]);
    team.build(&["newer"]);
    gc(&team, &["--older-than", "30d"]);
    assert_eq!(left(), [false, false, true, true]);

    let limit = 3 * DATA_BYTES as u64;
    gc(&team, &["--max-size", &limit.to_string()]);
    assert_eq!(left(), [false, false, false, true]);
    assert!(disk_use(&team) <= limit);
    gc(&team, &["--max-size", "0"]);
    assert_eq!(disk_use(&team), 0);
    team.bundle(["gc", "--older-than", "soon"]).exits(2);
}

#[test]
fn gc_waits_for_a_running_build() {
    let (release, held) = std::sync::mpsc::channel();
    let (arrived, arrival) = std::sync::mpsc::channel();
    let server = Server::start(move |_, earlier| {
        if earlier > 0 {
            arrived.send(()).unwrap();
            held.recv().unwrap();
        }
        Answer::File(b"data".to_vec())
    });
    let workspace = Workspace::new();
    workspace.copying_recipe(&format!("url = '{}/data'", server.address));
    workspace.bundle(["lock", "--store", "other"]).succeeds();
    let start = |arguments: &[&str], log| {
        Background::start(&mut workspace.command(arguments), &workspace.path(log))
    };
    let mut build = start(&["build", ".", "--out", "out"], "build.log");
    build.wait_for("request", || arrival.try_recv().is_ok());

    gc(&workspace, &["--dry-run"]);
    let mut collector = start(&["gc", "--max-size", "0"], "gc.log");
    collector.wait_to_hear("Waiting", 1);
    release.send(()).unwrap();
    assert!(build.child.wait().unwrap().success() && collector.child.wait().unwrap().success());
    workspace.shell("cd out; sha256sum --check *.sha256");
    assert_eq!(disk_use(&workspace), 0);
}

#[test]
fn gc_killed_at_any_deletion_leaves_a_sound_store() {
    let team = Team::copying();
    let build = |machine: &str| team.on(machine, "build . --json").run().succeeds().json();
    let expected = build("killed")["digest"].clone();
    let calls = ["unlink", "unlinkat", "rename", "renameat", "renameat2"];
    let strace = || team.program_on("killed", "strace");
    let kills = kill_at_every(&calls, &["gc", "--max-size", "0"], strace, || {
        team.on("killed", "store verify").run().succeeds();
        team.on("killed", "gc --dry-run").run().succeeds();
        assert_eq!(build("killed")["digest"], expected);
    });
    assert!(kills >= 10, "{kills}");
}

#[test]
fn verify_names_each_kind_of_damage_and_after_a_repair_the_build_is_right() {
    let server = Server::start(|_, _| Answer::File(b"some data".to_vec()));
    let workspace = Workspace::new();
    workspace.copying_recipe(&format!("url = '{}/data'", server.address));
    workspace.bundle(["lock"]).succeeds();
    let build = || workspace.bundle(["build", ".", "--json"]).succeeds().json();
    let expected = build();
    let archive = PathBuf::from(expected["path"].as_str().unwrap());
    for (script, message) in [
        ("", ".tar.zst` has changed"),
        ("chmod +x trees/*/data", "`data` has changed"),
        ("rm trees/*/*.sha256", ".sha256` is missing"),
        ("touch $(dirname trees/*/data)/extra", "`extra` does not belong"),
        ("truncate -s 5 listings/*", "listing is missing or damaged"),
        ("rm listings/*", "listing is missing or damaged"),
        ("truncate -s 5 results/*", "unreadable"),
        ("truncate -s 5 roots/*", "unreadable"),
        ("echo >>$(ls downloads/* | head -1)", "the download has changed"),
    ] {
        if script.is_empty() {
            rewrite(&archive, |bytes| flip(bytes));
        }
        workspace.shell(&format!(r#"cd "$BUNDLE_STORE"/v1; chmod -R u+w .; {script}"#));
        workspace.bundle(["store", "verify"]).exits(1).says(message).says("--repair");
        assert_eq!(
            workspace.bundle(["store", "verify", "--repair", "--json"]).succeeds().json()["repaired"],
            true
        );
        assert_eq!(build()["digest"], expected["digest"]);
        workspace
            .bundle(["verify"].iter().map(AsRef::as_ref).chain([archive.as_os_str()]))
            .succeeds();
        workspace.bundle(["store", "verify"]).succeeds().says("intact");
    }
}

#[test]
fn an_ordinary_user_collects_their_store_and_is_served_by_a_read_only_one() {
    let script = r#"mkdir -p files/folder; echo data >files/folder/file
        printf '%s\n' "schema = 1" "name = 'a'" "version = '1'" "source.a.path = 'files'" "output.a.files.a = 'a:.'" >recipe.toml
        "$BUNDLE" build .; "$BUNDLE" gc --max-size 0; test -z "$(ls .cache/bundle/v1/trees)"
        "$BUNDLE" build .; chmod -R a-w .cache; cp -r files recipe.toml "$(mktemp -d -p .)"
        for command in "build ." "build tmp.*" "plan ." "store verify" "store usage" "gc --dry-run"; do "$BUNDLE" $command; done"#;
    Stranger::new().shell(script).run().succeeds().says("in the store").says("intact");
}
