//! Builds in a root that is no distribution at all: the image's base, with a shell and certificates.

use std::path::Path;
use std::process::Command;

use crate::arc::image;
use crate::harness::ollama::PATCHED;
use crate::harness::{BUNDLE, Runs, Workspace, checkout, driver};

/// Only what a machine needs to reach its mirrors, and nothing if it has no such settings.
const SETTINGS: [&str; 7] = [
    "BUNDLE_CONDA_CHANNEL",
    "BUNDLE_CRATE_INDEX",
    "BUNDLE_PYTHON_INDEX",
    "BUNDLE_URL_MIRRORS",
    "HTTPS_PROXY",
    "https_proxy",
    "NO_PROXY",
];
const NETWORK_FILES: [&str; 3] =
    ["/etc/hosts", "/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt"];

fn with_a_bare_root() -> Workspace {
    let workspace = Workspace::shared();
    let small = image::small_artifact(&workspace, "");
    image::make(&workspace, &[&small, "-o", "image.tar"]);
    workspace.shell("mkdir root home layout; tar -xf image.tar -C layout");
    let base = workspace.shell("skopeo inspect --raw oci-archive:image.tar").json();
    let base = base["layers"][0]["digest"].as_str().unwrap().replace(':', "/");
    workspace.shell(&format!("tar -xf layout/blobs/{base} -C root"));
    let foreign = workspace.shell(
        r"find root -name apt -o -name dpkg -o -name pip.conf -o -name '*condarc' \
            -o -name cc -o -name '*gcc' -o -name rustc",
    );
    assert_eq!(foreign.stdout, "");
    workspace
}

fn inside(workspace: &Workspace, bundle: impl AsRef<Path>, arguments: &[&str]) -> Command {
    let mut command = workspace.program("bwrap");
    command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", "/home");
    command.envs(SETTINGS.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.args(["--bind", "root", "/", "--bind", "home", "/home", "--chdir", "/home"]);
    command.args(["--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    for file in NETWORK_FILES {
        command.args(["--ro-bind", file, file]);
    }
    command.arg("--ro-bind").args([driver::testing()[0].parent().unwrap(); 2]);
    command.arg("--ro-bind").arg(bundle.as_ref());
    command.args(["/bundle", "/bundle", "--json"]).args(arguments);
    command
}

fn builds_the_same_inside(workspace: &Workspace, bundle: &str, build: &[&str]) {
    let there = inside(workspace, bundle, build).run().succeeds().says("Building backend").json();
    let here = workspace.command(["--json"]).args(build).run().succeeds().json();
    assert_eq!(there["digest"], here["digest"]);
}

#[test]
#[ignore = "slow: bare-host"]
fn both_runners_and_an_image_build_from_an_empty_store_with_no_package_manager() {
    let workspace = with_a_bare_root();
    builds_the_same_inside(&workspace, BUNDLE, &["build", PATCHED]);
    builds_the_same_inside(&workspace, BUNDLE, &["build"]);
    let mut image = inside(&workspace, BUNDLE, &["image", PATCHED, "-o", "image.tar", "--driver"]);
    assert_eq!(
        image.args(driver::testing()).run().succeeds().json()["digest"],
        image::make(&workspace, &[PATCHED, "-o", "own.tar"])["digest"]
    );
}

#[test]
#[ignore = "slow: static"]
fn the_static_release_builds_the_runner_with_no_compiler_and_loads_it_on_another_glibc() {
    let workspace = with_a_bare_root();
    workspace.shell("minisign -G -W -p key.pub -s key");
    let mut release = Command::new(checkout("scripts/release"));
    release.args([workspace.path("key"), workspace.path("release")]).run().succeeds();
    let name = concat!("bundle-x86_64-unknown-linux-gnu-v", env!("CARGO_PKG_VERSION"));
    workspace.shell(&format!(
        "cd release; sha256sum --check {name}.tgz.sha256
        minisign -V -H -p ../key.pub -m {name}.tgz -x {name}.tgz.sig; tar -xf {name}.tgz"
    ));
    let bundle = format!("release/{name}/bundle");
    let headers = workspace.shell(&format!("readelf --program-headers {bundle}"));
    headers.says("LOAD").never_says("INTERP");

    // Were this file obeyed, no registry would be found.
    workspace.write("root/etc/nsswitch.conf", "hosts: absent\n");
    builds_the_same_inside(&workspace, &bundle, &["build", PATCHED]);
    workspace.unpack(&crate::harness::ollama::full(), "home/prefix");
    let mut probe = inside(&workspace, &bundle, &["probe", "--only-load", "prefix"]);
    probe.run().succeeds().says("\"Loaded\"");
}
