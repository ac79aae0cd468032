//! Logins for a real registry, and a stand-in with the habits of Quay and GitLab.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde_json::{Value, json};

use super::servers::{Kind, PASSWORD, Server as Real};
use super::{Team, push_arguments};
use crate::harness::server::{Answer, Request, Server};
use crate::harness::{Runs, free_port};

/// `ci:s3cret-password`
const BASIC: &str = "Basic Y2k6czNjcmV0LXBhc3N3b3Jk";

#[derive(Default)]
struct State {
    exists: bool,
    stored: BTreeMap<String, Vec<u8>>,
}

/// As Quay: the repository cannot be read until a token to push has made it, and that first token
/// cannot read it. As GitLab: only known media types. `meddle` may answer in its place.
fn stand_in(meddle: impl Fn(&Request) -> Option<Answer> + Send + 'static) -> Server {
    let state = Mutex::new(State::default());
    Server::start(move |request, _| {
        meddle(request).unwrap_or_else(|| answer(request, &mut state.lock().unwrap()))
    })
}

fn answer(request: &Request, state: &mut State) -> Answer {
    let status = |line: &str| Answer::Status(line.to_owned());
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    if path == "/token" {
        let asked = format!("{query}{}", String::from_utf8_lossy(&request.body));
        if request.header("authorization") != BASIC && !asked.contains("refresh_token=s3cret") {
            return status("401 Unauthorized");
        }
        let token = if state.exists { "s3cret-token" } else { "useless" };
        state.exists |= asked.contains("push");
        return Answer::File(json!({ "token": token }).to_string().into());
    }
    if request.header("authorization") != "Bearer s3cret-token" {
        let realm = format!("http://{}/token", request.header("host"));
        return status(&format!(
            "401 Unauthorized\r\nwww-authenticate: Bearer realm=\"{realm}\",service=\"here\""
        ));
    }
    let name = query.strip_prefix("digest=").unwrap_or(path.rsplit('/').next().unwrap());
    let name = name.replace("%3A", ":");
    match (request.method.as_str(), state.stored.get(&name)) {
        ("POST", _) => status("202 Accepted\r\nlocation: /v2/team/new/blobs/uploads/1"),
        ("PUT", _) => {
            let manifest: Value = serde_json::from_slice(&request.body).unwrap_or_default();
            let types = ["/artifactType", "/config/mediaType", "/layers/0/mediaType"];
            let mut types = types.iter().filter_map(|field| manifest.pointer(field)?.as_str());
            if !types.all(|name| name.starts_with("application/vnd.oci.image.")) {
                return status("400 Bad Request");
            }
            state.stored.insert(name, request.body.clone());
            status("201 Created\r\nlocation: /")
        }
        ("GET", Some(bytes)) => Answer::File(bytes.clone()),
        (_, Some(_)) => status("200 OK"),
        (_, None) => status("404 Not Found"),
    }
}

/// A team that is logged in, and the cache's address.
fn team_of(server: &Server, login: &Value) -> (Team, String) {
    let (team, host) = (Team::copying(), server.address.trim_start_matches("http://"));
    team.write("home/.docker/config.json", json!({ "auths": { host: login } }).to_string());
    (team, format!("oci://{host}/team/new"))
}

fn password() -> Value {
    json!({ "username": "ci", "password": PASSWORD })
}

#[test]
fn the_first_push_makes_a_repository_of_known_media_types() {
    for login in [password(), json!({ "identitytoken": "s3cret" })] {
        let (team, cache) = team_of(&stand_in(|_| None), &login);
        team.push("first", &cache).succeeds().never_says("warning");
        team.pull("second", &cache, "--require-cache").succeeds();
    }
}

#[test]
fn a_push_is_repeated_after_the_pause_that_the_registry_asks_for() {
    let refused = Mutex::new(Vec::new());
    let server = stand_in(move |request| {
        let kind = (request.method.clone(), request.path.contains("/manifests/"));
        let mut refused = refused.lock().unwrap();
        (kind.0 == "PUT" && !refused.contains(&kind)).then(|| {
            refused.push(kind);
            Answer::Status("429 Too Many Requests\r\nretry-after: 1".to_owned())
        })
    });
    let (team, cache) = team_of(&server, &password());
    let pushed = team.push("first", &cache).succeeds();
    assert_eq!(pushed.stderr.matches("in 1s: the server answered 429").count(), 2);
    team.pull("second", &cache, "--require-cache").succeeds();
}

#[test]
fn storage_that_a_registry_redirects_to_learns_no_secret() {
    let storage = Server::start(|request, _| {
        let realm = format!("http://{}/token", request.header("host"));
        Answer::Status(format!("401 Unauthorized\r\nwww-authenticate: Bearer realm=\"{realm}\""))
    });
    let moved = format!("307 Temporary Redirect\r\nlocation: {}/blob", storage.address);
    let server = stand_in(move |request| {
        (request.method == "GET" && request.path.contains("/blobs/"))
            .then(|| Answer::Status(moved.clone()))
    });
    let (team, cache) = team_of(&server, &password());
    team.push("first", &cache).succeeds();
    team.pull("second", &cache, "--require-cache").exits(1).says("refused access");
    let [request] = &storage.requests()[..] else { panic!("{:?}", storage.requests()) };
    assert_eq!([request.header("authorization"), request.header("referer")], ["", ""]);
}

#[test]
fn a_login_comes_from_podmans_file_or_from_a_helper_before_dockers_file() {
    let (server, mut team) = (Real::start(Kind::Oci), Team::copying());
    let (cache, host) = (server.writable("logins"), &server.proxy.as_ref().unwrap().host);
    team.push("first", &cache).exits(1).says("podman login");
    // It shares Podman's code and file.
    let mut login = team.program_on("first", "skopeo");
    login.args(["login", "--tls-verify=false", "-u", "ci", "-p", PASSWORD]);
    team.write("run/.keep", "");
    login.arg(format!("{host}/team")).run().succeeds();
    team.push("first", &cache).succeeds();
    team.shell("rm run/containers/auth.json");

    let stale = json!({ "username": "ci", "password": "stale" });
    let settings = json!({ "credsStore": "test", "auths": { host: stale } });
    team.write("home/.docker/config.json", settings.to_string());
    team.pull("second", &cache, "").succeeds().says("docker-credential-test failed");
    let secret = json!({ "Username": "ci", "Secret": PASSWORD });
    team.write_program(
        "bin/docker-credential-test",
        format!("#!/bin/sh\ncat >asked; echo '{secret}'"),
    );
    team.variables.push(("PATH", format!("{}:/usr/bin:/bin", team.path("bin").display())));
    team.pull("third", &cache, "--require-cache").succeeds();
    assert_eq!(&team.read("asked"), host);

    // The proxy is a closed port, so nothing leaves this machine.
    let mut push = team.on("first", &push_arguments("oci://docker.io/team/cache"));
    let closed = format!("http://127.0.0.1:{}", free_port());
    push.env("HTTPS_PROXY", closed).env_remove("NO_PROXY").env_remove("no_proxy").run().exits(1);
    assert_eq!(team.read("asked"), "https://index.docker.io/v1/");
}
