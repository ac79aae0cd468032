//! Trees as packagers really have them: each works after a move, or the file at fault is named.

mod breaks;
mod conda;
mod loader;
mod prefix;

use serde_json::Value;

use crate::harness::{Run, Runs, Workspace};

/// Runs `script` where `cc FILE FLAGS… <<<SOURCE` compiles, beside the folders `tree` and `deps`.
fn with_tree(script: &str) -> Workspace {
    let workspace = Workspace::new();
    let head = r#"mkdir -p tree/bin deps; cc() { gcc -fPIC -o "$1" -xc - -xnone "${@:2}"; }
        seven='int seven(void) { return 7; }' main='int seven(void); int main(void) { return seven() != 7; }'"#;
    workspace.shell(&format!("{head}\n{script}"));
    workspace
}

fn pack(workspace: &Workspace, flags: &str) -> Run {
    let mut pack = workspace.command(["pack", "tree", "-o", "packed", "--json"]);
    pack.args(flags.split_whitespace()).run()
}

/// Packs, hides the originals, and unpacks in `moved`. Gives each finding as `PATH KIND`.
#[track_caller]
fn moved(workspace: &Workspace, flags: &str) -> Vec<String> {
    let packed = pack(workspace, flags).succeeds().json();
    workspace.shell("rm -r tree deps; $BUNDLE verify packed");
    workspace.unpack(&workspace.path("packed"), "moved");
    workspace.bundle(["verify", "moved"]).succeeds();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let findings = packed["findings"].as_array().unwrap().iter();
    findings.map(|found| text(&found["path"]) + " " + &text(&found["kind"])).collect()
}

const TIED: &str = r##"
    opens() { cc tree/bin/$1 -g <<<"void *fopen(const char *, const char *); int main(void) { return !fopen(\"$2\", \"r\"); }" -w; }
    opens baked $PWD/tree/share/text; opens system /usr/share/app/text; opens staged /etc/app.conf
    opens fine-1 /usr/share/zoneinfo/UTC; opens fine-2 /etc/passwd; opens fine-3 $PWD/tree/main.c
    (cd tree; gcc -g -xc -o bin/fine-4 - <<<'int main(void) {}'); opens fine-5 $PWD/tree2/text
    mkdir tree/etc; echo "home=$PWD/tree" >tree/etc/app.conf
    echo "#!$PWD/tree/bin/fine-4" >tree/bin/script; echo '#!/usr/bin/env sh' >tree/bin/fine-6
    chmod +x tree/bin/*; touch deps/other
    ln -s $PWD/tree/bin/fine-4 tree/bin/inside; ln -s ../../deps/other tree/bin/outside"##;

#[test]
fn exactly_the_files_that_are_tied_to_their_place_are_named_and_a_link_is_mended() {
    let workspace = with_tree(TIED);
    let expected = [
        "bin/outside link",
        "bin/staged system-path",
        "bin/system system-path",
        "bin/script interpreter",
        "bin/baked old-place",
        "etc/app.conf old-place",
    ];
    assert_eq!(moved(&workspace, ""), expected);
    workspace.shell("moved/bin/inside");
}

#[test]
fn findings_can_be_accepted_or_made_errors() {
    let workspace = with_tree(TIED);
    pack(&workspace, "--strict --accept bin/*")
        .exits(1)
        .says("etc/app.conf names")
        .never_says("baked");
    pack(&workspace, "--accept share/*").exits(1).says("no file that matches `share/*`");
    assert!(!workspace.path("packed").exists());
    pack(&workspace, "--strict --accept bin/* --accept **/*.conf").succeeds().never_says("warning");
}

#[test]
fn a_steps_output_that_names_the_sandbox_is_reported() {
    let workspace = Workspace::with_hello();
    workspace.bundle(["build", "hello"]).succeeds().never_says("warning");
    workspace.write("recipes/hello/compile.sh", "echo prefix=/out >/out/hello");
    workspace.bundle(["build", "hello"]).succeeds().says("bin/hello names /out");
    let recipe = "recipes/hello/recipe.toml";
    workspace.edit(recipe, "[output.hello]", "[output.hello]\nstrict = true");
    workspace.bundle(["build", "hello"]).exits(1).says("1 file may not work after a move");
    workspace.edit(recipe, "[output.hello]", "[output.hello]\naccept = ['bin/*']");
    workspace.bundle(["build", "hello"]).succeeds().never_says("warning");
}

#[test]
fn a_private_part_of_glibc_is_reported() {
    let workspace = with_tree("cp $(gcc -print-file-name=libnss_compat.so.2) tree");
    assert_eq!(moved(&workspace, ""), ["libnss_compat.so.2 glibc-private"]);
}

#[test]
fn hard_links_and_holes_do_not_multiply_the_size() {
    let workspace = with_tree(
        r"cc deps/libseven.so -shared <<<$seven; cc tree/bin/0 -Ldeps -lseven <<<$main
        head -c 1M /dev/urandom >>tree/bin/0; for n in {1..9}; do ln tree/bin/{0,$n}; done
        for n in {1..40}; do echo $n | dd of=tree/holes bs=1M seek=$n status=none; done
        truncate -s 50M tree/holes; truncate -s 20M tree/zeros; echo a | tee tree/{a,b}; cp -a tree copy",
    );
    assert!(moved(&workspace, "--search deps").iter().all(|it| it.ends_with(" payload")));
    workspace.bundle(["install", "packed", "--prefix", "prefix"]).succeeds();
    for root in ["moved", "prefix/lib/bundle/packed/current"] {
        workspace.shell(&format!(
            "{root}/bin/9; cmp {{copy,{root}}}/holes; cmp {{copy,{root}}}/zeros
            [[ ! {root}/a -ef {root}/b ]]; (( $(du -sm {root} | cut -f1) < 20 )); [[ {root}/bin/0 -ef {root}/bin/9 ]]"
        ));
    }
}

