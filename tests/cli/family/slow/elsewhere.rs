//! Builds in a root that is no distribution at all: the image's base, with a shell and certificates.

use crate::deploy::image;
use crate::harness::{BUNDLE, Runs, Workspace, driver};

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

#[test]
#[ignore = "slow suite"]
fn both_runners_and_an_image_build_from_an_empty_store_with_no_package_manager() {
    let workspace = Workspace::shared();
    let small = image::small_artifact(&workspace, "");
    image::make(&workspace, &[&small, "-o", "image.tar"]);
    workspace.shell("mkdir root home layout; tar -xf image.tar -C layout");
    let base = workspace.shell("skopeo inspect --raw oci-archive:image.tar").json();
    let base = base["layers"][0]["digest"].as_str().unwrap().replace(':', "/");
    workspace.shell(&format!("tar -xf layout/blobs/{base} -C root"));
    let foreign =
        workspace.shell("find root -name apt -o -name dpkg -o -name pip.conf -o -name '*condarc'");
    assert_eq!(foreign.stdout, "");

    let inside = |arguments: &[&str]| {
        let mut command = workspace.program("bwrap");
        command.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", "/home");
        command.envs(SETTINGS.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.args(["--bind", "root", "/", "--bind", "home", "/home", "--chdir", "/home"]);
        command.args(["--bind", "/proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        for file in NETWORK_FILES {
            command.args(["--ro-bind", file, file]);
        }
        command.arg("--ro-bind").args([driver::testing()[0].parent().unwrap(); 2]);
        command.args(["--ro-bind", BUNDLE, "/bundle", "/bundle", "--json"]).args(arguments);
        command
    };
    for build in [&["build"][..], &["build", "--with=ollama=0.40.18"]] {
        let there = inside(build).run().succeeds().says("Building backend").json();
        let here = workspace.command(["--json"]).args(build).run().succeeds().json();
        assert_eq!(there["digest"], here["digest"]);
    }
    let there = inside(&["image", "-o", "image.tar", "--driver"]).args(driver::testing()).run();
    assert_eq!(
        there.succeeds().json()["digest"],
        image::make(&workspace, &["-o", "own.tar"])["digest"]
    );
}
