//! An option's default, and its `latest` release.

use crate::git::with_git;
use crate::harness::Workspace;

const RECIPE: &str = "schema = 3
name = 'app'
version = '{{release}}'
source.code = { git = 'URL', rev = 'app-{{version}}', lock = false }
output.app.files = { engine = 'code:ENGINE' }
[option.release]
values = ['1.9', '1.10', '1.2']
unlisted = { minimum = '1.2', read = { engine = 'code:ENGINE' } }
";

#[test]
fn the_default_may_be_the_newest_listed_release_and_latest_is_the_newest_tag() {
    let workspace = Workspace::new();
    let recipe = RECIPE.replace("URL", &format!("file://{}", workspace.path("app").display()));
    let show = |more: &[&str]| workspace.bundle([&["show", ".", "--json"], more].concat());
    for (default, version) in
        [("", "1.9"), ("default = 'newest'", "1.10"), ("default = '1.2'", "1.2")]
    {
        workspace.write("recipe.toml", recipe.clone() + default);
        assert_eq!(show(&[]).json()["version"], version);
    }
    workspace.write("recipe.toml", recipe.clone() + "default = 'oldest'");
    show(&[]).exits(1).says("has no such value");

    workspace.write("recipe.toml", recipe);
    workspace.write("app/ENGINE", "v7");
    with_git(&workspace, "commit app; git -C app tag app-1.1");
    let latest = || show(&["--with", "release=Latest"]);
    latest().exits(2).says("no tag of");
    for (tags, version) in
        [("app-1.9 app-1.10 v3.0", "1.10"), ("app-1.11 app-2.0-rc1 app-2.0.0-beta", "1.11")]
    {
        with_git(
            &workspace,
            &format!("for tag in {tags}; do git -C app tag -am release $tag; done"),
        );
        assert_eq!(latest().succeeds().json()["version"], version);
    }
    let offline = ["build", "--with", "ollama=latest", "--offline"];
    workspace.bundle(offline).exits(2).says("--with ollama=VERSION");
    let artifact = workspace.build(&[".", "--with", "release=latest"]);
    assert_eq!(artifact, workspace.build(&[".", "--with", "release=1.11"]));
}
