//! Nothing that a step, root or Ctrl-Z does leaves a store that cannot build or collect.

use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Background, Workspace};

const SCRIPT: &str = "recipes/hello/compile.sh";

#[test]
fn folders_nested_past_any_path_or_descriptor_limit_are_removed() {
    let workspace = Workspace::with_hello();
    let nest = "echo >/out/hello; deep=$(printf 'd/%.0s' {1..1000})
        for _ in 1 2 3; do mkdir -p $deep; cd -P $deep; done; chmod 0 .. .";
    for (ending, code) in [("true", 0), ("false", 1)] {
        workspace.write(SCRIPT, format!("{nest}; {ending}"));
        workspace.bundle(["build", "hello"]).exits(code);
        workspace.shell("ulimit -n 300; $BUNDLE gc");
        assert_eq!(workspace.shell("cd $BUNDLE_STORE/v1; find tmp failures -name d").stdout, "");
    }
}

#[test]
fn time_spent_stopped_counts_against_no_limit() {
    let workspace = Workspace::with_hello();
    workspace.write(SCRIPT, "echo >/out/hello; until [[ -e /out/go ]]; do sleep .1; done");
    let script = r#"script = "compile.sh""#;
    workspace.edit("recipes/hello/recipe.toml", script, &format!("{script}\nsilence-limit = '6s'"));
    let mut build =
        Background::start(&mut workspace.command(["build", "hello"]), &workspace.path("log"));
    let output = || workspace.shell("find $BUNDLE_STORE/v1/tmp -path '*/out/hello' || true").stdout;
    build.wait_for("step", || !output().is_empty());
    build.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(7));
    build.signal(Signal::CONT);
    // Long enough for the watchdog to look.
    std::thread::sleep(Duration::from_secs(1));
    fs_err::write(output().trim().replace("out/hello", "out/go"), "").expect("the step still runs");
    assert!(build.child.wait().unwrap().success(), "{}", build.log());
}

/// Only root can make a file that is another user's, so anyone else finds only that it is theirs.
#[test]
fn whoever_builds_in_a_store_its_files_belong_to_its_owner() {
    // Root needs the power that a workspace takes from the thread that makes it.
    let workspace = std::thread::spawn(Workspace::with_hello).join().unwrap();
    let give = if rustix::process::geteuid().is_root() { "chown -R 4242 theirs" } else { "" };
    workspace
        .shell(&format!("mkdir -p theirs/v1; cp -r $BUNDLE_STORE/v1/downloads theirs/v1; {give}"));
    let owners = || workspace.shell("find theirs -printf '%U\\n' | sort -u").stdout;
    let (owner, build) = (owners(), ["build", "hello", "--store", "theirs"]);
    for (script, code) in [("echo >/out/hello", 0), ("mkdir left; false", 1)] {
        workspace.write(SCRIPT, script);
        workspace.bundle(build).exits(code);
        assert_eq!(owners(), owner);
    }
    workspace.write(SCRIPT, "touch started; sleep 300");
    let mut build = Background::start(&mut workspace.command(build), &workspace.path("log"));
    build.wait_for("step", || {
        !workspace.shell("find theirs/v1/tmp -name started || true").stdout.is_empty()
    });
    build.signal(Signal::TERM);
    build.child.wait().unwrap();
    assert_eq!(owners(), owner);
}
