//! The conditions under which the CI templates hand out the signing key and the job's own token.

use serde_json::Value;

use super::expression::{Context, context, expand, holds};
use super::runner::{gitlab_script, template, workflow};
use crate::harness::{Runs, Workspace};

const KEY: &str = "the-signing-key";
const TOKEN: &str = "the-jobs-token";
/// A branch, a tag with the default branch's name, a pull request, and a name that starts alike.
const OTHER_REFS: [&str; 4] =
    ["refs/heads/topic", "refs/tags/main", "refs/pull/7/merge", "refs/heads/main-2"];

fn on_github(reference: &str, cache: &str) -> Context {
    context([
        ("github.ref", reference),
        ("github.event.repository.default_branch", "main"),
        ("github.token", TOKEN),
        ("secrets.BUNDLE_SIGN_KEY", KEY),
        ("vars.BUNDLE_CACHE", cache),
        ("vars.BUNDLE_TRUST", "the-public-key"),
    ])
}

/// Whether any text of the workflow, wherever it stands, would hold the secret.
fn receives(workflow: &Value, context: &Context, secret: &str) -> bool {
    match workflow {
        Value::Object(_) if !holds(&workflow["if"], context) => false,
        Value::Object(table) => table.values().any(|inner| receives(inner, context, secret)),
        Value::Array(items) => items.iter().any(|inner| receives(inner, context, secret)),
        Value::String(text) if text.contains("secrets") || text.contains("github.token") => {
            expand(workflow, context).contains(secret)
        }
        _ => false,
    }
}

#[test]
fn github_signs_only_on_the_default_branch() {
    for workflow in [template("github/workflows/bundle.yml"), workflow("publish")] {
        assert!(receives(&workflow, &on_github("refs/heads/main", ""), KEY));
        for reference in OTHER_REFS {
            assert!(!receives(&workflow, &on_github(reference, ""), KEY), "{reference}");
        }
    }
}

#[test]
fn gitlab_publishes_only_from_the_default_branch() {
    let rule = &template("gitlab/publish.yml")["publish"]["rules"][0]["if"];
    let runs = |source, branch| {
        let own = [("CI_PIPELINE_SOURCE", source), ("CI_COMMIT_BRANCH", branch)];
        holds(rule, &context([own[0], own[1], ("CI_DEFAULT_BRANCH", "main")]))
    };
    assert!(runs("schedule", "main") && runs("web", "main"));
    assert!(!runs("schedule", "topic") && !runs("web", "") && !runs("push", "main"));
}

#[test]
fn githubs_token_goes_to_no_other_registry() {
    let workflow = template("github/workflows/bundle.yml");
    let gets_it = |cache: &str| receives(&workflow, &on_github("refs/heads/main", cache), TOKEN);
    let text = workflow.to_string();
    let own = text.split('\'').find(|literal| literal.starts_with("oci://")).unwrap();
    assert!(gets_it(&format!("{own}team/cache")));
    let alike = format!("{}.example/cache", own.trim_end_matches('/'));
    for cache in ["oci://registry.example/cache", "s3://team", &alike] {
        assert!(!gets_it(cache), "{cache}");
    }
}

#[test]
fn a_run_that_signs_restores_nothing_that_an_unsigned_run_saved() {
    let action = template("github/actions/bundle/action.yml");
    let steps = action["runs"]["steps"].as_array().unwrap();
    let restore = steps.iter().find(|step| step["id"] == "restore").unwrap();
    let [signed, unsigned] =
        [KEY, ""].map(|key| expand(&restore["with"]["key"], &context([("inputs.sign-key", key)])));
    assert!(signed != unsigned && !signed.contains(KEY), "{signed}");
}

/// What a stand-in for `bundle` is given by a variant's job: its arguments, and its logins.
fn given_on_gitlab(protected: &str, cache: &str) -> String {
    let workspace = Workspace::new();
    workspace.write_program(
        ".bundle-tool/bin/bundle",
        r#"#!/bin/sh
        echo "$@" >>given; sed -E 's/.*"auth": "(.*)".*/\1/' "${REGISTRY_AUTH_FILE:-/dev/null}" | base64 -d >>given
        mkdir -p bundle-out; cd bundle-out; touch made; sha256sum made >made.sha256"#,
    );
    let script = gitlab_script(&template("gitlab/bundle-job.yml")[".bundle"]);
    let mut job = workspace.program("bash");
    job.env_remove("REGISTRY_AUTH_FILE").envs([
        ("BUNDLE_FILE", "made"),
        ("BUNDLE_CACHE", cache),
        ("BUNDLE_SIGN_KEY", KEY),
        ("CI_COMMIT_REF_PROTECTED", protected),
        ("CI_REGISTRY", "registry.example"),
        ("CI_REGISTRY_PASSWORD", TOKEN),
    ]);
    job.args(["-eo", "pipefail", "-c", &script]).run().succeeds();
    workspace.read("given")
}

#[test]
fn gitlab_signs_only_on_a_protected_branch_or_tag() {
    let given = given_on_gitlab("true", "cache");
    assert!(given.contains(KEY) && given.contains("--push"), "{given}");
    let given = given_on_gitlab("false", "cache");
    assert!(!given.contains(KEY) && !given.contains("--push"), "{given}");
}

#[test]
fn gitlabs_token_goes_to_no_other_registry() {
    assert!(given_on_gitlab("true", "oci://registry.example/team/cache").contains(TOKEN));
    assert!(!given_on_gitlab("true", "oci://registry.example.org/cache").contains(TOKEN));
}
