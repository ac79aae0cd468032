//! `bundle compose`, judged by Docker's own `docker-compose config`.

use serde_json::{Value, json};

use super::machine::{A770, B580, INTEGRATED, Machine};
use crate::harness::{Runs, current, tools};

fn config(machine: &Machine) -> Value {
    let tools = tools::source("tests/tools/deploy", "docker-compose");
    let mut compose = machine.program(tools.join("bin/docker-compose"));
    compose.env_clear().env("HOME", machine.path("")).args(["config", "--format", "json"]);
    compose.run().succeeds().never_says("level=warning").json()["services"].clone()
}

fn composed(cards: &[super::machine::Card]) -> Machine {
    let machine = Machine::with(cards);
    machine.on(&["compose"]).run().succeeds();
    machine
}

#[test]
fn the_defaults_give_ollama_the_gpu_and_open_only_loopback() {
    let machine = composed(&[A770]);
    let services = config(&machine);
    let (ollama, chat) = (&services["ollama"], &services["open-webui"]);
    assert_eq!(ollama["devices"][0]["source"], "/dev/dri");
    assert_eq!(ollama["group_add"], json!([machine.render_group.to_string()]));
    let names = ["OLLAMA_SYCL_DEVICE", "OLLAMA_FLASH_ATTENTION"];
    assert_eq!(names.map(|name| ollama["environment"][name].clone()), ["", "1"]);
    assert_eq!(ollama["cap_add"], json!(["PERFMON"]));
    assert_eq!(ollama["volumes"][0]["target"], "/root/.ollama");
    assert_eq!(ollama["volumes"][1]["target"], "/var/cache/gpu-kernels");
    assert_eq!(chat["environment"]["OLLAMA_BASE_URL"], "http://ollama:11434");
    assert_eq!([&ollama["ports"][0]["host_ip"], &chat["ports"][0]["host_ip"]], ["127.0.0.1"; 2]);
}

#[test]
fn each_service_has_only_the_powers_that_it_needs_and_a_named_release() {
    let services = config(&composed(&[B580]));
    for service in services.as_object().unwrap().values() {
        assert_eq!([&service["cap_drop"], &service["cap_add"]], [&json!(["ALL"]), &Value::Null]);
        assert_eq!(service["security_opt"], json!(["no-new-privileges:true"]));
    }
    let tag = services["open-webui"]["image"].as_str().unwrap().rsplit(':').next().unwrap();
    assert!(tag.split('.').all(|number| number.parse::<u32>().is_ok()), "{tag}");
    assert!(services["ollama"]["environment"]["LLAMA_ARG_FIT_TARGET"].is_null());
}

#[test]
fn in_wsl_ollama_gets_windowss_device_and_libraries() {
    let machine = Machine::with(&[]);
    machine.write("root/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n");
    machine.write("root/dev/dxg", "");
    machine.on(&["compose"]).run().succeeds().never_says("warning");
    let ollama = config(&machine)["ollama"].take();
    assert_eq!(ollama["devices"].as_array().unwrap().len(), 1);
    assert_eq!([&ollama["devices"][0]["source"], &ollama["devices"][0]["target"]], ["/dev/dxg"; 2]);
    let libraries = &ollama["volumes"][2];
    assert_eq!([&libraries["source"], &libraries["target"]], ["/usr/lib/wsl"; 2]);
    assert_eq!(libraries["read_only"], true);
    assert_eq!(ollama["environment"]["LD_LIBRARY_PATH"], "/usr/lib/wsl/lib");
}

#[test]
fn a_chosen_gpu_that_the_images_driver_does_not_know_is_named() {
    let uhd_630 = ("0000:00:02.0", 0x3e92, "i915");
    let machine = Machine::with(&[uhd_630, B580]);
    machine.on(&["compose"]).run().succeeds().never_says("warning");
    (machine.on(&["compose", "--device", "integrated"]).run().succeeds())
        .says("does not know 0000:00:02.0")
        .says("legacy1");

    machine.bundle(["init", "image"]).succeeds();
    machine.shell("sed -i s/gpu1_26.40.40196/gpu1_24.05.28454/ recipes/image/recipe.toml");
    machine.on(&["compose"]).run().succeeds().says("does not know 0000:03:00.0").says("newer");
}

