//! A marker in each place where a secret can be given, and a search of all that is written and run.

use crate::git::{serve_file, with_git};
use crate::harness::server::{Answer, Server};
use crate::harness::{Runs, Workspace, sha256};

const MARKER: &str = "hunter2";
/// Each part of an address that may hold it.
const ADDRESSES: [&str; 5] = [
    "http://me:hunter2@HOST/private",
    "http://hunter2@HOST/private",
    "http://HOST/hunter2/deeper",
    "http://HOST/hunter2",
    "http://HOST?token=hunter2",
];
const FILE: &str = "url = 'https://forge.invalid/file'";
const REPOSITORY: &str = "git = 'https://forge.invalid/it.git'\nrev = 'main'";
const FOLDER: &str = "path = 'repository'";
const BUILD: &str = "$B lock && $B build . --out out";
/// A source, and a command in which `$A` is the address.
const BY_ADDRESS: [(&str, &str); 18] = [
    (FILE, "BUNDLE_URL_MIRRORS=https://forge.invalid=$A; BUILD"),
    (REPOSITORY, "BUNDLE_URL_MIRRORS=https://forge.invalid=$A; BUILD"),
    ("url = 'https://forge.invalid/absent'", "BUNDLE_URL_MIRRORS=https://forge.invalid=$A; BUILD"),
    (
        "git = 'https://forge.invalid/absent'\nrev = 'a'",
        "BUNDLE_URL_MIRRORS=https://forge.invalid=$A; BUILD",
    ),
    ("conda = ['a']", "BUNDLE_CONDA_CHANNEL=$A; BUILD"),
    ("conda = ['a']", "CONDARC=../settings; echo \"channel_alias: $A\" >$CONDARC; BUILD"),
    ("wheels = ['a==1']", "BUNDLE_PYTHON_INDEX=$A; BUILD"),
    ("wheels = ['a==1']", "PIP_INDEX_URL=$A; BUILD"),
    ("crate = 'a@1.0.0'", "BUNDLE_CRATE_INDEX=$A; BUILD"),
    ("debs = ['a']\nsuite = 'a'", "BUNDLE_DEBIAN_MIRROR=$A; BUILD"),
    (FOLDER, "BUNDLE_CACHE=$A BUNDLE_TRUST=../bundle.pub; BUILD --json"),
    (FOLDER, "$B build . --cache $A --trust ../bundle.pub --require-cache"),
    (FOLDER, "$B install tool --prefix prefix --cache $A --trust ../bundle.pub"),
    (FOLDER, "$B build . --remote $A"),
    (FOLDER, "$B install \"$A/absent#sha256=$HASH\" --prefix prefix"),
    (FOLDER, "$B image --driver $A/a.deb --json"),
    (FOLDER, "$B build . --source input=$A/file"),
    (FOLDER, "$B build . $A"),
];
/// `$A` is the server's plain address.
const OTHERS: [(&str, &str); 14] = [
    ("url = 'http://HOST/private/file'", "NETRC=../settings; echo machine 127.0.0.1 login me password hunter2 >$NETRC; BUILD"),
    ("url = 'http://HOST/absent'", "http_proxy=${A/:\\/\\//://me:hunter2@} no_proxy= NO_PROXY=; BUILD"),
    ("url = 'http://me:hunter2@HOST/file'", "BUILD"),
    ("url = 'http://HOST/file?private_token=hunter2'", "BUILD"),
    ("url = 'http://HOST/file'\nsha256-from = 'http://HOST/list?sig=hunter2'", "BUILD"),
    ("url = 'http://HOST/t/hunter2-0123456789abcdefgh/file'", "BUILD"),
    ("url = 'http://HOST/file#access_token=hunter2'", "BUILD"),
    ("git = 'http://hunter2@HOST/it.git'\nrev = 'main'", "BUILD"),
    (FOLDER, "$B build . --out out --source \"input=$A/file?t=hunter2#sha256=$HASH\""),
    (FOLDER, "$B build . --out out --source \"input=git+$A/it.git?t=hunter2@main\""),
    (FOLDER, "BUNDLE_REMOTE=grpc://${A#http://}?key=hunter2 BUNDLE_REMOTE_TOKEN=hunter2; BUILD"),
    (FOLDER, "$B build . --remote grpcs://me:hunter2@${A#http://}"),
    (FOLDER, "AWS_ENDPOINT_URL=$A AWS_ALLOW_HTTP=true AWS_ACCESS_KEY_ID=a AWS_SECRET_ACCESS_KEY=hunter2 AWS_SESSION_TOKEN=hunter2
        $B build . --cache s3://bucket --push --sign ../bundle.key"),
    (FOLDER, "$B build . --cache oci://me:hunter2@${A#http://}/cache"),
];

#[test]
fn a_secret_reaches_no_file_message_or_command_line() {
    let site = Workspace::new();
    site.write("file", "content");
    with_git(
        &site,
        "mkdir work; cp file work; commit work; git clone -q --bare work it.git; git -C it.git update-server-info",
    );
    let root = site.path("");
    let server = Server::start(move |request, _| {
        let path = request.path.replace("/hunter2", "").replace("/deeper", "");
        match path.strip_prefix("/private") {
            Some(_) if request.header("authorization").is_empty() => {
                Answer::Status("401 Unauthorized\r\nwww-authenticate: Basic realm=\"a\"".to_owned())
            }
            inside => serve_file(&root, inside.unwrap_or(&path)),
        }
    });
    let host = server.address.trim_start_matches("http://");
    let by_address =
        ADDRESSES.into_iter().flat_map(|address| BY_ADDRESS.map(|case| (address, case)));
    let (mut built, mut leaks) = (0, Vec::new());
    for (address, (source, command)) in by_address.chain(OTHERS.map(|case| ("http://HOST", case))) {
        let workspace = Workspace::new();
        workspace.write("repository/file", "content");
        workspace.copying_recipe(&source.replace("HOST", host));
        // The first line of a trace is the command as the user typed it.
        let script = format!(
            r#"$BUNDLE keygen .. >/dev/null; unset PIP_INDEX_URL CONDA_CHANNEL_ALIAS MAMBARC
            traced() {{ strace -fqq -s 9999 -e execve -o ../trace $BUNDLE --verbose "$@"; ended=$?; tail -n +2 ../trace >>run; return $ended; }}
            B=traced; set -a; HOME=$PWD; {}
            for file in $(find .. -name '*.tar.zst'); do tar -xOf $file >>unpacked; done
            rm recipe.toml; grep -rl {MARKER} . $BUNDLE_STORE | sed 's/^/{MARKER} is in /'"#,
            command.replace("BUILD", BUILD)
        );
        let mut bash = workspace.program("bash");
        bash.args(["-c", &script]).env("BUNDLE", crate::harness::BUNDLE);
        let run = bash
            .env("A", address.replace("HOST", host))
            .env("HASH", sha256(&site.path("file")))
            .run();
        assert!(workspace.path("run").is_file(), "{command}\n{}", run.stderr);
        built += usize::from(workspace.path("out").is_dir() && source != FOLDER);
        let said = run.stdout + &run.stderr;
        leaks.extend(
            said.lines()
                .filter(|line| line.contains(MARKER))
                .map(|line| format!("{address} {command}: {line}")),
        );
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
    // Each mirror served its file, all but that with a query their repository, and `.netrc` one.
    assert_eq!(built, 2 * ADDRESSES.len());
}
