//! Nodes that run at once, within one budget.

use serde_json::{Value, json};

use super::{Steps, built};
use crate::harness::{Background, Runs};

const WRITES: &str = "echo $0 $SOURCE_DATE_EPOCH >/out/file";

fn trace(test: &Steps) -> Value {
    serde_json::from_str(&test.project.workspace.read("trace.json")).unwrap()
}

/// The most jobs that steps held at one time.
fn most_jobs(trace: &Value) -> u64 {
    let steps = || trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "step");
    let number = |value: &Value| value.as_u64().unwrap();
    let held_at = |time: u64| {
        let running = steps().filter(|it| {
            (number(&it["ts"])..number(&it["ts"]) + number(&it["dur"])).contains(&time)
        });
        running.map(|it| number(&it["args"]["jobs"])).sum()
    };
    steps().map(|it| held_at(number(&it["ts"]))).max().unwrap()
}

#[test]
fn two_independent_steps_overlap_and_divide_the_jobs() {
    let script = "echo jobs: $JOBS.; pause; echo >/out/file";
    let test = Steps::new(&[("one", "", script), ("two", "inputs = ['data']", script)]);
    let mut build = test.start(&["-j", "6"], 2);
    test.resume();
    assert!(build.child.wait().unwrap().success(), "{}", build.log());
    for step in ["one", "two"] {
        test.project.bundle(["log", "--step", step]).run().says("jobs: 3.");
    }
}

#[test]
fn one_job_and_eight_give_the_same_bytes_and_neither_is_exceeded() {
    let parts: Vec<String> = (1..=12).map(|part| format!("{{ name = '{part}' }}")).collect();
    let test = Steps::new(&[
        ("many", &format!("parts = [{}]", parts.join(", ")), "echo $PART >/out/file"),
        ("beside", "", WRITES),
        ("last", "inputs = ['many', 'beside']", "echo /in/*/* >/out/file"),
    ]);
    let digests = [1, 8].map(|jobs: u64| {
        let count = jobs.to_string();
        let digest =
            test.project.build(&["-j", &count, "--store", &count, "--trace", "trace.json"]);
        assert_eq!(most_jobs(&trace(&test)), jobs);
        digest
    });
    assert_eq!(digests[0], digests[1]);
}

#[test]
fn steps_that_would_not_fit_in_memory_together_take_turns() {
    let huge = "memory-per-job = '1PB'";
    let test = Steps::new(&[("one", huge, WRITES), ("two", huge, "echo >/out/file")]);
    test.project.build(&["-j", "8", "--trace", "trace.json"]);
    assert_eq!(most_jobs(&trace(&test)), 1);
}

#[test]
fn a_step_with_a_jobserver_gets_the_jobs_that_another_returns() {
    let takes_three =
        "exec 3<${MAKEFLAGS#*fifo:}; read -N 3 -t 200 tokens <&3; echo $JOBS $tokens >/out/file";
    let test = Steps::new(&[("long", "jobserver = true", takes_three), ("short", "", WRITES)]);
    let built = test.build(&["-j", "4"]).run().succeeds();
    test.project.workspace.unpack(built.last_line().as_ref(), "unpacked");
    assert_eq!(test.project.workspace.read("unpacked/long/file"), "2 +++\n");
}

#[test]
fn a_failure_stops_what_runs_and_keeps_what_has_finished() {
    let test = Steps::new(&[
        ("endless", "", "while :; do echo busy; read -t 0.05 <> <(:) || :; done"),
        ("first", "", WRITES),
        ("failing", "inputs = ['first']", "echo boom; false"),
    ]);
    let failed = test.build(&["-j", "2", "--trace", "trace.json"]).run().exits(1);
    assert!(built(&failed.stderr).contains(&"endless"));
    failed.says("step `failing` failed").never_says("step `endless`");
    test.project.bundle(["log"]).run().says("boom");
    assert_eq!(most_jobs(&trace(&test)), 2);

    test.script("endless", "echo >/out/one");
    test.script("failing", "echo >/out/other");
    let again = test.build(&["-j", "1"]).run().succeeds();
    assert_eq!(built(&again.stderr).len(), 2);
    again.never_says("Building first");
}

