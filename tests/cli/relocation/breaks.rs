//! What is certain to break is an error or is kept working, and what may break is told every time.

use super::{moved, pack, with_tree};
use crate::harness::{Runs, Workspace, driver};

#[test]
fn a_script_is_an_error_exactly_if_no_host_has_its_interpreter() {
    for (interpreter, code, said) in [
        ("$PWD/deps/sh", 1, "interpreter stays behind"),
        ("$PWD/tree/bin/absent", 1, "interpreter stays behind"),
        (" /nix/store/x/bin/sh -e", 1, "is run by /nix/store/x/bin/sh"),
        ("$PWD/tree/bin/gone", 1, "interpreter stays behind"),
        ("$PWD/tree/linked/own", 0, "has rewritten them"),
        ("$PWD/tree/bin/systems", 0, "has rewritten them"),
        ("/usr/local/bin/python", 0, "many hosts lack"),
        ("/usr/bin/env sh", 0, "Packed"),
    ] {
        let workspace =
            with_tree(&format!("echo \"#!{interpreter}\" >tree/bin/tool; chmod +x tree/bin/tool
            cd tree; touch bin/own; ln -s bin linked; ln -s /gone/sh bin/gone; ln -s /bin/sh bin/systems"));
        pack(&workspace, "").exits(code).says(said);
        pack(&workspace, "--accept bin/*").succeeds().never_says("warning");
    }
}

#[test]
fn a_steps_script_that_names_the_sandboxs_shell_fails_the_build() {
    let workspace = Workspace::with_hello();
    workspace.write(
        "recipes/hello/compile.sh",
        "echo \"#!$(type -P bash)\" >/out/hello; chmod +x /out/hello",
    );
    workspace
        .bundle(["build", "hello"])
        .exits(1)
        .says("bin/hello is run by /env/bin/bash")
        .says("`accept`");
}

#[test]
fn a_payload_is_found_in_each_usual_way_after_a_segment_is_appended() {
    let workspace = with_tree(
        r#"cc deps/libseven.so -shared <<<$seven
        cc tree/bin/app -Ldeps -lseven <<<'#include <elf.h>
            #include <stdio.h>
            #include <string.h>
            int seven(void); static char self[1 << 20];
            int main(void) { long size = fread(self, 1, sizeof self, fopen("/proc/self/exe", "r")), offset;
                Elf64_Ehdr *head = (void *)self; sscanf(self + size - 8, "%ld", &offset);
                return strncmp(self + size - 15, "PAYLOAD", 7) || strncmp(self + offset, "PAYLOAD", 7)
                    || head->e_shoff + head->e_shnum * 64 != size - 15 || seven() != 7; }'
        printf 'PAYLOAD%8d' $(stat -c %s tree/bin/app) >>tree/bin/app; LD_LIBRARY_PATH=deps tree/bin/app
        cp tree/bin/{app,zipped}; echo 'print("from the zip")' >__main__.py
        python3 -m zipfile -c code.zip __main__.py; cat code.zip >>tree/bin/zipped
        cc tree/bin/marked -Ldeps -lseven -D_GNU_SOURCE -include stdio.h -include string.h <<<'int seven(void); char self[1 << 20];
            int main(void) { long size = fread(self, 1, sizeof self, fopen("/proc/self/exe", "r")); char mark[] = "KRAM";
                for (int at = 0; at < 4; at++) mark[at] = "KRAM"[3 - at];
                return (char *)memmem(self, size, mark, 4) + 9 != self + size || seven() != 7; }'
        printf MARKvalue >>tree/bin/marked"#,
    );
    assert_eq!(
        moved(&workspace, "--search deps"),
        ["bin/app payload", "bin/marked payload", "bin/zipped payload"]
    );
    workspace.shell("moved/bin/app; moved/bin/marked; readelf -Wa moved/bin/app 2>errors; [[ ! -s errors ]]; python3 moved/bin/zipped").says("from the zip");
}

#[test]
fn a_plugin_is_an_error_exactly_if_a_current_glibc_refuses_to_open_it() {
    let libraries = driver::testing_unpacked().join("usr/lib/x86_64-linux-gnu");
    let large = "-ftls-model=initial-exec -DBYTES=9000";
    for (plugin, program, opens) in [
        ("", "", true),
        ("-z execstack", "", false),
        ("-z execstack", "-z execstack", true),
        ("-z execstack", "-Wl,--no-as-needed,-rpath,'$ORIGIN/..' -Ltree -l:plugin.so", true),
        ("-z nodlopen", "", false),
        ("-z nodlopen -Wl,-soname,plugin.so", "", false),
        (large, "", false),
        ("-ftls-model=initial-exec", "", true),
    ] {
        let workspace = with_tree(&format!(
            "cc tree/plugin.so -shared -DBYTES=8 -w {plugin} <<<'__thread char own[BYTES]; int first() {{ return *own; }}'
            cc tree/bin/app -include dlfcn.h {program} <<<'int main(int c, char **v) {{ return !dlopen(v[1], RTLD_NOW); }}'"
        ));
        let mut loader = workspace.program(libraries.join("ld-linux-x86-64.so.2"));
        loader.arg("--library-path").arg(&libraries).args(["tree/bin/app", "tree/plugin.so"]);
        assert_eq!(loader.run().code == Some(0), opens, "{plugin}, {program}");
        pack(&workspace, "").exits(i32::from(!opens));
        pack(&workspace, "--accept plugin.so").succeeds();
    }
}

#[test]
fn a_library_for_linking_is_a_plugin_only_if_a_file_names_it() {
    let workspace =
        with_tree("cc tree/libf.so.1 -shared -z execstack -Wl,-soname,libf.so.1 <<<$seven");
    pack(&workspace, "").succeeds().says("not opened at run time");
    workspace.shell(
        r#"gcc -o tree/app -include dlfcn.h -xc - <<<'int main() { dlopen("./libf.so.1", 1); }'"#,
    );
    pack(&workspace, "").exits(1).says("libf.so.1 needs an executable stack");
}

#[test]
fn findings_travel_with_the_artifact_by_cause_and_the_worst_first() {
    let workspace = Workspace::with_hello();
    workspace.write(
        "recipes/hello/compile.sh",
        "cd /out; mkdir -p hello/data; for n in {1..50}; do echo /build/x >hello/data/$n; done; ln -s /gone hello/zlink",
    );
    let artifact = workspace.build(&["hello"]).display().to_string();
    for command in
        [&["build", "hello"][..], &["inspect", &artifact], &["install", &artifact, "--prefix=p"]]
    {
        let run = workspace.bundle(command).succeeds();
        let said = format!("{}{}", run.stdout, run.stderr);
        let place = |text| said.find(text).unwrap_or_else(|| panic!("no `{text}` in {said}"));
        assert!(
            place("zlink is a link to /gone")
                < place("names /build/x (and 49 more in ./bin/hello)")
        );
        assert_eq!(said.matches("names /build/x").count(), 1);
    }
}
