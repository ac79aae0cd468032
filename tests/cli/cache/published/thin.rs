//! Thin artifacts: what a cache holds of one, and what an owner downloads.

use super::wheels::Ranges;
use super::{OWN_BYTES, Project, UNUSED_BYTES, VENDOR_BYTES};
use crate::harness::Runs;

#[test]
fn an_owner_gets_the_built_tree_and_the_cache_has_no_byte_of_the_vendors() {
    let project = Project::new();
    let published = project.publish("cache", "1.0");
    assert!(published["size"].as_u64().unwrap() < OWN_BYTES as u64 + 20_000, "{published}");
    project.shell("for blob in cache/v1/blobs/*; do zstd -dcf $blob; done >everything");
    let everything = fs_err::read(project.path("everything")).unwrap();
    let holds = |file: &str| {
        let bytes = fs_err::read(project.path(file)).unwrap();
        everything.windows(16).any(|part| *part == bytes[..16])
    };
    assert!(holds("builds/a/large"));
    for file in ["data/data/lib/packed", "data/data/lib/stored", "dist-info/LICENSE"] {
        assert!(!holds(&format!("thing-1.0.{file}")), "{file}");
    }

    project.install("first", "cache", "1.0").succeeds().never_says("warning");
    let sent = project.wheels.take_count();
    assert!((VENDOR_BYTES..VENDOR_BYTES + 10_000).contains(&sent), "{sent}");
    project.has_the_built_files("first", "1.0");
}

#[test]
fn releases_share_their_blobs_and_an_upgrade_fetches_only_what_is_new() {
    let project = Project::new();
    let large_blobs = || project.shell("find cache/v1/blobs -size +100k").stdout.lines().count();
    for (release, blobs) in [("1.0", 1), ("1.1", 1), ("2.0", 2)] {
        project.publish("cache", release);
        assert_eq!(large_blobs(), blobs);
    }
    project.install("owner", "cache", "1.0").succeeds().says("Fetched large");
    project.wheels.take_count();
    project.install("owner", "cache", "1.1").succeeds().never_says("Fetched large");

    // With the store gone, the prefix's own copy has the vendor's files.
    let wipe = "chmod -R u+w stores/owner; rm -r stores/owner";
    project.shell(wipe);
    project.install("owner", "cache", "2.0").succeeds().says("Fetched large");
    assert_eq!(project.wheels.take_count(), 0);
    project.has_the_built_files("owner", "2.0");

    // What has been changed there is not passed on.
    project.shell(&format!(
        "{wipe}; rm -r owner/owner/lib/tool
        for file in $(find owner -name stored); do chmod u+w $file; echo x >>$file; done"
    ));
    project.install("owner", "cache", "1.0").succeeds();
    assert!((5000..6000).contains(&project.wheels.take_count()));
    project.has_the_built_files("owner", "1.0");
}

#[test]
fn a_range_that_breaks_off_goes_on_from_there() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.wheels.set(Ranges::Cut(VENDOR_BYTES / 3));
    project.install("owner", "cache", "1.0").succeeds().says("Retrying");
    assert!(project.wheels.take_count() < VENDOR_BYTES + 10_000);
    project.has_the_built_files("owner", "1.0");
}

#[test]
fn where_a_server_spoils_ranges_the_whole_wheel_is_fetched() {
    use Ranges::{AnotherRange, Flipped, FromTheStart, Ignored, Refused};
    let project = Project::new();
    project.publish("cache", "1.0");
    for ranges in [Ignored, Refused, FromTheStart, AnotherRange, Flipped] {
        project.wheels.set(ranges);
        let machine = format!("{ranges:?}");
        project.install(&machine, "cache", "1.0").succeeds().says("all of thing 1.0");
        assert!(project.wheels.take_count() > UNUSED_BYTES);
        project.has_the_built_files(&machine, "1.0");
    }
    project.wheels.set(Ranges::OtherWheel);
    project.install("cheated", "cache", "1.0").exits(1).says("is not what was pinned");
    assert!(!project.path("owner/cheated").exists());
}

#[test]
fn with_no_index_of_wheels_a_cache_of_inputs_serves() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.on("builder", "fetch . --cache cache --push").run().succeeds();
    project.owner("offline", "cache", "--offline").run().succeeds();
    assert_eq!(project.wheels.take_count(), 0);
    project.has_the_built_files("offline", "1.0");
}

#[test]
fn a_damaged_file_in_the_store_is_fetched_again() {
    let project = Project::new();
    project.publish("cache", "1.0");
    project.install("owner", "cache", "1.0").succeeds();
    project.shell(
        "chmod -R u+w owner/owner; rm -r owner/owner
        file=$(find stores/owner -name packed); chmod u+w $file; printf X | dd of=$file conv=notrunc",
    );
    project.install("owner", "cache", "1.0").succeeds();
    project.has_the_built_files("owner", "1.0");
}
