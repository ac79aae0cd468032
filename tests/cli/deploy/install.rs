//! `install`, `rollback` and `uninstall`, with artifacts small enough to kill at every call.

use super::snapshot;
use crate::harness::{Run, Runs, Workspace, kill_at_every};

const RECIPE: &str = "
schema = 1
name = 'app'
version = 'RELEASE'
source.files.path = 'files'
output.app = { home = 'lib/app', files = { 'lib/app/data' = 'files:.', 'bin/app' = 'files:RELEASE' } }";
const WRITING_CALLS: [&str; 9] =
    ["mkdir", "linkat", "rename", "renameat2", "fdatasync", "unlink", "unlinkat", "rmdir", "write"];

/// Releases 1 to 4 of an artifact as `N.tar.zst`, and a `prefix` that holds someone's program.
fn releases() -> Workspace {
    let workspace = Workspace::new();
    for release in ["1", "2", "3", "4"] {
        workspace.shell(&format!("rm -rf files; mkdir files; echo {release} >files/{release}"));
        workspace.write("recipe.toml", RECIPE.replace("RELEASE", release));
        fs_err::copy(workspace.build(&["."]), workspace.path(format!("{release}.tar.zst")))
            .unwrap();
    }
    workspace.write("prefix/bin/other", "theirs");
    workspace
}

fn in_prefix(workspace: &Workspace, arguments: &str) -> Run {
    workspace.command(arguments.split(' ')).args(["--prefix", "prefix"]).run()
}

/// The release in use, which must be whole.
#[track_caller]
fn in_use(workspace: &Workspace) -> String {
    workspace.bundle(["verify", "prefix/lib/app"]).succeeds();
    workspace.read("prefix/bin/app").trim().to_owned()
}

#[test]
fn two_earlier_releases_are_kept_and_uninstall_restores_the_prefix() {
    let workspace = releases();
    let before = snapshot(&workspace, "prefix");
    for release in ["1", "2", "3", "4", "4"] {
        in_prefix(&workspace, &format!("install {release}.tar.zst")).succeeds();
        assert_eq!(in_use(&workspace), release);
    }
    for release in ["3", "2"] {
        assert_eq!(
            in_prefix(&workspace, "rollback --json").succeeds().json()["to"]["release"],
            release
        );
        assert_eq!(in_use(&workspace), release);
    }
    in_prefix(&workspace, "rollback").exits(1).says("no earlier version");
    in_prefix(&workspace, "uninstall").succeeds();
    assert_eq!(snapshot(&workspace, "prefix"), before);
    in_prefix(&workspace, "uninstall").exits(1).says("has no receipt");
}

#[test]
fn a_kill_at_any_write_leaves_one_release_whole_and_can_be_undone() {
    let workspace = releases();
    let before = snapshot(&workspace, "prefix");
    in_prefix(&workspace, "install 1.tar.zst").succeeds();
    workspace.shell("cp -a prefix one");
    in_prefix(&workspace, "install 2.tar.zst").succeeds();
    workspace.shell("mv prefix two");
    for (start, command) in
        [("one", &["install", "2.tar.zst"][..]), ("two", &["rollback"]), ("two", &["uninstall"])]
    {
        let prepare = || {
            workspace.shell(&format!("rm -rf prefix; cp -a {start} prefix"));
            workspace.program("strace")
        };
        let kills = kill_at_every(
            &WRITING_CALLS,
            &[command, &["--prefix", "prefix"]].concat(),
            prepare,
            || {
                if command != ["uninstall"] || workspace.path("prefix/lib/app").exists() {
                    let release = workspace.shell("cd prefix/lib/app; ls data; cat data/*").stdout;
                    assert!(["1\n1\n", "2\n2\n"].contains(&&*release), "{release}");
                }
                in_prefix(&workspace, "install 3.tar.zst").succeeds();
                assert_eq!(in_use(&workspace), "3");
                in_prefix(&workspace, "uninstall").succeeds();
                // A kill after the receipt has gone can leave only the empty folder above it.
                if command == ["uninstall"] {
                    workspace.shell("find prefix -type d -empty -delete");
                }
                assert_eq!(snapshot(&workspace, "prefix"), before);
            },
        );
        assert!(kills >= 15, "{command:?}: {kills}");
    }
}

#[test]
fn files_that_are_not_its_own_are_never_touched() {
    let workspace = releases();
    let refuses = |command: &str, named: &str| {
        let before = snapshot(&workspace, "prefix");
        in_prefix(&workspace, command).exits(1).says(named).says("nothing was changed");
        assert_eq!(snapshot(&workspace, "prefix"), before);
    };
    for theirs in ["bin/app", "lib/app/notes"] {
        let file = workspace.write(&format!("prefix/{theirs}"), "theirs");
        refuses("install 1.tar.zst", theirs.trim_end_matches("/notes"));
        fs_err::remove_file(file).unwrap();
    }
    workspace.shell("rmdir prefix/lib/app");
    in_prefix(&workspace, "install 1.tar.zst").succeeds();
    let added = workspace.write("prefix/lib/app/notes", "theirs");
    refuses("install 2.tar.zst", "lib/app/notes");
    refuses("uninstall", "lib/app/notes");
    fs_err::remove_file(added).unwrap();

    workspace.shell("rm prefix/bin/app; echo theirs >prefix/bin/app");
    in_prefix(&workspace, "uninstall").succeeds();
    assert_eq!(workspace.read("prefix/bin/app"), "theirs\n");
}

#[test]
fn a_damaged_artifact_or_a_later_receipt_changes_nothing() {
    let workspace = releases();
    in_prefix(&workspace, "install 1.tar.zst").succeeds();
    let before = snapshot(&workspace, "prefix");
    workspace.shell(
        "mkdir tree; tar -xf 2.tar.zst -C tree; echo 5 >tree/bin/app
        tar -tf 2.tar.zst | tar -C tree --no-recursion --zstd -cf edited.tar.zst -T -
        head -c -20 3.tar.zst >cut.tar.zst",
    );
    in_prefix(&workspace, "install edited.tar.zst").exits(1).says("changed bin/app");
    in_prefix(&workspace, "install cut.tar.zst").exits(1).says("damaged");
    assert_eq!(snapshot(&workspace, "prefix"), before);

    workspace.edit("prefix/lib/bundle/app/receipt.json", r#""format": 1"#, r#""format": 2"#);
    in_prefix(&workspace, "install 4.tar.zst").exits(1).says("format 2").says("upgrade bundle");
    assert_eq!(in_use(&workspace), "1");
}

#[test]
fn an_artifact_with_no_home_gets_its_programs_linked_from_bin() {
    let workspace = Workspace::with_hello();
    let artifact = workspace.build(&["hello"]);
    let mut install = workspace.command(["install", "--prefix", "new/my prefix"]);
    install.arg(artifact).run().succeeds();
    workspace.shell("'new/my prefix/bin/hello'").says("hello");
    workspace.bundle(["uninstall", "--prefix", "new/my prefix"]).succeeds();
    assert!(!workspace.path("new").exists());
}
