//! `bundle shell --step`, and failures that have gone stale.

use crate::harness::Workspace;

const SCRIPT: &str = "recipes/hello/compile.sh";
const LOOK: [&str; 4] = ["--", "bash", "-c", "echo $GREETING $(ls /build /in/code)"];

fn look(workspace: &Workspace, arguments: &[&str]) -> crate::harness::Run {
    workspace.bundle([&["shell"], arguments, &LOOK].concat()).succeeds()
}

#[test]
fn a_step_that_never_ran_opens_as_it_would_start() {
    let workspace = Workspace::with_hello();
    let seen = look(&workspace, &["hello", "--step=compile", "--with=greeting=hej"]);
    assert_eq!(seen.says("before it runs").stdout, "hej /build: /in/code: hello.c\n");
    workspace.bundle(["shell", "hello", "--step=link"]).exits(2).says("its steps are: compile");
}

#[test]
fn a_stale_failure_is_never_entered_in_silence() {
    let workspace = Workspace::with_hello();
    workspace.write(SCRIPT, "touch left; false");
    workspace.bundle(["build", "hello", "--with=greeting=hej"]).exits(1);
    for arguments in [&[][..], &["hello"], &["--step=compile"], &["hello", "--step=compile"]] {
        look(&workspace, arguments).says("hej /build: left").never_says("stale");
    }
    look(&workspace, &["--step=compile", "--with=greeting=hello"]).never_says("left");

    workspace.write(SCRIPT, "echo >/out/hello");
    look(&workspace, &[]).says("this failure is stale").says("/build: left");
    look(&workspace, &["--step=compile"]).says("had other inputs").never_says("/build: left");
    fs_err::remove_file(workspace.path(SCRIPT)).unwrap();
    look(&workspace, &["--step=compile"]).says("may be stale").says("/build: left");
}
