//! Stand-ins that answer as AWS documents, where the real test server does otherwise.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;

use super::{Team, push_arguments};
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, noise};

const DATED: &str = "200 OK\r\netag: \"1\"\r\nlast-modified: Thu, 01 Jan 1970 00:00:00 GMT";

/// A bucket that may be read and written, and not listed.
fn unlistable() -> Server {
    let stored = Mutex::new(BTreeMap::new());
    Server::start(move |request, _| {
        let mut stored = stored.lock().unwrap();
        if request.method == "PUT" {
            stored.insert(request.path.clone(), request.body.clone());
            return Answer::Status(DATED.to_owned());
        }
        match stored.get(&request.path) {
            Some(bytes) => Answer::Page(DATED.to_owned(), bytes.clone()),
            None => Answer::Page(
                "403 Forbidden".to_owned(),
                "<Error><Code>AccessDenied</Code></Error>".into(),
            ),
        }
    })
}

fn team_at(address: &str) -> Team {
    let mut team = Team::copying();
    team.variables = vec![("AWS_ENDPOINT_URL", address.to_owned())];
    team
}

#[test]
fn without_the_right_to_list_a_403_is_a_miss() {
    let server = unlistable();
    let team = team_at(&server.address);
    let pushed = team.push("first", "s3://team").succeeds().says("s3:ListBucket");
    assert_eq!(pushed.stderr.matches("warning:").count(), 1);
    team.pull("second", "s3://team", "--require-cache").succeeds().never_says("warning");
    team.set_data(2);
    for cache in ["s3://team", &format!("{}/team", server.address)] {
        team.pull("third", cache, "--require-cache").exits(1).says("no cache has an entry");
    }
}

#[test]
fn a_wrong_region_is_named_with_the_right_one() {
    for status in ["301 Moved Permanently", "400 Bad Request"] {
        let server = Server::start(move |_, _| {
            Answer::Status(format!("{status}\r\nx-amz-bucket-region: eu-north-1"))
        });
        team_at(&server.address).push("first", "s3://team").exits(1).says("AWS_REGION=eu-north-1");
    }
}

#[test]
fn a_profiles_program_gives_the_keys_or_its_failure_is_named() {
    let server = unlistable();
    let mut team = team_at(&server.address);
    let keys = json!({
        "Version": 1, "AccessKeyId": "printed", "SecretAccessKey": "s3cret",
        "SessionToken": "s3cret-session", "Expiration": "2999-01-01T00:00:00+00:00",
    });
    // A stand-in for a user's program, and for AWS's.
    team.write_program("my bin/aws", format!("#!/bin/sh\necho \"$@\" >>asked; echo '{keys}'"));
    team.variables.push(("PATH", format!("{}:/usr/bin:/bin", team.path("my bin").display())));
    for (cache, profile, asked) in [
        ("s3://a", "credential_process = \"my bin/aws\" own words", "own words\n"),
        (
            "s3://b",
            "sso_session = work",
            "configure export-credentials --format process --profile default\n",
        ),
    ] {
        team.write("home/.aws/config", format!("[default]\n{profile}\n"));
        team.write("asked", "");
        team.push("first", cache).succeeds().never_says("s3cret");
        assert_eq!(team.read("asked"), asked);
    }
    for request in server.requests() {
        assert!(request.header("authorization").contains("Credential=printed/"), "{request:?}");
        assert_eq!(request.header("x-amz-security-token"), "s3cret-session");
    }
    team.write_program("my bin/aws", "#!/bin/sh\necho s3cret; exit 3");
    team.push("first", "s3://c").exits(1).says("export-credentials").never_says("s3cret");
}

#[test]
fn a_redirect_to_another_host_takes_no_key_along() {
    let other = Server::start(|_, _| Answer::Status("404 Not Found".to_owned()));
    let moved = format!("307 Temporary Redirect\r\nlocation: {}/moved", other.address);
    let mut team = team_at(&Server::start(move |_, _| Answer::Status(moved.clone())).address);
    let login = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    team.variables.extend(login.map(|name| (name, "s3cret".to_owned())));
    team.pull("first", "s3://team", "").succeeds();
    let seen = format!("{:?}", other.requests());
    assert!(seen.contains("/moved") && !seen.contains("s3cret"), "{seen}");
}

/// The server takes the first 4 MB at 0.6 MB a second, which is longer than the limit.
#[test]
fn an_upload_that_is_slow_has_not_stalled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let team = team_at(&format!("http://{}", listener.local_addr().unwrap()));
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let size = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; size.map_or(0, |size| size.parse().unwrap())];
            for (index, piece) in body.chunks_mut(60_000).enumerate() {
                reader.read_exact(piece).unwrap();
                std::thread::sleep(Duration::from_millis(if (1..66).contains(&index) {
                    100
                } else {
                    0
                }));
            }
            let status = if head[0].starts_with("PUT") { DATED } else { "404 Not Found" };
            write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
                .unwrap();
        }
    });
    team.write("files/data", noise(1, 8_300_000));
    team.on("first", &push_arguments("s3://team"))
        .env("BUNDLE_HTTP_TIMEOUT", "4s")
        .run()
        .succeeds();
}
