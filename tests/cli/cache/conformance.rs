//! One suite for every kind of cache, against real servers.

use serde_json::{Value, json};

use super::proxy::Fault;
use super::servers::{Kind, PASSWORD, Server};
use super::{DATA_BYTES, Team, hex};
use crate::harness::{Run, Runs, sha256};

#[test]
fn a_folder_conforms() {
    conforms(&Server::start(Kind::Folder));
}

#[test]
fn a_static_file_server_conforms() {
    conforms(&Server::start(Kind::Http));
}

#[test]
fn s3_conforms() {
    let server = Server::start(Kind::S3);
    conforms(&server);
    a_wrong_login_is_named_and_never_shown(&server);
    s3_takes_a_profile_or_no_login_at_all(&server);
}

#[test]
fn an_oci_registry_conforms() {
    let server = Server::start(Kind::Oci);
    conforms(&server);
    a_wrong_login_is_named_and_never_shown(&server);
}

fn conforms(server: &Server) {
    a_pushed_artifact_is_a_hit_elsewhere(&Case::new(server, "hit", 1));
    a_flipped_byte_is_not_used(&Case::new(server, "flipped", 2));
    only_a_trusted_signature_counts(&Case::new(server, "signers", 3));
    a_replayed_entry_is_not_used(&Case::new(server, "replayed", 4));
    a_cut_or_stalled_transfer_is_not_used(&Case::new(server, "cut", 5));
    concurrent_pushes_are_harmless(&Case::new(server, "race", 6));
    inputs_are_held_too(&Case::new(server, "inputs", 7));
    steps_are_shared_and_a_second_result_is_a_fault(server);
}

/// A team, and a cache of its own on the server.
struct Case<'a> {
    server: &'a Server,
    name: &'a str,
    team: Team,
}

impl<'a> Case<'a> {
    /// A registry shares blobs between caches, so each case has its own data.
    fn new(server: &'a Server, name: &'a str, seed: u64) -> Self {
        let mut team = Team::copying();
        team.set_data(seed);
        server.log_in(&mut team, PASSWORD);
        Self { server, name, team }
    }

    fn push(&self, machine: &str) -> Value {
        self.team.push(machine, &self.server.writable(self.name)).succeeds().json()
    }

    fn pull(&self, machine: &str, more: &str) -> Run {
        self.team.pull(machine, &self.server.readable(self.name), more)
    }

    #[track_caller]
    fn assert_hit(&self, machine: &str, pushed: &Value) {
        let hit = self.pull(machine, "--require-cache").succeeds().never_says("warning").json();
        assert_eq!(hit["from"], "cache");
        assert_eq!(sha256(hit["path"].as_str().unwrap().as_ref()), hex(&pushed["digest"]));
    }

    /// With `--require-cache` it is an error that stores nothing, and without it a local build.
    #[track_caller]
    fn assert_refused(&self, machine: &str, message: &str) {
        let error = self.pull(machine, "--require-cache").exits(1).json();
        assert!(error["error"]["message"].as_str().unwrap().contains(message), "{error}");
        let trees = self.team.store_of(machine).join("v1/trees");
        assert_eq!(fs_err::read_dir(trees).unwrap().count(), 0);

        let built = self.pull(machine, "").succeeds().says("warning:").says(message).json();
        assert_eq!(built["from"], "build");
        self.team.on(machine, "store verify").run().succeeds();
    }
}

fn a_pushed_artifact_is_a_hit_elsewhere(case: &Case<'_>) {
    let pushed = case.push("first");
    assert_eq!(pushed["pushed"]["bytes"], pushed["size"]);
    assert_eq!(case.push("first")["pushed"], json!({ "stored": [], "withheld": [], "bytes": 0 }));
    case.assert_hit("second", &pushed);

    case.server.proxy.as_ref().map(super::proxy::Proxy::take_count);
    assert_eq!(case.pull("second", "--require-cache").succeeds().json()["from"], "store");
    assert_eq!(case.server.proxy.as_ref().map_or(0, super::proxy::Proxy::take_count), 0);

    case.team.set_data(100);
    case.pull("second", "--require-cache").exits(1).says("no cache has an entry");
    assert_eq!(case.pull("second", "").succeeds().never_says("warning").json()["from"], "build");
}

fn a_flipped_byte_is_not_used(case: &Case<'_>) {
    let pushed = case.push("first");
    case.server.flip_a_byte(case.name, hex(&pushed["digest"]));
    case.assert_refused("second", "its content is corrupt");
    // A registry never rewrites a blob that it has.
    if case.server.kind != Kind::Oci {
        case.push("mender");
        case.assert_hit("third", &pushed);
    }
}

fn only_a_trusted_signature_counts(case: &Case<'_>) {
    case.team.bundle(["keygen", "other"]).succeeds();
    let cache = case.server.writable(case.name);
    let push = format!("build . --cache {cache} --push --sign other/bundle.key");
    case.team.on("stranger", &push).run().succeeds();
    case.assert_refused("first", "not signed by a trusted key");

    let pushed = case.push("first");
    assert_eq!(pushed["pushed"]["bytes"], 0);
    case.assert_hit("second", &pushed);
    let theirs = format!("build . --cache {cache} --trust other/bundle.pub --require-cache");
    case.team.on("third", &theirs).run().succeeds();
}

