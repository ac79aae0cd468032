//! `install`, `rollback` and `uninstall`, with artifacts small enough to kill at every call.

use super::snapshot;
use crate::harness::{BUNDLE, Run, Runs, Workspace, kill_at_every};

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

#[test]
fn a_file_that_was_replaced_or_edited_is_kept_and_named() {
    let workspace = releases();
    in_prefix(&workspace, "install 1.tar.zst").succeeds();
    in_prefix(&workspace, "install 2.tar.zst").succeeds();
    workspace.shell("cp -a prefix installed");
    for change in ["rm 2; echo mine >2", "chmod u+w 2; echo 3 >2", "echo mine >1", "ln -sf /mine 2"]
    {
        workspace.shell(&format!(
            "rm -rf prefix; cp -a installed prefix; cd prefix/lib/app/data; {change}"
        ));
        let before = snapshot(&workspace, "prefix");
        for command in ["install 3.tar.zst", "rollback", "uninstall"] {
            in_prefix(&workspace, command).exits(1).says("lib/app/data/").says("changed since");
            assert_eq!(snapshot(&workspace, "prefix"), before, "{change}, then {command}");
        }
    }
    workspace.shell(
        "rm -rf prefix; mv installed prefix; chmod u+w prefix/bin/app; echo mine >prefix/bin/app",
    );
    in_prefix(&workspace, "uninstall").succeeds().says("bin/app has been changed, so it stays");
    assert_eq!(workspace.read("prefix/bin/app"), "mine\n");
}

#[test]
fn a_failure_after_the_switch_leaves_the_state_before() {
    let workspace = releases();
    for (failing, then) in [("install 1.tar.zst", 1), ("install 2.tar.zst", 2), ("rollback", 3)] {
        workspace.shell("chmod 555 prefix/bin");
        let before = snapshot(&workspace, "prefix");
        in_prefix(&workspace, failing).exits(1).says("prefix/bin").says("Permission denied");
        assert_eq!(snapshot(&workspace, "prefix"), before, "{failing}");
        workspace.shell("chmod 755 prefix/bin");
        in_prefix(&workspace, &format!("install {then}.tar.zst")).succeeds();
    }
}

#[test]
fn bin_may_be_on_another_file_system() {
    let workspace = releases();
    let script = "for step in 'install 1.tar.zst' 'install 2.tar.zst' rollback; do
            $0 $step --prefix prefix >/dev/null; cat prefix/bin/app
        done; $0 uninstall --prefix prefix >/dev/null; ls -A prefix/bin";
    let mut mounted = workspace.program("bwrap");
    mounted.args(["--dev-bind", "/", "/", "--tmpfs"]).arg(workspace.path("prefix/bin"));
    let run = mounted.args(["bash", "-ec", script, BUNDLE]).run().succeeds();
    assert_eq!(run.stdout, "1\n2\n1\n");
}

#[test]
fn a_packed_tree_replaces_only_an_earlier_packing_of_the_same_programs() {
    let workspace = Workspace::new();
    for (tree, program) in [("curl-1", "curl"), ("curl-2", "curl"), ("jq", "jq")] {
        workspace.write_program(&format!("{tree}/bin/{program}"), tree);
        workspace.write(&format!("{tree}/share/LICENSE"), "the same in all");
        workspace.bundle(["pack", tree, "-o", &format!("{tree}.tar.zst")]).succeeds();
    }
    in_prefix(&workspace, "install curl-1.tar.zst").succeeds();
    in_prefix(&workspace, "install curl-2.tar.zst").succeeds();
    in_prefix(&workspace, "install jq.tar.zst").exits(1).says("bin/curl").says("--name");
    workspace
        .bundle(["pack", "jq", "--name", "jq", "--version", "1.8", "-o", "jq.tar.zst"])
        .succeeds();
    in_prefix(&workspace, "install jq.tar.zst").succeeds().says("Installed jq 1.8");
    assert_eq!(workspace.shell("cat prefix/bin/{curl,jq}").stdout, "curl-2jq");
}
