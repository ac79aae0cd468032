//! `bundle lock` and the lockfile.

use crate::harness::{Runs, Workspace, checkout};

const RECIPE: &str = "recipes/hello/recipe.toml";

#[test]
fn the_shipped_lockfile_is_current_and_holds_no_address() {
    let workspace = Workspace::new();
    let (recipes, lockfile) = (checkout("recipes"), checkout("lockfile.toml"));
    workspace.program("cp").arg("-r").args([&recipes, &lockfile]).arg(".").run().succeeds();
    workspace.bundle(["lock", "--offline"]).succeeds().says("0 packages changed");
    assert_eq!(workspace.read("lockfile.toml"), workspace.read(lockfile));
    assert!(!workspace.read("lockfile.toml").contains("://"));
}

#[test]
fn a_drifted_recipe_is_refused_until_it_is_locked_with_its_dependencies() {
    let workspace = Workspace::with_hello();
    let before = workspace.read("lockfile.toml");
    workspace.edit(RECIPE, r#"["zlib=1.3"]"#, r#"["zlib=1.3", "bzip2"]"#);
    (workspace.bundle(["build", "hello"]).exits(1))
        .says("source `zlib` is new or has changed")
        .says("run `bundle lock recipes/hello/recipe.toml`");
    assert_eq!(workspace.read("lockfile.toml"), before);

    workspace.bundle(["lock"]).succeeds().says("+ bzip2").never_says("~ ");
    workspace.build(&["hello"]);
}

#[test]
fn what_cannot_be_solved_leaves_the_lockfile_whole() {
    let workspace = Workspace::with_hello();
    let before = workspace.read("lockfile.toml");
    workspace.edit(RECIPE, r#"["zlib=1.3"]"#, r#"["zlib=1.3", "libzlib<1.3"]"#);
    workspace.bundle(["lock"]).exits(1).says("cannot resolve").says("libzlib");
    assert_eq!(workspace.read("lockfile.toml"), before);
}

#[test]
fn each_registry_is_pinned_by_name_and_fetched_into_an_empty_store() {
    for (source, file, license) in [
        ("wheels = ['Six == 1.16.0']", "six.py", "MIT"),
        ("sdist = 'six==1.16.0'", "setup.py", "MIT"),
        ("crate = 'itoa@1.0.11'", "src/lib.rs", "MIT OR Apache-2.0"),
    ] {
        let workspace = Workspace::new();
        workspace.copying_recipe(source);
        workspace.bundle(["lock", "--store", "other-store"]).succeeds();
        let lockfile = workspace.read("lockfile.toml");
        assert!(lockfile.contains(&format!("license = \"{license}\"")), "{lockfile}");
        assert!(!lockfile.contains("://"), "{lockfile}");
        let tree = workspace.unpack(&workspace.build(&["."]), "unpacked");
        assert!(tree.join("files").join(file).is_file(), "{source}");
    }
}

#[test]
fn a_pinned_branch_does_not_move() {
    let workspace = Workspace::new();
    let commit =
        "git add .; git -c user.name=test -c user.email=test@example.invalid commit -qm test";
    workspace
        .shell(&format!("git init -qb main repository; cd repository; echo 1 >file; {commit}"));
    let url = url::Url::from_file_path(workspace.path("repository")).unwrap();
    workspace.copying_recipe(&format!("git = '{url}'\nrev = 'main'"));
    workspace.bundle(["lock", "--store", "other-store"]).succeeds();
    workspace.shell(&format!("cd repository; echo 2 >file; {commit}"));
    workspace.unpack(&workspace.build(&["."]), "unpacked");
    assert_eq!(workspace.read("unpacked/files/file"), "1\n");
}

#[test]
fn a_damaged_or_newer_lockfile_is_named_and_left_alone() {
    for (old, new, message) in [
        ("version = 1\n", "version = 2\nnew = true\n", "upgrade bundle"),
        ("[[input]]", "<<<<<<< HEAD\n[[input]]", "restore the lockfile"),
        ("digest = \"sha256:", "digest = \"sha256:0", "is not a sha256 digest"),
    ] {
        let workspace = Workspace::new();
        workspace.bundle(["init", "hello"]).succeeds();
        workspace.edit("lockfile.toml", old, new);
        workspace.bundle(["lock"]).exits(1).says("lockfile.toml").says(message);
        assert!(workspace.read("lockfile.toml").contains(new));
    }
}

#[test]
fn commands_that_write_one_lockfile_at_once_lose_no_pin() {
    let workspace = Workspace::new();
    workspace.write("lockfile.toml", "version = 1\nplatform = 'linux-64'\n");
    for name in ["a", "b", "c", "d"] {
        let file = workspace.write(&format!("{name}.bin"), name.repeat(20 << 20));
        workspace.copying_recipe(&format!("url = '{}'", url::Url::from_file_path(file).unwrap()));
        workspace.shell(&format!("mkdir {name}; mv recipe.toml {name}"));
    }
    workspace.shell("printf '%s\\n' 'lock '{a..d} 'init hello' | xargs -L1 -P5 $BUNDLE");
    let lockfile = workspace.read("lockfile.toml");
    for user in ["a", "b", "c", "d", "recipes/hello"] {
        assert!(lockfile.contains(&format!("used-by = [\"{user}\"]")), "{user}: {lockfile}");
    }
}