#[test]
fn the_plan_has_the_graph_its_critical_path_and_the_last_runs_times() {
    let test = Steps::new(&[
        ("aside", "", "echo >/out/aside"),
        ("first", "inputs = ['data']", WRITES),
        ("second", "inputs = ['first']", WRITES),
    ]);
    let plan = test.plan();
    let nodes = plan["graph"].as_array().unwrap();
    let inputs_of = |name: &str| {
        let inputs =
            nodes.iter().find(|node| node["name"] == name).unwrap()["inputs"].as_array().unwrap();
        let names = nodes.iter().filter(|node| inputs.contains(&node["id"]));
        names.map(|node| node["name"].as_str().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(inputs_of("step second"), ["source shell", "step first"]);
    assert_eq!(
        [inputs_of("source shell"), inputs_of("unpack shell")],
        [["unpack shell"], ["fetch shell"]]
    );
    let path = ["unpack shell", "source shell", "step first", "step second", "pack quick"];
    assert_eq!(
        plan["critical_path"],
        json!({ "nodes": path, "seconds": null, "total_seconds": null })
    );

    test.build(&["--trace", "trace.json"]).run().succeeds().never_says("(about");
    let trace = trace(&test);
    let mut ran: Vec<&Value> =
        trace["traceEvents"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    let mut planned: Vec<&Value> =
        nodes.iter().filter(|it| it["from"] == "build").map(|it| &it["name"]).collect();
    for names in [&mut ran, &mut planned] {
        names.sort_by_key(|name| name.as_str());
    }
    assert_eq!(ran, planned);

    test.script("first", "echo other >/out/file");
    assert!(test.plan()["critical_path"]["seconds"].as_f64().unwrap() > 0.0);
    (test.project.bundle(["plan", "."]).run().says("first: to build; about "))
        .says("critical  step first > step second > pack quick: about ");
    test.build(&[]).run().succeeds().says("Building first (about ");
}

#[test]
fn a_trace_replaces_only_a_trace() {
    let test = Steps::new(&[("one", "", WRITES)]);
    test.build(&["--trace", "recipe.toml"])
        .run()
        .exits(1)
        .says("recipe.toml")
        .never_says("Building");
    for events in [true, false] {
        test.project.build(&["--trace", "trace.json"]);
        assert_eq!(trace(&test)["traceEvents"][0].is_object(), events);
    }
}

#[test]
fn a_step_is_stopped_at_its_timeout_and_at_its_log_limit() {
    for (limit, script, message) in [
        ("timeout = '1s'", "pause", "outlived its timeout of 1s"),
        ("log-limit = '1MB'", "while :; do echo on and on; done", "its log-limit of 1.0 MB"),
        ("log-limit = '1MB'", "trap '' PIPE; printf %2000000s || :; pause", "its log-limit"),
    ] {
        let test = Steps::new(&[("make", limit, script)]);
        test.build(&[]).run().exits(1).says(message);
        assert!(test.project.bundle(["log"]).run().stdout.len() <= 1_000_001);
        assert_eq!(test.paused(), 0);
    }
}

#[test]
fn a_build_that_waits_for_anothers_step_says_so() {
    let test = Steps::new(&[("make", "", "pause; echo >/out/file")]);
    let (mut first, workspace) = (test.start(&[], 1), &test.project.workspace);
    let mut second = Background::start(&mut test.build(&[]), &workspace.path("second.log"));
    second.wait_to_hear("for another build's step make", 1);
    test.resume();
    assert!(first.child.wait().unwrap().success() && second.child.wait().unwrap().success());
    assert!(!second.log().contains("Building"));
}
