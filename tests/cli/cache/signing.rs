//! Keys, signatures and provenance, as the stock tools read them.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use super::{Team, hex};
use crate::harness::{Runs, Workspace, sha256};

#[test]
fn keygen_writes_a_private_key_and_overwrites_none() {
    let workspace = Workspace::new();
    let made = workspace.bundle(["keygen", "new/keys", "--json"]).succeeds().json();
    let secret = workspace.read("new/keys/bundle.key");
    assert!(workspace.read("new/keys/bundle.pub").contains(made["public_key"].as_str().unwrap()));
    assert_eq!(
        workspace.path("new/keys/bundle.key").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    workspace.bundle(["keygen", "new/keys"]).exits(1).says("exists already");
    fs_err::remove_file(workspace.path("new/keys/bundle.pub")).unwrap();
    workspace.bundle(["keygen", "new/keys"]).exits(1).says("exists already");
    assert_eq!(workspace.read("new/keys/bundle.key"), secret);
}

#[test]
fn minisign_and_sha256sum_verify_what_is_written() {
    let team = Team::copying();
    team.push("first", "cache --out out").succeeds();
    team.shell(
        r#"verify() { minisign -V -p keys/bundle.pub -m "$@"; }
        verify out/*.tar.zst; verify out/*.intoto.json; (cd out; sha256sum --check *.sha256)
        verify cache/v1/entries/*.json -x cache/v1/signatures/*.minisig
        echo >>out/*.tar.zst; if verify out/*.tar.zst; then exit 1; fi"#,
    );
}

#[test]
fn minisigns_keys_and_signatures_work_here_and_ours_there() {
    let team = Team::copying();
    team.shell("mv keys ours; mkdir keys; minisign -G -W -s keys/bundle.key -p keys/bundle.pub");
    team.push("first", "cache").succeeds();
    team.pull("second", "cache", "--require-cache").succeeds();

    // An entry that was signed by hand, with a key from `bundle keygen`.
    team.shell(
        r"entry=$(echo cache/v1/entries/*); id=$(head -1 ours/bundle.pub | tail -c 17)
        minisign -S -s ours/bundle.key -m $entry -x cache/v1/signatures/$(sha256sum $entry | head -c 64)-$id.minisig",
    );
    team.on("third", "build . --cache cache --trust ours/bundle.pub --require-cache")
        .run()
        .succeeds();
}

#[test]
fn key_files_are_read_however_they_were_saved() {
    let team = Team::copying();
    team.shell("mv keys original; mkdir keys");
    for (index, save) in [
        r"sed 's/$/\r/'",
        r"(printf '\xef\xbb\xbf'; tail -1)",
        r"(echo; sed 's/.*/  &\t/'; echo)",
        r"tr '\n' ' '",
        "iconv -t UTF-16",
    ]
    .into_iter()
    .enumerate()
    {
        team.shell(&format!(
            "for name in bundle.key bundle.pub; do {save} <original/$name >keys/$name; done"
        ));
        team.push("first", &format!("cache{index}")).succeeds();
        team.pull(&index.to_string(), &format!("cache{index}"), "--require-cache").succeeds();
    }
    let text = team.read("original/bundle.pub");
    for (machine, key) in [("whole", &*text), ("line", text.lines().last().unwrap())] {
        team.on(machine, "build . --cache cache0 --require-cache --trust")
            .arg(key)
            .run()
            .succeeds();
    }
}

#[test]
fn a_wrong_key_is_named_and_a_secret_one_is_never_shown() {
    let team = Team::copying();
    let secret = team.read("keys/bundle.key");
    let line = secret.lines().last().unwrap();
    let swap = |at: usize, new: &str| format!("{}{new}{}", &line[..at], &line[at + new.len()..]);
    team.write("damaged.key", swap(100, "AAAAAAAA"));
    // The third and fourth bytes name the password's hash, and the last are the checksum.
    team.write("locked.key", format!("RWRTY0Iy{}", &swap(190, "AAAAAAAA")[8..]));
    for (flag, value, message) in [
        ("--sign", "keys/bundle.pub", "not a minisign secret key"),
        ("--sign", "absent.key", "absent.key"),
        ("--sign", "/dev/zero", "not a minisign secret key"),
        ("--sign", "damaged.key", "is damaged"),
        ("--sign", "locked.key", "protected by a password"),
        ("--sign", &secret, "names no file"),
        ("--sign", line, "names no file"),
        ("--trust", "keys/bundle.key", "given a secret key"),
        ("--trust", line, "given a secret key"),
        ("--trust", "recipe.toml", "not a minisign public key"),
    ] {
        let run = team.on("first", "build . --out out --json").args([flag, value]).run();
        run.exits(2).says(message).never_says(&line[90..130]);
    }
}

#[test]
fn no_secret_reaches_a_sandbox_the_store_a_cache_or_an_artifact() {
    let team = Team::compiling(
        r"{ env; cat /proc/[0-9]*/{environ,cmdline} /dev/stdin; ls -l /proc/[0-9]*/fd; } 2>&1 | tee /out/seen || true",
    );
    team.shell(
        r#"AWS_SECRET_ACCESS_KEY=s3cret KEY=$(cat keys/bundle.key) "$BUNDLE" build . --out out --push \
            --cache http://me:s3cret@127.0.0.1:1 --cache cache --sign /dev/stdin <keys/bundle.key >said 2>&1
        mkdir unpacked; tar -xf out/*.tar.zst -C unpacked; grep -q SOURCE_DATE_EPOCH unpacked/one/seen
        for secret in s3cret bundle.key "$(tail -1 keys/bundle.key)"; do
            if grep -rlF "$secret" said out unpacked cache "$BUNDLE_STORE"/v1/{logs,roots}; then exit 1; fi
        done"#,
    );
}

#[test]
fn provenance_names_the_artifact_and_every_input_and_is_the_same_after_a_hit() {
    let team = Team::of(Workspace::with_hello());
    let obtain = |machine, more| {
        let arguments = format!("build hello --json --with greeting=hej --cache cache {more}");
        team.on(machine, &arguments).run().succeeds().json()
    };
    let built = obtain("builder", "--push --sign keys/bundle.key");
    let hit = obtain("second", "--trust keys/bundle.pub --require-cache");
    let beside = |report: &Value, extension| {
        team.read(format!("{}.{extension}", report["path"].as_str().unwrap()))
    };
    assert_eq!(beside(&built, "sha256"), beside(&hit, "sha256"));
    assert_eq!(beside(&built, "intoto.json"), team.read(hit["provenance"].as_str().unwrap()));

    let statement: Value = serde_json::from_str(&beside(&hit, "intoto.json")).unwrap();
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(statement["predicateType"], "https://slsa.dev/provenance/v1");
    assert_eq!(statement["subject"][0]["digest"]["sha256"], hex(&built["digest"]));
    let definition = &statement["predicate"]["buildDefinition"];
    assert_eq!(definition["externalParameters"]["options"]["greeting"], "hej");
    assert_eq!(definition["internalParameters"]["key"], built["key"]);
    let listed = definition["resolvedDependencies"].to_string();
    let lockfile = team.read("lockfile.toml");
    let pins: Vec<&str> = lockfile.split("sha256:").skip(1).map(|rest| &rest[..64]).collect();
    assert!(pins.len() > 10 && pins.iter().all(|pin| listed.contains(pin)));
    assert!(listed.contains(&sha256(&team.path("recipes/hello/compile.sh"))));
}

#[test]
fn the_environment_gives_the_cache_and_its_key_to_a_command_that_names_neither() {
    let team = Team::copying();
    team.push("first", "./cache").succeeds();
    let mut build = team.on("second", "build . --json --require-cache");
    build.env("BUNDLE_CACHE", "./cache").env("BUNDLE_TRUST", "keys/bundle.pub");
    assert_eq!(build.run().succeeds().json()["from"], "cache");
}
