//! conda-forge's own environments, packed as they are and installed with the original gone.

use crate::harness::{Runs, Workspace, tools};

/// The host has what conda-forge leaves to it, such as libX11 and libuuid.
fn installed(workspace: &Workspace, packages: &str) {
    let micromamba = tools::unpinned("conda = ['micromamba']").join("bin/micromamba");
    let mut create = workspace.program(micromamba);
    create.args([
        "create",
        "--yes",
        "--quiet",
        "--always-copy",
        "--root-prefix=mamba",
        "-c",
        "conda-forge",
        "--prefix",
    ]);
    create.arg(workspace.path("env")).args(packages.split(' ')).run().succeeds();
    workspace.shell(
        "$BUNDLE pack env --search env/lib --search /usr/lib/x86_64-linux-gnu -o packed 2>said
        (($(wc -l <said) < 40)); rm -r env mamba",
    );
}

#[test]
#[ignore = "slow: conda"]
fn postgresql_makes_a_database_and_answers() {
    let workspace = Workspace::shared();
    installed(&workspace, "postgresql");
    workspace.shell("$BUNDLE install packed --prefix prefix");
    let script = r#"PATH=$PWD/prefix/bin:$PATH; initdb data
        pg_ctl -D data -l log -o "-h '' -k $PWD" start; trap 'pg_ctl -D data stop' EXIT
        psql -h $PWD -At postgres -c "select timestamptz '2020-06-01 00:00Z' at time zone 'Asia/Tokyo'""#;
    // It refuses to run as root, or as a user with no name.
    let mut user = workspace.program("unshare");
    user.args(["--map-user=nobody", "bash", "-ec", script]);
    user.run().succeeds().says("2020-06-01 09:00:00");
    workspace.shell("$BUNDLE verify prefix/lib/bundle/packed/current");
}

#[test]
#[ignore = "slow: conda"]
fn python_has_its_pip_and_its_certificates() {
    let workspace = Workspace::shared();
    installed(&workspace, "python=3.12 pip");
    workspace.shell(
        r#"$BUNDLE install packed --prefix prefix; home=$PWD/prefix/lib/bundle/packed/current
        prefix/bin/pip install --target more six; prefix/bin/pip --version | grep "from $home/"
        env -i prefix/bin/python -c 'import ssl, sys
assert ssl.get_default_verify_paths().cafile == sys.argv[1] + "/ssl/cert.pem"
assert len(ssl.create_default_context().get_ca_certs()) > 50' $home
        $BUNDLE verify $home; $BUNDLE uninstall --prefix prefix"#,
    );
}

#[test]
#[ignore = "slow: conda"]
fn openjdk_compiles_and_measures_text() {
    let workspace = Workspace::shared();
    installed(&workspace, "openjdk");
    workspace.write(
        "Width.java",
        r#"public class Width { public static void main(String[] none) {
            var image = new java.awt.image.BufferedImage(1, 1, 1).createGraphics();
            System.out.println("wide: " + (image.getFontMetrics().stringWidth("text") > 9)); } }"#,
    );
    let script = "$BUNDLE install packed --prefix prefix; prefix/bin/javac Width.java; env -i prefix/bin/java Width
        $BUNDLE verify prefix/lib/bundle/packed/current; $BUNDLE uninstall --prefix prefix";
    workspace.shell(script).says("wide: true");
}
