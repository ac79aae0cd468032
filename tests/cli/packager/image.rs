//! `bundle image --entrypoint`: an image of any artifact.

use serde_json::{Value, json};

use crate::arc::image::{crun, layers, make, unpack};
use crate::harness::{Runs, Workspace};

const HELLO: [&str; 6] = ["image", "hello", "--json", "--entrypoint=bin/hello", "-o", "image.tar"];

#[test]
fn hello_runs_under_crun_from_a_small_image_with_no_driver() {
    let workspace = Workspace::shared();
    let image = workspace.command(HELLO).arg("--with=greeting=hej").run().succeeds().json();
    assert_eq!(image["name"], "localhost/hello:latest");
    assert_eq!(layers(&image, "name"), ["base", "artifact"]);
    let size = workspace.path("image.tar").metadata().unwrap().len();
    assert!(size < 20_000_000, "{size}");
    unpack(&workspace);
    assert!(workspace.read("container/rootfs/etc/os-release").contains("\nID=bundle\n"));
    let mut config: Value = serde_json::from_str(&workspace.read("original.json")).unwrap();
    config["process"]["terminal"] = false.into();
    workspace.write("container/config.json", config.to_string());
    crun(&workspace).run().succeeds().says("hej");

    let asked = make(&workspace, &["hello", "--entrypoint=bin/hello", "-o", "image.tar"]);
    assert_eq!(layers(&asked, "name"), ["base", "driver", "artifact"]);
}

#[test]
fn the_flags_text_stays_text_in_the_configuration() {
    let workspace = Workspace::shared();
    let text = "NOTE=\"}, $(id) = \\ \n é";
    let flags = ["--env", text, "--env=HOME=/x", "--user=1000:7", "--port=80", "--port= 53/UDP"];
    for _ in 0..2 {
        workspace.command(HELLO).args(flags).arg("--tag=localhost/mine:1").run().succeeds();
    }
    let config = workspace.shell("skopeo inspect --raw --config oci-archive:image.tar:1").json();
    let config = &config["config"];
    assert_eq!(config["Entrypoint"], json!(["/opt/app/bin/hello"]));
    assert_eq!(config["Env"].as_array().unwrap()[..2], ["HOME=/x", text]);
    assert_eq!(config["User"], "1000:7");
    assert_eq!(config["ExposedPorts"], json!({ "80/tcp": {}, "53/udp": {} }));
    assert!(config["Cmd"].is_null() && config["Healthcheck"].is_null());
    workspace.shell("skopeo inspect --raw docker-archive:image.tar:localhost/mine:1");
}

#[test]
fn what_could_not_start_is_refused() {
    let workspace = Workspace::shared();
    let artifact = workspace.build(&["hello"]);
    let image = |flags: &[&str]| {
        workspace.command(["image", "-oimage.tar"]).arg(&artifact).args(flags).run()
    };
    image(&[]).exits(1).says("--entrypoint");
    image(&["--entrypoint=bin/helo"]).exits(1).says("its programs are: bin/hello");
    image(&["--entrypoint=bin/hello", "--user=www"]).exits(1).says("no user or group `www`");
    for flag in ["--port=0", "--port=80/icmp", "--env=NAME", "--user=1:", "--tag=A B"] {
        image(&["--entrypoint=bin/hello", flag]).exits(2);
    }
    assert!(!workspace.path("image.tar").exists());
    image(&["--entrypoint=/bin/sh"]).succeeds();
}
