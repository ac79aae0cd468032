//! What is pushed where, and what a push that goes wrong leaves behind.

use serde_json::json;

use super::{NOWHERE, Team, flip, hex, push_arguments, rewrite};
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, kill_at_every};

/// The step copies a file of the toolchain, which may not be redistributed.
fn with_restricted_toolchain(shipped: &str) -> Team {
    let team =
        Team::compiling("echo ours >/out/ours; cp /env/lib/pkgconfig/readline.pc /out/theirs");
    team.edit("recipe.toml", "[source.gcc]", "[source.gcc]\nredistribute = false");
    team.edit("recipe.toml", "make:.", shipped);
    team
}

#[test]
fn a_step_that_holds_a_restricted_file_reaches_only_a_private_cache() {
    let team = with_restricted_toolchain("make:ours");
    let pushed = &team.push("builder", "public").succeeds().json()["pushed"];
    assert_eq!(pushed["stored"], json!(["made-1-one-linux-64.tar.zst"]));
    assert_eq!(pushed["withheld"], json!(["step make"]));
    assert_eq!(fs_err::read_dir(team.path("public/v1/blobs")).unwrap().count(), 1);

    let pushed = &team.push("builder", "private --private").succeeds().json()["pushed"];
    assert_eq!(pushed["stored"][1], "step make");
    // A machine without the toolchain passes the artifact on, on the word of the signed entry.
    team.push("mirror", "private --cache elsewhere").succeeds();
    team.pull("reader", "elsewhere", "--require-cache").succeeds();
}

#[test]
fn an_artifact_that_holds_a_restricted_file_reaches_only_a_private_cache() {
    let team = with_restricted_toolchain("make:theirs");
    team.push("builder", "public").exits(1).says("may not be redistributed").says("--private");
    team.push("builder", "private --private").succeeds();
    team.push("mirror", "private --cache public").exits(1).says("may not be redistributed");
    assert!(!team.path("public/v1").exists());
}

#[test]
fn a_failed_build_still_pushes_the_steps_that_finished() {
    let team = Team::compiling("echo made >/out/file");
    team.edit("recipe.toml", "make:.", "make:absent");
    team.push("builder", "cache").exits(1).says("nothing at `absent`");
    team.edit("recipe.toml", "make:absent", "make:file");
    team.pull("second", "cache", "").succeeds().never_says("Building");
}

#[test]
fn a_result_that_a_rebuild_contradicts_is_not_pushed() {
    let team = Team::compiling("date +%s%N >/out/time");
    team.push("builder", "cache --rebuild").exits(1);
    assert!(!team.path("cache/v1").exists());
}

#[test]
fn damage_in_the_store_does_not_spread() {
    let team = Team::copying();
    let built = team.on("first", "build .").run().succeeds();
    rewrite(built.last_line().as_ref(), |bytes| flip(bytes));
    team.push("first", "cache").succeeds().says("is damaged").says("Packing");
    let pulled = team.pull("second", "cache", "").succeeds().never_says("warning");
    team.bundle(["verify", pulled.json()["path"].as_str().unwrap()]).succeeds();
}

#[test]
fn a_damaged_entry_or_signature_is_named_and_the_next_push_replaces_it() {
    let team = Team::copying();
    let pushed = team.push("first", "cache").succeeds().json();
    let digest = hex(&pushed["digest"]);
    let other = "0".repeat(64);
    for (index, (script, message)) in [
        ("echo '<html>' >entries/*", "its entry is damaged"),
        ("head -c 1000000 /dev/zero >entries/*", "its entry is damaged"),
        ("sed -i 's/\"format\":1/\"format\":2/' entries/*", "format 2"),
        (&format!("sed -i s/{digest}/{other}/ entries/*"), "not signed by a trusted key"),
        ("sed -i 's/^trusted comment: /&x/' signatures/*", "signature on its entry is not valid"),
        ("rm blobs/*", "content is missing"),
        ("echo more >>blobs/*", "wrong length"),
    ]
    .into_iter()
    .enumerate()
    {
        team.shell(&format!("cd cache/v1; {script}"));
        let machine = index.to_string();
        team.pull(&machine, "cache", "--require-cache").exits(1).says(message);
        team.push("first", "cache").succeeds();
        team.pull(&machine, "cache", "--require-cache").succeeds();
    }
}

