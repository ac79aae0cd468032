//! The real runner through BuildGrid, PostgreSQL and two workers.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process_group};

use super::casd::{Casd, buildbox};
use crate::harness::{
    Background, Runs, Workspace, checkout, driver, free_port, ollama, sha256, shared_store, tools,
};

/// BuildGrid and PostgreSQL in `bin`, and Debian testing's `buildbox-worker` in `debian`.
fn programs() -> PathBuf {
    tools::once("buildgrid", |folder| {
        let mut install =
            Command::new(tools::unpinned("conda = ['micromamba']").join("bin/micromamba"));
        install.args([
            "create",
            "--yes",
            "--channel=conda-forge",
            "python=3.12",
            "pip",
            "postgresql",
            "--prefix",
        ]);
        install
            .arg(folder)
            .env("MAMBA_ROOT_PREFIX", folder.with_extension("cache"))
            .run()
            .succeeds();
        Command::new(folder.join("bin/pip"))
            .args(["install", "buildgrid[database]==0.8.16"])
            .run()
            .succeeds();
        for package in driver::packages("buildbox", "testing", "['buildbox']") {
            Command::new("dpkg-deb")
                .arg("-x")
                .arg(package)
                .arg(folder.join("debian"))
                .run()
                .succeeds();
        }
    })
}

struct Grid {
    workers: Vec<(Background, Casd)>,
    _servers: [Background; 2],
    address: String,
}

impl Grid {
    fn start(workspace: &Workspace) -> Self {
        let (programs, database_port, port) = (programs(), free_port(), free_port());
        // PostgreSQL refuses to run as root.
        let as_user = |program: &str| {
            let mut command = workspace.program("unshare");
            command
                .args(["--map-user=65534", "--map-group=65534"])
                .arg(programs.join("bin").join(program));
            command
        };
        as_user("initdb").args(["--username=bgd", "--auth=trust", "database"]).run().succeeds();
        let mut postgres = as_user("postgres");
        postgres.args([
            "-D",
            "database",
            "-k",
            "",
            "-h",
            "127.0.0.1",
            "-p",
            &database_port.to_string(),
        ]);
        let mut database =
            Background::listening(&mut postgres, &workspace.path("postgres.log"), database_port);
        let url = format!("postgresql://bgd@127.0.0.1:{database_port}/postgres");
        let bgd = || workspace.program(programs.join("bin/bgd"));
        database
            .wait_for("schema", || bgd().args(["migrate", "apply", &url]).run().code == Some(0));

        let settings = fs_err::read_to_string(checkout("templates/farm/buildgrid.yml")).unwrap();
        let settings = (settings.replace("postgresql://bgd@127.0.0.1/postgres", &url))
            .replace("127.0.0.1:50051", &format!("127.0.0.1:{port}"));
        let mut server = bgd();
        server.args(["server", "start"]).arg(workspace.write("buildgrid.yml", settings));
        let server = Background::listening(&mut server, &workspace.path("buildgrid.log"), port);

        let remote = format!("http://127.0.0.1:{port}");
        let workers = ["first", "second"].map(|name| {
            let cache =
                Casd::start_with(workspace, name, |casd| casd.args(["--cas-remote", &remote]));
            let libraries = programs.join("debian/usr/lib/x86_64-linux-gnu");
            let mut worker = workspace.program(libraries.join("ld-linux-x86-64.so.2"));
            worker
                .arg("--library-path")
                .arg(libraries)
                .arg(programs.join("debian/usr/bin/buildbox-worker"));
            worker.arg(format!("--buildbox-run={}", buildbox("buildbox-run").display()));
            worker.args([
                &format!("--bots-remote={remote}"),
                &format!("--cas-remote={}", cache.address),
                name,
            ]);
            (
                Background::start(
                    worker.process_group(0),
                    &workspace.path(format!("{name}-worker.log")),
                ),
                cache,
            )
        });
        Self {
            workers: workers.into(),
            _servers: [server, database],
            address: format!("grpc://127.0.0.1:{port}"),
        }
    }
}

/// The runner for 0.24.0 in a store that has only the downloads. Returns the build's messages.
fn builds_the_local_bytes(midway: impl FnOnce(&mut Grid, &mut Background)) -> String {
    let (local, workspace) = (ollama::runner(), Workspace::new());
    let downloads = shared_store().join("v1/downloads");
    workspace.shell(&format!(
        "mkdir -p $BUNDLE_STORE/v1; cp -al '{}' $BUNDLE_STORE/v1",
        downloads.display()
    ));
    let mut grid = Grid::start(&workspace);
    let mut command =
        workspace.command(["build", ollama::PATCHED, "--out", "dist", "--remote", &grid.address]);
    let mut build = Background::start(&mut command, &workspace.path("build.log"));
    midway(&mut grid, &mut build);
    assert!(build.child.wait().unwrap().success(), "{}", build.log());
    assert_eq!(sha256(&workspace.path("dist").join(local.file_name().unwrap())), sha256(&local));
    println!("{}", build.log());
    build.log()
}

#[test]
#[ignore = "slow: farm"]
fn a_real_runner_has_the_local_bytes() {
    assert!(builds_the_local_bytes(|_, _| ()).contains("Sent oneapi"));
}

#[test]
#[ignore = "slow: farm"]
fn it_has_them_also_when_a_worker_is_killed_while_it_compiles() {
    builds_the_local_bytes(|grid, build| {
        let worker = Pid::from_child(&grid.workers[0].0.child);
        // Each stage can take minutes beside the other test's farm.
        for stage in ["Sent oneapi-runtime", "Building backend-plan", "Building backend-units"] {
            build.wait_to_hear(stage, 1);
        }
        build.wait_for("compile on the first worker", || {
            let family = Command::new("ps").args(["-eo", "pid,args", "--forest"]).run().stdout;
            let is_worker = |line: &str| line.trim_start().starts_with(&format!("{worker} "));
            let below = family.lines().skip_while(|line| !is_worker(line)).skip(1);
            below
                .take_while(|line| !line.contains("buildbox-worker"))
                .any(|line| line.contains("-cc1") && line.contains("-1.cpp"))
        });
        let runners =
            Command::new("pgrep").args(["--parent", &worker.to_string()]).run().succeeds();
        kill_process_group(worker, Signal::KILL).unwrap();
        Command::new("kill").arg("-KILL").args(runners.stdout.lines()).run();
    });
}
