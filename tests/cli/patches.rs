//! Patches, judged by GNU patch.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::archives::tree_of;
use crate::harness::{Random, Run, Runs, Workspace};

const NAMES: [&str; 8] =
    ["a", "b.c", "src/a", "src/deep/er", "with space", "größe", "src/q\"uote", "z/only"];
/// Few, so that a hunk fits in several places. Some look like a diff's own once they are changed.
const LINES: [&str; 9] =
    ["one", "two", "three", "", "}", "-- a/a", "++ b/a", "@@ -1 +1 @@", "größe"];
/// Each compares the commits, or the folders `old`, `middle` and `new`. GNU patch is given the parts
/// of a series one by one, since it loses track of a file that one part makes and the next removes.
const TOOLS: [&[&str]; 9] = [
    &["git diff HEAD~2"],
    &["git diff -C -C HEAD~2"],
    &["git diff -U1 --no-renames HEAD~2"],
    &["git format-patch --stdout HEAD~2..HEAD~", "git format-patch --stdout HEAD~"],
    &["git diff HEAD~2 HEAD~", "git diff HEAD~"],
    &["cd ..; TZ=EST5 diff -Nur old new"],
    &["cd ..; diff -NrU0 old new"],
    &["cd ..; diff -ur old new"],
    &["cd ..; diff -Nur old middle", "git diff HEAD~"],
];
/// All that may be refused where GNU patch gives a result.
const CAUSES: [&str; 3] = ["UTF-8", "binary", "may be there already"];

#[derive(Clone, PartialEq)]
enum Node {
    File { lines: Vec<Vec<u8>>, executable: bool },
    Link(String),
}

type Files = BTreeMap<&'static str, Node>;

/// With plain ends, Windows's, or a mix, as `style` says.
fn line(random: &mut Random, style: usize) -> Vec<u8> {
    let text = if random.below(150) == 0 {
        b"Latin-1 \xe4"
    } else {
        LINES[random.below(LINES.len())].as_bytes()
    };
    let is_windows = style == 1 || (style == 2 && random.below(3) == 0);
    [text, if is_windows { b"\r\n" } else { b"\n" }].concat()
}

fn node(random: &mut Random, for_git: bool) -> Node {
    if for_git && random.below(6) == 0 {
        return Node::Link(format!("target-{}", random.below(3)));
    }
    let (style, length) = (random.below(5), [0, 1, 4, 30][random.below(4)]);
    let mut lines: Vec<_> = (0..length).map(|_| line(random, style)).collect();
    if random.below(4) == 0 {
        lines.push(b"no end".to_vec());
    }
    Node::File { lines, executable: random.below(4) == 0 }
}

fn change(random: &mut Random, files: &Files, for_git: bool) -> Files {
    let mut files = files.clone();
    for _ in 0..=random.below(5) {
        let [name, other] = [(); 2].map(|()| NAMES[random.below(NAMES.len())]);
        match (random.below(10), files.get_mut(name)) {
            (0, Some(_)) => drop(files.remove(name)),
            (kind @ (1 | 2), Some(found)) => {
                let found = found.clone();
                files.retain(|kept, _| kind == 1 || *kept != name);
                files.insert(other, found);
            }
            (3, Some(Node::File { executable, .. })) => *executable ^= true,
            (4.., Some(Node::File { lines, .. })) => {
                for _ in 0..=random.below(3) {
                    let (at, style) = (random.below(lines.len() + 1), random.below(5));
                    let end = (at + random.below(3)).min(lines.len());
                    lines.splice(at..end, (0..random.below(3)).map(|_| line(random, style)));
                }
            }
            _ => drop(files.insert(name, node(random, for_git))),
        }
    }
    files
}

fn write(workspace: &Workspace, folder: &str, files: &Files) {
    workspace.write(&format!("{folder}/kept"), "kept");
    for (name, node) in files {
        let path = format!("{folder}/{name}");
        match node {
            Node::File { lines, executable: true } => {
                drop(workspace.write_program(&path, lines.concat()));
            }
            Node::File { lines, .. } => drop(workspace.write(&path, lines.concat())),
            Node::Link(target) => {
                let place = workspace.write(&path, "");
                fs_err::remove_file(&place).unwrap();
                fs_err::os::unix::fs::symlink(target, place).unwrap();
            }
        }
    }
}

/// Every name, link target, executable bit and byte.
fn listing(root: &Path) -> BTreeSet<String> {
    let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter().flatten();
    let described = walk.map(|found| {
        let (path, kind) = (found.path(), fs_err::symlink_metadata(found.path()).unwrap());
        let bytes = kind.is_file().then(|| fs_err::read(path).unwrap().escape_ascii().to_string());
        let executable = kind.permissions().mode() & 0o100 != 0;
        format!(
            "{} {:?} {executable} {bytes:?}",
            found.relative_path().display(),
            fs_err::read_link(path).ok()
        )
    });
    described.collect()
}

