//! Stored bytes that are not what their names say.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::project::Project;
use crate::harness::{Random, Runs, sha256};

const CASES: usize = 60;

/// `count` feeds a second step, which reads its bytes.
fn chain() -> Project {
    let mut project = Project::new();
    let copy = "step.copy = { env = 'shell', inputs = ['count', 'data'], script = 'copy.sh' }";
    project.workspace.edit("recipe.toml", "step.count", &format!("{copy}\nstep.count"));
    project.workspace.edit("recipe.toml", "'count:.'", "'copy:.'");
    let script = r#"for file in /in/count/* /in/data/patched; do echo "$(<$file)"; done >/out/all"#;
    project.workspace.write("copy.sh", script);
    project.digest = project.build(&[]);
    project
}

/// Changes the bytes in place, and leaves the time and the mode as they were.
fn rewrite(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let (before, mut bytes) = (file.metadata().unwrap(), fs_err::read(file).unwrap());
    change(&mut bytes);
    fs_err::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    fs_err::write(file, bytes).unwrap();
    fs_err::File::open(file).unwrap().set_modified(before.modified().unwrap()).unwrap();
    fs_err::set_permissions(file, before.permissions()).unwrap();
}

fn stored(project: &Project, pattern: &str) -> PathBuf {
    project.workspace.shell(&format!("ls $BUNDLE_STORE/v1/{pattern}")).last_line().into()
}

#[test]
fn whichever_file_of_a_store_is_emptied_cut_zeroed_or_removed_the_artifact_is_right() {
    let project = chain();
    let workspace = &project.workspace;
    // Each needs more of the store: the artifact, the trees that are packed, a step's inputs.
    workspace.shell(
        "sed s/counted/other/ recipe.toml >repacked.toml; sed s/copy.sh/again.sh/ recipe.toml >rerun.toml
        { cat copy.sh; echo ' # again'; } >again.sh; cp -a $BUNDLE_STORE built",
    );
    let recipes = ["recipe.toml", "repacked.toml", "rerun.toml"];
    let build =
        |recipe| sha256(project.bundle(["build", recipe]).run().succeeds().last_line().as_ref());
    let expected = recipes.map(build);
    let mut random = Random(26);
    for _ in 0..CASES {
        // Looking at everything stamps it, so the damage is done to what the store trusts.
        let reset = "chmod -R u+w $BUNDLE_STORE; rm -r $BUNDLE_STORE; cp -a built $BUNDLE_STORE
            $BUNDLE plan rerun.toml >&2; $BUNDLE plan >&2 .
            find $BUNDLE_STORE -type f -size +0 | LC_ALL=C sort";
        let files = workspace.shell(reset).stdout;
        let files: Vec<&Path> = files.lines().map(Path::new).collect();
        let (file, harm, first) =
            (files[random.below(files.len())], random.below(4), random.below(3));
        println!("harm {harm} to {}, then {}", file.display(), recipes[first]);
        match harm {
            0 => rewrite(file, Vec::clear),
            1 => rewrite(file, |bytes| bytes.truncate(random.below(bytes.len()))),
            2 => rewrite(file, |bytes| bytes.fill(0)),
            _ => drop(
                workspace.shell(&format!("chmod u+w $(dirname {0}); rm -f {0}", file.display())),
            ),
        }
        for nth in [first, (first + 1) % 3, (first + 2) % 3] {
            assert_eq!(build(recipes[nth]), expected[nth]);
        }
    }
}

#[test]
fn a_damaged_download_is_fetched_again_or_missed_offline() {
    let project = chain();
    let download = stored(&project, "downloads/*");
    rewrite(&download, |bytes| bytes.fill(0));
    project.workspace.shell("rm $BUNDLE_STORE/v1/results/*");
    project.bundle(["build", ".", "--offline"]).run().exits(1).says("is damaged").says("--offline");
    project.bundle(["build", "."]).run().succeeds().says("Fetched shell").says(&project.digest);
    project.assert_recovers();
}

#[test]
fn a_fresh_result_replaces_a_damaged_copy() {
    let project = chain();
    rewrite(&stored(&project, "trees/*/9"), |bytes| bytes.fill(0));
    project.workspace.edit("copy.sh", "done", "done ");
    let build = project.bundle(["build", "."]).run().succeeds();
    build.says("`9` has changed").says("Building count");
    project.bundle(["store", "verify"]).run().succeeds();
}

#[test]
fn repair_forgets_all_that_stems_from_the_damage_and_nothing_else() {
    let project = chain();
    for (file, steps) in
        [("trees/*/*.sha256", ""), ("trees/*/all", "copy"), ("trees/*/patched", "count copy")]
    {
        rewrite(&stored(&project, file), Vec::clear);
        project.bundle(["store", "verify", "--repair"]).run().succeeds();
        let run =
            project.bundle(["build", "."]).run().succeeds().says("Packing").never_says("Unpacking");
        let built = run.stderr.lines().filter_map(|line| line.trim().strip_prefix("Building "));
        let built: Vec<&str> = built.filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(built.join(" "), steps, "{file}");
        project.assert_recovers();
    }
}

#[test]
fn repair_covers_every_kind_of_record() {
    let project = chain();
    let workspace = &project.workspace;
    workspace.write("other/text", "text");
    workspace.shell(
        r"tar -cf other.tar other; sed s/copy.sh/fails.sh/ recipe.toml >fails.toml; echo false >fails.sh
        ! $BUNDLE build fails.toml; hash=$(sha256sum <other.tar | cut -c-64)
        $BUNDLE fetch . --source data=file://$PWD/other.tar#sha256=$hash
        cd $BUNDLE_STORE/v1; echo 7 >serials/cache; name=$(ls roots | head -1); : >contradictions/$name
        chmod -R u+w .; truncate -s 0 pins/* serials/* roots/* results/*.lineage downloads/*.digest failures/*/*/*/action.json",
    );
    let mut verify = project.bundle(["store", "verify"]).run().exits(1);
    for area in
        ["pins/", "serials/", "roots/", ".lineage", "downloads/", "failures/", "contradictions/"]
    {
        verify = verify.says(area);
    }
    project.bundle(["store", "verify", "--repair"]).run().succeeds();
    project.assert_recovers();
    workspace.shell("ls $BUNDLE_STORE/v1/contradictions/*");
}
