//! Farms that restart, freeze, refuse, or hold damaged inputs. The server is `buildbox-casd`.
//! nginx before it stands in for other servers, with the replies that their sources give.

use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use rustix::process::Signal;

use super::Steps;
use super::casd::{Casd, TOOLS, other_store};
use super::remote::{WRITES, with_server};
use crate::harness::{Background, Runs, free_port, sha256, tools, wait_until};

/// While the file `refusing` exists, `method` is answered with these headers alone.
fn refusing(
    test: &Steps,
    server: &Casd,
    method: &str,
    headers: &[(&str, &str)],
) -> (Background, String) {
    let (workspace, port) = (&test.project.workspace, free_port());
    let folders =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path .;"));
    let headers: Vec<_> =
        headers.iter().map(|(name, value)| format!("add_header grpc-{name} '{value}';")).collect();
    let settings = format!(
        "daemon off; master_process off; user root root; pid nginx.pid; events {{}}
        http {{ access_log off; client_max_body_size 0; {}
            server {{ listen 127.0.0.1:{port}; http2 on;
                if ($http_x_api_key != 'hush=') {{ return 401; }}
                location ~ /{method}$ {{ if (-f {}) {{ {} return 204; }} grpc_pass 127.0.0.1:{3}; }}
                location / {{ grpc_pass 127.0.0.1:{3}; }} }} }}",
        folders.concat(),
        workspace.write("refusing", "").display(),
        headers.concat(),
        server.port
    );
    let mut nginx = workspace.program(tools::source(TOOLS, "nginx").join("sbin/nginx"));
    nginx.args(["-e", "stderr", "-p", ".", "-c"]).arg(workspace.write("nginx.conf", settings));
    let nginx = Background::listening(&mut nginx, &workspace.path("nginx.log"), port);
    (nginx, format!("grpc://127.0.0.1:{port}"))
}

fn start(test: &Steps, address: &str) -> Background {
    let mut build = test.build(&["--remote", address]);
    build.env("BUNDLE_REMOTE_HEADERS", "x-other: 1\r\n X-Api-Key = hush=\n");
    Background::start(&mut build, &test.project.workspace.path("build.log"))
}

#[test]
fn a_farm_without_workers_is_waited_for_at_the_pace_that_it_asks_and_takes_an_api_key() {
    // A `google.rpc.Status` whose one detail is a `RetryInfo` of 0.1 s.
    let kind = b"type.googleapis.com/google.rpc.RetryInfo";
    let details =
        [&b"\x1a\x33\x0a\x28"[..], kind, b"\x12\x07\x0a\x05\x10\x80\xc2\xd7\x2f"].concat();
    let details = base64::prelude::BASE64_STANDARD_NO_PAD.encode(details);
    for code in ["9", "14"] {
        let (test, server) = with_server(WRITES);
        let message = "No workers exist for instance name prefix";
        let headers = [("status", code), ("message", message), ("status-details-bin", &details)];
        let (_nginx, address) = refusing(&test, &server, "Execute", &headers);
        test.build(&["--remote", &address]).run().exits(1).says("BUNDLE_REMOTE_HEADERS");
        let mut build = start(&test, &address);
        build.wait_to_hear("in 100ms: No workers", 8);
        test.project.workspace.shell("rm refusing");
        assert!(build.child.wait().unwrap().success(), "{}", build.log());
        assert!(!build.log().contains("hush"));
    }
}

#[test]
fn a_server_that_cannot_cancel_is_named() {
    let (test, server) = with_server("pause");
    let (_nginx, address) = refusing(&test, &server, "CancelOperation", &[("status", "12")]);
    let mut build = start(&test, &address);
    build.wait_for("the step", || test.paused() == 1);
    build.signal(Signal::INT);
    build.child.wait().unwrap();
    test.resume();
    assert!(build.log().contains("cannot cancel"), "{}", build.log());
}

#[test]
fn a_server_is_waited_for_while_it_restarts() {
    let test = Steps::new(&[("make", "", WRITES)]);
    let workspace = &test.project.workspace;
    let mut build = start(&test, &format!("unix:{}", workspace.path("casd.sock").display()));
    build.wait_to_hear("Retrying", 5);
    let _server = Casd::start(workspace);
    assert!(build.child.wait().unwrap().success(), "{}", build.log());
}

#[test]
fn a_frozen_server_is_noticed_within_the_stall_limit_and_a_silent_step_is_not_taken_for_one() {
    let (test, server) = with_server("pause");
    let mut build = test.build(&["--remote", &server.address]);
    let log = test.project.workspace.path("build.log");
    let mut build = Background::start(build.env("BUNDLE_HTTP_TIMEOUT", "6s"), &log);
    build.wait_for("the step", || test.paused() == 1);
    std::thread::sleep(std::time::Duration::from_secs(7));
    assert!(build.child.try_wait().unwrap().is_none(), "{}", build.log());
    server.signal(Signal::STOP);
    wait_until("the build's end", || build.child.try_wait().unwrap().is_some());
    server.signal(Signal::CONT);
    assert!(build.log().contains("stalled for 6s"), "{}", build.log());
}

#[test]
fn a_worker_holds_its_inputs_to_their_digests() {
    let (test, server) = with_server(WRITES);
    let workspace = &test.project.workspace;
    let hash = sha256(&workspace.write("data/text", "the right text"));
    test.build(&["--remote", &server.address]).run().succeeds();
    let blob = workspace.path(format!("casd/cas/objects/{}/{}", &hash[..2], &hash[2..]));
    fs_err::set_permissions(&blob, std::fs::Permissions::from_mode(0o644)).unwrap();
    fs_err::write(blob, "the WRONG text").unwrap();
    test.script("make", "echo other >/out/file");
    let failed = test.build(&["--remote", &server.address]).run().exits(1);
    failed.says("its copy of `data` is damaged").says("`text` has changed");
}

#[test]
fn the_provenance_names_a_farm_also_for_a_step_that_it_ran_earlier_and_the_action_has_a_timeout() {
    let (test, server) = with_server(WRITES);
    let workspace = &test.project.workspace;
    let builder = |more: &[&str]| {
        let built = test.build(more).arg("--json").run().succeeds().json();
        let statement = workspace.read(built["provenance"].as_str().unwrap());
        statement.parse::<serde_json::Value>().unwrap()["predicate"]["runDetails"]["builder"]["id"]
            .take()
    };
    assert_eq!(builder(&["--store", other_store(workspace, "local")]), "urn:bundle:builder");
    assert_eq!(builder(&["--remote", &server.address, "--out", "dist"]), "urn:bundle:builder:farm");
    workspace.edit("recipe.toml", "files.make", "files.made");
    assert_eq!(builder(&["--out", "dist"]), "urn:bundle:builder:farm");

    // Field 6 of an `Action`, holding 12 hours and 10 minutes.
    let timeout = b"\x32\x04\x08\x98\xd6\x02";
    let blobs = walkdir::WalkDir::new(workspace.path("casd/cas/objects")).into_iter().flatten();
    let mut blobs = blobs.filter_map(|blob| fs_err::read(blob.path()).ok());
    assert!(blobs.any(|it| it.len() < 300 && it.windows(timeout.len()).any(|at| at == timeout)));
}