#[test]
fn a_steps_copies_of_one_program_are_stored_once() {
    let workspace = Workspace::with_hello();
    let file = r#""bin/hello" = "compile:hello""#;
    workspace.edit(
        "recipes/hello/recipe.toml",
        file,
        &format!("{file}, 'bin/hi' = 'compile:hello'"),
    );
    workspace.unpack(&workspace.build(&["hello"]), "moved");
    workspace.shell("[[ moved/bin/hi -ef moved/bin/hello ]]; moved/bin/hi");
}

#[test]
fn a_host_library_need_not_be_installed_here() {
    let script = "cc deps/libdriver.so.1 -shared -Wl,-soname,libdriver.so.1 <<<$seven
        cc tree/bin/app deps/libdriver.so.1 <<<$main";
    assert_eq!(moved(&with_tree(script), "--host libdriver.so.1"), ["bin/app unchecked-symbols"]);
    let workspace = with_tree(script);
    assert!(moved(&workspace, "--host libdriver.so.1 --search deps").is_empty());
    assert!(!workspace.path("moved/lib").exists());
}

#[test]
fn a_newer_library_than_the_hosts_can_be_carried() {
    // A stand-in for a later libstdc++.
    let workspace = with_tree(
        "echo 'GLIBCXX_3.4.99 { seven; };' >versions
        cc deps/libstdc++.so.6 -shared -Wl,-soname,libstdc++.so.6,--version-script=versions <<<$seven
        cc tree/bin/app deps/libstdc++.so.6 <<<$main",
    );
    pack(&workspace, "--search deps").exits(1).says("--carry libstdc++.so.6");
    moved(&workspace, "--search deps --carry libstdc++.so.6");
    workspace.shell("moved/bin/app");
}

#[test]
fn plugins_bind_in_a_program_of_the_hosts() {
    let workspace = with_tree(
        r#"cc tree/module.so -shared <<<'int seven(void); int entry(void) { return seven(); }'
        cc host -rdynamic -include dlfcn.h <<<"$seven int main(int c, char **v) { return !dlopen(v[1], RTLD_NOW); }""#,
    );
    pack(&workspace, "").exits(1).says("--host-program");
    pack(&workspace, "--host-program /bin/true").exits(1).says("defines: seven");
    pack(&workspace, "--host-program /etc/passwd").exits(1).says("not an ELF file");
    pack(&workspace, "--accept *.so").succeeds();
    moved(&workspace, "--host-program host");
    workspace.shell("./host moved/module.so");
}

#[test]
fn global_plugins_pack_exactly_if_the_loader_takes_them_in_some_order() {
    let opener = r#"cc tree/bin/app -include dlfcn.h <<<'int main(int c, char **v) {
        void *one = dlopen(v[1], RTLD_LAZY | RTLD_GLOBAL), *two = dlopen(v[2], RTLD_LAZY | RTLD_GLOBAL);
        return !one || !two || ((int (*)(void))dlsym(RTLD_DEFAULT, "core"))() != 7; }'"#;
    for (core, kernel, name, loads) in [
        ("lazy", "lazy", "kernel", true),
        ("now", "lazy", "kernel", true),
        ("lazy", "now", "kernel", true),
        ("now", "now", "kernel", false),
        ("lazy", "lazy", "misspelt", false),
    ] {
        let workspace = with_tree(&format!(
            "{opener}
            cc tree/core.so -shared -z {core} <<<'int kernel(); int base() {{ return 3; }} int core() {{ return kernel(); }}'
            cc tree/kernel.so -shared -z {kernel} <<<'int base(); int {name}() {{ return base() + 4; }}'"
        ));
        let orders = "tree/bin/app tree/{core,kernel}.so || tree/bin/app tree/{kernel,core}.so";
        assert_eq!(workspace.program("bash").args(["-c", orders]).run().code == Some(0), loads);
        if loads && (core, kernel) == ("lazy", "lazy") {
            pack(&workspace, "").succeeds().says("core.so needs symbols of kernel.so");
        } else {
            pack(&workspace, "").exits(1).says("--global-plugins");
        }
        pack(&workspace, "--global-plugins").exits(i32::from(!loads));
    }
}

#[test]
fn a_pkg_config_file_finds_its_prefix_after_a_move() {
    let workspace = with_tree(
        r"mkdir -p tree/lib/pkgconfig
        printf 'prefix=%s\nLibs: -L%s/lib\n' $PWD/tree $PWD/tree >tree/lib/pkgconfig/app.pc",
    );
    assert_eq!(moved(&workspace, "--strict"), [""; 0]);
    assert_eq!(
        workspace.read("moved/lib/pkgconfig/app.pc"),
        "prefix=${pcfiledir}/../..\nLibs: -L${pcfiledir}/../../lib\n"
    );
}
