//! From a new tag to an answer on SYCL, with the real recipe, checks, wheels and Ollama.

use super::super::runner::workflow;
use super::Team;
use super::runners::{mirror, tag};
use super::workflow::GitHub;
use crate::arc::machine::Machine;
use crate::harness::device::cpu as cpu_device;
use crate::harness::ollama::Ollama;
use crate::harness::{Runs, Workspace, checkout, current, driver};

const RECIPE: &str = "recipes/ollama-sycl/recipe.toml";

/// The project's copy of the recipe learns of the release by its tag alone. Its llama.cpp is the
/// one that other tests compile. They also run the checks and the families that it leaves out.
fn recipe(team: &Team) {
    team.bundle(["init"]).succeeds();
    let text = team.read(RECIPE);
    let row = text.lines().find(|line| line.starts_with(&format!("\"{}\"", current::VERSION)));
    let (row, fields) = (row.unwrap(), row.unwrap().split_once(" = ").unwrap().1);
    // A condition must hold for some row.
    team.edit(RECIPE, row, "'0.30.0' = { abi = 'stock', llama-cpp = 'b1', from = 'git' }");
    let unlisted = text.lines().find(|line| line.starts_with("row = ")).unwrap();
    team.edit(RECIPE, unlisted, &format!("row = {fields}"));
    let more = "[when.'ollama.from=sdist'.source.ollama-source]
        git = 'https://forge.example/ollama'
        rev = 'v{{ollama}}'
        lock = false";
    team.write(RECIPE, format!("{}\n{more}", team.read(RECIPE)));
    let shared = ["sycl", "sycl.toml", "licenses"].map(|it| checkout("recipes/base").join(it));
    team.program("cp").arg("-r").args(shared).arg("recipes").run().succeeds();
    team.edit("recipes/ggml-sycl.toml", "shipped:sycl", "sycl.toml");
    team.shell(
        r"sed -i -E '/^\[check.(ops|attention|patches)\]/a outputs = [\x22full\x22]' recipes/ollama-sycl/stock.toml
        sed -i -E '/^(bmg|dg2) /!{/ProductFamilyOverride/d}' recipes/sycl/devices.toml",
    );
}

#[test]
#[ignore = "slow: publish"]
fn the_real_runner_goes_from_a_new_tag_to_an_owners_answer() {
    let mut team = Team::of(Workspace::with_own_pins());
    team.variables.extend([mirror(&team), ("BUNDLE_CONDA_CHANNEL", String::new())]);
    let github = GitHub::host(&mut team);
    recipe(&team);
    let machine = Machine::with(&[]);
    let program = github.release_and_install(&team, &machine.path("home"));

    tag(&team, current::VERSION, "b12651-f5e6915c2");
    let packages: Vec<_> = driver::testing().iter().map(|it| it.display().to_string()).collect();
    let job = workflow("publish")["jobs"]["publish"].to_string().replace("runner full", "runner");
    let job = job.replace("--new", &format!("--driver {} --new", packages.join(" ")));
    let log = github.run(&team, &serde_json::from_str(&job).unwrap());
    assert!(log.contains("checked on cpu, sim:bmg, sim:dg2"), "{log}");
    let published =
        team.shell("for blob in temp/site/v1/blobs/*; do zstd -dcf $blob; done | wc -c");
    assert!(published.last_line().parse::<u64>().unwrap() < 60_000_000);

    let ollama = current::install(&machine.path("root/usr/local"));
    let mut setup = machine.program(program);
    setup.args(["setup", "--root", "root", "--yes", "--json"]).envs(cpu_device());
    let setup = setup.env("BUNDLE_STORE", machine.path("store")).env("PATH", "/nowhere").run();
    let report = setup.succeeds().never_says("Building").never_says("all of").json();
    assert!(report["plan"]["runner"]["download"].as_u64().unwrap() < 135_000_000, "{report}");
    machine.unpack(&current::runner(), "built");
    machine.shell("diff -r -x .bundle {built,root/usr/local}/lib/ollama/sycl");

    let ollama = Ollama::start(&machine, &ollama, &cpu_device());
    assert!(ollama.generate(None).starts_with(" 7, 8"));
    assert!(ollama.server.log().contains("name=SYCL0"));
}
