//! Steps that hang are stopped and named, and leave no process.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{HELLO, HELLO_SCRIPT};
use crate::harness::{BUNDLE, Background, Runs, Workspace, wait_until};

/// It never returns, ignores polite signals, and has a child outside its process group.
const COMPILER: &str = r#"#!/bin/bash
trap '' INT TERM HUP
set -m
bash -c 'while :; do sleep 1; done' "$MARK" &
echo "compiler started"
while :; do ${CHATTER-:}; sleep 0.2; done
"#;

/// `hello` with a step that finishes, and after it a step that runs `script`.
struct Hanging {
    workspace: Workspace,
    /// In the command line of this test's processes, and of no other test's.
    mark: String,
}

impl Hanging {
    fn new(limit: &str, script: &str) -> Self {
        let workspace = Workspace::with_hello();
        let mark = workspace.store.parent().unwrap().file_name().unwrap().display().to_string();
        workspace.write_program("recipes/hello/stand-in/cc", COMPILER);
        workspace.write("recipes/hello/hang.sh", format!("export MARK={mark}\n{script}\n"));
        workspace.edit(HELLO, "[output.hello]", "[output.hello]\nrequires = ['hang']");
        let tables = format!(
            "[source.stand-in]\npath = 'stand-in'\n\
             [step.hang]\nenv = 'gcc'\ninputs = ['compile', 'stand-in']\nscript = 'hang.sh'\n{limit}\n"
        );
        workspace.write(HELLO, workspace.read(HELLO) + &tables);
        Self { workspace, mark }
    }

    fn is_running(&self) -> bool {
        Command::new("pgrep").args(["--full", &self.mark]).run().code == Some(0)
    }

    fn start(&self, command: &mut Command) -> Background {
        let mut build = Background::start(command, &self.workspace.path("build.log"));
        build.wait_for("stand-in compiler", || {
            self.workspace.bundle(["log", "--step", "hang"]).stdout.contains("compiler started")
        });
        assert!(self.is_running());
        build
    }

    fn resumes_after_the_finished_step(&self) {
        self.workspace.write("recipes/hello/hang.sh", "true");
        let again = self.workspace.bundle(["build", "hello"]).succeeds();
        again.says("Building hang").never_says("Building compile");
    }
}

const COMPILE: &str = "/in/stand-in/cc -O2 -c src/repack.cpp -o repack.o";

#[test]
fn a_compile_that_never_returns_is_stopped_and_named() {
    // It keeps printing, so silence cannot be what stops it.
    let test = Hanging::new("compile-limit = '1s'", &format!("CHATTER='echo busy' {COMPILE}"));
    let build = test.workspace.bundle(["build", "hello"]).exits(1).says("step `hang` was stopped");
    let build = build.says("compile-limit of 1s").says("file:    src/repack.cpp").says(COMPILE);
    let spent = build.stderr.split_once("time:").unwrap().1.lines().next().unwrap().trim();
    assert!(humantime::parse_duration(spent).unwrap().as_secs() >= 1);
    assert!(!test.is_running());
    test.resumes_after_the_finished_step();
}

#[test]
fn a_silent_compile_is_stopped_and_named() {
    let test = Hanging::new("silence-limit = '1s'", COMPILE);
    let build = test.workspace.bundle(["build", "hello"]).exits(1);
    build.says("silence-limit of 1s").says("file:    src/repack.cpp").says(COMPILE);
    assert!(!test.is_running());
}

#[test]
fn a_step_that_closes_its_output_is_still_watched() {
    let test = Hanging::new("silence-limit = '1s'", "exec >&- 2>&-\nsleep 9999\ntrue");
    let build = test.workspace.bundle(["build", "hello"]).exits(1);
    build.says("silence-limit of 1s").says("command: sleep 9999").never_says("file:");
}

#[test]
fn a_script_that_is_stopped_takes_no_further_turn() {
    // Each of these shells would go on, if it outlived its child for a moment.
    let script = "for _ in {1..200}; do (sleep 9999 || echo went on) & done; wait";
    let test = Hanging::new("silence-limit = '3s'", script);
    test.workspace.bundle(["build", "hello"]).exits(1).says("silence-limit of 3s");
    assert_eq!(test.workspace.bundle(["log", "--step", "hang"]).succeeds().stdout, "");
}

#[test]
fn a_step_that_keeps_printing_may_outlast_its_silence_limit() {
    let test = Hanging::new("silence-limit = '5s'", "for i in {1..30}; do echo; sleep 0.2; done");
    test.workspace.build(&["hello"]);
}

#[test]
fn a_step_that_ends_takes_its_background_processes_along() {
    let script = format!("{COMPILE} >started &\nuntil [[ -s started ]]; do sleep 0.1; done");
    let test = Hanging::new("", &script);
    test.workspace.build(&["hello"]);
    assert!(!test.is_running());
}

#[test]
fn ctrl_c_leaves_no_process_and_keeps_finished_steps() {
    let test = Hanging::new("", COMPILE);
    // A shell's background job ignores SIGINT, and its children would inherit that.
    let mut command = test.workspace.program("env");
    command.args(["--default-signal=INT", BUNDLE, "build", "hello"]);
    let mut build = test.start(command.process_group(0));
    // A terminal signals the whole foreground group.
    kill_process_group(Pid::from_child(&build.child), Signal::INT).unwrap();
    assert_eq!(build.child.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    wait_until("the sandbox to end", || !test.is_running());
    test.resumes_after_the_finished_step();
}

#[test]
fn killing_bundle_alone_leaves_no_process() {
    let test = Hanging::new("", COMPILE);
    let build = test.start(&mut test.workspace.command(["build", "hello"]));
    kill_process(Pid::from_child(&build.child), Signal::KILL).unwrap();
    wait_until("the sandbox to end", || !test.is_running());
}

#[test]
fn a_terminal_shows_the_files_done_and_the_slowest_compile() {
    let second = "/in/stand-in/cc -c later.cpp";
    let script = format!("echo '[7/30] Building'\n{COMPILE} &\nsleep 2\n{second}");
    let test = Hanging::new("compile-limit = '5s'", &script);
    let mut terminal = test.workspace.program("script");
    terminal.args(["--quiet", "--command", r#"stty cols 120; "$BUNDLE" build hello"#, "/dev/null"]);
    terminal.env("BUNDLE", BUNDLE).env("TERM", "xterm").env_remove("NO_COLOR");
    terminal.run().says("7/30 done, compiling repack.cpp (").never_says("compiling later.cpp");
}

#[test]
fn the_job_count_respects_memory() {
    let workspace = Workspace::with_hello();
    workspace.write(HELLO_SCRIPT, "echo \"jobs: $JOBS.\"; false");
    workspace.edit(HELLO, "[step.compile]", "[step.compile]\nmemory-per-job = '1KB'");
    workspace.bundle(["build", "hello", "--jobs", "7"]).says("jobs: 7.");
    workspace.edit(HELLO, "'1KB'", "'1PB'");
    workspace.bundle(["build", "hello", "--jobs", "7"]).says("jobs: 1.");
}
