//! `bundle image --push --sign`, as cosign sees it.

use serde_json::Value;

use crate::arc::image::{make, registry};
use crate::audit::assert_valid_sbom;
use crate::harness::{Runs, Workspace, tools};

#[test]
fn cosign_verifies_each_tag_with_each_signers_key_and_reads_the_sbom_and_the_provenance() {
    let workspace = Workspace::shared();
    let (_server, host) = registry(&workspace);
    workspace.shell("for name in ours second stranger; do $BUNDLE keygen $name; done");
    let tags = ["app:1.0", "app:latest", "mirror:1"].map(|tag| format!("{host}/{tag}"));
    let push = |key: &str, tags: &[String]| {
        let flags = ["hello", "--entrypoint=bin/hello", "--label=note=a \"b\"", "--sign", key];
        make(
            &workspace,
            &[&flags[..], &tags.iter().flat_map(|tag| ["--push", tag]).collect::<Vec<_>>()]
                .concat(),
        )
    };
    let image = push("ours/bundle.key", &tags);
    assert_eq!(image["public_key"], workspace.read("ours/bundle.pem"));
    assert_eq!(push("second/bundle.key", &tags[..1])["digest"], image["digest"]);

    let program = tools::source("tests/tools/cosign", "cosign").join("bin/cosign");
    let cosign = |command: &str, key: &str, tag: &str| {
        // The proxy, which is our own registry, keeps it from asking Sigstore's servers.
        let mut cosign = workspace.program(&program);
        cosign
            .env("HOME", workspace.path(""))
            .envs(["HTTPS_PROXY", "https_proxy"].map(|it| (it, format!("http://{host}"))));
        cosign
            .args(command.split(' '))
            .args(["--insecure-ignore-tlog", "--key", &format!("{key}/bundle.pem"), tag])
            .run()
    };
    for tag in &tags {
        cosign("verify", "ours", tag).succeeds().says(image["digest"].as_str().unwrap());
    }
    cosign("verify", "second", &tags[1]).succeeds();
    assert_ne!(cosign("verify", "stranger", &tags[0]).code, Some(0));
    assert_ne!(cosign("verify-attestation --type cyclonedx", "stranger", &tags[0]).code, Some(0));

    let predicate = |kind: &str| {
        let envelope = cosign(&format!("verify-attestation --type {kind}"), "ours", &tags[0])
            .succeeds()
            .json();
        workspace.write("payload", envelope["payload"].as_str().unwrap());
        workspace.shell("base64 -d payload").json()["predicate"].take()
    };
    let sbom: Value = predicate("cyclonedx");
    assert_valid_sbom(&workspace.write("sbom.json", sbom.to_string()));
    assert!(["pkg:conda/libzlib", "pkg:conda/bash"].iter().all(|it| sbom.to_string().contains(it)));
    let key = workspace.bundle(["key", "hello", "--json"]).succeeds().json()["key"].take();
    assert_eq!(predicate("slsaprovenance1")["buildDefinition"]["internalParameters"]["key"], key);

    let config =
        workspace.shell(&format!("skopeo inspect --tls-verify=false docker://{}", tags[2])).json();
    assert_eq!(config["Labels"]["note"], "a \"b\"");
    assert_eq!(config["Labels"]["org.opencontainers.image.licenses"], "MIT");
}
