//! `--remote`: what is sent, logins, and servers that fail.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::Signal;

use super::casd::{Casd, TOOLS, other_store};
use super::{Steps, built};
use crate::cache::proxy::Proxy;
use crate::harness::{Background, Runs, free_port, tools, wait_until};

pub const WRITES: &str = "echo made >/out/file";

pub fn with_server(script: &str) -> (Steps, Casd) {
    let test = Steps::new(&[("make", "inputs = ['data']", script)]);
    let server = Casd::start(&test.project.workspace);
    (test, server)
}

#[test]
fn a_second_build_sends_nothing_and_runs_nothing_and_an_edit_sends_itself() {
    let (test, server) = with_server(WRITES);
    let (workspace, proxy) = (&test.project.workspace, Proxy::to(server.port));
    let address = format!("grpc://{}", proxy.host);
    let digest = test.project.build(&["--remote", &address, "--rebuild"]);
    assert!(proxy.take_count() > 5_000_000);

    let mut second =
        test.build(&["--remote", &address, "--store", other_store(workspace, "empty"), "--json"]);
    let second = second.run().succeeds().says("Fetched step make from the server").says(&digest);
    second.never_says("Building").never_says("Sent");
    assert!(proxy.take_count() < 10_000);

    workspace.write("data/new", "one line");
    test.build(&["--remote", &address])
        .run()
        .succeeds()
        .says("Building make")
        .never_says("Sent shell");
    // The input's other file has 600 kB.
    assert!(proxy.take_count() < 50_000);
}

#[test]
fn a_failure_that_the_server_has_kept_is_run_again() {
    let (test, server) = with_server("echo at $EPOCHREALTIME; false");
    let logs = [(); 2].map(|()| {
        test.build(&["--remote", &server.address]).run().exits(1).says("step `make` failed");
        test.project.bundle(["log"]).run().says("at ").stdout
    });
    assert_ne!(logs[0], logs[1]);
}

#[test]
fn remote_steps_do_not_wait_for_local_jobs_and_ctrl_c_cancels_them() {
    let test = Steps::new(&[("make", "parts = [{ name = 'a' }, { name = 'b' }]", "pause")]);
    let server = Casd::start(&test.project.workspace);
    let mut build = test.start(&["--remote", &server.address, "-j", "1"], 2);
    build.signal(Signal::INT);
    assert_eq!(build.child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    wait_until("the end of the remote steps", || test.paused() == 0);
}

#[test]
fn a_dropped_stream_is_picked_up_while_the_step_runs_on() {
    let (test, server) = with_server(&format!("pause; {WRITES}"));
    let proxy = Proxy::to(server.port);
    let mut build = test.start(&["--remote", &format!("grpc://{}", proxy.host)], 1);
    proxy.cut_open_connections();
    build.wait_to_hear("Retrying", 1);
    // A second run of the step would pause for ever.
    test.resume();
    wait_until("the build's end", || build.child.try_wait().unwrap().is_some());
    assert!(build.child.wait().unwrap().success(), "{}", build.log());
    assert_eq!(built(&build.log()), ["make"]);
}

#[test]
fn a_server_that_is_down_is_tried_again_and_then_named() {
    let test = Steps::new(&[("make", "", WRITES)]);
    for address in ["unix:absent.sock".to_owned(), format!("grpc://127.0.0.1:{}", free_port())] {
        let mut build = test.build(&["--remote", &address]);
        let failed = build.env("BUNDLE_HTTP_TIMEOUT", "2s").run().exits(1).says("Retrying");
        failed
            .says(&format!("cannot use the server {address}"))
            .says("(5 attempts)")
            .says("--remote ''");
    }
    test.build(&["--remote", ""]).env("BUNDLE_REMOTE", "unix:absent.sock").run().succeeds();
}

#[test]
fn a_corrupt_blob_never_enters_the_store() {
    let (test, server) = with_server(WRITES);
    let workspace = &test.project.workspace;
    let digest = test.project.build(&["--remote", &server.address]);
    let mut damaged = 0;
    for file in walkdir::WalkDir::new(workspace.path("casd/cas/objects")).into_iter().flatten() {
        let Ok(mut bytes) = fs_err::read(file.path()) else { continue };
        if bytes.starts_with(b"\x28\xb5\x2f\xfd") {
            *bytes.last_mut().unwrap() ^= 1;
            fs_err::set_permissions(file.path(), std::fs::Permissions::from_mode(0o644)).unwrap();
            fs_err::write(file.path(), bytes).unwrap();
            damaged += 1;
        }
    }
    assert_eq!(damaged, 1);
    let store = other_store(workspace, "other");
    let failed = test.build(&["--remote", &server.address, "--store", store]).run().exits(1);
    failed.says("Retrying").says("it sent a corrupt blob");
    test.project.bundle(["store", "verify", "--store", store]).run().succeeds();
    test.build(&["--store", store, "--json"]).run().succeeds().says("Building make").says(&digest);
}

#[test]
fn a_faulty_address_or_login_is_refused_before_any_work() {
    let test = Steps::new(&[("make", "", WRITES)]);
    for (address, variable, message) in [
        ("localhost:50051", "", "write unix:PATH"),
        ("https://localhost", "", "write unix:PATH"),
        ("grpcs://me:hush@localhost", "", "put the token in BUNDLE_REMOTE_TOKEN"),
        ("grpc://farm.invalid:1", "BUNDLE_REMOTE_TOKEN", "in the clear"),
        ("grpc://localhost:1", "BUNDLE_REMOTE_HEADERS", "write NAME=VALUE"),
        ("grpcs://localhost:1", "BUNDLE_REMOTE_CA", "set BUNDLE_REMOTE_CA to a PEM file"),
    ] {
        let mut build = test.build(&["--remote", address, "--offline"]);
        build.envs((!variable.is_empty()).then_some((variable, "absent")));
        build.run().exits(2).says(message).never_says("hush").never_says("Unpacking");
    }
    test.project.bundle(["fetch", "."]).run().succeeds();
    test.build(&["--remote", "grpc://localhost:1", "--offline"])
        .run()
        .exits(1)
        .says("--offline forbids");
}

const CERTIFICATES: &str = "
    new() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$1 -keyout $1.key -out $1.pem ${@:2}; }
    new authority
    signed='-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE'
    new server $signed -addext subjectAltName=DNS:localhost
    new client $signed
    sed -i 's/$/\\r/' client.pem";

