//! Repositories, judged by what git itself clones.

use std::path::PathBuf;

use crate::harness::server::{Answer, Server};
use crate::harness::{Run, Runs, Workspace};

/// Runs a script in which `commit FOLDER` commits all of it, and makes it a repository if need be.
pub fn with_git(workspace: &Workspace, script: &str) -> Run {
    workspace.shell(&format!(
        "export GIT_CONFIG_GLOBAL=/dev/null
        git() {{ command git -c user.name=a -c user.email=a@example.org -c protocol.file.allow=always \"$@\"; }}
        commit() {{ git init -qb main $1; git -C $1 add -A; git -C $1 commit -qm test --allow-empty; }}
        {script}"
    ))
}

/// A file below `folder`, as a plain web server gives it. Git can clone from that, but not shallowly.
pub fn serve_file(folder: &std::path::Path, path: &str) -> Answer {
    let path = path.split('?').next().unwrap().trim_start_matches('/');
    fs_err::read(folder.join(path)).map_or(Answer::Status("404 Not Found".to_owned()), Answer::File)
}

fn source(workspace: &Workspace, repository: &str, more: &str) {
    workspace.copying_recipe(&format!(
        "git = 'file://{}'\n{more}",
        workspace.path(repository).display()
    ));
}

/// The artifact's files, in place of those of the last one.
#[track_caller]
fn built(workspace: &Workspace, arguments: &[&str]) -> PathBuf {
    workspace.shell("rm -rf got");
    workspace.unpack(&workspace.build(arguments), "got").join("files")
}

/// `outer` has `middle` by a relative address, which has `inner` at a commit that is not its newest.
fn nested_repositories() -> Workspace {
    let workspace = Workspace::new();
    for name in ["inner", "middle", "outer"] {
        workspace.write(&format!("{name}/LICENSE"), name);
    }
    with_git(
        &workspace,
        "commit inner; commit middle; commit outer
        git -C middle submodule -q add $PWD/inner deep/inner; commit middle
        git -C outer submodule -q add ../middle 'vendor/a middle'; commit outer
        echo later >inner/LICENSE; commit inner
        git clone -q --recurse-submodules outer clone",
    );
    workspace
}

#[test]
fn submodules_are_pinned_and_give_the_tree_that_git_clones() {
    let workspace = nested_repositories();
    for lock in ["", "lock = false"] {
        source(&workspace, "outer", &format!("rev = 'main'\n{lock}"));
        workspace.bundle(["lock", "--store", "other"]).succeeds();
        built(&workspace, &["."]);
        workspace.shell(
            "diff -r -x .git clone got/files; find got/licenses/inner -name LICENSE | grep .",
        );
        assert_eq!(workspace.read("got/.bundle/recipe/lockfile.toml").matches("digest").count(), 3);
    }
    source(&workspace, "outer", "rev = 'main'\nsubdir = 'vendor/a middle/deep'");
    workspace.bundle(["lock"]).succeeds();
    assert_eq!(workspace.read(built(&workspace, &["."]).join("inner/LICENSE")), "inner");
}

#[test]
fn the_list_of_submodules_is_read_as_git_reads_it() {
    let workspace = Workspace::new();
    workspace.write("sub/file", "text");
    with_git(&workspace, "commit sub; commit top; git -C top submodule -q add ../sub; commit top");
    for list in [
        "[submodule \"sub\"]\n path = sub # vendored\n URL = \"../sub\" ; ours\n",
        "[Submodule \"sub\"]\r\n shallow\r\n path = sub\r\n url = ../\\\r\nsub\r\n",
        "[submodule \"sub\"] path = sub\n# url = ../old\n[submodule \"sub\"]\n url = ../sub\n",
    ] {
        workspace.write("top/.gitmodules", list);
        with_git(&workspace, "commit top; rm -rf clone; git clone -q --recursive top clone");
        source(&workspace, "top", "rev = 'main'\nlock = false");
        built(&workspace, &["."]);
        workspace.shell("test -f clone/sub/file; diff -r -x .git clone got/files");
    }
}

#[test]
fn a_submodule_that_is_not_there_is_an_error_unless_it_is_excluded() {
    let workspace = nested_repositories();
    with_git(
        &workspace,
        "git clone -q outer bare-checkout; git -C outer archive --prefix top/ -o ../outer.tgz main; mv middle away",
    );
    source(&workspace, "outer", "rev = 'main'");
    workspace.bundle(["lock"]).exits(1).says("cannot fetch the submodule `vendor/a middle`");
    source(&workspace, "outer", "rev = 'main'\nexclude = ['vendor']");
    workspace.shell("$BUNDLE lock; $BUNDLE build .; mv away middle");

    // Its lockfile is now as earlier releases wrote one.
    source(&workspace, "outer", "rev = 'main'");
    workspace.bundle(["build", "."]).exits(1).says("lacks its submodule").says("bundle lock");
    workspace.bundle(["lock"]).succeeds().says("+ middle").says("+ inner").never_says("~ ");
    workspace.build(&["."]);

    let archive = format!("url = 'file://{}'", workspace.path("outer.tgz").display());
    for source in [archive.as_str(), "path = 'bare-checkout'"] {
        workspace.copying_recipe(source);
        workspace.bundle(["lock"]).succeeds();
        workspace.bundle(["build", "."]).exits(1).says("lacks its submodule `vendor/a middle`");
        workspace.copying_recipe(&format!("{source}\nexclude = ['vendor/*/*']"));
        workspace.build(&["."]);
    }
}

#[test]
fn what_the_users_git_clones_is_fetched() {
    let workspace = Workspace::new();
    let script = "mkdir plain; echo one >plain/file; commit plain; git -C plain tag v1
        git init -q --object-format=sha256 -b main modern; cp plain/file modern; commit modern
        echo two >plain/file; commit plain
        git clone -q --bare plain site/it.git; git -C site/it.git update-server-info; git -C plain rev-parse v1";
    let commit = with_git(&workspace, script).last_line().to_owned();
    let (site, root) = (workspace.path("site"), workspace.path("").display().to_string());
    let server = Server::start(move |request, _| serve_file(&site, &request.path));
    let settings = format!(
        "[url \"file://{root}\"]\ninsteadOf = git@forge.invalid:\ninsteadOf = mine:\n[protocol]\nversion = 0\n[safe]\nbareRepository = explicit\n"
    );
    let of_work = format!("[includeIf \"gitdir:{root}\"]\npath = of-work\n");
    workspace
        .write("of-work", format!("[url \"file://{root}\"]\ninsteadOf = https://work.invalid/\n"));
    with_git(&workspace, "git init -q");
    let settings = workspace.write("gitconfig", settings + &of_work);
    for (url, rev) in [
        (format!("{}/it.git", server.address), "v1"),
        (format!("{}/it.git", server.address), &commit),
        (format!("{root}plain"), &commit[..9]),
        (format!("{root}modern"), "main"),
        ("git@forge.invalid:plain".to_owned(), "v1"),
        ("https://work.invalid/plain".to_owned(), "v1"),
        ("mine:plain".to_owned(), &commit),
    ] {
        workspace.copying_recipe(&format!("git = '{url}'\nrev = '{rev}'"));
        for (command, store) in [("lock", "first"), ("fetch", "second")] {
            let mut bundle = workspace.command([command, ".", "--json", "--store", store]);
            let run = bundle
                .env("GIT_CONFIG_GLOBAL", &settings)
                .env("GIT_DIR", "elsewhere")
                .run()
                .succeeds();
            if let Some(tree) = run.json()["sources"]["input"].as_str() {
                assert_eq!(workspace.read(format!("{tree}/file")), "one\n", "{url}");
            }
        }
        workspace.shell("chmod -R u+w second; rm -r second");
    }
}

#[test]
fn a_branch_is_followed_and_a_tag_moves_only_by_update() {
    let workspace = Workspace::new();
    let publish = |text: &str| {
        workspace.write("repository/file", text);
        let script =
            "commit repository; git -C repository tag -f v1; git clone -q --bare repository new
            git -C new update-server-info; rm -rf site; mv new site; git -C site rev-parse HEAD";
        with_git(&workspace, script).last_line().to_owned()
    };
    let file = |arguments: &[&str]| workspace.read(built(&workspace, arguments).join("file"));
    let site = workspace.path("site");
    let server = Server::start(move |request, _| serve_file(&site, &request.path));
    workspace.copying_recipe(&format!("git = '{}'\nrev = 'v1'\nlock = false", server.address));
    let at = |rev: &str| format!("--source=input=git+{}/.@{rev}", server.address);
    let replaced = format!("--source=input=git+file://{}@v1", workspace.path("site").display());
    let all = || [file(&["."]), file(&[".", &replaced]), file(&[".", &at("main")])];

    publish("one");
    assert_eq!(all(), ["one"; 3]);
    let second = publish("two");
    assert_eq!(all(), ["one", "one", "two"]);
    workspace.bundle(["update"]).succeeds().says(&second).says("pinned on first use");
    assert_eq!(all(), ["two"; 3]);

    workspace.bundle(["build", ".", &at("main"), "--offline"]).succeeds().says(&second);
    workspace.bundle(["build", ".", "--offline"]).succeeds().never_says("warning");
    workspace.shell("mv site away");
    workspace.bundle(["build", ".", &at("main")]).exits(1).says("--offline").says(&second);
}
