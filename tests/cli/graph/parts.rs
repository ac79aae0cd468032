//! A step with parts.

use super::{Steps, built};
use crate::harness::Runs;

const PARTS: &str = "inputs = ['data'], parts = [
    { name = 'a', files = ['data:a*.c'] }, { name = 'rest', files = ['data:**/*.c'] } ]";

fn units() -> Steps {
    let test = Steps::new(&[
        (
            "units",
            PARTS,
            "for file in /in/data/*.[ch]; do echo $JOBS ${file##*/} $(<$file); done >/out/$PART.o",
        ),
        (
            "link",
            "inputs = ['units']",
            "for file in /in/units/*/*; do echo $file $(<$file); done >/out/all",
        ),
    ]);
    for file in ["a1.c", "b.c", "shared.h"] {
        test.project.workspace.write(&format!("data/{file}"), "old");
    }
    test
}

#[test]
fn each_part_has_one_job_its_own_files_and_those_of_no_part() {
    let test = units();
    let build = test.build(&["-j", "8", "--rebuild"]).run().succeeds();
    test.project.workspace.unpack(build.last_line().as_ref(), "unpacked");
    assert_eq!(
        test.project.workspace.read("unpacked/link/all"),
        "/in/units/a/a.o 1 a1.c old 1 shared.h old\n/in/units/rest/rest.o 1 b.c old 1 shared.h old\n"
    );
}

#[test]
fn an_edit_rebuilds_only_the_parts_that_see_the_file() {
    let test = units();
    test.project.build(&[]);
    for (file, expected) in [
        ("a1.c", &["link", "units.a"][..]),
        ("new.c", &["link", "units.rest"]),
        ("shared.h", &["link", "units.a", "units.rest"]),
    ] {
        test.project.bundle(["gc"]).run().succeeds();
        test.project.workspace.write(&format!("data/{file}"), "new");
        let plan = test.plan();
        let steps = plan["graph"].as_array().unwrap().iter().filter(|node| node["from"] == "build");
        let build = test.build(&[]).run().succeeds();
        let planned =
            steps.filter_map(|node| node["name"].as_str()?.strip_prefix("step ")).collect();
        for mut names in [planned, built(&build.stderr)] {
            names.sort_unstable();
            assert_eq!(names, expected, "{file}");
        }
    }
}

#[test]
fn a_cache_serves_each_part_alone() {
    let test = units();
    test.project.bundle(["keygen", "keys"]).run().succeeds();
    test.project.build(&["--cache", "cache", "--push", "--sign", "keys/bundle.key"]);
    test.project.workspace.write("data/b.c", "new");
    let mut other =
        test.build(&["--store", "other", "--cache", "cache", "--trust", "keys/bundle.pub"]);
    assert_eq!(
        built(&other.run().succeeds().says("Fetched step units.a").stderr),
        ["units.rest", "link"]
    );
}

#[test]
fn a_failed_part_is_named_and_has_its_own_log_and_sandbox() {
    let test = units();
    test.script("units", "echo I am $PART; [[ $PART == a ]]");
    test.build(&[]).run().exits(1).says("step `units.rest` failed");
    for step in ["units", "units.rest"] {
        test.project.bundle(["log", "--step", step]).run().says("I am rest");
        let mut shell = test.project.bundle([
            "shell",
            ".",
            "--step",
            step,
            "--",
            "bash",
            "-c",
            "echo /in/data/*.c",
        ]);
        assert_eq!(shell.run().succeeds().says("as it failed").stdout, "/in/data/b.c\n");
    }
}

#[test]
fn a_step_with_a_dot_in_its_name_is_no_part_of_another() {
    let test = Steps::new(&[("first", "", "echo I am first; echo >/out/file")]);
    let workspace = &test.project.workspace;
    let more = "step.'first.more' = { env = 'shell', script = 'more.sh', inputs = ['first'] }
        output.quick.files.more = 'first.more:.'";
    workspace.write("recipe.toml", format!("{}\n{more}", workspace.read("recipe.toml")));
    test.script("more", "echo I am more; false");
    test.build(&[]).run().exits(1).says("step `first.more` failed");
    test.project.bundle(["log", "--step", "first"]).run().says("I am first");
    test.project.bundle(["log", "--step", "first.more"]).run().says("I am more");
}

#[test]
fn a_step_with_a_plus_in_its_name_is_no_part_of_another() {
    let test = Steps::new(&[("c", "", "echo I am c; echo >/out/file")]);
    let workspace = &test.project.workspace;
    let more = "step.'c++' = { env = 'shell', script = 'more.sh', inputs = ['c'] }
        output.quick.files.more = 'c++:.'";
    workspace.write("recipe.toml", format!("{}\n{more}", workspace.read("recipe.toml")));
    test.script("more", "echo I am more; false");
    test.build(&[]).run().exits(1).says("step `c++` failed");
    test.project.bundle(["log", "--step", "c"]).run().says("I am c");
    test.project.bundle(["shell", "--", "bash", "-c", ":"]).run().succeeds().never_says("stale");
}

#[test]
fn faulty_parts_are_refused_with_their_remedy() {
    let test = units();
    let recipe = test.project.workspace.read("recipe.toml");
    let many = "{ name = 'x' }, ".repeat(256) + "{ name = 'a'";
    for (old, new, message) in [
        ("'rest'", "'a'", "`units.a` is taken"),
        ("data:a*", "link:a*", "`link` is not an input of step `units`"),
        ("data:a*", "data:a[", "unclosed character class"),
        ("{ name = 'a'", &many, "more than 256 parts"),
    ] {
        test.project.workspace.write("recipe.toml", recipe.replace(old, new));
        test.build(&[]).run().exits(1).says(message).never_says("Building");
    }
}
