//! `inspect`, `why`, `verify`, `diff` and the SBOM.

use std::path::Path;

use serde_json::json;

use crate::harness::{Runs, Workspace, tools};

/// Judged by the schemas that CycloneDX's own Python library ships, and by its SPDX parser.
pub fn assert_valid_sbom(file: &Path) {
    let script = "
import json, sys
from cyclonedx.spdx import is_expression
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
validate, text = JsonStrictValidator(SchemaVersion.V1_6).validate_str, open(sys.argv[1]).read()
assert validate(text.replace('SHA-256', 'SHA-2')), 'the validator accepts anything'
document = json.loads(text)
# The NTIA's minimum: an author, a time and dependencies, and four facts of each component.
assert document['metadata']['authors'][0]['name'] and document['metadata']['timestamp']
parts = {it['bom-ref'] for it in document['components'] if it['type'] != 'file'}
assert parts == set(document['dependencies'][0]['dependsOn'])
for component in [document['metadata']['component'], *document['components']]:
    assert component['supplier']['name'] and component['name'] and component['version'], component
    assert component['hashes' if component['type'] == 'file' else 'purl'], component
    for stated in component.get('licenses', []):
        expression = stated.get('expression', 'MIT')
        assert is_expression(expression) or expression.startswith('LicenseRef-'), expression
sys.exit(validate(text))";
    tools::python("python").args(["-c", script]).arg(file).run().succeeds();
}

/// With `hello.tar.zst`, and the same unpacked in `tree`.
fn built() -> Workspace {
    let workspace = Workspace::with_hello();
    let artifact = workspace.build(&["hello"]);
    workspace.write("hello.tar.zst", fs_err::read(&artifact).unwrap());
    workspace.unpack(&artifact, "tree");
    workspace
}

#[test]
fn inspect_shows_files_origins_licences_and_host_needs() {
    let workspace = built();
    let shown = workspace.bundle(["inspect", "hello.tar.zst"]).succeeds();
    assert_eq!(shown.stdout, workspace.bundle(["inspect", "tree"]).stdout);
    shown.says("└─ libz.so.1").says("compile:hello").says("Zlib").says("glibc 2.14 or later");

    let manifest = workspace.bundle(["inspect", "tree", "--json"]).succeeds().json();
    assert_eq!(manifest["files"]["lib/libz.so.1"]["package"], "libzlib");
    assert_eq!(manifest["host"]["libraries"], json!(["ld-linux-x86-64.so.2", "libc.so.6"]));
    assert!(workspace.read("tree/licenses/libzlib/LICENSE").contains("Mark Adler"));
    assert_valid_sbom(&workspace.path("tree/.bundle/sbom.cdx.json"));
}

#[test]
fn a_licence_is_an_expression_only_if_it_is_valid_spdx() {
    let workspace = Workspace::new();
    workspace.write("files/text", "text");
    let cases = [
        ("MIT AND (Apache-2.0 WITH LLVM-exception OR GPL-2.0)", "/expression"),
        ("LicenseRef-Own", "/expression"),
        ("BSD", "/license/name"),
        ("MIT/Apache-2.0", "/license/name"),
        ("MIT or Apache-2.0", "/license/name"),
        ("LGPL-2.0-or-later WITH exceptions", "/license/name"),
    ];
    let sources = cases.iter().enumerate().map(|(index, (stated, _))| {
        format!("source.s{index} = {{ path = 'files', license = '{stated}' }}\noutput.all.files.s{index} = 's{index}:.'")
    });
    let sources = sources.collect::<Vec<_>>().join("\n");
    workspace.write("recipe.toml", format!("schema = 1\nname = 'many'\nversion = '1'\n{sources}"));
    let file = workspace.unpack(&workspace.build(&["."]), "tree").join(".bundle/sbom.cdx.json");
    let sbom: serde_json::Value = serde_json::from_str(&workspace.read(&file)).unwrap();
    for (index, (stated, field)) in cases.into_iter().enumerate() {
        assert_eq!(sbom["components"][index]["licenses"][0].pointer(field), Some(&json!(stated)));
    }
    assert_valid_sbom(&file);
}

#[test]
fn a_debian_package_is_named_with_its_suite_and_its_source() {
    let workspace = Workspace::shared();
    workspace.copying_recipe("debs = ['libmd0']\nsuite = 'bookworm'\nsubdir = 'usr/share'");
    workspace.bundle(["lock"]).succeeds();
    let file = workspace.unpack(&workspace.build(&["."]), "tree").join(".bundle/sbom.cdx.json");
    let sbom = workspace.read(&file);
    assert!(sbom.contains("?arch=amd64&distro=bookworm&upstream=libmd\""), "{sbom}");
    assert_valid_sbom(&file);
}

