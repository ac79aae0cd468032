//! What `pack -o` and `build --out` write, and what they leave alone.

use std::time::Duration;

use crate::harness::{Background, Workspace, noise};

fn with_tree() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("tree/file", "first");
    workspace.copying_recipe("path = 'tree'");
    workspace
}

#[test]
fn pack_replaces_only_an_intact_artifact_or_an_empty_file() {
    let workspace = with_tree();
    workspace.shell(
        "echo mine >text; tar --zstd -cf archive tree; mkfifo pipe; mkdir folder; ln -s gone link
        $BUNDLE pack tree -o packed; cp packed cut; truncate -s -9 cut",
    );
    for theirs in ["text", "archive", "pipe", "folder", "link", "cut"] {
        let describe = || workspace.shell(&format!("stat -c '%i %F %s' {theirs}")).stdout;
        let before = describe();
        let refused = workspace.bundle(["pack", "tree", "-o", theirs]).exits(1);
        refused.says(&format!("{theirs} is in the way"));
        assert_eq!(describe(), before);
    }
    workspace.shell(
        "echo second >tree/file; touch empty; ln -s packed latest
        $BUNDLE pack tree -o empty; $BUNDLE pack tree -o latest; test -L latest; cmp empty packed",
    );
}

#[test]
fn out_replaces_an_earlier_build_but_nothing_that_was_edited() {
    let workspace = with_tree();
    workspace.bundle(["keygen", "keys"]).succeeds();
    let build = ["build", ".", "--out", "dist", "--sign", "keys/bundle.key"];
    workspace.bundle(build).succeeds();
    workspace.shell("echo second >tree/file; cp -r dist first");
    for ending in ["zst", "sha256", "json", "zst.minisig"] {
        workspace.shell(&format!(
            "cp first/* dist; sed -i '1i mine' dist/*.{ending}; cp -rT dist edited"
        ));
        workspace.bundle(build).exits(1).says(&format!(".{ending} is in the way"));
        workspace.shell("diff -r dist edited");
    }
    // The earlier build's signatures would not fit the new files.
    workspace.shell("cp first/* dist; $BUNDLE build . --out dist; cd dist; sha256sum -c *.sha256");
    workspace.shell("ls dist").never_says("minisig");
}

#[test]
fn what_was_damaged_in_the_store_is_not_copied_signed_or_packed() {
    let workspace = with_tree();
    workspace.bundle(["keygen", "keys"]).succeeds();
    for (file, change) in
        [("*.zst", ""), ("*.json", ""), ("file", "sed -i s/files/other/2 recipe.toml")]
    {
        workspace.build(&["."]);
        workspace.shell(&format!(
            "for file in $BUNDLE_STORE/v1/trees/*/{file}; do
                chmod u+w $file; printf X | dd of=$file bs=1 seek=2 conv=notrunc
            done; {change}"
        ));
        let build = workspace.bundle(["build", ".", "--out", "dist", "--sign", "keys/bundle.key"]);
        let copy = build.succeeds().says("has changed").says("Packing");
        let sound = workspace.build(&[".", "--store", "sound"]);
        for extension in ["", ".intoto.json"] {
            workspace.shell(&format!(
                "cmp '{}{extension}' '{}{extension}'",
                copy.last_line(),
                sound.display()
            ));
        }
    }
}

/// `pack`, stopped while it writes its archive, and before it has come to `tree/z`.
fn stopped_midway(workspace: &Workspace) -> Background {
    workspace.write("tree/a", noise(1, 20_000));
    workspace.shell("mkdir tmp out; truncate -s 300M tree/a; echo before >tree/z");
    let mut pack = workspace.command(["pack", "tree", "-o", "out/packed", "--jobs", "1"]);
    let mut pack =
        Background::start(pack.env("TMPDIR", workspace.path("tmp")), &workspace.path("log"));
    let open_files = format!("/proc/{}/fd", pack.child.id());
    let has_written = || {
        let mut files = fs_err::read_dir(&open_files).unwrap().flatten().map(|file| file.path());
        files.any(|file| {
            fs_err::read_link(&file).is_ok_and(|name| name.starts_with(workspace.path("out")))
        }) && fs_err::read_dir(&open_files)
            .unwrap()
            .flatten()
            .any(|file| fs_err::read_link(file.path()).is_ok_and(|name| name.ends_with("tree/a")))
            && walkdir::WalkDir::new(workspace.path("tmp")).into_iter().count() > 2
    };
    // It runs in short turns, so that the moment cannot be missed.
    loop {
        pack.signal(rustix::process::Signal::STOP);
        assert!(pack.child.try_wait().unwrap().is_none(), "{}", pack.log());
        if has_written() {
            return pack;
        }
        pack.signal(rustix::process::Signal::CONT);
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_file_that_changes_while_it_is_packed_is_an_error() {
    let workspace = Workspace::new();
    let mut pack = stopped_midway(&workspace);
    workspace.write("tree/z", "after!\n");
    pack.signal(rustix::process::Signal::CONT);
    assert_eq!(pack.child.wait().unwrap().code(), Some(1));
    assert!(pack.log().contains("`z` has changed"), "{}", pack.log());
    assert_eq!(workspace.shell("find out tmp -mindepth 1").stdout, "");
}

#[test]
fn an_interrupted_pack_leaves_no_draft() {
    use rustix::process::Signal;
    for (signal, swept) in
        [(Signal::INT, "out tmp"), (Signal::TERM, "out tmp"), (Signal::KILL, "out")]
    {
        let workspace = Workspace::new();
        let mut pack = stopped_midway(&workspace);
        pack.signal(signal);
        pack.signal(Signal::CONT);
        assert_eq!(pack.child.wait().unwrap().code(), None);
        assert_eq!(workspace.shell(&format!("find {swept} -mindepth 1")).stdout, "");
    }
}

#[test]
fn a_file_error_blames_the_store_only_if_the_file_is_in_it() {
    let workspace = with_tree();
    workspace.shell("mkdir -m 555 shut");
    for command in [["pack", "tree", "-o", "shut/packed"], ["build", ".", "--out", "shut"]] {
        let refused = workspace.bundle(command).exits(1).says("shut/").says("permissions");
        refused.never_says("--store").never_says(".bundle-");
    }
    workspace.bundle(["build", ".", "--store", "shut/store"]).exits(1).says("--store");
}
