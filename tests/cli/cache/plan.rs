//! `bundle plan`

use serde_json::{Value, json};

use super::Team;
use crate::harness::{Runs, Workspace};

const RECIPE: &str = "recipes/hello/recipe.toml";

fn plan(workspace: &Workspace) -> Value {
    let plans = workspace.bundle(["plan", "hello", "--json"]).succeeds().json();
    plans["variants"][0].clone()
}

fn steps(plan: &Value) -> impl Iterator<Item = &Value> {
    plan["graph"].as_array().unwrap().iter().filter(|node| node["kind"] == "step")
}

fn origins(plan: &Value) -> Vec<&str> {
    steps(plan).map(|step| step["from"].as_str().unwrap()).collect()
}

#[test]
fn each_valid_variant_is_listed_with_the_key_that_key_prints() {
    let workspace = Workspace::new();
    workspace.bundle(["init", "hello"]).succeeds();
    let option = "[option.size]\nvalues = ['s', 'l']\n[when.'greeting=hej,size=l']\ninvalid = 'No.'\n[check.runs]";
    workspace.edit(RECIPE, "[check.runs]", option);
    let variants = |more: &[&str]| {
        let plans =
            workspace.command(["plan", "hello", "--json"]).args(more).run().succeeds().json();
        plans["variants"].as_array().unwrap().clone()
    };
    assert_eq!(variants(&[]).len(), 3);
    assert_eq!(variants(&["--with", "size=s"]).len(), 2);
    for variant in variants(&[]) {
        let options = variant["options"].as_object().unwrap().iter();
        let with =
            options.map(|(name, value)| format!("--with={name}={}", value.as_str().unwrap()));
        assert_eq!(
            variant["key"],
            workspace.command(["key", "hello"]).args(with).run().last_line()
        );
        assert_eq!((&variant["from"], &variant["changed"]), (&json!("build"), &Value::Null));
        assert!(variant["download"].as_u64().unwrap() > 50_000_000);
    }
    assert_eq!(fs_err::read_dir(workspace.store.join("v1/downloads")).unwrap().count(), 0);
    workspace
        .bundle(["plan", "hello", "--with", "greeting=hej", "--with", "size=l"])
        .exits(2)
        .says("No.");
    workspace.bundle(["plan", "hello", "--remote", "unix:farm"]).exits(2).says("runs no step");
    workspace.command(["plan", "hello"]).env("BUNDLE_REMOTE", "unix:farm").run().succeeds();
    workspace.bundle(["plan", "hello", "--output", "none"]).exits(2).says("one of: hello");
}

#[test]
fn the_plan_names_what_changed_and_what_that_rebuilds() {
    let workspace = Workspace::with_hello();
    workspace.build(&["hello"]);
    assert_eq!(plan(&workspace)["from"], "store");
    for (file, old, new, changed, step) in [
        ("recipes/hello/compile.sh", "-O2", "-O1", "script of compile", "build"),
        ("recipes/hello/src/hello.c", "main", "main ", "source code", "build"),
        (RECIPE, r#""bin/hello" ="#, r#""bin/hi" ="#, "output hello", "store"),
        (
            "lockfile.toml",
            r#"name = "bash", version = ""#,
            r#"name = "bash", version = "0"#,
            "pins of gcc",
            "store",
        ),
    ] {
        workspace.edit(file, old, new);
        let planned = plan(&workspace);
        assert_eq!((&planned["changed"], origins(&planned)), (&json!([changed]), vec![step]));
        assert_eq!(planned["download"], 0);
        workspace.bundle(["plan", "hello"]).succeeds().says(&format!("changed   {changed}\n"));
        let built = workspace.bundle(["build", "hello"]).succeeds();
        assert_eq!(built.stderr.contains("Building compile"), step == "build");
    }
}

#[test]
fn an_empty_store_plans_a_chain_of_cached_steps_without_fetching_them() {
    let team = Team::compiling("echo made >/out/file");
    team.write("copy.sh", "cp /in/make/file /out/");
    team.edit(
        "recipe.toml",
        "'make:.' }",
        "'second:.' }\n[step.second]\nenv = 'gcc'\ninputs = ['make']\nscript = 'copy.sh'",
    );
    let plan =
        |more: &str| team.on("empty", &format!("plan . --json {more}")).run().succeeds().json();
    let plans = plan("");
    let second = steps(&plans["variants"][0]).find(|step| step["name"] == "step second").unwrap();
    assert_eq!((&second["key"], &second["from"]), (&Value::Null, &json!("build")));

    team.push("builder", "cache").succeeds();
    let plans = plan("--cache cache --trust keys/bundle.pub");
    let (pushed, other) = (&plans["variants"][0], &plans["variants"][1]);
    assert_eq!((&pushed["from"], &other["from"]), (&json!("cache"), &json!("build")));
    assert_eq!((origins(other), &other["download"]), (vec!["cache", "cache"], &json!(0)));
    assert_eq!(fs_err::read_dir(team.store_of("empty").join("v1/trees")).unwrap().count(), 0);
}
