//! Edited files still load and run, and keep nothing of the machine that built them.

use memchr::memmem;

use super::fixture::{A, A_VIA_B, B, Fixture, MAIN, Packed, RPATH, RUNPATH, assert_fails, run};

/// The packed `path` no longer has `gone` in it, and binutils finds nothing wrong with it.
fn assert_clean(fixture: &Fixture, packed: &Packed, path: &str, gone: &str) {
    assert!(memmem::find(&packed.read(path), gone.as_bytes()).is_none(), "{gone} was shipped");
    let report = fixture.tool("readelf", &["-aW", packed.path(path).to_str().unwrap()]);
    assert!(!report.contains("readelf:"), "{report}");
}

fn segments(file: &[u8]) -> usize {
    goblin::elf::Elf::parse(file).unwrap().program_headers.len()
}

#[test]
fn a_run_path_into_the_build_folder_is_rewritten_in_place() {
    let fixture = Fixture::new();
    fixture.library("deps/liba.so", A, "");
    let build_folder = fixture.path("deps").display().to_string();
    fixture.program("tree/app", MAIN, &format!("deps/liba.so {RUNPATH}{build_folder}::."));
    assert_fails(fixture.prove(), &["run path", &build_folder]);
    let packed = fixture.pack().unwrap();
    assert_eq!(packed.read("app").len(), fixture.read("tree/app").len());
    assert_clean(&fixture, &packed, "app", &build_folder);
    drop(fixture);
    packed.assert_runs("app");
}

#[test]
fn a_string_that_shares_the_run_paths_bytes_survives() {
    // The linker stores the name `answer` as the tail of the run path.
    for run_path in ["/x/answer", "/a/long/way/to/the/answer"] {
        let fixture = Fixture::new();
        fixture.library("deps/liba.so", "int answer(void) { return 42; }", "");
        let source = "int answer(void); int main(void) { return answer() != 42; }";
        fixture.program("tree/app", source, &format!("deps/liba.so {RUNPATH}{run_path} -s"));
        assert_eq!(memmem::find_iter(&fixture.read("tree/app"), "answer\0").count(), 1);
        let packed = fixture.pack().unwrap();
        assert_clean(&fixture, &packed, "app", run_path);
        packed.assert_runs("app");
    }
}

#[test]
fn a_run_path_that_is_the_tail_of_another_string_leaves_it_whole() {
    let fixture = Fixture::new();
    fixture.library("deps/libwith_a_long_name.so", A, "");
    let flags = format!("deps/libwith_a_long_name.so {RPATH}with_a_long_name.so");
    fixture.program("tree/app", MAIN, &flags);
    assert_eq!(memmem::find_iter(&fixture.read("tree/app"), "long_name.so\0").count(), 1);
    fixture.pack().unwrap().assert_runs("app");
}

#[test]
fn files_of_every_shape_take_an_appended_segment_and_can_still_be_stripped() {
    // Unwinding and thread-local storage both read the program headers, which the edit changes.
    let source = "#include <execinfo.h>
        int a(void); __thread int local = 1; char zeroes[3 << 20]; void *frames[9];
        int main(void) { return a() + zeroes[99] + local != 43 || backtrace(frames, 9) < 2; }";
    for (both, program) in [
        ("", "-no-pie"),
        ("-Wl,-z,max-page-size=0x200000", ""),
        ("-Wl,-z,max-page-size=0x200000,-z,noseparate-code", "-no-pie"),
        ("-Wl,--spare-dynamic-tags=0", ""),
        ("-Wl,--hash-style=sysv -s", ""),
        ("-Wl,--build-id=none", ""),
        ("-fuse-ld=gold", ""),
    ] {
        let fixture = Fixture::new();
        fixture.library("deps/libb.so", B, "");
        let flags = format!("deps/libb.so {RUNPATH}$ORIGIN/Q {both}");
        fixture.library("deps/liba.so", A_VIA_B, &flags);
        fixture.program("tree/bin/app", source, &format!("deps/liba.so {both} {program}"));
        let packed = fixture.pack().unwrap();
        for (old, new) in [("tree/bin/app", "bin/app"), ("deps/liba.so", "lib/liba.so")] {
            assert_eq!(segments(&packed.read(new)), segments(&fixture.read(old)) + 1);
            assert_clean(&fixture, &packed, new, "$ORIGIN/Q\0");
        }
        packed.assert_runs("bin/app");
        assert!(packed.read("bin/app").len() < fixture.read("tree/bin/app").len() + 0x4000);
        for file in ["bin/app", "lib/liba.so"] {
            assert_eq!(fixture.tool("strip", &[packed.path(file).to_str().unwrap()]), "");
        }
        packed.assert_runs("bin/app");
    }
}

