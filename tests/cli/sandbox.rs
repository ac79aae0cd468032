//! What a step can see.

use std::net::TcpListener;

use crate::harness::{Runs, Workspace, tools};

/// A copy of `hello` whose artifact is what `script` prints.
fn printing(script: &str) -> Workspace {
    let workspace = Workspace::with_hello();
    workspace.write("recipes/hello/compile.sh", format!("exec >/out/hello\n{script}\n"));
    workspace
}

fn printed(workspace: &Workspace, build: &mut std::process::Command) -> String {
    workspace.unpack(build.run().succeeds().last_line().as_ref(), "unpacked");
    workspace.read("unpacked/bin/hello")
}

#[test]
fn a_step_finds_no_network_no_host_file_and_no_host_variable() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let workspace = printing("");
    let secret = workspace.write("secret", "host file");
    let script = format!(
        r#"try() {{ if (eval "$2") &>/dev/null; then echo "$1"; fi; }}
        try network 'exec 3<>/dev/tcp/127.0.0.1/{}'
        try file 'cat "{}"'
        try variable '[[ -n ${{HOST_SECRET-}} ]]'
        try process '[[ $(cat /proc/[0-9]*/environ) == *HOST_SECRET* ]]'
        try done true"#,
        listener.local_addr().unwrap().port(),
        secret.display(),
    );
    let on_host = workspace.program("bash").args(["-c", &script]).env("HOST_SECRET", "1").run();
    assert_eq!(on_host.stdout, "network\nfile\nvariable\nprocess\ndone\n");

    workspace.write("recipes/hello/compile.sh", format!("exec >/out/hello\n{script}"));
    let mut build = workspace.command(["build", "hello"]);
    assert_eq!(printed(&workspace, build.env("HOST_SECRET", "1")), "done\n");
}

#[test]
fn a_steps_world_is_fixed() {
    let workspace =
        printing("echo /* /in/*; id; uname -n; umask; date +%Z; pwd; env -u JOBS -u _ | sort");
    let mut build = workspace.program("bash");
    build.args(["-c", r#"umask 077; TZ=Asia/Tokyo "$0" build hello"#, crate::harness::BUNDLE]);
    let expected = "\
        /bin /build /dev /env /etc /in /lib64 /out /proc /step.sh /tmp /usr /in/code /in/zlib\n\
        uid=1000(builder) gid=1000(builder) groups=1000(builder)\nbundle\n0022\nUTC\n/build\n\
        GREETING=hello\nHOME=/build\nLC_ALL=C\nPATH=/env/bin\nPWD=/build\nSHLVL=1\n\
        SOURCE_DATE_EPOCH=315532800\nTZ=UTC\nUSER=builder\n";
    // An ordinary user keeps their other groups, which have no name inside.
    assert_eq!(printed(&workspace, &mut build).replace(",65534", ""), expected);
}

#[test]
fn a_step_copies_its_inputs_but_cannot_change_them() {
    let workspace = printing(
        "cp -r /in/code copy; ls copy
        for file in /in/code/hello.c /env/bin/bash; do chmod u+w $file 2>/dev/null || echo refused; done",
    );
    let mut build = workspace.command(["build", "hello"]);
    assert_eq!(printed(&workspace, &mut build), "hello.c\nrefused\nrefused\n");
}

#[test]
fn a_variables_value_stays_text() {
    let workspace = printing(r#"printf %s "$GREETING""#);
    workspace.edit("recipes/hello/recipe.toml", r#""{{greeting}}""#, r#"'--bind $(id) "; \n'"#);
    let mut build = workspace.command(["build", "hello"]);
    assert_eq!(printed(&workspace, &mut build), r#"--bind $(id) "; \n"#);
}

#[test]
fn a_host_without_bubblewrap_gets_the_pinned_one_and_the_same_bytes() {
    let (with_host, without) = (Workspace::with_hello(), Workspace::with_hello());
    let expected = with_host.bundle(["build", "hello", "--json"]).succeeds().json();
    let mut command = without.command(["build", "hello", "--json"]);
    let built = command.env("PATH", "/nowhere").run().succeeds().says("Fetched bubblewrap").json();
    assert_eq!(built["digest"], expected["digest"]);
}

#[test]
fn refused_user_namespaces_are_explained() {
    let workspace = Workspace::with_hello();
    // The pinned release can forbid further namespaces, as a container does.
    let mut refusing =
        workspace.program(tools::source("bubblewrap", "bubblewrap").join("bin/bwrap"));
    refusing.args(["--dev-bind", "/", "/", "--unshare-user", "--disable-userns"]);
    (refusing.args([crate::harness::BUNDLE, "build", "hello"]).run().exits(1))
        .says("the sandbox cannot start")
        .says("user namespaces")
        .never_says("Building");
}

#[test]
fn every_input_has_the_fixed_time_and_mode_however_the_store_got_there() {
    let workspace = Workspace::with_hello();
    workspace.shell("cd recipes/hello/src; mkdir folder; ln -s hello.c link");
    let list =
        "printf 'found '; stat -c '%Y %a' /in/code{,/*} /env{,/bin} | sort -u | tr '\\n' ,; false";
    workspace.write("recipes/hello/compile.sh", list);
    let fixed = "found 315532800 444,315532800 555,315532800 777,\n";
    workspace.bundle(["build", "hello"]).exits(1).says(fixed);
    // As a copy or a restored backup leaves it. The toolchain's files are shared, so they stay.
    workspace.shell(
        "cd $BUNDLE_STORE/v1/trees; chmod u+w */hello.c
        find . '(' -type d -o -name hello.c -o -name link ')' -exec touch -h {} +",
    );
    workspace.bundle(["build", "hello"]).exits(1).says(fixed);
}

#[test]
fn localhost_resolves_in_a_step_and_in_a_check() {
    let workspace = Workspace::with_hello();
    let program = r#"#include <netdb.h>
        #include <unistd.h>
        int main() {
            char own[64]; struct addrinfo *found; gethostname(own, 64);
            return getaddrinfo("localhost", 0, 0, &found) || getaddrinfo(own, 0, 0, &found);
        }"#;
    workspace.write("recipes/hello/src/hello.c", program);
    workspace.write(
        "recipes/hello/compile.sh",
        "x86_64-conda-linux-gnu-gcc /in/code/hello.c -o /out/hello; /out/hello",
    );
    workspace.bundle(["check", "hello"]).succeeds();
}

#[test]
fn the_advised_copy_of_an_input_is_writable_and_keeps_its_modes_and_times() {
    let workspace = Workspace::with_hello();
    workspace.write_program("recipes/hello/src/configure", "#!/bin/sh\n");
    let script = "cp -rp /in/code code && chmod -R u+w code; code/configure; stat -c '%a %Y' code/* | tee /out/hello";
    workspace.write("recipes/hello/compile.sh", script);
    workspace.build(&["hello"]);
    assert_eq!(workspace.bundle(["log"]).stdout, "755 315532800\n644 315532800\n");
}
