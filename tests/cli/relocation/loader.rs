//! What the loader takes is packed, and what it would miss is named.

use super::{moved, pack, with_tree};
use crate::harness::Runs;

#[test]
fn copies_of_a_library_may_differ_in_their_run_path_and_in_nothing_else() {
    let long = format!("-Wl,-rpath,'$ORIGIN/{}..'", "./".repeat(40));
    for (run_path, code, packs) in [
        ("-Wl,-rpath,'$ORIGIN/..'", "$seven", true),
        (&long, "$seven", true),
        ("-Wl,-rpath,/build/lib", "$seven", true),
        ("", "$seven", true),
        ("", "${seven/7/8}", false),
        ("", "${seven/value;/-value;}", false),
        ("-Wl,-rpath,'$ORIGIN/..'", "${seven/seven/eight}", false),
    ] {
        let workspace = with_tree(&format!(
            "seven='int value = 7; int seven(void) {{ return value; }}'
            mkdir -p tree/lib/server; flags='-shared -Wl,-soname,libseven.so,--build-id=none'
            cc tree/lib/libseven.so $flags -Wl,-rpath,'$ORIGIN' <<<$seven
            cc tree/lib/server/libseven.so $flags {run_path} <<<{code}
            cc tree/bin/app -Ltree/lib -lseven -Wl,-rpath,'$ORIGIN/../lib' <<<$main"
        ));
        if packs {
            assert_eq!(moved(&workspace, ""), [""; 0]);
            workspace.shell("moved/bin/app");
        } else {
            pack(&workspace, "").exits(1).says("two different files are both `libseven.so`");
        }
    }
}

#[test]
fn a_symbol_may_come_from_a_library_that_is_opened_first() {
    let opens = |name| format!(r#"dlopen("{name}", RTLD_LAZY | RTLD_GLOBAL)"#);
    let plugin = format!(r#"((int (*)(void))dlsym({}, "entry"))()"#, opens("libplugin.so"));
    for (first, call, binding, packs) in [
        (opens("libseven.so"), "seven()", "lazy", true),
        (opens("libseven.so"), &plugin, "lazy", true),
        (opens("libseven.so"), &plugin, "now", true),
        (opens("libseven.so"), "seven()", "now", false),
        (opens("libother.so"), &plugin, "now", false),
        ("0".to_owned(), "seven()", "lazy", false),
    ] {
        let workspace = with_tree(&format!(
            "cc tree/bin/libseven.so -shared <<<$seven; cp tree/bin/libseven.so deps/libgone.so
            cc tree/bin/libplugin.so -shared -z {binding} <<<'int seven(void); int entry(void) {{ return seven(); }}'
            cc tree/bin/app -include dlfcn.h -z {binding} -Ldeps -lgone -Wl,-rpath,'$ORIGIN' <<<'int seven(void); int main(void) {{ {first}; return {call} != 7; }}'
            cc tree/bin/libgone.so -shared <<<''"
        ));
        assert_eq!(workspace.program(workspace.path("tree/bin/app")).run().code == Some(0), packs);
        if packs {
            assert!(moved(&workspace, "").iter().all(|it| it.ends_with("late-symbols")));
            workspace.shell("moved/bin/app");
        } else {
            pack(&workspace, "").exits(1).says("defines: seven");
        }
    }
}

#[test]
fn a_library_that_is_opened_by_its_name_is_named_until_it_is_collected() {
    // As NSS does through NSPR, the file with the name leaves the call to another.
    let script = r#"cc deps/libseven.so.1 -shared <<<$seven
        cc deps/libopen.so -shared -include dlfcn.h <<<'void *load(char *name) { return dlopen(name, RTLD_NOW); }'
        cc tree/bin/app -Ldeps -lopen <<<'void *load(char *); int main(void) { load("libnowhere.so"); return !load("libseven.so.1"); }'"#;
    let workspace = with_tree(script);
    pack(&workspace, "--search deps")
        .succeeds()
        .says("bin/app names libseven.so.1")
        .never_says("libnowhere");
    assert_eq!(moved(&workspace, "--search deps --dlopen libseven.so.1"), [""; 0]);
    workspace.shell("moved/bin/app");
}

#[test]
fn an_install_needs_the_processor_that_the_loader_asks_for() {
    for level in ["x86-64-v2", "x86-64-v3", "x86-64-v4"] {
        let workspace = with_tree(&format!(
            "cc deps/libseven.so -shared -z {level} <<<$seven; cc tree/bin/app -Ldeps -lseven <<<$main"
        ));
        assert_eq!(moved(&workspace, "--search deps"), [""; 0]);
        workspace.bundle(["inspect", "packed"]).succeeds().says(&format!("a processor of {level}"));
        let runs = workspace.program(workspace.path("moved/bin/app")).run().code == Some(0);
        workspace.bundle(["install", "packed", "--prefix", "p"]).exits(i32::from(!runs));
    }
}

#[test]
fn one_build_of_a_plugin_among_several_does_not_raise_the_level() {
    let workspace =
        with_tree("cc tree/fast.so -shared -z x86-64-v4 <<<$seven; cp /bin/true tree/bin");
    assert!(moved(&workspace, "--dlopen fast.so").contains(&"fast.so processor".to_owned()));
    workspace
        .bundle(["install", "packed", "--prefix", "p"])
        .succeeds()
        .says("fast.so needs x86-64-v4");
}
