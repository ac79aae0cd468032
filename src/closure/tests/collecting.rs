//! What is collected, where it goes, and what is refused.

use super::fixture::{
    A, A_VIA_B, A_VIA_PLUGIN, B, Fixture, MAIN, RPATH, RUNPATH, assert_fails, names,
};
use crate::closure::{Node, prove};

/// `tree/bin/app` needs `deps/liba.so`, which needs `deps/libb.so`.
fn chain(liba_flags: &str, app_flags: &str) -> Fixture {
    let fixture = Fixture::new();
    fixture.library("deps/libb.so", B, "");
    fixture.library("deps/liba.so", A_VIA_B, &format!("deps/libb.so {liba_flags}"));
    fixture.program("tree/bin/app", MAIN, &format!("deps/liba.so {app_flags}"));
    fixture
}

#[test]
fn exactly_the_closure_is_collected_with_one_edit() {
    let fixture = chain("", "");
    fixture.library("deps/libunused.so", "", "");
    let before = fixture.read("tree/bin/app");
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.files(), ["bin/app", "lib/liba.so", "lib/libb.so"]);
    assert_eq!(names(&packed.edited), ["bin/app"]);
    assert_eq!(fixture.read("tree/bin/app"), before);
    assert_eq!(fixture.pack().unwrap().read("bin/app"), packed.read("bin/app"));
    packed.assert_runs("bin/app");

    for library in ["liba.so", "libb.so"] {
        let mut layout = packed.layout.clone();
        layout.remove(format!("lib/{library}").as_str());
        assert_fails(prove(&layout, &fixture.rules), &[&format!("`{library}` was not found")]);
    }
}

#[test]
fn a_file_asked_for_by_two_names_is_collected_once() {
    let fixture = Fixture::new();
    fixture.program("deps/liba.so", A, "-shared");
    fixture.write("deps/libalias.so", fixture.read("deps/liba.so"));
    fixture.program("tree/app", MAIN, "-Ldeps -la -lalias");
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.files(), ["app", "lib/liba.so"]);
    assert!(matches!(&packed.layout["lib/libalias.so"], Node::Link(target) if target == "liba.so"));
    packed.assert_runs("app");
}

#[test]
fn a_library_in_the_tree_gets_the_link_that_its_soname_lacks() {
    let fixture = Fixture::new();
    fixture.library("tree/private/liba.so.1.2", A, "-Wl,-soname,liba.so.1");
    fixture.program("tree/app", MAIN, "tree/private/liba.so.1.2");
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.files(), ["app", "private/liba.so.1.2"]);
    packed.assert_runs("app");
}

#[test]
fn an_unknown_caller_finds_what_it_opens() {
    let mut fixture = Fixture::new();
    fixture.library("deps/libplugin.so", B, "");
    fixture.library("tree/own/liba.so", A_VIA_PLUGIN, &format!("{RUNPATH}$ORIGIN"));
    fixture.program("tree/app", MAIN, &format!("tree/own/liba.so {RUNPATH}$ORIGIN/own"));
    fixture.rules.dlopen_anywhere.push("libplugin.so".parse().unwrap());
    let packed = fixture.pack().unwrap();
    assert_eq!(names(&packed.edited), ["own/liba.so"]);
    assert_eq!(names(&packed.proof.roots), ["app"]);
    packed.assert_runs("app");
}

#[test]
fn a_listed_host_library_is_never_collected() {
    let mut fixture = Fixture::new();
    fixture.library("deps/libstdc++.so.6", "", "");
    fixture.library("tree/liba.so", A, "-lstdc++");
    let listed = ["libstdc++.so.6", "libz.so.1"];
    fixture.rules.host.libraries = listed.map(|name| name.parse().unwrap()).into();
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.files(), ["liba.so"]);
    let of_host: Vec<_> = packed.proof.host_libraries.iter().map(ToString::to_string).collect();
    assert_eq!(of_host, ["libc.so.6", "libstdc++.so.6"]);
}

