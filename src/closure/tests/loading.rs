//! The loader's search, one rule at a time.

use super::fixture::{
    A, A_VIA_B, A_VIA_PLUGIN, B, Fixture, MAIN, RPATH, RUNPATH, assert_fails, names,
};
use crate::closure::elf::LOADER;
use crate::closure::{EdgeKind, resolve};

#[test]
fn rpath_is_inherited_and_runpath_is_not() {
    let fixture = Fixture::new();
    fixture.library("tree/lib/libb.so", B, "");
    fixture.library("tree/lib/liba.so", A_VIA_B, "tree/lib/libb.so");
    fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RPATH}$ORIGIN/lib"));
    assert!(fixture.runs("tree/app"));
    assert_eq!(names(&fixture.prove().unwrap().roots), ["app"]);

    fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RUNPATH}$ORIGIN/lib"));
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["app -> lib/liba.so -> libb.so", "not on the search path"]);
    let packed = fixture.pack().unwrap();
    assert_eq!(names(&packed.edited), ["lib/liba.so"]);
    packed.assert_runs("app");
}

#[test]
fn the_origin_of_a_linked_library_is_the_folder_of_the_link() {
    let fixture = Fixture::new();
    fixture.library("tree/real/libb.so", B, "");
    fixture.library("tree/real/liba.so", A_VIA_B, &format!("tree/real/libb.so {RUNPATH}$ORIGIN"));
    fixture.link("tree/lib/liba.so", "../real/liba.so");
    fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RUNPATH}$ORIGIN/lib"));
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["app -> lib/liba.so -> libb.so"]);
    fixture.pack().unwrap().assert_runs("app");

    fixture.link("tree/lib/libb.so", "../real/libb.so");
    assert!(fixture.runs("tree/app"));
    assert!(fixture.pack().unwrap().edited.is_empty());
}

#[test]
fn a_needed_path_means_another_file_in_each_folder() {
    let fixture = Fixture::new();
    fixture.library("stub.so", B, "-Wl,-soname,$ORIGIN/libb.so");
    fixture.library("tree/one/liba.so", A_VIA_B, "stub.so");
    fixture.library("tree/two/libother.so", "", "stub.so");
    fixture.program("tree/one/libb.so", B, "-shared");
    let flags = format!("tree/one/liba.so tree/two/libother.so {RPATH}$ORIGIN/one:$ORIGIN/two");
    fixture.program("tree/app", MAIN, &flags);
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["two/libother.so -> $ORIGIN/libb.so"]);

    fixture.program("tree/two/libb.so", B, "-shared");
    assert!(fixture.runs("tree/app"));
    fixture.prove().unwrap();
}

#[test]
fn the_loader_is_the_hosts_whatever_has_its_name_in_the_tree() {
    let (fixture, loader) = (Fixture::new(), LOADER);
    fixture.library(&format!("tree/{loader}"), A, "");
    fixture.program("tree/app", MAIN, &format!("tree/{loader} {RPATH}$ORIGIN"));
    assert!(!fixture.runs("tree/app"));
    let edges = resolve(&fixture.layout_of("tree"), &fixture.rules).unwrap();
    assert_eq!(edges.iter().find(|edge| edge.name == loader).unwrap().to, None);
}

#[test]
fn a_library_of_another_class_or_machine_is_skipped() {
    const CLASS: usize = 4;
    const MACHINE: usize = 18;
    for (field, value) in [(CLASS, 1), (MACHINE, 243)] {
        let mut fixture = Fixture::new();
        fixture.library("tree/lib/liba.so", A, "");
        let mut foreign = fixture.read("tree/lib/liba.so");
        foreign[field] = value;
        fixture.write("tree/first/liba.so", &foreign);
        let flags = format!("tree/lib/liba.so {RUNPATH}$ORIGIN/first:$ORIGIN/lib");
        fixture.program("tree/app", MAIN, &flags);
        assert!(fixture.runs("tree/app"));
        let edges = fixture.prove().unwrap().edges;
        assert_eq!(edges.first().unwrap().to, "lib/liba.so".parse().ok());

        fs_err::rename(fixture.path("tree/lib"), fixture.path("deps")).unwrap();
        fixture.search = vec!["tree/first"];
        assert_fails(fixture.pack(), &["was not found", "first/liba.so` was skipped"]);
        fixture.search.push("deps");
        fixture.pack().unwrap().assert_runs("app");
    }
}