fn apply(workspace: &Workspace) -> Run {
    workspace.copying_recipe("path = 'target'\npatches = ['fix.patch']");
    workspace.bundle(["fetch", ".", "--json"])
}

/// Whether the two results were compared.
fn agrees(seed: u64) -> bool {
    let (workspace, mut random) = (Workspace::new(), Random(seed));
    let tool = TOOLS[random.below(TOOLS.len())];
    // diff follows links.
    let for_git = tool[0].starts_with("git");
    let names: Vec<_> = NAMES.into_iter().filter(|_| random.below(3) > 0).collect();
    let old: Files = names.into_iter().map(|name| (name, node(&mut random, for_git))).collect();
    let middle = change(&mut random, &old, for_git);
    let new = change(&mut random, &middle, for_git);
    // In a third of the cases, the source has moved on since the patch was made.
    let mut target = old.clone();
    if random.below(3) == 0 {
        for node in target.values_mut() {
            if let Node::File { lines, .. } = node
                && lines.len() > 9
            {
                let at = random.below(lines.len());
                lines.splice(at..at, (0..=random.below(3)).map(|_| line(&mut random, 0)));
            }
        }
    }
    for (folder, files) in
        [("old", &old), ("middle", &middle), ("new", &new), ("target", &target), ("gnu", &target)]
    {
        write(&workspace, folder, files);
    }
    workspace.shell(
        "export GIT_CONFIG_GLOBAL=/dev/null; git init -q repository; cd repository
        for state in old middle new; do
            git --work-tree ../$state add -A; git -c user.name=a -c user.email=a@example.org commit -qm $state --allow-empty
            git read-tree --empty
        done
        git reset -q --hard",
    );
    let parts = tool.iter().map(|part| {
        format!("(cd repository; {part}) >part || true; cat part >>fix.patch; patch -p1 --force --no-backup-if-mismatch -d gnu <part || failed=1")
    });
    let script = format!("{}; exit ${{failed:-0}}", parts.collect::<Vec<_>>().join("; "));
    let gnu =
        workspace.program("bash").args(["-c", &script]).env("GIT_CONFIG_GLOBAL", "/dev/null").run();
    let patch = fs_err::read(workspace.path("fix.patch")).unwrap();
    let ours = apply(&workspace);
    let case = format!(
        "seed {seed}: {tool:?}\n{}\n{}{}",
        String::from_utf8_lossy(&patch),
        gnu.stdout,
        ours.stderr
    );
    if gnu.code != Some(0) || gnu.stdout.contains("with fuzz") || gnu.stdout.is_empty() {
        assert!(matches!(ours.code, Some(0 | 1)), "{case}");
        return false;
    }
    if ours.code != Some(0) {
        assert!(CAUSES.iter().any(|cause| ours.stderr.contains(cause)), "{case}");
        return false;
    }
    let (ours, gnu) = (listing(tree_of(ours).as_ref()), listing(&workspace.path("gnu")));
    let differences: Vec<_> = ours.symmetric_difference(&gnu).collect();
    assert!(differences.is_empty(), "{case}{differences:#?}");
    true
}

#[test]
fn what_git_and_diff_write_gives_the_result_of_gnu_patch() {
    let cases = std::env::var("BUNDLE_TEST_MUTATIONS").map_or(100, |count| count.parse().unwrap());
    let compared = (0..cases).filter(|seed| agrees(*seed)).count() as u64;
    println!("{compared} of {cases} compared");
    assert!(compared > cases / 2, "only {compared} of {cases} were compared");
}

#[test]
fn what_is_ambiguous_or_would_be_skipped_is_refused_with_its_cause() {
    let workspace = Workspace::new();
    workspace.write("target/config", "one\n");
    workspace.write("target/src/config", "one\n");
    workspace.shell("ln -s config target/link");
    let (hunk, sound) = ("@@ -1 +1 @@\n-one\n+two\n", "--- a/config\n+++ b/config\n");
    for (patch, cause) in [
        (format!("--- src/config\n+++ src/config\n{hunk}"), "may mean itself or `config`"),
        ("--- /dev/null\n+++ src/new\n@@ -0,0 +1 @@\n+new\n".to_owned(), "may mean itself"),
        (format!("{sound}{hunk}Binary files a/x and b/x differ\n"), "line 6 is a binary file"),
        (format!("{sound}{hunk}A remark.\n{hunk}"), "line 7 is a hunk"),
        (format!("--- a/link\n+++ b/link\n{hunk}"), "is a link"),
        ("--- a/config\n+++ /dev/null\n@@ -0,0 +0,0 @@\n".to_owned(), "holds more"),
        // Undone, it would fit anywhere, and pass for applied already.
        (format!("{sound}@@ -1 +0,0 @@\n-other\n"), "matches no lines"),
    ] {
        workspace.write("fix.patch", patch);
        apply(&workspace).exits(1).says(cause);
    }
}

