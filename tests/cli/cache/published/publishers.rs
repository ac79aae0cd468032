//! `bundle publish` on each kind of cache, beside others, and when it must not.

use super::super::servers::{Kind, PASSWORD, Server};
use super::super::{Team, flip, rewrite};
use super::{Project, RECIPE};
use crate::harness::Runs;

fn several_publish_at_once_and_lose_no_row(kind: Kind) {
    let (mut project, server) = (Project::new(), Server::start(kind));
    server.log_in(&mut project.team, PASSWORD);
    project.team.variables.push(("BUNDLE_PYTHON_INDEX", project.wheels.address.clone()));
    let variants = ["plain", "spicy", "sweet", "sour"].map(|it| format!("--with flavour={it}"));
    // Built first, so that all reach the index together.
    for variant in &variants {
        project.publisher("warm", variant).run().succeeds();
    }
    let (writable, readable) = (server.writable("cache"), server.readable("cache"));
    std::thread::scope(|scope| {
        for variant in &variants {
            let mut publisher = project.publisher(&writable, variant);
            scope.spawn(move || publisher.run().succeeds());
        }
    });
    for variant in &variants {
        project.owner("owner", &readable, variant).run().succeeds().never_says("warning");
    }
    project.owner("owner", &readable, "").run().succeeds();
    project.has_the_built_files("owner", "1.0");
}

#[test]
fn in_a_folder_that_a_web_server_serves() {
    several_publish_at_once_and_lose_no_row(Kind::Http);
}

#[test]
fn in_s3() {
    several_publish_at_once_and_lose_no_row(Kind::S3);
}

#[test]
fn in_a_registry() {
    several_publish_at_once_and_lose_no_row(Kind::Oci);
}

/// The worst that a race or a kill can leave: an index that was written without another's row.
#[test]
fn a_row_that_the_index_has_lost_comes_back_and_an_unsigned_one_does_not() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.shell("cp cache/v1/index.json first");
    project.publish("cache", "2.0");
    project.shell("cp first cache/v1/index.json; $BUNDLE keygen others");
    let stranger = "publish . --with flavour=sour --cache theirs --sign others/bundle.key";
    project.on("builder", stranger).run().succeeds();
    project.shell("cp -r theirs/v1/{rows,blobs,signatures} cache/v1");

    project.publish("cache", "1.1");
    for release in ["1.0", "1.1", "2.0"] {
        project.install("owner", "cache", release).succeeds();
    }
    project.owner("owner", "cache", "--with flavour=sour").run().exits(1).says("has not published");
}

#[test]
fn an_index_of_another_key_is_taken_over_only_on_request() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.shell("mv keys old; $BUNDLE keygen keys");
    let refused = project.publisher("cache", "--with release=2.0").run();
    refused.exits(1).says("not signed by a trusted key").says("--trust").never_says("Packing");
    project.publisher("cache", "--with release=2.0 --trust old/bundle.pub").run().succeeds();
    project.install("owner", "cache", "1.0").succeeds();
}

#[test]
fn publishing_again_replaces_a_damaged_blob_and_a_deleted_index() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.publish("cache", "2.0");
    for blob in
        project.shell("rm cache/v1/index.json; find cache/v1/blobs -size +100k").stdout.lines()
    {
        rewrite(&project.path(blob), |bytes| flip(bytes));
    }
    project.publish("cache", "1.0");
    project.install("owner", "cache", "1.0").succeeds();
    project.install("owner", "cache", "2.0").exits(1).says("names other bytes");
}

/// The recipe, with a step that compiles a check.
fn checked(script: &str, more: &str) -> Project {
    let team = Team::compiling(script);
    let old = team.read("recipe.toml");
    let gcc = old.lines().skip_while(|line| *line != "[source.gcc]").nth(1).unwrap();
    team.write(
        "recipe.toml",
        format!(
            "{RECIPE}host.from = 'gcc'\n[source.gcc]\n{gcc}\n{more}\n\
             [step.make]\nenv = 'gcc'\nscript = 'make.sh'\n\
             [check.runs]\ninputs = ['make']\nrun = ['/in/make/exists', '/artifact/lib/tool/own/small']\n"
        ),
    );
    Project::of(team, ".")
}

const COMPILE: &str = "x86_64-conda-linux-gnu-gcc -include unistd.h -xc -o /out/exists - \
                       <<<'int main(int n, char **words) { return access(words[1], F_OK); }'";

#[test]
fn only_what_passes_its_checks_is_published() {
    let project = checked(COMPILE, "");
    let failed = project.publisher("cache", "--with release=2.0").run().exits(1);
    failed.says("check `runs` failed on cpu");
    assert_eq!(project.shell("find cache -type f").stdout, "");
    let checks = &project.publish("cache", "1.0")["checks"];
    assert_eq!(*checks, serde_json::json!([{ "device": "cpu", "names": ["runs"] }]));
}

#[test]
fn what_may_not_be_redistributed_is_not_published() {
    let project = checked(&format!("{COMPILE}; cp /env/bin/yes /out"), "redistribute = false");
    project.edit("recipe.toml", "files = { ", "files = { 'lib/tool/yes' = 'make:yes', ");
    project.publisher("cache", "").run().exits(1).says("may not be redistributed");
    assert_eq!(project.shell("find cache -type f").stdout, "");
}

#[test]
fn publish_needs_a_cache_that_it_can_write() {
    let project = Project::new();
    project.publisher(super::super::NOWHERE, "").run().exits(2).says("read-only");
    project.publisher("cache", "--valid-for soon").run().exits(2);
    project.publisher("cache", "--new").run().exits(2).says("releases");
}