#[test]
fn a_plugin_still_opens_through_its_callers_run_path() {
    let mut fixture = Fixture::new();
    fixture.library("tree/plugins/libplugin.so", B, "");
    let plugins = fixture.path("tree/plugins");
    fixture.library("tree/lib/liba.so", A_VIA_PLUGIN, &format!("{RUNPATH}{}", plugins.display()));
    fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RUNPATH}$ORIGIN/lib"));
    let undeclared = fixture.pack().unwrap();
    fixture.dlopen("liba.so", "libplugin.so");
    let declared = fixture.pack().unwrap();
    drop(fixture);

    undeclared.assert_runs("app");
    declared.assert_runs("app");
    assert_eq!(names(&undeclared.proof.roots), ["app", "plugins/libplugin.so"]);
    assert_eq!(names(&declared.proof.roots), ["app"]);
    let edge = declared.proof.edges.iter().find(|edge| edge.kind == EdgeKind::Dlopen).unwrap();
    assert_eq!((edge.from.as_str(), edge.name.as_str()), ("lib/liba.so", "libplugin.so"));
}

#[test]
fn what_is_dlopened_does_not_inherit_from_its_caller() {
    let mut fixture = Fixture::new();
    fixture.library("tree/plugins/libb.so", B, "");
    fixture.library("tree/plugins/libplugin.so", "", "tree/plugins/libb.so");
    fixture.library("tree/lib/liba.so", A_VIA_PLUGIN, &format!("{RPATH}$ORIGIN/../plugins"));
    fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RUNPATH}$ORIGIN/lib"));
    fixture.dlopen("lib/liba.so", "libplugin.so");
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["lib/liba.so -> (dlopen) plugins/libplugin.so -> libb.so"]);
    fixture.pack().unwrap().assert_runs("app");
}

#[test]
fn a_dlopen_rule_that_nothing_can_follow_is_an_error() {
    let mut fixture = Fixture::new();
    fixture.write("tree/README", "no code");
    fixture.rules.dlopen_anywhere.push("libplugin.so".parse().unwrap());
    assert_fails(fixture.pack(), &["nothing in the tree could open `libplugin.so`"]);
    fixture.dlopen("libtypo.so", "libplugin.so");
    assert_fails(fixture.pack(), &["`libtypo.so`, which is not in the closure"]);
}

#[test]
fn a_cycle_that_nothing_needs_has_one_root() {
    let fixture = Fixture::new();
    fixture.library("tree/liba.so", "", "");
    fixture.library("tree/liby.so", "", "");
    fixture.library("tree/libz.so", "", &format!("tree/liby.so tree/liba.so {RPATH}$ORIGIN"));
    fixture.library("tree/liby.so", "", &format!("tree/libz.so {RPATH}$ORIGIN"));
    assert_eq!(fixture.prove().unwrap().roots.len(), 1);
}

#[test]
fn the_build_hosts_libraries_are_not_found_by_accident() {
    let fixture = Fixture::new();
    fixture.library("tree/liba.so", A, "-lstdc++");
    assert_fails(resolve(&fixture.layout_of("tree"), &fixture.rules), &["liba.so -> libstdc++"]);
    assert_fails(fixture.pack(), &["liba.so -> libstdc++.so.6", "--search", "--host"]);
}

#[test]
fn a_provided_library_answers_but_is_neither_shipped_nor_followed() {
    let mut fixture = Fixture::new();
    fixture.library("deps/libb.so", B, "");
    fixture.library("theirs/liba.so", A, "deps/libb.so -Wl,-rpath,/their/prefix");
    fixture.library("tree/runner/libours.so", MAIN, "theirs/liba.so");
    fixture.rules.provided = fixture.layout_of("theirs");
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.files(), ["runner/libours.so"]);
    assert_eq!(packed.proof.edges.first().unwrap().to, "liba.so".parse().ok());
}