#[test]
fn a_vendors_file_is_reached_through_an_inherited_run_path() {
    let mut fixture = chain("", &format!("{RUNPATH}$ORIGIN/../lib"));
    fixture.vendor = vec!["liba.so", "libb.so"];
    let packed = fixture.pack().unwrap();
    assert_eq!(names(&packed.edited), ["bin/app"]);
    assert_eq!(packed.read("lib/liba.so"), fixture.read("deps/liba.so"));
    packed.assert_runs("bin/app");
}

#[test]
fn a_vendors_file_that_cannot_resolve_is_told_a_layout_that_works() {
    let mut fixture = chain(&format!("{RUNPATH}$ORIGIN/../../../../out:$ORIGIN/../lib"), "");
    fixture.vendor = vec!["liba.so"];
    fixture.rules.libdir = "runner/deps".parse().unwrap();
    assert_fails(fixture.pack(), &["never edited", "put `libb.so` in `runner/lib` (see"]);
    fixture.rules.libdir = "runner/lib".parse().unwrap();
    fixture.pack().unwrap().assert_runs("bin/app");
}

#[test]
fn a_vendors_absolute_run_path_is_refused() {
    let mut fixture = chain(&format!("{RPATH}/build/lib"), "");
    fixture.vendor = vec!["liba.so"];
    assert_fails(fixture.pack(), &["run path `/build/lib`", "deps/liba.so", "never edited"]);
}

#[test]
fn two_different_files_under_one_soname_are_both_named() {
    let mut fixture = chain("", "");
    fixture.search.push("other");
    fixture.write("other/libb.so", fixture.read("deps/libb.so"));
    fixture.pack().unwrap().assert_runs("bin/app");
    fixture.library("other/libb.so", "int b(void) { return 7; }", "");
    assert_fails(fixture.pack(), &["deps/libb.so", "other/libb.so"]);

    let fixture = Fixture::new();
    fixture.library("tree/old/libb.so", B, "");
    fixture.library("tree/new/libb.so", "int b(void) { return 7; }", "");
    // Opened by their paths, they do not meet.
    fixture.prove().unwrap();
    fixture.library("tree/liba.so", A_VIA_B, &format!("tree/old/libb.so {RPATH}$ORIGIN/old"));
    assert_fails(fixture.prove(), &["old/libb.so", "new/libb.so"]);
}

#[test]
fn two_releases_share_a_process_only_if_versions_keep_them_apart() {
    let pack = |flags: &str| {
        let fixture = Fixture::new();
        fixture.write("versions", "V1 { b; };");
        fixture.library("deps/libsame.so.7", B, flags);
        fixture.library("deps/libsame.so.8", B, flags);
        fixture.library("deps/liba.so", A_VIA_B, "deps/libsame.so.7");
        fixture.program("tree/app", MAIN, "deps/liba.so deps/libsame.so.8");
        fixture.pack()
    };
    assert_fails(pack(""), &["app -> lib/libsame.so.8", "app -> lib/liba.so -> lib/libsame.so.7"]);
    assert_fails(pack("-Wl,--version-script=versions"), &["app -> lib/libsame.so.8"]);
    pack("-Wl,--default-symver").unwrap().assert_runs("app");
}

#[test]
fn a_library_never_replaces_a_file_of_the_tree() {
    let fixture = chain("", "");
    fixture.write("tree/lib", "a file where the folder would be");
    assert_fails(fixture.pack(), &["`lib` is taken"]);
}

#[test]
fn a_collected_library_wins_over_one_beside_the_unpacked_tree() {
    let fixture = chain("", &format!("{RPATH}$ORIGIN/../../deps"));
    let packed = fixture.pack().unwrap();
    fs_err::create_dir(packed.path("../deps")).unwrap();
    fs_err::write(packed.path("../deps/liba.so"), "a stranger's file").unwrap();
    packed.assert_runs("bin/app");
}
