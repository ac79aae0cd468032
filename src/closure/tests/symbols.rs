//! Symbols, symbol versions and the host's floor.

use super::fixture::{A, A_VIA_B, A_VIA_PLUGIN, B, Fixture, MAIN, RPATH, assert_fails, names};
use crate::closure::{Soname, Version};

/// `getrandom` came with glibc 2.25.
const NEEDS_GLIBC_2_25: &str = "#include <sys/random.h>
    int a(void) { static char byte; return 41 + getrandom(&byte, 1, 0); }";

fn app(fixture: &Fixture, source: &str, flags: &str) {
    fixture.program("tree/app", source, &format!("{flags} {RPATH}$ORIGIN"));
}

fn versioned_library(fixture: &Fixture, path: &str, source: &str, versions: &str) {
    fixture.write("versions", versions);
    fixture.library(path, source, "-Wl,--version-script=versions");
}

#[test]
fn an_underlinked_library_binds_anywhere_in_its_load_group() {
    for hash_style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let fixture = Fixture::new();
        fixture.library("tree/libb.so", B, hash_style);
        fixture.library("tree/liba.so", A_VIA_B, hash_style);
        app(&fixture, MAIN, "tree/liba.so tree/libb.so");
        assert!(fixture.runs("tree/app"));
        fixture.prove().unwrap();

        app(&fixture, MAIN, "tree/liba.so");
        assert!(!fixture.runs("tree/app"));
        assert_fails(fixture.prove(), &["defines: b\n", "app -> liba.so"]);
    }
}

#[test]
fn a_weak_symbol_may_stay_unbound() {
    let fixture = Fixture::new();
    let source = "__attribute__((weak)) int b(void); int a(void) { return b ? b() : 42; }";
    fixture.library("tree/liba.so", source, "");
    app(&fixture, MAIN, "tree/liba.so");
    fixture.pack().unwrap().assert_runs("app");
}

#[test]
fn a_variable_that_a_program_copies_must_still_exist() {
    let fixture = Fixture::new();
    fixture.library("tree/liba.so", "int answer = 42;", "");
    let source = "extern int answer; int main(void) { return answer != 42; }";
    app(&fixture, source, "-fno-pic -no-pie tree/liba.so");
    fixture.prove().unwrap();
    fixture.library("tree/liba.so", "", "");
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["defines: answer"]);
}

#[test]
fn a_symbol_must_have_the_version_that_was_linked_against() {
    let fixture = Fixture::new();
    let release = |versions| versioned_library(&fixture, "tree/liba.so", A, versions);
    release("V2 { a; };");
    app(&fixture, MAIN, "tree/liba.so");
    fixture.prove().unwrap();
    for (versions, message) in
        [("V1 { a; };", "symbol version V2, which `liba.so`"), ("V1 { a; }; V2 { } V1;", "a@V2")]
    {
        release(versions);
        assert!(!fixture.runs("tree/app"));
        assert_fails(fixture.prove(), &[message]);
    }
}

#[test]
fn one_version_of_a_symbol_does_not_answer_for_another() {
    let fixture = Fixture::new();
    let release = |versions| versioned_library(&fixture, "tree/libb.so", B, versions);
    release("V2 { b; };");
    fixture.library("tree/liba.so", A_VIA_B, "tree/libb.so");
    release("V1 { b; }; V2 { } V1;");
    app(&fixture, "int b(void); int main(void) { return b() != 42; }", "tree/liba.so tree/libb.so");
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["`liba.so`", "b@V2"]);
}

#[test]
fn a_plugin_binds_in_the_program_that_exports_its_symbols() {
    let fixture = Fixture::new();
    fixture.program("tree/module.so", A_VIA_B, "-shared");
    let source = format!("{B} int main(void) {{ return 0; }}");
    app(&fixture, &source, "");
    assert_fails(fixture.prove(), &["`module.so`", "defines: b"]);
    app(&fixture, &source, "-rdynamic");
    assert_eq!(names(&fixture.prove().unwrap().roots), ["app", "module.so"]);
}

#[test]
fn a_library_binds_to_what_is_opened_later_only_lazily() {
    let mut fixture = Fixture::new();
    fixture.library("tree/libplugin.so", B, "");
    let source = format!("{A_VIA_PLUGIN} int b(); void c() {{ b(); }}");
    fixture.library("tree/liba.so", &source, "-z now");
    app(&fixture, MAIN, "tree/liba.so");
    fixture.dlopen("liba.so", "libplugin.so");
    assert!(!fixture.runs("tree/app"));
    assert_fails(fixture.prove(), &["defines: b"]);
    fixture.library("tree/liba.so", &source, "-z lazy");
    assert_eq!(fixture.prove().unwrap().bound_late["liba.so"], "libplugin.so");
}

#[test]
fn the_ceiling_decides_whatever_the_reference_offers() {
    let mut fixture = Fixture::new();
    fixture.library("tree/liba.so", NEEDS_GLIBC_2_25, "");
    fixture.rules.host.ceiling.glibc = "2.25".parse().ok();
    assert_eq!(fixture.prove().unwrap().floor, fixture.rules.host.ceiling);
    fixture.rules.host.ceiling.glibc = "2.17".parse().ok();
    assert_fails(fixture.prove(), &["GLIBC_2.25", "ceiling of 2.17", "host.glibc"]);
}

#[test]
fn a_host_library_that_the_tree_carries_lifts_its_ceiling() {
    let mut fixture = Fixture::new();
    versioned_library(&fixture, "tree/compat/libstdc++.so.6", B, "GLIBCXX_3.4.99 { b; };");
    fixture.library("tree/liba.so", A_VIA_B, "tree/compat/libstdc++.so.6");
    fixture.rules.host.libraries.insert("libstdc++.so.6".parse().unwrap());
    fixture.rules.host.ceiling.glibcxx = "3.4.29".parse().ok();
    assert_fails(fixture.prove(), &["GLIBCXX_3.4.99", "ceiling of 3.4.29"]);

    fixture.rules.library_path.push("compat".parse().unwrap());
    let proof = fixture.prove().unwrap();
    assert_eq!(proof.floor.glibcxx, None);
    assert!(!proof.host_libraries.contains("libstdc++.so.6"));
}

#[test]
fn without_a_reference_only_versioned_needs_count_as_bound() {
    let mut fixture = Fixture::new();
    fixture.rules.host.reference.clear();
    fixture.library("tree/liba.so", NEEDS_GLIBC_2_25, "");
    assert_eq!(fixture.prove().unwrap().floor.glibc, "2.25".parse().ok());

    fixture.library("host/libdriver.so", B, "");
    fixture.library("tree/liba.so", A_VIA_B, "host/libdriver.so");
    fixture.rules.host.libraries.insert("libdriver.so".parse().unwrap());
    assert_fails(fixture.prove(), &["defines: b", "reference copy of libdriver.so"]);
    fixture.rules.host.reference.push(fixture.path("host"));
    assert!(fixture.prove().unwrap().host_libraries.contains("libdriver.so"));
}

#[test]
fn names_are_validated_and_versions_compare_as_numbers() {
    let version = |text: &str| text.parse::<Version>();
    assert!(version("2.9").unwrap() < version("2.28").unwrap());
    assert_eq!(serde_json::to_string(&version("3.4.29").unwrap()).unwrap(), r#""3.4.29""#);
    assert!(["", "2.", "+2", "two"].iter().all(|text| version(text).is_err()));
    assert!(["", "..", "lib/liba.so"].iter().all(|text| text.parse::<Soname>().is_err()));
}