#[test]
fn vendored_source_is_named_as_its_own_project_and_not_as_the_package_that_carries_it() {
    let workspace = Workspace::shared();
    let tree = workspace.unpack(&workspace.build(&[]), "tree");
    let file = tree.join("lib/ollama/sycl/.bundle/sbom.cdx.json");
    assert_valid_sbom(&file);
    let sbom: serde_json::Value = serde_json::from_str(&workspace.read(&file)).unwrap();
    let named = |name| sbom["components"].as_array().unwrap().iter().find(|it| it["name"] == name);
    assert_eq!(named("llama.cpp").unwrap()["purl"], "pkg:github/ggml-org/llama.cpp@b12651");
    assert_eq!(named("onednn").unwrap()["supplier"]["name"], "Intel Corporation");
    assert!(named("llama-cpp-python").is_none());
}

#[test]
fn a_folder_of_a_package_with_a_version_of_its_own_is_a_project() {
    let workspace = Workspace::shared();
    let source =
        "crate = 'onig_sys@69.9.3'\nlock = false\nsubdir = 'oniguruma'\nversion = '6.9.10'";
    for (more, purl) in [
        ("", "pkg:generic/oniguruma@6.9.10"),
        ("upstream = ' pkg:GitHub/kkos/oniguruma '", "pkg:github/kkos/oniguruma@6.9.10"),
    ] {
        workspace.copying_recipe(&format!("{source}\n{more}"));
        let tree = workspace.unpack(&workspace.build(&["."]), &more.len().to_string());
        let sbom = workspace.read(tree.join(".bundle/sbom.cdx.json"));
        assert!(sbom.contains(&format!(r#""purl": "{purl}""#)), "{}", &sbom[..900]);
    }
    workspace.copying_recipe(&format!("{source}\nupstream = 'oniguruma'"));
    workspace.bundle(["build", "."]).exits(1).says("is not a package URL");
}

#[test]
fn why_shows_the_chain_of_loads() {
    let workspace = Workspace::shared();
    let runner = crate::harness::ollama::runner();
    let why = |library| workspace.command(["why"]).arg(&runner).arg(library).run();
    let chain = why("libz.so.1").succeeds().stdout.replace("lib/ollama/sycl/", "");
    let expected = "libggml-sycl.so\n\
        └─ needs lib/libur_loader.so.0\n   \
           └─ needs libz.so.1, from the host\n";
    assert_eq!(chain, expected);
    why("libcuda").exits(1).says("neither holds nor needs");
}

#[test]
fn verify_names_changed_missing_and_extra_files() {
    let workspace = built();
    workspace.bundle(["verify", "hello.tar.zst"]).succeeds().says("intact");
    workspace.shell("cd tree; chmod -x bin/hello; echo >>lib/libz.so.1; rm -r licenses/libzlib/LICENSE; touch lib/new");
    workspace.shell("tar --zstd -cf changed.tar.zst -C tree .");
    for artifact in ["tree", "changed.tar.zst"] {
        let verdict = workspace.bundle(["verify", artifact, "--json"]).exits(1).json();
        assert_eq!(verdict["changed"], json!(["bin/hello", "lib/libz.so.1"]));
        assert_eq!(verdict["missing"], json!(["licenses/libzlib/LICENSE"]));
        assert_eq!(verdict["extra"], json!(["lib/new"]));
    }
}

#[test]
fn diff_names_options_files_and_sections() {
    let workspace = built();
    workspace.bundle(["diff", "hello.tar.zst", "tree"]).succeeds().says("identical");
    let other = workspace.build(&["hello", "--with", "greeting=hej"]);
    (workspace.command(["diff", "tree"]).arg(other).run().exits(1))
        .says("hello -> hej")
        .says("~ bin/hello")
        .says(".rodata")
        .never_says("libz.so.1");
}

#[test]
fn a_damaged_archive_gets_a_clear_message() {
    let workspace = built();
    let whole = fs_err::read(workspace.path("hello.tar.zst")).unwrap();
    let mut damaged = vec![Vec::new(), b"<html>404</html>".to_vec()];
    for position in (1..=12).map(|twelfth| (whole.len() - 1) * twelfth / 12) {
        damaged.push(whole[..position].to_vec());
        damaged.push(whole.clone());
        damaged.last_mut().unwrap()[position] ^= 0x10;
    }
    for bytes in damaged {
        workspace.write("damaged.tar.zst", bytes);
        workspace
            .bundle(["verify", "damaged.tar.zst"])
            .exits(1)
            .says("damaged.tar.zst")
            .says("help:");
    }
    workspace.shell("tar --zstd -cf plain.tar.zst recipes");
    workspace.bundle(["inspect", "plain.tar.zst"]).exits(1).says("has no .bundle/manifest.json");
    workspace.edit("tree/.bundle/manifest.json", r#""format": 1"#, r#""format": 2"#);
    workspace.bundle(["inspect", "tree"]).exits(1).says("upgrade bundle");
}
