//! Enough of GitHub's runner to run the templates' shell steps: expressions, outputs and caches.

use serde_json::Value;

use super::Team;
use super::expression::{Context, expand, holds};
use crate::harness::{Runs, checkout};

pub fn template(path: &str) -> Value {
    yaml_serde::from_str(&fs_err::read_to_string(checkout("templates").join(path)).unwrap())
        .unwrap()
}

/// One of this repository's own.
pub fn workflow(name: &str) -> Value {
    template(&format!("../.github/workflows/{name}.yml"))
}

pub fn gitlab_script(job: &Value) -> String {
    let lines: Vec<&str> =
        job["script"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    lines.join("\n")
}

fn pairs<'a>(table: &'a Value, context: &'a Context) -> impl Iterator<Item = (&'a String, String)> {
    table.as_object().into_iter().flatten().map(|(name, value)| (name, expand(value, context)))
}

/// One job, on a machine of the team's.
pub struct Job<'a> {
    pub team: &'a Team,
    pub machine: &'a str,
    pub path: String,
    pub log: String,
}

impl Job<'_> {
    pub fn run(&mut self, steps: &Value, context: &mut Context) {
        let mut to_save = Vec::new();
        for step in steps.as_array().unwrap() {
            let outputs = format!("steps.{}.outputs", step["id"].as_str().unwrap_or_default());
            if !holds(&step["if"], context) {
                continue;
            }
            let found: Vec<(String, String)> = match step["uses"].as_str() {
                None => self.shell(step, context),
                Some("./.github/actions/bundle") => self.action(step, context),
                Some(action) if action.starts_with("actions/cache@") => {
                    let saved = format!("github-cache/{}", expand(&step["with"]["key"], context));
                    let folder = expand(&step["with"]["path"], context);
                    let hit = self.team.path(&saved).exists();
                    if hit {
                        self.team.program("cp").args(["-rT", &saved, &folder]).run().succeeds();
                    } else {
                        to_save.push((folder, saved));
                    }
                    vec![("cache-hit".to_owned(), hit.to_string())]
                }
                Some(action) if action.starts_with("actions/configure-pages@") => {
                    vec![("base_url".to_owned(), context["pages.base_url"].clone())]
                }
                Some(action) if action.starts_with("actions/upload-pages-artifact@") => {
                    let mut copy = self.team.program("sh");
                    copy.args(["-c", r#"rm -rf "$1" && cp -r "$0" "$1" && rm -rf "$1/.git""#]);
                    copy.arg(expand(&step["with"]["path"], context)).arg(&context["pages.folder"]);
                    copy.run().succeeds();
                    Vec::new()
                }
                // The jobs share one folder, so checkouts and artifacts are in place already.
                Some(_) => Vec::new(),
            };
            context.insert(outputs.replace(".outputs", ".outcome"), "success".to_owned());
            context.extend(
                found.into_iter().map(|(name, value)| (format!("{outputs}.{name}"), value)),
            );
        }
        for (folder, saved) in to_save {
            self.team.write("github-cache/.keep", "");
            self.team.program("cp").args(["-rT", &folder, &saved]).run().succeeds();
        }
    }

    fn action(&mut self, step: &Value, context: &Context) -> Vec<(String, String)> {
        let action = template("github/actions/bundle/action.yml");
        let mut inner = context.clone();
        inner.retain(|name, _| !name.starts_with("steps."));
        inner.extend(
            pairs(&step["with"], context).map(|(name, value)| (format!("inputs.{name}"), value)),
        );
        self.run(&action["runs"]["steps"], &mut inner);
        let outputs = action["outputs"].as_object().unwrap().iter();
        outputs.map(|(name, output)| (name.clone(), expand(&output["value"], &inner))).collect()
    }

    fn shell(&mut self, step: &Value, context: &Context) -> Vec<(String, String)> {
        let script = step["run"].as_str().unwrap();
        assert!(!script.contains("${{"), "an expression in a script would run as code: {script}");
        let mut bash = self.team.program_on(self.machine, "bash");
        bash.args(["--noprofile", "--norc", "-eo", "pipefail", "-c", script]);
        bash.env("GITHUB_OUTPUT", self.team.write("github-output", ""));
        bash.env("GITHUB_PATH", self.team.write("github-path", ""));
        bash.env("RUNNER_TEMP", &context["runner.temp"])
            .envs(context.get("env.RECIPE").map(|recipe| ("RECIPE", recipe)));
        let run = bash.env("PATH", &self.path).envs(pairs(&step["env"], context)).run().succeeds();
        self.log += &(run.stdout + &run.stderr);
        for folder in self.team.read("github-path").lines() {
            self.path = format!("{folder}:{}", self.path);
        }
        let outputs = self.team.read("github-output");
        let outputs = outputs.lines().map(|line| line.split_once('=').unwrap());
        outputs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}
