//! `bundle build --rebuild`, on steps that let the machine into their output.

use crate::harness::{Runs, Workspace};

fn with_script(script: &str) -> Workspace {
    let workspace = Workspace::with_hello();
    workspace.write("recipes/hello/compile.sh", format!("exec >/out/hello\n{script}\n"));
    workspace
}

#[test]
fn the_likely_cause_of_a_difference_is_named() {
    let mut cases = vec![
        ("ls -f /in/code", "order"),
        ("mkdir made; touch made/{a..e}; ls -U made", "order"),
        ("date +%N", "chance"),
    ];
    // With one core there is nothing to vary, and the rebuild says so.
    if rustix::thread::sched_getaffinity(None).unwrap().count() > 1 {
        cases.push(("nproc", "cores"));
    }
    for (script, cause) in cases {
        let workspace = with_script(script);
        let run = workspace.bundle(["build", "hello", "--rebuild", "--jobs", "1", "--json"]);
        let found = &run.exits(1).json()["rebuild"]["cause"];
        assert_eq!((&found["kind"], &found["step"]), (&cause.into(), &"compile".into()));
        let output = |nth: usize| format!("{}/hello", found["outputs"][nth].as_str().unwrap());
        assert_ne!(workspace.read(output(0)), workspace.read(output(1)));
    }
}

#[test]
fn a_first_build_that_cannot_be_repeated_is_told_apart() {
    let workspace = with_script("echo $((JOBS > 500))");
    workspace.build(&["hello", "--jobs", "999"]);
    let run = workspace.bundle(["build", "hello", "--rebuild", "--jobs", "1"]).exits(1);
    run.says("Likely cause: step `compile` gives one output here and now");
}

#[test]
fn a_step_that_sorts_sees_no_difference_however_it_reads_its_folders() {
    let workspace = with_script(
        "mkdir -p many/empty; (cd many; touch a-rather-long-name-{1..3000}); cp -r many copy
        ls -AR copy /in /etc/passwd; echo copy/*; rm -r many; du -a --inodes /env | sort; env -u JOBS | sort",
    );
    workspace.bundle(["build", "hello", "--rebuild"]).succeeds().says("the same bytes");
}

#[test]
fn a_failed_rebuilds_log_and_sandbox_outlive_it() {
    let workspace = with_script("echo >left; [[ $JOBS == 999 ]] || { echo boom >&2; exit 3; }");
    workspace.build(&["hello", "--jobs", "999"]);
    let mut rebuild = workspace.command(["build", "hello", "--rebuild", "--jobs", "1", "--json"]);
    let error = rebuild.run().exits(1).json();
    let help = error["error"]["help"].as_str().unwrap().lines().next().unwrap();
    assert_eq!(workspace.read(help.strip_prefix("the whole log is ").unwrap()), "boom\n");
    workspace.bundle(["log"]).succeeds().says("boom");
    workspace.bundle(["shell", "--", "ls", "left", "/in/code/hello.c"]).succeeds();
}

#[test]
fn what_a_rebuild_contradicted_is_never_served_signed_or_pushed_again() {
    let workspace = with_script("date +%s%N");
    workspace.bundle(["keygen", "keys"]).succeeds();
    let run =
        |more: &str| workspace.bundle(format!("build hello --json {more}").split_whitespace());
    let first = run("--cache shared --push --sign keys/bundle.key").succeeds().json();
    run("--rebuild --out dist").exits(1);
    assert!(!workspace.path("dist").exists());

    workspace.bundle(["gc"]).succeeds();
    let again = run("--cache shared --trust keys/bundle.pub").succeeds().says("not reproducible");
    assert_ne!(again.says("Building compile").json()["digest"], first["digest"]);
    for more in ["--cache other --push", "--out dist"] {
        run(&format!("{more} --sign keys/bundle.key")).exits(1).says("`--rebuild` has shown");
    }
    // Another artifact, which no rebuild has seen, from the same step.
    workspace.edit("recipes/hello/recipe.toml", r#""bin/hello" ="#, r#""bin/hi" ="#);
    run("--cache other --push --sign keys/bundle.key").exits(1).says("step `compile` of hello");
    workspace.shell("test ! -e other/v1 -a ! -e dist");

    workspace.write("recipes/hello/compile.sh", "echo >/out/hello");
    run("--cache other --push --sign keys/bundle.key").succeeds().never_says("warning");
}

#[test]
fn a_result_that_a_later_rebuild_confirms_may_be_pushed() {
    let workspace = with_script("echo $((JOBS > 500))");
    workspace.bundle(["keygen", "keys"]).succeeds();
    workspace.build(&["hello", "--jobs", "999"]);
    let push = "build hello --jobs 1 --cache shared --push --sign keys/bundle.key";
    let run = |more: &str| workspace.command(push.split(' ')).args(more.split_whitespace()).run();
    run("--rebuild").exits(1);
    run("").exits(1).says("not reproducible");
    run("--rebuild").succeeds().never_says("Skipping");
    run("").succeeds().never_says("warning");
}