#[test]
fn only_the_gpus_that_need_a_setting_or_a_capability_get_it() {
    let given = |cards: &[_], choice: &str| {
        let machine = Machine::with(cards);
        machine.on(&["compose", "--device", choice]).run().succeeds();
        let ollama = config(&machine)["ollama"].clone();
        let has_context = ollama["environment"]["OLLAMA_CONTEXT_LENGTH"] == "4096";
        let is_on = |name: &str| ollama["environment"][name] == "1";
        [ollama["cap_add"].is_array(), has_context, is_on("OLLAMA_SCHED_SPREAD")]
    };
    assert_eq!(given(&[B580], "all"), [false, false, false]);
    assert_eq!(given(&[INTEGRATED, A770], "integrated"), [false, true, false]);
    assert_eq!(given(&[INTEGRATED, A770], "all"), [true, true, true]);
}

#[test]
fn of_two_gpus_the_container_is_told_the_chosen_one() {
    let machine = Machine::with(&[INTEGRATED, A770]);
    for (choice, device) in [
        (&[][..], ""),
        (&["--device", "Integrated"], "integrated"),
        (&["--device", "03:00.0"], "0000:03:00.0"),
        (&["--device", "all"], "all"),
    ] {
        machine.on(&["compose"]).args(choice).run().succeeds();
        assert_eq!(config(&machine)["ollama"]["environment"]["OLLAMA_SYCL_DEVICE"], device);
    }
    machine
        .on(&["compose", "--device", "04:00.0"])
        .run()
        .exits(1)
        .says("0000:03:00.0 Arc A-series");
    machine.on(&["compose", "--device", "fast"]).run().exits(2).says("PCI addresses");
}

#[test]
fn every_line_of_the_example_takes_effect_under_a_name_that_ollama_knows() {
    let machine = composed(&[A770]);
    machine.shell(r"sed -E 's/^#([A-Z_]+=)/\1/' .env.example >.env");
    let services = config(&machine);
    let ollama = current::tree().join("bin/ollama");
    let help = machine.program(ollama).args(["serve", "--help"]).run().succeeds().stdout;
    let environment = services["ollama"]["environment"].as_object().unwrap();
    let settings: Vec<_> = environment
        .iter()
        .filter(|(name, _)| name.starts_with("OLLAMA_") && *name != "OLLAMA_SYCL_DEVICE")
        .collect();
    assert_eq!(settings.len(), 7);
    let mut server = machine.program(current::tree().join("lib/ollama/llama-server"));
    server.arg("--help").run().succeeds().says("(env: LLAMA_ARG_FIT_TARGET)");
    assert_eq!(environment["LLAMA_ARG_FIT_TARGET"], "2048");
    for (name, value) in settings {
        assert!(help.contains(&format!(" {name} ")) && value != "", "{name}");
    }
    let (file, example) = (machine.read("compose.yaml"), machine.read(".env"));
    for line in example.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let name = line.split_once('=').unwrap().0;
        assert!(file.contains(&format!("${{{name}:-")) || environment.contains_key(name), "{line}");
    }
}

#[test]
fn awkward_values_stay_text() {
    let machine = composed(&[A770]);
    let secret = r#"a b: {c} #d "e" \n [f], no"#;
    let lines = [
        &*format!("WEBUI_SECRET_KEY='{secret}'"),
        "OLLAMA_KEEP_ALIVE=-1",
        "OLLAMA_FLASH_ATTENTION=yes",
        "OLLAMA_CONTEXT_LENGTH = 010",
        "OLLAMA_ADDRESS=::1",
        "WEBUI_PORT=",
    ];
    machine.write(".env", lines.join("\r\n"));
    let services = config(&machine);
    assert_eq!(services["open-webui"]["environment"]["WEBUI_SECRET_KEY"], secret);
    assert_eq!(services["open-webui"]["ports"][0]["published"], "3000");
    let ollama = &services["ollama"];
    assert_eq!(ollama["ports"][0]["host_ip"], "::1");
    let names = ["OLLAMA_KEEP_ALIVE", "OLLAMA_FLASH_ATTENTION", "OLLAMA_CONTEXT_LENGTH"];
    assert_eq!(names.map(|name| ollama["environment"][name].clone()), ["-1", "yes", "010"]);
}

#[test]
fn a_users_edits_are_never_overwritten() {
    let machine = composed(&[A770]);
    machine.write(".env", "WEBUI_PORT=1");
    machine.shell(r"sed -i 's/$/\r/' compose.yaml");
    machine.on(&["compose"]).run().succeeds();
    assert_eq!(machine.read(".env"), "WEBUI_PORT=1");

    machine.edit("compose.yaml", "unless-stopped", "always");
    machine.on(&["compose"]).run().exits(1).says("compose.yaml is yours").says("--out");
    assert!(machine.read("compose.yaml").contains("always"));
    machine.write("other/docker-compose.yml", "services: {}");
    machine.on(&["compose", "--out", "other"]).run().exits(1).says("docker-compose.yml is yours");
    assert!(!machine.path("other/compose.yaml").exists());
}
