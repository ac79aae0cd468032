//! `bundle pack`, and the archive that it shares with `build`.

use crate::harness::{Runs, Workspace, noise, sha256};

/// `tree/bin/app`, which needs `libs/libgreet.so` and was linked with that folder as its run path.
fn prebuilt() -> Workspace {
    let workspace = Workspace::new();
    workspace.write("greet.c", "#include <stdio.h>\nvoid greet() { puts(\"packed\"); }");
    workspace.write("app.c", "void greet(); int main() { greet(); }");
    workspace.shell(
        "mkdir -p tree/bin libs; gcc -shared -fPIC greet.c -o libs/libgreet.so
        gcc app.c -Llibs -lgreet -Wl,-rpath,$PWD/libs -o tree/bin/app",
    );
    workspace
}

#[test]
fn a_tree_gains_its_libraries_and_is_itself_unchanged() {
    let workspace = prebuilt();
    let listing = "find tree libs -type f -exec sha256sum {} + -printf '%p %m %T@\n' -o -print";
    let before = workspace.shell(listing).stdout;
    workspace.bundle(["pack", "tree", "--search", "libs", "-o", "app.tar.zst"]).succeeds();
    assert_eq!(workspace.shell(listing).stdout, before);

    let tree = workspace.unpack(&workspace.path("app.tar.zst"), "moved");
    workspace.bare_root(&tree, "/opt").arg("/opt/bin/app").run().succeeds().says("packed");
    workspace.shell("! grep -r $PWD moved");
}

#[test]
fn a_library_outside_the_search_folders_is_not_picked_up() {
    let workspace = prebuilt();
    workspace.write("app.tar.zst", "earlier");
    workspace.bundle(["pack", "tree", "-o", "app.tar.zst"]).exits(1).says("bin/app -> libgreet.so");
    assert_eq!(workspace.read("app.tar.zst"), "earlier");
    workspace.bundle(["pack", "tree", "-o", "tree/app.tar.zst"]).exits(2).says("into the tree");
}

#[test]
fn files_that_are_not_loadable_libraries_get_a_clear_message() {
    for (damage, message) in [
        ("truncate -s 300 libs/libgreet.so", "libgreet.so"),
        ("echo 'GROUP ( libgreet.so.1 )' >libs/libgreet.so", "linker script"),
        (r"printf '\xb7' | dd of=libs/libgreet.so bs=1 seek=18 conv=notrunc", "libgreet.so"),
        ("truncate -s 100 tree/bin/app", "bin/app"),
        ("mkfifo tree/pipe", "pipe"),
    ] {
        let workspace = prebuilt();
        workspace.shell(damage);
        let refused = workspace.bundle(["pack", "tree", "--search", "libs", "-o", "app.tar.zst"]);
        refused.exits(1).says(message).says("help:");
    }
}

#[test]
fn long_names_long_link_targets_and_holes_round_trip() {
    let workspace = Workspace::new();
    let long = "long name é ".repeat(15);
    workspace.write(&format!("sparse/{long}/{long}"), "deep");
    workspace.shell(&format!(
        "ln -s '{long}/{long}' sparse/link; mkdir sparse/empty
        truncate -s 3M sparse/holes; echo end >>sparse/holes; cp -r --sparse=never sparse dense
        chmod -R go= dense; touch -d 2001-02-03 dense/holes
        $BUNDLE pack sparse -o sparse.tar.zst; $BUNDLE pack dense -o dense.tar.zst
        cmp sparse.tar.zst dense.tar.zst"
    ));
    workspace.unpack(&workspace.path("sparse.tar.zst"), "unpacked");
    workspace.shell("diff -r --no-dereference -x .bundle sparse unpacked");
}

/// The input spans several of zstd's jobs. If the digest changes, raise `EPOCH`.
#[test]
fn one_thread_and_many_give_the_same_golden_bytes() {
    let workspace = Workspace::new();
    for seed in 0..5 {
        workspace.write(&format!("tree/{seed}"), noise(seed % 4, 300_000).repeat(30));
    }
    for jobs in ["1", "2", "7"] {
        workspace.bundle(["pack", "tree", "-o", "tree.tar.zst", "--jobs", jobs]).succeeds();
        assert_eq!(
            sha256(&workspace.path("tree.tar.zst")),
            "5f07904f8f8f85bd6ff897b186b51502c517977de784549f6576bbc980142b35"
        );
    }
}