/// nginx in front of the server, letting in one token and the authority's clients.
fn guard(test: &Steps, server: &Casd) -> (Background, String) {
    let (workspace, port) = (&test.project.workspace, free_port());
    workspace.shell(CERTIFICATES);
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"));
    let settings = format!(
        "daemon off; master_process off; user root root; pid nginx.pid; events {{}}
        http {{ access_log off; client_max_body_size 0; {}
            server {{ listen 127.0.0.1:{port} ssl; http2 on;
                ssl_certificate server.pem; ssl_certificate_key server.key;
                ssl_client_certificate authority.pem; ssl_verify_client optional;
                set $login $ssl_client_verify$http_authorization;
                if ($login !~ '^(SUCCESS|NONEBearer hush)$') {{ return 401; }}
                location / {{ grpc_pass 127.0.0.1:{}; }} }} }}",
        folders.concat(),
        server.port
    );
    let mut nginx = workspace.program(tools::source(TOOLS, "nginx").join("sbin/nginx"));
    nginx.args(["-e", "stderr", "-p", ".", "-c"]).arg(workspace.write("nginx.conf", settings));
    (
        Background::listening(&mut nginx, &workspace.path("nginx.log"), port),
        format!("grpcs://localhost:{port}"),
    )
}

#[test]
fn tls_takes_a_token_or_a_client_certificate_and_nothing_less() {
    let (test, server) = with_server(WRITES);
    let (_nginx, address) = guard(&test, &server);
    let build = |variables: &[(&str, &str)]| {
        test.script("make", &format!("echo {} >/out/file", variables.len()));
        let variables =
            variables.iter().map(|(name, value)| (format!("BUNDLE_REMOTE_{name}"), value));
        test.build(&["--remote", &address]).envs(variables).run().never_says("hush")
    };
    let trusted = ("CA", "authority.pem");
    build(&[("TOKEN", "hush")]).exits(1).says("UnknownIssuer");
    build(&[trusted, ("TOKEN", "hush up")])
        .exits(1)
        .says("set BUNDLE_REMOTE_TOKEN")
        .never_says("Retrying");
    build(&[trusted, ("CERT", "client.pem")]).exits(2).says("needs its key");
    build(&[trusted, ("TOKEN", " hush\r\n")]).succeeds().says("Building make");
    build(&[trusted, ("CERT", "client.pem"), ("KEY", "client.key")])
        .succeeds()
        .says("Building make");
}
