//! `bundle install` of a recipe, a signed file and a URL, and `--systemd` with no unit.

use super::machine::Machine;
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, Workspace, ollama, sha256};

/// With a signed artifact in `out`, and the keys of its builder and of someone else.
fn with_signed() -> (Workspace, String) {
    let workspace = Workspace::new();
    workspace.write("files/note", "built once");
    workspace.copying_recipe("path = 'files'");
    workspace.shell("$BUNDLE keygen .; $BUNDLE keygen other");
    let built = workspace.build(&[".", "--out", "out", "--sign", "bundle.key"]);
    let file = format!("out/{}", built.file_name().unwrap().display());
    (workspace, file)
}

fn install(workspace: &Workspace, arguments: &[&str]) -> crate::harness::Run {
    let run = workspace.command(["install", "--prefix", "prefix"]).args(arguments).run();
    let note = workspace.path("prefix/lib/bundle/copy/current/files/note");
    assert_eq!(note.exists(), run.code == Some(0), "{}", run.stderr);
    if note.exists() {
        workspace.bundle(["uninstall", "--prefix", "prefix"]).succeeds();
    }
    run
}

#[test]
fn a_recipe_is_built_and_its_flags_are_refused_for_a_file() {
    let (workspace, file) = with_signed();
    install(&workspace, &["."]).succeeds();
    install(&workspace, &["recipe.toml", "--output", "copy"]).succeeds();
    install(&workspace, &[".", "--with", "size=large"]).exits(2).says("no option `size`");
    install(&workspace, &[&file, "--output", "copy"]).exits(2).says("need a recipe");
    install(&workspace, &["missing.tar.zst"]).exits(1).says("missing.tar.zst");
}

#[test]
fn with_trust_a_files_signature_must_hold() {
    let (workspace, file) = with_signed();
    install(&workspace, &[&file, "--trust", "other/bundle.pub", "--trust", "bundle.pub"])
        .succeeds();
    install(&workspace, &[&file, "--trust", "other/bundle.pub"]).exits(1).says("no trusted key");
    workspace.unpack(&workspace.path(&file), "folder");
    install(&workspace, &["folder", "--trust", "bundle.pub"]).exits(2).says("a folder has no");

    workspace.write("files/note", "built again");
    fs_err::copy(workspace.build(&["."]), workspace.path("swapped")).unwrap();
    install(&workspace, &["swapped", "--trust", "bundle.pub"])
        .exits(1)
        .says("there is no signature");
    workspace.shell(&format!("cp {file}.minisig swapped.minisig"));
    install(&workspace, &["swapped", "--trust", "bundle.pub"]).exits(1).says("no trusted key");
}

#[test]
fn a_url_needs_its_hash_or_a_signature() {
    let (workspace, file) = with_signed();
    let folder = workspace.path("");
    let server = Server::start(move |request, _| {
        let path = request.path[1..].split('?').next().unwrap();
        fs_err::read(folder.join(path)).map_or(Answer::Status("404 Not Found".into()), Answer::File)
    });
    let (url, hash) =
        (format!("{}/{file}?from=forum", server.address), sha256(&workspace.path(&file)));
    install(&workspace, &[&url]).exits(2).says("#sha256=HASH").says("--trust");
    install(&workspace, &[&format!("{url}#sha256=12")]).exits(2).says("no SHA-256");
    assert!(server.requests().is_empty());
    install(&workspace, &[&format!("{url}#sha256={}", "0".repeat(64))]).exits(1).says(&hash);
    install(&workspace, &[&url, "--trust", "other/bundle.pub"]).exits(1).says("no trusted key");
    install(&workspace, &[&url, "--trust", "bundle.pub"]).succeeds();

    let pinned = format!("{url}#sha256={hash}");
    workspace.shell("rm out/*.minisig");
    install(&workspace, &[&pinned, "--trust", "bundle.pub"]).exits(1).says("signature");
    install(&workspace, &[&pinned]).succeeds();
}

#[test]
fn with_no_unit_systemd_says_how_to_make_one_and_that_works() {
    let machine = Machine::with(&[]).with_ollama();
    ollama::runner();
    let install = || machine.as_user(&["install", "ollama-sycl", "--systemd"]).run().succeeds();
    let warned = install().says("there is no ollama.service");
    machine.write_program("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
    let remedy = warned.stderr.lines().find(|line| line.starts_with("printf")).unwrap();
    machine.typed(remedy).env("USER", "ollama").run().succeeds();
    let verify =
        "systemd-analyze verify --root=$PWD/root --recursive-errors=no ollama.service 2>&1";
    assert_eq!(machine.shell(verify).stdout, "");
    install().never_says("warning");
}

#[test]
fn a_users_own_unit_gets_a_drop_in_that_asks_for_no_privilege() {
    let machine = Machine::with(&[super::machine::A770]).with_ollama();
    let units = "root/home/owner/.config/systemd/user";
    machine.shell("mkdir -p root/home/owner; mv root/usr/local root/home/owner/.local");
    machine.write(
        &format!("{units}/ollama.service"),
        "[Service]\nExecStart=%h/.local/bin/ollama serve\n",
    );
    let mut install = machine.as_user(&["install", "--systemd"]);
    install.arg(ollama::runner()).run().succeeds().says("systemctl --user restart ollama");
    let text = machine.read(format!("{units}/ollama.service.d/bundle-sycl.conf"));
    assert!(
        text.contains("prestart") && !text.contains("Groups=") && !text.contains("Capabilities="),
        "{text}"
    );
}

#[test]
fn other_software_is_installed_with_no_look_at_gpus_or_ollama() {
    let (workspace, _) = with_signed();
    workspace.write_program("prefix/bin/ollama", "#!/bin/sh\n");
    let trace = "strace -f -o calls -e trace=%file $BUNDLE install . --prefix prefix
        grep -E 'receipt|/sys/bus|libze_|exec.*ollama' calls";
    (workspace.shell(trace).says("lib/bundle/copy/receipt.json"))
        .never_says("/sys/bus")
        .never_says("libze_")
        .never_says("ollama");
    let mut with_device = workspace.command(["install", ".", "--prefix", "prefix"]);
    with_device.args(["--device", "all"]).run().exits(2).says("no runner for Ollama");
}

#[test]
fn only_a_standing_key_spares_the_users_own_build_its_signature() {
    let (workspace, file) = with_signed();
    let built = workspace.build(&["."]);
    workspace.shell(&format!("cp {file} unsigned; ln -s \"$PWD/unsigned\" \"$BUNDLE_STORE/link\""));
    let with_standing = |key: &str, file: &std::path::Path| {
        let mut command = workspace.command(["install", "--prefix", "prefix"]);
        command.arg(file).env("BUNDLE_TRUST", key);
        command
    };
    for spelling in ["../work/unsigned", "link", "v1/trees/../../../work/unsigned"] {
        with_standing("bundle.pub", &workspace.store.join(spelling))
            .run()
            .exits(1)
            .says("no signature");
    }
    with_standing("bundle.pub", &built)
        .args(["--trust", "bundle.pub"])
        .run()
        .exits(1)
        .says("no signature");
    with_standing("bundle.pub", &built).run().succeeds();
    with_standing("", &workspace.path("unsigned")).run().succeeds();
    let image = ["image", "unsigned", "-o", "image.tar", "--trust", "bundle.pub"];
    workspace.bundle(image).exits(1).says("no signature");
}
