//! `install` and `image` write the new prefix where a tree names its old one.

use super::{pack, with_tree};
use crate::arc::image::{enter, make, unpack};
use crate::harness::{Runs, Workspace, shared_store};

/// Packs a tree that lay in a folder with a long name, and removes that. Each program prints its data.
fn tied() -> Workspace {
    with_tree(
        r#"old=$PWD/a-long-name-for-the-folder-that-it-was-built-in; mkdir -p $old/{bin,share}
        echo found >$old/share/data; cp /bin/dash $old/bin/shell
        head='#include <stdio.h>
        #include <string.h>
        int show(const char *path) { return putchar(fgetc(fopen(path, "r"))) < 0; }'
        cc $old/bin/plain <<<"$head int main() { return show(\"$old/share/data\"); }"; ln $old/bin/{plain,twin}
        # As Go, Rust and C++ do, it knows the length of its string.
        cc $old/bin/counted <<<"$head const char *at = \"$old\"; int main() { char path[999] = {0};
            memcpy(path, at, ${#old}); return show(strcat(path, \"/share/data\")); }"
        printf '#!%s\nhead -c1 "${HOME_OF-%s}/share/data"\n' $old/bin/shell $old >$old/bin/script; chmod +x $old/bin/script
        $BUNDLE pack $old --name app -o packed; rm -r $old"#,
    )
}

const SHOW_ALL: &str = "plain; twin; counted; script";

#[test]
fn an_install_works_verifies_rolls_back_and_can_be_installed_from() {
    let workspace = tied();
    let works = |prefix| {
        workspace.shell(&format!("PATH=$PWD/{prefix}/bin:$PATH; {SHOW_ALL}")).stdout == "ffff"
    };
    workspace
        .bundle(["install", "packed", "--prefix", "p"])
        .succeeds()
        .says("Rewrote 4 files")
        .never_says("warning");
    assert!(works("p"));
    workspace.shell("cd p/lib/bundle/app/current; $BUNDLE verify .; [[ bin/plain -ef bin/twin ]]");
    workspace.bundle(["inspect", "p/lib/bundle/app/current"]).succeeds().says("Rewritten for");

    workspace.shell("mkdir other; echo 2 >other/file; $BUNDLE pack other --name app -o newer");
    workspace.shell("$BUNDLE install newer --prefix p; $BUNDLE rollback --prefix p");
    assert!(works("p"));
    workspace.shell(
        "$BUNDLE install p/lib/bundle/app/current --prefix longer; $BUNDLE uninstall --prefix p",
    );
    assert!(works("longer") && !workspace.path("p").exists());
    workspace.shell("cd longer/lib/bundle/app/current; chmod u+w bin/script; echo >>bin/script");
    workspace
        .bundle(["verify", "longer/lib/bundle/app/current"])
        .exits(1)
        .says("changed bin/script");
}

#[test]
fn an_image_works() {
    let mut workspace = tied();
    workspace.store = shared_store();
    // This host's programs may need a newer glibc than the image's own base has.
    workspace
        .shell("mkdir -p root/lib64; cp -L /lib64/ld-* /lib/x86_64-linux-gnu/libc.so.6 root/lib64");
    workspace.shell("umoci init --layout base; umoci new --image base:1; umoci insert --rootless --image base:1 root /");
    make(&workspace, &["packed", "--entrypoint=bin/plain", "--base=base", "-o", "image.tar"]);
    unpack(&workspace);
    let mut inside = enter(&workspace);
    inside.args(["--setenv", "LD_LIBRARY_PATH", "/lib64", "shell", "-c", "plain; counted"]);
    assert_eq!(inside.run().succeeds().stdout, "ff");
    workspace.bundle(["verify", "container/rootfs/opt/app"]).succeeds();
    assert!(workspace.read("container/rootfs/etc/os-release").contains("ID=linux"));
}

#[test]
fn a_prefix_that_cannot_be_written_is_refused_before_anything_changes() {
    let workspace = tied();
    for (prefix, file, remedy) in [
        ("x".repeat(60), "bin/counted", "at most"),
        ("a b".to_owned(), "bin/script", "only letters"),
        ("$(id)".to_owned(), "bin/script", "only letters"),
        ("a:b".to_owned(), "bin/plain", "only letters"),
    ] {
        workspace
            .bundle(["install", "packed", "--prefix", &prefix])
            .exits(1)
            .says(file)
            .says(remedy);
        assert!(!workspace.path(prefix).exists());
    }
}

#[test]
fn a_string_grows_only_into_the_room_that_conda_left() {
    let script = r#"pad=$(printf '\\0%.0s' $(seq $((255 - ${#PWD} - 5)))); echo found >tree/data
        cc tree/bin/app -w <<<"int main() { return !fopen(\"$PWD/tree/data$pad\", \"r\"); }""#;
    let workspace = with_tree(script);
    pack(&workspace, "").succeeds();
    workspace.bundle(["install", "packed", "--prefix", "prefix"]).exits(1).says("bin/app");
    workspace.shell("mkdir tree/conda-meta; $BUNDLE pack tree -o packed; rm -r tree");
    workspace.shell("$BUNDLE install packed --prefix 'a prefix'; 'a prefix/bin/app'");
}

#[test]
fn what_is_accepted_or_has_a_checksum_stays_as_it_is() {
    let workspace = with_tree(
        "echo $PWD/tree/bin | tee tree/{kept,name}; tar -C tree -cf tree/data.tar name; cp -r tree copy",
    );
    pack(&workspace, "--accept kept").succeeds();
    workspace
        .bundle(["install", "packed", "--prefix", "p"])
        .succeeds()
        .says("data.tar names")
        .never_says("kept");
    workspace.shell("cd p/lib/bundle/packed/current; for it in kept data.tar; do cmp $it $OLDPWD/copy/$it; done; [[ $(<name) == $PWD/bin ]]");
}

#[test]
fn a_steps_out_is_rewritten_only_where_it_means_the_artifact() {
    let workspace = Workspace::with_hello();
    let script = r#"#!/bin/sh
prefix="/out"; echo $prefix /out/bin/hello; echo route "/out" /out/list /output"#;
    workspace.write(
        "recipes/hello/compile.sh",
        format!("echo '{script}' >/out/hello; chmod +x /out/hello"),
    );
    workspace.bundle(["install", "hello", "--prefix", "p"]).succeeds().says("bin/hello names /out");
    let root = workspace.path("p/lib/bundle/hello/current").display().to_string();
    let expected = format!("{root} {root}/bin/hello\nroute /out /out/list /output\n");
    assert_eq!(workspace.shell("p/bin/hello").stdout, expected);
}

#[test]
fn a_mention_inside_another_path_or_a_shared_string_is_named_and_left() {
    let workspace = with_tree(
        r#"old=$PWD/a-long-name-for-the-folder-that-it-was-built-in/app-1.2; mkdir -p $old/bin
        printf '%s\n' /var$old/x https://example.org$old '$HOME'$old src$old | tee others >$old/others
        printf '%s\n' -I$old file://$old $old'$1' '${X:-'$old'}' >$old/own
        cc $old/bin/version -Os -w <<<"int main(int count) { puts(count > 1 ? \"$old\" : \"1.2\"); }"
        cc $old/bin/copies -O2 -include string.h -w <<<"char to[999]; int main() { strcpy(to, \"$old/share/\"); puts(to); }"
        $old/bin/copies >copied; $BUNDLE pack $old -o packed"#,
    );
    workspace
        .bundle(["install", "packed", "--prefix", "p"])
        .succeeds()
        .says("others names")
        .says("bin/version names");
    assert_eq!(workspace.shell("p/bin/version").stdout, "1.2\n");
    workspace.shell(
        "home=$PWD/p/lib/bundle/packed/current; cmp others $home/others; (($(grep -c $home $home/own) == 4))
        [[ $(p/bin/copies) == @($(<copied)|*/$home/share/) ]]",
    );
}

#[test]
fn what_python_caches_is_no_damage_and_no_obstacle() {
    let workspace =
        with_tree("echo 'x = 1' | tee tree/{old,new}.py; python3 -m compileall -q tree/old.py");
    pack(&workspace, "").succeeds();
    workspace.shell(
        "$BUNDLE install packed --prefix p; home=p/lib/bundle/packed/current; unset PYTHONDONTWRITEBYTECODE
        PYTHONPATH=$home python3 -c 'import old, new'; ls $home/__pycache__/new.*
        $BUNDLE verify $home; $BUNDLE uninstall --prefix p; [[ ! -e p ]]",
    );
}
