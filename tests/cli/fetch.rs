//! Downloads, from servers that misbehave.

use crate::harness::server::{Answer, Request, Server};
use crate::harness::{Run, Runs, Workspace, noise};

fn data() -> Vec<u8> {
    noise(1, 400_000)
}

/// A recipe pinned to [`data`], with an empty store. `answer` serves every later request.
fn pinned(answer: impl Fn(&Request, usize) -> Answer + Send + 'static) -> (Workspace, Server) {
    let server = Server::start(move |request, earlier| match earlier {
        0 => Answer::File(data()),
        _ => answer(request, earlier - 1),
    });
    let workspace = Workspace::new();
    workspace.copying_recipe(&format!("url = '{}/data.bin'", server.address));
    workspace.bundle(["lock", "--store", "other-store"]).succeeds();
    (workspace, server)
}

fn fetch(workspace: &Workspace) -> Run {
    workspace.command(["fetch", ".", "--json"]).env("BUNDLE_HTTP_TIMEOUT", "2s").run()
}

/// Returns where each request's range began.
#[track_caller]
fn assert_fetches((workspace, server): &(Workspace, Server)) -> Vec<Option<usize>> {
    let tree = fetch(workspace).succeeds().json()["sources"]["input"].as_str().unwrap().to_owned();
    assert!(fs_err::read(tree + "/data.bin").unwrap() == data());
    server.requests()[1..].iter().map(|request| request.from).collect()
}

#[test]
fn a_cut_download_resumes_for_as_long_as_it_gets_further() {
    let ranges = assert_fetches(&pinned(|_, _| Answer::Cut(data(), 50_000)));
    assert_eq!(ranges, (0..8).map(|cut| (cut > 0).then_some(cut * 50_000)).collect::<Vec<_>>());
}

#[test]
fn a_stalled_download_resumes() {
    let stalls_once = |_: &Request, earlier| match earlier {
        0 => Answer::Stall(data(), 1000),
        _ => Answer::File(data()),
    };
    assert_eq!(assert_fetches(&pinned(stalls_once))[..2], [None, Some(1000)]);
}

#[test]
fn a_server_that_ignores_ranges_is_read_from_the_start() {
    assert_fetches(&pinned(|_, earlier| match earlier {
        0 => Answer::Cut(data(), 1000),
        _ => Answer::IgnoringRanges(data()),
    }));
}

#[test]
fn redirects_are_followed_and_busy_servers_are_retried() {
    assert_fetches(&pinned(|request, earlier| match (earlier, request.path.as_str()) {
        (0, _) => Answer::Status("429 Too Many Requests\r\nretry-after: 1".to_owned()),
        (1, _) => Answer::Status("503 Service Unavailable".to_owned()),
        (_, "/moved") => Answer::File(data()),
        _ => Answer::Status("302 Found\r\nlocation: /moved".to_owned()),
    }));
}

#[test]
fn the_next_run_resumes_and_a_bad_part_is_not_trusted() {
    let attempt = pinned(|_, earlier| match earlier {
        0 => Answer::Cut(noise(2, 400_000), 1000),
        1 => Answer::Status("403 Forbidden".to_owned()),
        _ => Answer::File(data()),
    });
    fetch(&attempt.0).exits(1).says("403 Forbidden");
    assert_eq!(assert_fetches(&attempt), [None, Some(1000), Some(1000), None]);
}

#[test]
fn a_download_killed_just_before_its_rename_is_kept() {
    let attempt = pinned(|_, _| Answer::File(data()));
    fetch(&attempt.0).succeeds();
    attempt.0.shell(
        "cd $BUNDLE_STORE/v1; rm results/*; whole=$(echo downloads/*.digest)
        mv ${whole%.digest} ${whole%.digest}.part",
    );
    assert_eq!(assert_fetches(&attempt), [None]);
}

#[test]
fn a_server_that_keeps_failing_is_given_up() {
    for (status, message) in [
        ("500 Internal Server Error", "5 attempts"),
        ("404 Not Found", "bundle update"),
        ("302 Found\r\nlocation: /data.bin", "redirect"),
    ] {
        fetch(&pinned(move |_, _| Answer::Status(status.to_owned())).0).exits(1).says(message);
    }
}

#[test]
fn a_wrong_hash_shows_both_values_and_stores_nothing() {
    let (workspace, _server) = pinned(|_, _| Answer::File(noise(2, 400_000)));
    let hash = |bytes| crate::harness::sha256(&workspace.write("hashed", bytes));
    (fetch(&workspace).exits(1))
        .says(&format!("expected sha256:{}", hash(data())))
        .says(&format!("found sha256:{}", hash(noise(2, 400_000))));
    let stored = workspace.shell("find $BUNDLE_STORE/v1/{downloads,trees,tmp} -mindepth 1");
    assert_eq!(stored.stdout, "");
}

#[test]
fn an_answer_far_larger_than_its_pin_is_cut_off() {
    let (workspace, _server) = pinned(|_, _| Answer::File(vec![0; 20_000_000]));
    fetch(&workspace).exits(1).says("larger than the 400000 bytes");
}

#[test]
fn a_new_address_with_the_old_hash_does_not_pass_on_the_old_download() {
    let attempt = pinned(|request, _| match request.path.as_str() {
        "/data.bin" => Answer::File(data()),
        _ => Answer::File(noise(2, 400_000)),
    });
    assert_fetches(&attempt);
    attempt.0.shell("sed -i s,/data.bin,/v2/data.bin, recipe.toml lockfile.toml");
    fetch(&attempt.0).exits(1).says("is not what was pinned");
}

#[test]
fn a_mirrors_credentials_stay_out_of_messages() {
    let server = Server::start(|_, _| Answer::Status("401 Unauthorized".to_owned()));
    let mirror = format!("{}/t/s3cret/conda", server.address.replace("//", "//me:s3cret@"));
    let workspace = Workspace::new();
    let refused = workspace.command(["fetch", "hello"]).env("BUNDLE_CONDA_CHANNEL", mirror).run();
    refused.exits(1).says("401").never_says("s3cret");
    assert!(server.requests()[0].path.starts_with("/t/s3cret/conda/"));
}
