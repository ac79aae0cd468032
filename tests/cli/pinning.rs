//! What `lock` may pin, from servers that give something else, and what it tells those servers.

use std::net::TcpListener;

use crate::harness::server::{Answer, Request, Server};
use crate::harness::{Run, Runs, Workspace, noise, sha256};

fn data() -> Vec<u8> {
    noise(1, 400_000)
}

fn lock(workspace: &Workspace, source: &str) -> Run {
    workspace.copying_recipe(source);
    let mut lock = workspace.command(["lock"]);
    lock.env("BUNDLE_HTTP_TIMEOUT", "2s").env("NETRC", workspace.path("netrc")).run()
}

#[track_caller]
fn assert_pins(expected: &[u8], answer: impl Fn(&Request, usize) -> Answer + Send + 'static) {
    let (workspace, server) = (Workspace::new(), Server::start(answer));
    lock(&workspace, &format!("url = '{}/data.bin'", server.address)).succeeds();
    assert!(
        workspace.read("lockfile.toml").contains(&sha256(&workspace.write("expected", expected)))
    );
}

#[test]
fn a_range_that_ends_early_is_not_the_whole_file() {
    assert_pins(&data(), |request, _| match request.from {
        None => Answer::Cut(data(), 100_000),
        Some(from) => Answer::Page(
            format!("206 Partial Content\r\ncontent-range: bytes {from}-{}/400000", from + 99_999),
            data()[from..][..100_000].to_vec(),
        ),
    });
}

#[test]
fn parts_of_two_editions_are_not_joined() {
    assert_pins(&noise(2, 400_000), |request, earlier| {
        let (head, bytes) = match (earlier, request.from) {
            (0, _) => ("200 OK\r\netag: \"1\"\r\ncontent-length: 400000", &data()[..1000]),
            (_, Some(_)) => (
                "206 Partial Content\r\netag: \"2\"\r\ncontent-range: bytes 1000-399999/400000",
                &noise(2, 400_000)[1000..],
            ),
            (_, None) => {
                ("200 OK\r\netag: \"2\"\r\ncontent-length: 400000", &noise(2, 400_000)[..])
            }
        };
        Answer::Unmeasured(head.to_owned(), bytes.to_vec())
    });
}

#[test]
fn an_error_page_an_empty_reply_or_a_file_of_unknown_length_needs_a_hash() {
    let workspace = Workspace::new();
    workspace.write("top/data", data());
    workspace.shell("tar -czf top.tgz top");
    let archive = fs_err::read(workspace.path("top.tgz")).unwrap();
    let server = Server::start(move |request, _| match request.path.as_str() {
        "/empty.bin" => Answer::File(Vec::new()),
        "/none.bin" => Answer::Status("204 No Content".to_owned()),
        "/page.bin" => Answer::File("\n<!DOCTYPE html><title>Log in</title>".into()),
        "/json.tgz" => Answer::File(r#"{"error": "quota"}"#.into()),
        "/cut.tgz" => Answer::File(archive[..9000].to_vec()),
        "/endless.tgz" => Answer::Unmeasured("200 OK".to_owned(), archive.clone()),
        _ => Answer::Unmeasured("200 OK".to_owned(), data()),
    });
    let source = |name| format!("url = '{}/{name}'", server.address);
    for (name, cause) in [
        ("empty.bin", "it is empty"),
        ("none.bin", "204"),
        ("page.bin", "web page"),
        ("json.tgz", "no whole archive"),
        ("cut.tgz", "no whole archive"),
        ("endless.bin", "how long"),
    ] {
        lock(&workspace, &source(name)).exits(1).says(cause);
        assert!(!workspace.path("lockfile.toml").exists());
    }
    lock(&workspace, &source("endless.tgz")).succeeds();
    let hash = sha256(&workspace.path("top/data"));
    lock(&workspace, &format!("{}\nsha256 = '{hash}'", source("endless.bin"))).succeeds();
}

#[test]
fn a_login_and_a_token_stay_with_their_server() {
    let other = Server::start(|_, _| Answer::File(data()));
    let away = other.address.replace("127.0.0.1", "localhost");
    let server = Server::start(move |request, _| {
        let next = if request.path.ends_with("/near") {
            away.clone()
        } else {
            format!("http://{}", request.header("host"))
        };
        Answer::Status(format!("302 Found\r\nlocation: {next}/near"))
    });
    let workspace = Workspace::new();
    workspace.write(
        "netrc",
        "machine 127.0.0.1 login me password s3cret\ndefault login any password all\n",
    );
    lock(&workspace, &format!("url = '{}/t/s3cret/file?id=s3cret'", server.address)).succeeds();
    workspace.copying_recipe("url = 'https://forge.invalid/file'");
    let mirror = format!("https://forge.invalid={}", server.address.replace("//", "//me:s3cret@"));
    workspace.command(["lock"]).env("BUNDLE_URL_MIRRORS", mirror).run().succeeds();

    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.header("authorization") == "Basic bWU6czNjcmV0")
    );
    assert_eq!(other.requests().len(), 2);
    for request in other.requests() {
        assert_eq!([request.header("authorization"), request.header("referer")], ["", ""]);
    }
}

#[test]
fn a_silent_git_server_is_given_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for scheme in ["http", "git"] {
        let source =
            format!("git = '{scheme}://{}/x.git'\nrev = 'main'", silent.local_addr().unwrap());
        lock(&Workspace::new(), &source).exits(1).says("stalled for 2s");
    }
}

#[test]
fn a_git_lfs_pointer_does_not_pass_for_its_file() {
    let workspace = Workspace::new();
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 1\n",
        "0".repeat(64)
    );
    workspace.write("repository/weights", pointer);
    workspace.write("repository/code", "code");
    workspace.shell("cd repository; git init -qb main; git add .; git -c user.name=a -c user.email=a@example.org commit -qm a");
    let source = format!("git = 'file://{}'\nrev = 'main'", workspace.path("repository").display());
    lock(&workspace, &source).succeeds();
    workspace.bundle(["build", "."]).exits(1).says("1 Git LFS pointer").says("`weights`");
    workspace.copying_recipe(&format!("{source}\nexclude = ['weights']"));
    workspace.bundle(["build", "."]).succeeds().never_says("LFS");
    workspace.copying_recipe("path = 'repository'");
    workspace.bundle(["build", "."]).exits(1).says("git lfs pull");
}
