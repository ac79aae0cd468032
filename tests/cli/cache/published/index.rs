//! What an owner takes from an index, and what they refuse.

use serde_json::Value;

use super::super::{flip, rewrite};
use super::{Project, WheelIndex};
use crate::harness::{Runs, Workspace, checkout, wait_until};

/// With 1.0 installed, tries 2.0 from a cache that `spoil` has had its way with.
fn refuses(cause: &str, spoil: impl FnOnce(&Project)) {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.install("owner", "cache", "1.0").succeeds();
    project.publish("cache", "2.0");
    spoil(&project);
    let state = || project.shell("find owner -printf '%p %s %C@\n'").stdout;
    let before = state();
    project.install("owner", "cache", "2.0").exits(1).says("the index of").says(cause);
    assert_eq!(state(), before);
}

fn index(project: &Project) -> Value {
    serde_json::from_str(&project.read("cache/v1/index.json")).unwrap()
}

fn blob(digest: &Value) -> String {
    format!("cache/v1/blobs/{}", super::super::hex(digest))
}

/// Changes the index or its rows as their publisher could, and signs it with minisign itself.
fn sign_anew(project: &Project, change: impl FnOnce(&mut Value, &mut Vec<Value>)) {
    let mut index = index(project);
    let mut rows = serde_json::from_str(&project.read(blob(&index["rows"]["digest"]))).unwrap();
    change(&mut index, &mut rows);
    let rows = Value::from(rows).to_string();
    let digest = crate::harness::sha256(&project.write("rows", &rows));
    index["rows"] = serde_json::json!({ "digest": format!("sha256:{digest}"), "size": rows.len() });
    project.write(&blob(&index["rows"]["digest"]), rows);
    project.write("cache/v1/index.json", index.to_string());
    project.shell(
        "cd cache/v1; signer=$(ls signatures | sed -n '1s/.*-//p')
        minisign -S -s ../../keys/bundle.key -m index.json -x signatures/$(sha256sum <index.json | cut -c-64)-$signer",
    );
}

#[test]
fn an_index_that_is_unsigned_or_edited_is_refused() {
    let unsigned = "not signed by a trusted key";
    refuses(unsigned, |project| drop(project.shell("rm -r cache/v1/signatures")));
    refuses(unsigned, |project| {
        project.edit("cache/v1/index.json", "\"expires\":\"2", "\"expires\":\"3");
    });
    refuses(unsigned, |project| drop(project.shell("rm -r keys; $BUNDLE keygen keys")));
    refuses("unreadable", |project| drop(project.write("cache/v1/index.json", "<html>")));
    refuses("format 2", |project| sign_anew(project, |index, _| index["format"] = 2.into()));
}

#[test]
fn an_expired_index_is_refused() {
    refuses("expired at 2020-01-02", |project| {
        sign_anew(project, |index, _| index["expires"] = "2020-01-02T00:00:00Z".into());
    });
}

#[test]
fn publishing_renews_an_index_and_keeps_its_rows() {
    let project = Project::new();
    project.publisher("cache", "--valid-for 1s").run().succeeds();
    wait_until("expiry", || project.install("owner", "cache", "1.0").stderr.contains("expired"));
    project.publish("cache", "2.0");
    project.install("owner", "cache", "1.0").succeeds();
}

#[test]
fn an_older_index_is_refused_at_any_address_and_another_caches_is_not() {
    refuses("older than one seen before", |project| {
        project.shell("cp -r cache old");
        project.publish("cache", "1.1");
        project.install("owner", "cache", "1.1").succeeds();
        project.shell("rm -r cache; mv old cache");
    });

    // Withdrawing a row makes a new index, in whose place the old one must not pass.
    refuses("older than one seen before", |project| {
        project.shell("mv cache old");
        project.publish("cache", "1.0");
        project.install("owner", "cache", "1.0").succeeds();
        project.shell("rm -r cache; mv old cache");
    });

    let project = Project::new();
    project.publish("other", "1.0");
    project.publish("cache", "1.0");
    project.shell("cp -r cache mirror");
    project.publish("cache", "2.0");
    project.install("owner", "cache", "2.0").succeeds();
    project.install("owner", "mirror", "1.0").exits(1).says("older than one seen before");
    project.install("owner", "other", "1.0").succeeds();
    let mut both = project.owner("owner", "cache", "--with release=2.0 --cache ../mirror");
    both.run().succeeds().says("warning").says("older than one seen before");
}

