//! One suite for both executors: what a step gives on a server is what it gives here.

use serde_json::Value;

use super::casd::Casd;
use crate::harness::{Run, Runs, Workspace};

const RECIPE: &str = "recipes/hello/recipe.toml";
const SCRIPT: &str = "recipes/hello/compile.sh";

/// Two copies of `hello`, each with a store of its own.
struct Pair {
    server: Casd,
    here: Workspace,
    there: Workspace,
}

impl Pair {
    fn new() -> Self {
        let (here, there) = (Workspace::with_hello(), Workspace::with_hello());
        Self { server: Casd::start(&there), here, there }
    }

    fn change(&self, change: impl Fn(&Workspace)) {
        [&self.here, &self.there].into_iter().for_each(change);
    }

    fn build(&self, script: Option<&str>) -> [Run; 2] {
        if let Some(script) = script {
            self.change(|side| drop(side.write(SCRIPT, script)));
        }
        let mut remote = self.there.command(["build", "hello", "--json"]);
        remote.env("BUNDLE_REMOTE", &self.server.address);
        [self.here.bundle(["build", "hello", "--json"]), remote.run()]
    }

    /// The error, which is the same on both sides, as the log is.
    #[track_caller]
    fn fails_alike(&self, script: &str) -> String {
        let message =
            |run: Run| run.exits(1).json()["error"]["message"].as_str().unwrap().to_owned();
        // The time spent is the one thing that may differ.
        let [here, there] = self.build(Some(script)).map(|run| {
            message(run)
                .lines()
                .filter(|line| !line.contains("time:"))
                .collect::<Vec<_>>()
                .join("\n")
        });
        assert_eq!(here, there);
        assert_eq!(self.here.bundle(["log"]).stdout, self.there.bundle(["log"]).stdout);
        here
    }
}

fn digest(run: Run) -> Value {
    run.succeeds().says("Building compile").never_says("warning").json()["digest"].take()
}

#[test]
fn hello_and_every_kind_of_output_have_the_local_bytes() {
    let pair = Pair::new();
    let [here, there] = pair.build(None);
    assert_eq!(digest(here), digest(there.says("Sent gcc")));

    pair.change(|side| {
        side.edit(RECIPE, r#"{ "bin/hello" = "compile:hello" }"#, "{ all = 'compile:.' }");
    });
    let script = "cd /out; mkdir -p empty 'a b/é'; : >'a b/é/nothing'; echo 1 >program; chmod 700 program
        ln -s program link; ln program twin; head -c 9M /dev/zero | tr '\\0' x >large; chmod 0 large";
    let [here, there] = pair.build(Some(script));
    assert_eq!(digest(here), digest(there.never_says("Sent gcc")));
}

#[test]
fn a_step_sees_the_same_world_and_fails_in_the_same_words() {
    let pair = Pair::new();
    let world = pair.fails_alike(
        "echo /* /in/* /sys/*; id -un; uname -n; umask; env -u JOBS -u _ | sort | tr '\\n' ' '
        stat -c '%n %Y %a' /in/code{,/*} /env{,/bin/bash} /step.sh /build; cat /proc/net/dev | cut -c1-7
        touch /in/code/new /env/new || exit 7",
    );
    assert!(world.contains("exit status: 7") && world.contains("hello.c 315532800 444"), "{world}");

    let limits = "[step.compile]\nsilence-limit = '4s'\ncompile-limit = '1s'";
    pair.change(|side| side.edit(RECIPE, "[step.compile]", limits));
    assert!(
        pair.fails_alike("echo last words; sleep 999")
            .contains("silence-limit of 4s\n  command: sleep 999")
    );
    assert!(pair.fails_alike("tail -f /in/code/hello.c").contains("file:    /in/code/hello.c"));
}
