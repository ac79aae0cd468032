//! Kills, full disks, read-only stores and crowds: the next build always gives the right bytes.

mod damage;
mod power;
pub mod project;
mod stuck;

use project::{PLACEHOLDER, Project};

use crate::harness::{Random, Runs, checkout};

const KILLS_PER_STAGE: usize = 40;
const PUSH: [&str; 7] = ["build", ".", "--cache", "cache", "--push", "--sign", "keys/bundle.key"];

/// Kills `command` at seeded calls that write, each time from the state that `prepare` leaves.
fn kill_at_seeded_points(prepare: &str, command: &[&str], recover: impl Fn(&Project)) {
    let project = Project::new();
    let workspace = &project.workspace;
    let mut gcc = workspace.program("gcc");
    gcc.args(["-shared", "-fPIC", "-o", "switch.so"])
        .arg(checkout("tests/cli/faults/kill_switch.c"));
    gcc.run().succeeds();
    let script = format!("$BUNDLE keygen keys; {prepare}; mv $BUNDLE_STORE prepared");
    project.program("bash").args(["-ec", &script]).run().succeeds();
    let run = |variable: &str, value: &str| {
        workspace.shell(
            "[[ ! -e $BUNDLE_STORE ]] || chmod -R u+w $BUNDLE_STORE
            rm -rf $BUNDLE_STORE cache; cp -a prepared $BUNDLE_STORE",
        );
        let mut command = project.bundle(command);
        command.env("LD_PRELOAD", workspace.path("switch.so")).env(variable, value).run()
    };
    run("KILL_LOG", "calls").succeeds();
    let calls = workspace.read("calls").lines().count();
    assert!(calls >= KILLS_PER_STAGE, "only {calls} calls");

    // The count varies a little with how reads are split, so a late point may never come.
    let (mut random, mut kills) = (Random(7), 0);
    for point in std::iter::repeat_with(|| random.below(calls)).take(2 * KILLS_PER_STAGE) {
        println!("call {point} of {calls}");
        kills += usize::from(run("KILL_AT", &point.to_string()).code.is_none());
        project.assert_recovers();
        recover(&project);
        if kills == KILLS_PER_STAGE {
            return;
        }
    }
    panic!("only {kills} runs were killed");
}

#[test]
fn killed_while_fetching_and_unpacking() {
    kill_at_seeded_points("mkdir $BUNDLE_STORE", &["fetch", "."], |_| {});
}

#[test]
fn killed_in_a_step() {
    kill_at_seeded_points("$BUNDLE fetch .", &["build", "."], |_| {});
}

#[test]
fn killed_while_packing() {
    let prepare = "sed s/counted/other/ recipe.toml >other.toml; $BUNDLE build other.toml";
    kill_at_seeded_points(prepare, &["build", ".", "--out", "dist"], |project| {
        assert_eq!(project.build(&["--out", "dist"]), project.digest);
    });
}

#[test]
fn killed_while_pushing() {
    kill_at_seeded_points("$BUNDLE build .", &PUSH, |project| {
        project.bundle(PUSH).run().succeeds();
        let store = tempfile::tempdir_in(project.workspace.path("")).unwrap().keep();
        let pull = ["--cache", "cache", "--trust", "keys/bundle.pub", "--require-cache", "--store"];
        assert_eq!(
            project.build(&[&pull[..], &[store.to_str().unwrap()]].concat()),
            project.digest
        );
    });
}

#[test]
fn killed_while_collecting_garbage() {
    kill_at_seeded_points("$BUNDLE build .", &["gc", "--max-size", "0"], |_| {});
}

#[test]
fn a_full_disk_is_named_and_costs_nothing_once_there_is_room() {
    let project = Project::new();
    let script = r#"mount -t tmpfs -o size=$1k store $BUNDLE_STORE
        if $BUNDLE build . 2>full; then exit 9; fi
        grep -q 'No space left' full && grep -q 'bundle gc' full || { cat full; exit 1; }
        mount -o remount,size=99m store $BUNDLE_STORE
        $BUNDLE store verify >&2; sha256sum <"$($BUNDLE build .)""#;
    fs_err::create_dir(&project.workspace.store).unwrap();
    let mut full = 0;
    for kibibytes in (4..).step_by(330) {
        let mut private = project.program("unshare");
        private.args(["--map-root-user", "--mount", "bash", "-ec", script, "bash"]);
        let run = private.arg(kibibytes.to_string()).run();
        if run.code == Some(9) {
            break;
        }
        run.succeeds().says(&project.digest);
        full += 1;
    }
    assert!(full > 10, "the disk filled only {full} times");
}

#[test]
fn a_read_only_store_serves_what_it_has_and_explains_the_rest() {
    let project = Project::new();
    project.build(&[]);
    let build = || {
        let mut read_only = project.program("bwrap");
        let store = &project.workspace.store;
        read_only.args(["--dev-bind", "/", "/", "--ro-bind"]).args([store, store]);
        read_only.args([crate::harness::BUNDLE, "build", "."]).run()
    };
    build().succeeds().says(&project.digest);
    project.workspace.write("count.sh", "echo >/out/changed");
    build().exits(1).says("Read-only file system").says("BUNDLE_STORE");
}

#[test]
fn eight_builds_at_once_do_each_piece_of_work_once() {
    let project = Project::new();
    let runs: Vec<_> = std::thread::scope(|scope| {
        let builds = [(); 8].map(|()| scope.spawn(|| project.bundle(["build", "."]).run()));
        builds.map(|build| build.join().unwrap().succeeds().says(&project.digest)).into()
    });
    for work in ["Fetched shell", "Building count", "Packing quick"] {
        assert_eq!(runs.iter().filter(|run| run.stderr.contains(work)).count(), 1, "{work}");
    }
    project.assert_recovers();
}

#[test]
fn builds_survive_a_gc_that_runs_all_the_while() {
    let project = Project::new();
    std::thread::scope(|scope| {
        let builds = scope.spawn(|| {
            for _ in 0..15 {
                assert_eq!(project.build(&["--out", "dist"]), project.digest);
            }
        });
        while !builds.is_finished() {
            project.bundle(["gc", "--max-size", "0"]).run().succeeds();
        }
    });
    project.assert_recovers();
}

#[test]
fn a_placeholder_twice_in_one_c_string_is_replaced_at_the_same_length() {
    let project = Project::new();
    let built = project.bundle(["build", "."]).run().succeeds();
    project.workspace.unpack(built.last_line().as_ref(), "unpacked");
    let padding = "\0".repeat(2 * (PLACEHOLDER.len() - "/env".len()));
    assert_eq!(project.workspace.read("unpacked/paths"), format!("/env/a:/env/b{padding}\0end"));
}
