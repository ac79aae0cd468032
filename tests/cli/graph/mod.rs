//! The build graph: what runs beside what, steps with parts, and steps on a build farm.

mod casd;
mod executors;
mod farm;
mod grid;
mod parts;
mod remote;
mod schedule;

use std::process::Command;

use serde_json::Value;

use crate::faults::project::Project;
use crate::harness::{Background, Runs};

/// Steps whose toolchain is bash alone, and one output that holds the results of all.
struct Steps {
    project: Project,
    /// In the command line of this test's waiting processes, and of no other test's.
    mark: String,
}

impl Steps {
    /// Each step is a name, more keys for its table, and a script, in which `pause` waits until
    /// the test resumes it.
    fn new(steps: &[(&str, &str, &str)]) -> Self {
        let project = Project::new();
        let workspace = &project.workspace;
        let mark = workspace.store.parent().unwrap().file_name().unwrap().display().to_string();
        let recipe = workspace.read("recipe.toml");
        let mut lines = vec![recipe[..recipe.find("step.count").unwrap()].to_owned()];
        let test = Self { project, mark };
        for (name, keys, script) in steps {
            lines.push(format!("step.{name} = {{ env = 'shell', script = '{name}.sh', {keys} }}"));
            lines.push(format!("output.quick.files.{name} = '{name}:.'"));
            test.script(name, script);
        }
        test.project.workspace.write("recipe.toml", lines.join("\n"));
        test
    }

    fn script(&self, step: &str, script: &str) {
        let pause = format!("pause() {{ bash -c 'read <> <(:); :' paused-{} || :; }}", self.mark);
        self.project.workspace.write(&format!("{step}.sh"), format!("{pause}\n{script}\n"));
    }

    fn build(&self, arguments: &[&str]) -> Command {
        let mut command = self.project.bundle(["build", "."]);
        command.args(arguments);
        command
    }

    /// Returns once that many steps are paused at the same time.
    fn start(&self, arguments: &[&str], paused: usize) -> Background {
        let log = self.project.workspace.path("build.log");
        let mut build = Background::start(&mut self.build(arguments), &log);
        build.wait_for("paused steps", || self.paused() == paused);
        build
    }

    /// Counts sandboxes, since a paused shell has a child of the same name for a moment.
    fn paused(&self) -> usize {
        let listed = Command::new("pgrep").args(["--full", &self.pattern()]).run();
        let sandboxes = listed
            .stdout
            .lines()
            .filter_map(|pid| fs_err::read_link(format!("/proc/{pid}/ns/pid")).ok());
        sandboxes.collect::<std::collections::BTreeSet<_>>().len()
    }

    fn resume(&self) {
        Command::new("pkill").args(["--full", &self.pattern()]).run().succeeds();
    }

    fn pattern(&self) -> String {
        format!("^bash -c .* paused-{}$", self.mark)
    }

    fn plan(&self) -> Value {
        self.project.bundle(["plan", ".", "--json"]).run().succeeds().json()["variants"][0].take()
    }
}

/// The names after `Building`, in their order.
fn built(stderr: &str) -> Vec<&str> {
    let lines = stderr.lines().filter_map(|line| line.trim().strip_prefix("Building "));
    lines.filter_map(|line| line.split(' ').next()).collect()
}