#[test]
fn a_plain_patch_fits_a_windows_checkout_and_a_file_that_is_not_utf_8() {
    let workspace = Workspace::new();
    workspace.write("fix.patch", "--- a/file.orig\n+++ b/file\n@@ -2 +2 @@\n-one\n+two\n");
    for (before, after) in
        [(&b"x\r\none\r\n"[..], &b"x\r\ntwo\r\n"[..]), (b"\xe4\none\n", b"\xe4\ntwo\n")]
    {
        workspace.write("target/file", before);
        assert_eq!(fs_err::read(tree_of(apply(&workspace)) + "/file").unwrap(), after);
    }
}

#[test]
fn a_patch_that_is_there_already_is_never_applied_again() {
    let workspace = Workspace::new();
    // The file before and after, the context, what the source has gained since, and the verdict.
    for (before, after, context, later, verdict) in [
        ("1 2 3 4", "1 2 3 4 5", 3, "", "has it already"),
        ("1 2 3 4", "0 1 2 3 4", 3, "", "has it already"),
        ("1 2 3 4", "1 2 3 4 5", 3, "6\n", "has it already"),
        ("1", "1 2", 3, "", "has it already"),
        ("one a b c", "one a b c two a b c", 3, "", "may be there already"),
        ("1 2 3 4", "1 2 new 3 4", 0, "", "may be there already"),
        ("a old b - a old b", "a new b - a old b", 1, "", "may be there already"),
    ] {
        let [before, after] = [before, after].map(|words| words.replace(' ', "\n") + "\n");
        workspace.write("a/file", &before);
        workspace.write("b/file", &after);
        workspace.shell(&format!("diff -U{context} a/file b/file >fix.patch || true"));
        workspace.write("target/file", before + later);
        assert_eq!(workspace.read(tree_of(apply(&workspace)) + "/file"), after.clone() + later);
        workspace.write("target/file", after.clone() + later);
        let again = apply(&workspace).says(verdict);
        if verdict == "has it already" {
            assert_eq!(workspace.read(tree_of(again) + "/file"), after + later);
        } else {
            again.exits(1);
        }
    }
}

#[test]
fn a_patch_as_editors_and_mailers_leave_it_gives_the_result_of_gnu_patch() {
    let workspace = Workspace::new();
    workspace.shell(
        r"mkdir a b; printf 'one  \n\ttwo\n\nold\nthree\n\n\nend\n' >a/file; sed s/old/new/ a/file >b/file
        echo added >b/added; diff -Nur a b >clean || true; cp -r a target",
    );
    for spoil in [
        r"sed 's/[ \t]*$//'",
        r"sed 's/^ \t/\t/'",
        r"sed 's/^ $//' | head -n -2",
        r"sed '/^\(---\|+++\) /s/\t/    /'",
        "sed 's/^/    /'",
        r"sed 's/$/\r/'",
        r"cat <(printf 'From: J\xf6rg\n\n') - <(printf -- '-- \n2.39\n')",
    ] {
        workspace.shell(&format!(
            "cat clean | {spoil} >fix.patch; rm -rf gnu; cp -r a gnu
            patch -p1 --no-backup-if-mismatch -d gnu <fix.patch; diff -r b gnu"
        ));
        assert_eq!(
            listing(tree_of(apply(&workspace)).as_ref()),
            listing(&workspace.path("b")),
            "{spoil}"
        );
    }
    workspace.write("fix.patch", "--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+no end");
    assert_eq!(workspace.read(tree_of(apply(&workspace)) + "/added"), "no end\n");
    let mail = "Content-Transfer-Encoding: quoted-printable\n\n--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+a =3D 1\n";
    workspace.write("fix.patch", mail);
    apply(&workspace).exits(1).says("git mailinfo");
}

#[test]
fn an_artifact_records_the_optional_patches_that_were_left_out() {
    let workspace = Workspace::new();
    workspace.write("inner/target/file", "one\n");
    for (name, line) in [("fits", "one"), ("misfit", "other")] {
        workspace.write(
            &format!("inner/{name}.patch"),
            format!("--- a/file\n+++ b/file\n@@ -1 +1 @@\n-{line}\n+{name}\n"),
        );
    }
    workspace.copying_recipe(
        "path = 'target'\npatches = [{ file = 'fits.patch', optional = 'a' }, { file = 'misfit.patch', optional = 'it only speeds' }]",
    );
    workspace.shell("mv recipe.toml inner; $BUNDLE fetch inner");
    workspace.copying_recipe("recipe = 'inner'");
    for recipe in ["inner", "."] {
        let artifact = workspace.build(&[recipe]);
        let shown = workspace.command(["inspect"]).arg(&artifact).run().succeeds();
        shown.says("left out\n  misfit.patch, of input: it only speeds\n\n");
    }
}