#[test]
fn a_signed_step_that_unpacks_to_another_tree_than_it_names_is_not_used() {
    let team = Team::compiling("echo one >/out/file");
    team.push("builder", "cache").succeeds();
    team.shell(
        r#"cd cache/v1; entry=$(grep -l '"tree"' entries/*); hash() { sha256sum $entry | cut -c-64; }
        signature=$(echo signatures/$(hash)-*)
        sed -i -E 's/("tree":"sha256:).{8}/\100000000/' $entry
        minisign -S -s ../../keys/bundle.key -m $entry -x signatures/$(hash)-${signature#*-}"#,
    );
    let refused = team.pull("second", "cache", "--with folder=two --offline").exits(1);
    refused.says("not taking step make").says("sha256:00000000");
}

#[test]
fn a_push_killed_at_any_write_leaves_a_hit_or_a_clean_miss() {
    let team = Team::copying();
    let fresh = |threads: &[&str]| {
        team.shell("mkdir -p stores; chmod -R u+w stores; rm -rf cache stores; mkdir cache");
        let mut strace = team.program_on("pusher", "strace");
        strace.args(threads);
        strace
    };
    let calls = ["rename", "renameat", "renameat2"];
    let push = push_arguments("cache");
    let check = || {
        team.on("pusher", "store verify").run().succeeds();
        team.pull("early", "cache", "").succeeds().never_says("warning");
        team.push("pusher", "cache").succeeds();
        team.pull("late", "cache", "--require-cache").succeeds();
    };
    // strace counts each thread's calls apart: first the main thread, which pushes, then all.
    let arguments: Vec<&str> = push.split(' ').collect();
    let kills = [&[][..], &["-f"]]
        .map(|threads| kill_at_every(&calls, &arguments, || fresh(threads), check));
    let kills: usize = kills.iter().sum();
    assert!(kills >= 10, "{kills}");
}

#[test]
fn an_unreachable_cache_costs_one_warning_and_the_next_is_asked() {
    let team = Team::compiling("echo made >/out/file");
    for cache in [NOWHERE, "unmounted"] {
        team.write("make.sh", format!("echo {cache} >/out/file"));
        let built = team.pull("builder", cache, "").succeeds().says("cannot use the cache");
        assert_eq!(built.stderr.matches("warning:").count(), 1, "{}", built.stderr);
    }
    team.push("builder", "cache").succeeds();
    team.pull("second", NOWHERE, "--cache cache --require-cache").succeeds();
    team.push("builder", "oci://127.0.0.1:1/cache").exits(1).says("cannot push").says("refused");
    team.push("builder", "make.sh/cache").exits(1).says("cannot push");
}

#[test]
fn offline_reaches_no_server_and_a_busy_server_is_asked_again() {
    let team = Team::copying();
    team.push("first", "cache").succeeds();
    let folder = team.path("cache");
    let server = Server::start(move |request, earlier| match earlier % 2 {
        0 => Answer::Status("503 Service Unavailable".to_owned()),
        _ => Answer::File(fs_err::read(folder.join(&request.path[1..])).unwrap()),
    });
    team.pull("second", &server.address, "--offline --require-cache")
        .exits(1)
        .says("--offline forbids");
    assert!(server.requests().is_empty());
    team.pull("second", &server.address, "--require-cache").succeeds().says("Retrying");
}

#[test]
fn an_http_login_comes_from_the_address_or_from_netrc() {
    let team = Team::copying();
    team.push("first", "cache").succeeds();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let (host, folder) = (server.server_addr().to_string(), team.path("cache"));
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            // me:s3cret
            let known = request.headers().iter().any(|header| header.value == "Basic bWU6czNjcmV0");
            let file = tiny_http::Response::from_data(
                fs_err::read(folder.join(&request.url()[1..])).unwrap(),
            );
            let _ = request.respond(file.with_status_code(if known { 200 } else { 401 }));
        }
    });
    let pull =
        |machine, login| team.pull(machine, &format!("http://{login}{host}"), "--require-cache");
    pull("a", "me:wrong-s3cret@").exits(1).says("401").says(".netrc").never_says("s3cret");
    pull("b", "me:s3cret@").succeeds().never_says("s3cret");
    team.write("home/.netrc", "machine 127.0.0.1 login me password s3cret\n");
    pull("c", "").succeeds();
}

#[test]
fn flags_that_cannot_work_together_are_bad_usage_before_anything_is_built() {
    let team = Team::copying();
    let push = "--push --sign keys/bundle.key";
    for (arguments, message) in [
        (push, "--cache"),
        ("--cache c --push", "--sign"),
        ("--require-cache", "--cache"),
        ("--cache c --private", "--push"),
        ("--sign keys/bundle.key", "add --push or --out"),
        (&format!("--cache {NOWHERE} {push}"), "read-only"),
        (&format!("--cache a --cache b --private {push}"), "which of the caches"),
        ("--cache ftp://me:s3cret@cache.example", "s3://BUCKET"),
    ] {
        team.on("first", &format!("build . {arguments}"))
            .run()
            .exits(2)
            .says(message)
            .never_says("s3cret");
    }
    assert!(!team.store_of("first").exists());
}