#[test]
fn an_index_that_names_other_bytes_is_refused() {
    let other = "names other bytes";
    refuses(other, |project| {
        rewrite(&project.path(blob(&index(project)["rows"]["digest"])), |bytes| flip(bytes));
    });
    for size in ["+100k", "-100k -newer cache/v1/rows/$(ls -tr cache/v1/rows | head -1)"] {
        refuses(other, |project| {
            let blobs = project.shell(&format!("find cache/v1/blobs -type f -size {size}")).stdout;
            let rows = blob(&index(project)["rows"]["digest"]);
            for file in blobs.lines().filter(|file| *file != rows) {
                rewrite(&project.path(file), |bytes| flip(bytes));
            }
        });
    }
    refuses(other, |project| {
        sign_anew(project, |_, rows| {
            let first = rows[0]["thin"].take();
            rows[0]["thin"] = std::mem::replace(&mut rows[1]["thin"], first);
        });
    });
}

#[test]
fn what_a_later_release_adds_to_a_row_is_ignored_and_kept() {
    let project = Project::new();
    project.publish("cache", "1.0");
    sign_anew(&project, |index, rows| (index["later"], rows[0]["later"]) = (1.into(), 2.into()));
    project.publish("cache", "2.0");
    project.install("owner", "cache", "1.0").succeeds();
    assert!(project.read(blob(&index(&project)["rows"]["digest"])).contains("\"later\":2"));
}

#[test]
fn an_edited_recipe_is_built_and_not_taken_by_its_name() {
    let project = Project::new();
    project.publish("cache", "1.0");
    let install = |machine: &str, more: &str| {
        let flags = format!("--prefix {machine} --cache cache --trust keys/bundle.pub {more}");
        project.on(machine, &format!("install recipe.toml {flags}")).run()
    };
    install("same", "--require-cache").succeeds().says("thin artifact");
    project.write("builds/a/small", "edited");
    install("edited", "--require-cache").exits(1).says("--require-cache forbids");
    install("edited", "").succeeds().never_says("thin artifact");
    assert_eq!(project.read("edited/lib/tool/own/small"), "edited");
    project.install("owner", "cache", "9.9").exits(1).says("release=9.9").says("has not published");
}

/// Never write that sample again: a new format gets a folder of its own.
#[test]
fn the_first_formats_of_the_index_and_of_a_remembered_cache_still_serve() {
    let workspace = Workspace::new();
    let sample = checkout("tests/formats/index-v1/.");
    workspace.program("cp").arg("-r").arg(sample).arg(".").run().succeeds();
    let (wheels, key) =
        (WheelIndex::of(workspace.path("wheels")), checkout("tests/formats/v1/test-only"));
    let install = |flavour: &str| {
        let mut install =
            workspace.command(["install", "sample", "--prefix=prefix", "--cache=cache"]);
        install.args(["--with", flavour, "--trust"]).arg(key.with_extension("pub"));
        install.env("BUNDLE_PYTHON_INDEX", &wheels.address).run()
    };
    install("flavour=plain").succeeds().says("2 files of thing");
    assert_eq!(workspace.read("prefix/lib/sample/theirs"), "The vendor's file.\n");

    // A publisher makes the index afresh from the row's own record.
    workspace.copying_recipe("path = 'wheels'");
    workspace.shell("rm cache/v1/index.json; mkdir bundle; mv publisher.json bundle");
    let mut publish = workspace.command(["publish", ".", "--cache=cache", "--sign"]);
    publish.arg(key.with_extension("key")).run().succeeds();
    install("flavour=plain").succeeds();

    let mut remembering =
        workspace.command(["install", "ollama-sycl", "--prefix=none", "--require-cache"]);
    remembering
        .env("XDG_CONFIG_HOME", workspace.path(""))
        .run()
        .exits(1)
        .says("cache has not published");
}

#[test]
fn a_row_that_a_rebuild_here_has_contradicted_is_not_taken() {
    let project = Project::new();
    let key = project.publish("cache", "1.0")["key"].clone();
    project.install("owner", "cache", "1.0").succeeds();
    let record = format!("stores/owner/v1/contradictions/{}", super::super::hex(&key));
    project.write(&record, r#"{"contradicted": [], "confirmed": null}"#);
    project.install("owner", "cache", "1.0").exits(1).says("has not published");
}
