//! Seeded mutations of everything that users hand in: any answer will do but a panic or a hang.
//! `BUNDLE_TEST_MUTATIONS` makes the run longer.

use crate::harness::{BUNDLE, Random, Runs, Workspace};

const TOKENS: [&str; 16] = [
    "\n",
    "\"",
    "{{",
    "}}",
    "é",
    "\0",
    "../",
    "/",
    "[",
    "=",
    "#",
    "@",
    ":",
    "*",
    "-1",
    "18446744073709551615",
];

fn mutate(original: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..=random.below(2) {
        let at = random.below(bytes.len());
        let span = at..bytes.len().min(at + 1 + random.below(24));
        match random.below(5) {
            0 => bytes[at] ^= 1 << random.below(8),
            1 => drop(bytes.splice(span, [b' '])),
            2 => drop(bytes.splice(at..at, TOKENS[random.below(TOKENS.len())].bytes())),
            3 => drop(bytes.splice(at..at, bytes[span].to_vec())),
            // Swapping two quoted values keeps the syntax, and so reaches the rules behind it.
            _ => {
                let mut parts: Vec<&[u8]> = bytes.split(|byte| *byte == b'"').collect();
                let last = parts.len() - 1;
                let [first, second] = [(); 2].map(|()| (random.below(last + 1) | 1).min(last));
                parts.swap(first, second);
                bytes = parts.join(&b'"');
            }
        }
    }
    bytes
}

/// `script` runs `$BUNDLE` on the mutated `file`.
fn fuzz(workspace: &Workspace, file: &str, script: &str) {
    let cases = std::env::var("BUNDLE_TEST_MUTATIONS").map_or(100, |text| text.parse().unwrap());
    workspace.shell(script);
    let original = fs_err::read(workspace.path(file)).unwrap();
    let mut refused = 0;
    for seed in 0..cases {
        workspace.write(file, mutate(&original, &mut Random(seed)));
        let mut command = workspace.program("timeout");
        let run = command.args(["300", "bash", "-ec", script]).env("BUNDLE", BUNDLE).run();
        assert!(matches!(run.code, Some(0..=2)), "{file}, seed {seed}: {}", run.stderr);
        refused += u64::from(run.code != Some(0));
    }
    println!("{file}: {refused} of {cases} refused");
    assert!(refused > 0 && refused < cases, "the mutations of {file} all have one outcome");
}

fn with_copies() -> Workspace {
    let workspace = Workspace::new();
    workspace.shell("$BUNDLE init; $BUNDLE init hello");
    workspace
}

#[test]
fn recipes() {
    fuzz(
        &with_copies(),
        "recipes/ollama-sycl/recipe.toml",
        "$BUNDLE key --with ollama=0.24.0 --output full",
    );
    fuzz(&with_copies(), "recipes/hello/recipe.toml", "$BUNDLE key hello");
}

#[test]
fn lockfiles() {
    fuzz(&with_copies(), "lockfile.toml", "$BUNDLE key");
}

#[test]
fn replacements() {
    let workspace = with_copies();
    workspace.write("pin", "code=recipes/hello#subdir=src&patches=none");
    fuzz(&workspace, "pin", r#"$BUNDLE key hello --source "$(<pin)""#);
}

#[test]
fn patches() {
    let workspace = Workspace::new();
    workspace.shell(
        "mkdir a; seq 40 >a/numbers; seq 9 >a/old; echo gone >a/gone; cp -r a b
        sed -i 's/^.5$/é/' b/numbers; mv b/old b/moved; rm b/gone; printf new >b/new
        git diff --no-index --no-prefix --no-renames a/numbers b/numbers >fix.patch || true
        git diff --no-index --no-prefix /dev/null b/new | sed 1s,b/,a/, >>fix.patch || true",
    );
    workspace.copying_recipe("path = 'a'\npatches = ['fix.patch']");
    fuzz(&workspace, "fix.patch", "$BUNDLE fetch .");
}

#[test]
fn source_archives() {
    let workspace = Workspace::new();
    workspace.write(&format!("top/{}/file", "long ".repeat(30)), "text");
    workspace.shell(
        "ln -s ../top top/link; ln top/long*/file top/copy; tar -b1 --format=pax -cf top.tar top
        rm top/link; python3 -m zipfile -c top.zip top",
    );
    for file in ["top.tar", "top.zip"] {
        let url = url::Url::from_file_path(workspace.path(file)).unwrap();
        workspace.copying_recipe(&format!("url = '{url}'"));
        fuzz(&workspace, file, "rm -f lockfile.toml; $BUNDLE lock; $BUNDLE fetch .");
    }
}

#[test]
fn manifests() {
    let workspace = Workspace::with_hello();
    let artifact = workspace.build(&["hello"]);
    workspace.unpack(&artifact, "tree");
    workspace.unpack(&artifact, "original");
    let script = "$BUNDLE inspect tree; $BUNDLE why tree libc
        $BUNDLE diff tree original || [[ $? == 1 ]] || exit 101; $BUNDLE verify tree";
    fuzz(&workspace, "tree/.bundle/manifest.json", script);
}

#[test]
fn receipts() {
    let workspace = Workspace::new();
    for release in ["1", "2"] {
        workspace.write("tree/bin/program", release);
        workspace.copying_recipe("path = 'tree'");
        workspace.shell(
            r#"mkdir -p installed; $BUNDLE install "$($BUNDLE build .)" --prefix installed"#,
        );
    }
    // A mutated path may name any folder, so only the copy can be written.
    let script = r#"rm -rf prefix; cp -a installed prefix
        for command in rollback uninstall; do
            bwrap --ro-bind / / --dev /dev --bind prefix "$PWD/prefix" $BUNDLE $command --prefix prefix
        done"#;
    fuzz(&workspace, "installed/lib/bundle/copy/receipt.json", script);
}

#[test]
fn models() {
    let [word, long] = [4, 8].map(|size| move |value: u64| value.to_le_bytes()[..size].to_vec());
    let text = |text: &str| [long(text.len() as u64), text.into()].concat();
    let parts = [
        vec![b"GGUF".to_vec(), word(3), long(1), long(2)],
        vec![text("block_count"), word(4), word(30)],
        vec![text("tokens"), word(9), word(8), long(2), text("a"), text("b")],
        vec![text("output.weight"), word(2), long(32), long(2), word(8), long(0)],
    ];
    let workspace = Workspace::new();
    workspace.write("model.gguf", parts.concat().concat());
    // Once it has read the model, `doctor` finds no GPU in this root.
    let script = "$BUNDLE doctor --root . --model model.gguf &>said || [[ $? == 1 ]] || exit 101
        ! grep 'not a whole GGUF' said";
    fuzz(&workspace, "model.gguf", script);
}

#[test]
fn public_keys() {
    let workspace = Workspace::new();
    workspace.write("tree/file", "text");
    workspace.copying_recipe("path = 'tree'");
    workspace
        .shell("$BUNDLE keygen keys; $BUNDLE build . --cache cache --push --sign keys/bundle.key");
    fuzz(&workspace, "keys/bundle.pub", "$BUNDLE build . --cache cache --trust keys/bundle.pub");
}