fn a_replayed_entry_is_not_used(case: &Case<'_>) {
    let old = case.push("first");
    case.team.set_data(101);
    let new = case.push("first");
    case.server.replay(case.name, hex(&old["key"]), hex(&new["key"]));
    case.assert_refused("second", &format!("made for another key, sha256:{}", hex(&old["key"])));
    case.push("first");
    case.assert_hit("third", &new);
}

fn a_cut_or_stalled_transfer_is_not_used(case: &Case<'_>) {
    let pushed = case.push("first");
    let Some(proxy) = &case.server.proxy else {
        case.server.cut_short(case.name, hex(&pushed["digest"]));
        return case.assert_refused("cut", "wrong length");
    };
    let midway = DATA_BYTES as u64 / 4;
    proxy.set(Fault::Cut(midway));
    case.assert_refused("cut", "the transfer broke off");

    let cache = case.server.readable(case.name);
    for (machine, sent) in [("silent", 0), ("stalled", midway)] {
        proxy.set(Fault::Stall(sent));
        let mut command = case
            .team
            .on(machine, &format!("build . --json --cache {cache} --trust keys/bundle.pub"));
        let built = command.env("BUNDLE_HTTP_TIMEOUT", "2s").run().succeeds();
        assert_eq!(built.says("the server stalled for 2s").json()["from"], "build");
    }
    proxy.set(Fault::None);
}

fn concurrent_pushes_are_harmless(case: &Case<'_>) {
    let machines = ["a", "b", "c", "d"];
    for machine in machines {
        case.team.on(machine, "build .").run().succeeds();
    }
    let pushed = std::thread::scope(|scope| {
        machines
            .map(|machine| scope.spawn(move || case.push(machine)))
            .map(|push| push.join().unwrap())
    });
    case.assert_hit("reader", &pushed[0]);
}

fn inputs_are_held_too(case: &Case<'_>) {
    let Case { team, server, name } = case;
    let origin = url::Url::from_file_path(team.path("files/data")).unwrap();
    team.copying_recipe(&format!("url = '{origin}'"));
    team.on("first", "lock").run().succeeds();
    team.on("first", &format!("fetch . --push --cache {}", server.writable(name))).run().succeeds();
    let first = team.on("first", "build . --json").run().succeeds().json();

    let digest = sha256(&team.path("files/data"));
    fs_err::remove_file(team.path("files/data")).unwrap();
    let build = format!("build . --json --cache {}", server.readable(name));
    assert_eq!(team.on("second", &build).run().succeeds().json()["digest"], first["digest"]);
    server.flip_a_byte(name, &digest);
    team.on("third", &build).run().exits(1).says("its content is corrupt");
}

fn steps_are_shared_and_a_second_result_is_a_fault(server: &Server) {
    let mut team = Team::compiling("date +%s%N >/out/time; mkdir /out/empty; ln -s time /out/link");
    server.log_in(&mut team, PASSWORD);
    let (writable, readable) = (server.writable("steps"), server.readable("steps"));
    let first = team.push("builder", &writable).succeeds().json();
    assert_eq!(first["pushed"]["stored"], json!(["made-1-one-linux-64.tar.zst", "step make"]));

    // The other half of the matrix has no toolchain, and no way to get one.
    let other = team.pull("second", &readable, "--with folder=two").succeeds();
    let other = other.says("Fetched step make").never_says("Building").json();
    let unpacked =
        |built: &Value, folder| team.unpack(built["path"].as_str().unwrap().as_ref(), folder);
    assert_eq!(
        team.read(unpacked(&other, "b").join("two/link")),
        team.read(unpacked(&first, "a").join("one/time"))
    );

    team.shell(r#"cd "$BUNDLE_STORE"/v1; rm $(grep -l '"artifact":"' roots/*)"#);
    team.on("builder", "gc").run().succeeds();
    team.on("builder", "build .").run().succeeds().says("Building make");
    team.push("builder", &writable)
        .exits(1)
        .says("reproducibility fault: step make has two results");
    assert_eq!(
        team.pull("third", &readable, "--require-cache").succeeds().json()["digest"],
        first["digest"]
    );
}

fn a_wrong_login_is_named_and_never_shown(server: &Server) {
    let mut case = Case::new(server, "login", 8);
    case.push("first");
    server.log_in(&mut case.team, "wrong-s3cret");
    case.assert_refused("second", "refused access");
    let push = case.team.push("second", &server.writable(case.name));
    push.exits(1).says("cannot push").says("refused access").never_says("s3cret");
}

fn s3_takes_a_profile_or_no_login_at_all(server: &Server) {
    let mut case = Case::new(server, "", 9);
    // Were the client to look for an instance's credentials, it would look here, and be seen.
    let metadata = crate::harness::server::Server::start(|_, _| {
        crate::harness::server::Answer::Status("404 Not Found".to_owned())
    });
    case.team.variables.truncate(1);
    case.team.variables.push(("AWS_METADATA_ENDPOINT", metadata.address.clone()));
    case.team.variables.push(("AWS_ACCESS_KEY_ID", String::new()));
    let team = &case.team;
    team.push("first", "s3://public").exits(1).says("AWS_ACCESS_KEY_ID");

    let profile =
        format!("[default]\r\naws_access_key_id = ci\r\naws_secret_access_key = {PASSWORD}\r\n");
    let file = team.write("home/.aws/credentials", profile);
    team.push("first", "s3://public").succeeds();
    team.pull("typo", "s3://absent", "").succeeds().says("no such bucket");
    fs_err::remove_file(file).unwrap();
    team.pull("second", "s3://public", "--require-cache").succeeds();
    assert!(metadata.requests().is_empty());
}
