//! What every command shares: how much it prints, and its environment variables.

use crate::harness::{Runs, Workspace};

#[test]
fn quiet_leaves_results_and_errors() {
    let workspace = Workspace::new();
    workspace.write("files/a", "");
    workspace.copying_recipe("path = 'files'");
    let quiet = workspace.bundle(["build", ".", "--quiet"]).succeeds();
    assert_eq!(quiet.stderr, "");
    assert_eq!(workspace.bundle(["build", "."]).succeeds().says("Fresh").stdout, quiet.stdout);
    workspace.bundle(["-q", "build", "absent"]).exits(2).says("there is no recipe");
}

#[test]
fn verbose_shows_what_a_step_prints() {
    for (flags, is_shown) in [(&[][..], false), (&["--verbose"], true)] {
        let workspace = Workspace::with_hello();
        let script = workspace.read("recipes/hello/compile.sh");
        workspace.write("recipes/hello/compile.sh", format!("{script}\necho said by $((6 * 7))"));
        let run = workspace.command(["build", "hello"]).args(flags).run().succeeds();
        assert_eq!(run.stderr.contains("said by 42"), is_shown, "{}", run.stderr);
    }
}

#[test]
fn each_variable_of_the_reference_is_unset_when_empty() {
    let workspace = Workspace::new();
    workspace.write("files/a", "");
    workspace.copying_recipe("path = 'files'");
    let reference = workspace.bundle(["generate", "reference"]).succeeds().stdout;
    let (_, table) = reference.split_once("## Environment variables").unwrap();
    let names = table.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0));
    let names: Vec<&str> = names.filter(|name| !name.contains(['`', '*'])).collect();
    assert!(names.contains(&"BUNDLE_JOBS") && names.contains(&"BUNDLE_STORE"));

    let mut build = workspace.command(["build", "."]);
    build.envs(names.iter().map(|name| (name, ""))).env("XDG_CACHE_HOME", workspace.path("cache"));
    let artifact = build.run().succeeds().stdout;
    assert!(artifact.starts_with(workspace.path("cache/bundle").to_str().unwrap()), "{artifact}");
}
