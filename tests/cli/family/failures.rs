//! `bundle log` and `bundle shell`.

use super::HELLO_SCRIPT;
use crate::harness::{Runs, Workspace};

fn after_a_failure() -> Workspace {
    let workspace = Workspace::with_hello();
    workspace.write(HELLO_SCRIPT, "echo first >&2; seq 100; echo half-made >object; exit 3");
    let build = workspace.bundle(["build", "hello"]).exits(1);
    build.says("step `compile` failed").says("100").never_says("first").says("bundle shell");
    workspace
}

#[test]
fn log_prints_all_that_a_step_wrote() {
    let workspace = after_a_failure();
    let text = workspace.bundle(["log"]).succeeds().stdout;
    assert!(text.starts_with("first\n1\n") && text.ends_with("\n100\n"), "{text}");
    let chosen = workspace.bundle(["log", "hello", "--step", "compile", "--json"]).succeeds();
    assert_eq!(chosen.json()["text"], text);
    workspace.bundle(["log", "--step", "link"]).exits(1).says("no log for `link`");
    workspace.bundle(["log", "ollama-sycl"]).exits(1).says("no log of recipe `ollama-sycl`");
}

#[test]
fn log_takes_the_newest_run_even_if_it_passed() {
    let workspace = after_a_failure();
    workspace.write(HELLO_SCRIPT, "echo fixed; echo >/out/hello");
    workspace.build(&["hello"]);
    assert_eq!(workspace.bundle(["log"]).succeeds().stdout, "fixed\n");
}

#[test]
fn shell_opens_the_sandbox_as_the_step_left_it() {
    let workspace = after_a_failure();
    let look = r#"echo "$PWD $GREETING $(cat object) $(ls /in/code) ${SECRET-unset}""#;
    let mut shell = workspace.command(["shell", "--", "bash", "-c", look]);
    let seen = shell.env("SECRET", "1").run().succeeds();
    assert_eq!(seen.stdout, "/build hello half-made hello.c unset\n");
    workspace.bundle(["shell", "--", "touch", "/in/code/new"]).exits(1).says("Read-only");
    workspace.shell(r#"echo 'cat /step.sh' | "$BUNDLE" shell hello"#).says("seq 100");
}

#[test]
fn shell_needs_a_failed_step() {
    let workspace = Workspace::new();
    workspace.bundle(["shell"]).exits(1).says("no failed step");
    workspace.bundle(["shell", "--json"]).exits(2);
}