#[test]
fn a_file_stripped_of_its_section_headers_is_edited() {
    let fixture = Fixture::new();
    fixture.library("deps/liba.so", A, "");
    fixture.program("tree/app", MAIN, "deps/liba.so -s");
    let mut bytes = fixture.read("tree/app");
    let sections = goblin::elf::Elf::parse_header(&bytes).unwrap().e_shoff;
    bytes.truncate(sections.try_into().unwrap());
    // The header's fields that place, size and count the sections.
    bytes[40..48].fill(0);
    bytes[58..64].fill(0);
    fixture.write("tree/app", bytes);
    fixture.pack().unwrap().assert_runs("app");
}

#[test]
fn an_odd_interpreter_becomes_the_usual_one() {
    for interpreter in ["/env/ld.so", "/env/a/toolchain/of/its/own/sysroot/lib64/ld.so"] {
        let fixture = Fixture::new();
        let flags = format!("-Wl,--dynamic-linker={interpreter}");
        fixture.program("tree/app", &format!("{A} {MAIN}"), &flags);
        assert_fails(fixture.prove(), &["interpreter", interpreter]);
        let packed = fixture.pack().unwrap();
        assert_clean(&fixture, &packed, "app", interpreter);
        packed.assert_runs("app");
    }
}

#[test]
fn a_program_for_another_c_library_is_refused() {
    let fixture = Fixture::new();
    fixture.program("tree/app", &format!("{A} {MAIN}"), "-Wl,--dynamic-linker=/lib/ld-musl.so.1");
    assert_fails(fixture.pack(), &["interpreter `/lib/ld-musl.so.1`"]);
}

#[test]
fn a_library_needed_by_its_path_is_needed_by_name() {
    let fixture = Fixture::new();
    let library = fixture.path("deps/liba.so").display().to_string();
    fixture.write("versions", "V1 { a; };");
    fixture.program("deps/liba.so", A, "-shared -Wl,--version-script=versions");
    fixture.program("tree/app", MAIN, &library);
    assert_fails(fixture.prove(), &["library path", &library]);
    let packed = fixture.pack().unwrap();
    assert_clean(&fixture, &packed, "app", &library);
    drop(fixture);
    packed.assert_runs("app");
}

#[test]
fn a_static_program_is_left_alone() {
    let fixture = Fixture::new();
    fixture.program("tree/app", &format!("{A} {MAIN}"), "-static");
    let packed = fixture.pack().unwrap();
    assert!(packed.edited.is_empty() && packed.proof.host_libraries.is_empty());
    packed.assert_runs("app");
}

#[test]
fn a_program_with_no_spare_dynamic_entry_still_finds_its_own() {
    let fixture = Fixture::new();
    fixture.library("deps/liba.so", A, "");
    let source = "#include <link.h>
        int main(void) {
            for (ElfW(Dyn) *d = _DYNAMIC; d->d_tag; d++) if (d->d_tag == DT_DEBUG) return !d->d_un.d_ptr;
            return 1;
        }";
    fixture.program("tree/app", source, "deps/liba.so -Wl,--spare-dynamic-tags=1");
    fixture.pack().unwrap().assert_runs("app");
}

#[test]
fn a_run_path_that_was_written_beats_the_hosts_library_path() {
    for run_path in ["$ORIGIN", "/build/lib"] {
        let fixture = Fixture::new();
        fixture.library("tree/lib/liba.so", A, "");
        fixture.library("other/liba.so", "int a(void) { return 7; }", "");
        fixture.program("tree/app", MAIN, &format!("tree/lib/liba.so {RUNPATH}{run_path}"));
        let packed = fixture.pack().unwrap();
        let mut app = std::process::Command::new(packed.path("app"));
        assert!(run(app.env("LD_LIBRARY_PATH", fixture.path("other"))).status.success());
    }
}
