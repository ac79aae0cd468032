//! The real runner, through every kind of cache.

use super::Team;
use super::servers::{Kind, PASSWORD, Server};
use crate::harness::ollama::PATCHED;
use crate::harness::{Runs, Workspace, ollama, sha256};

#[test]
fn the_runner_costs_an_empty_store_one_download_of_its_size() {
    let runner = ollama::runner();
    let (digest, size) = (sha256(&runner), runner.metadata().unwrap().len());
    let mut team = Team::of(Workspace::shared());
    for kind in [Kind::Folder, Kind::Http, Kind::S3, Kind::Oci] {
        let server = Server::start(kind);
        server.log_in(&mut team, PASSWORD);
        let push = format!(
            "build {PATCHED} --json --cache {} --push --sign keys/bundle.key",
            server.writable("real")
        );
        // Judging what may be redistributed takes the sources, which this store may have to fetch.
        let mut push = team.on("builder", &push);
        match std::env::var_os("BUNDLE_CONDA_CHANNEL") {
            Some(channel) => push.env("BUNDLE_CONDA_CHANNEL", channel),
            None => push.env_remove("BUNDLE_CONDA_CHANNEL"),
        };
        let pushed = push.run().succeeds().json();
        assert!(pushed["pushed"]["stored"].as_array().unwrap().contains(&"step backend".into()));

        let count = || server.proxy.as_ref().map(super::proxy::Proxy::take_count);
        count();
        let machine = format!("{kind:?}");
        let pull = format!(
            "build {PATCHED} --cache {} --trust keys/bundle.pub --require-cache",
            server.readable("real")
        );
        let hit = team.on(&machine, &pull).run().succeeds();
        assert_eq!(sha256(hit.last_line().as_ref()), digest);
        if let Some(transferred) = count() {
            eprintln!("{kind:?}: {transferred} bytes transferred for {size}");
            assert!((size..size + size / 10).contains(&transferred));
        }
        let usage = team.on(&machine, "store usage --json").run().succeeds().json();
        assert!(usage["size"].as_u64().unwrap() < size + size / 10, "{usage}");
    }
}
