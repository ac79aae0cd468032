//! `bundle publish`, thin artifacts and the signed index.

mod index;
mod owner;
mod publishers;
mod real;
mod runners;
mod thin;
mod wheels;
mod workflow;

use std::process::Command;

use serde_json::Value;
use wheels::WheelIndex;

use super::Team;
use crate::harness::{Run, Runs, Workspace, noise};

/// Of the recipe's own large file, and of the vendor's that it ships.
const OWN_BYTES: usize = 300_000;
const VENDOR_BYTES: usize = 200_000;
const UNUSED_BYTES: usize = 2_000_000;

/// Two releases share a build. `copy` is the vendor's file, come by another way.
const RECIPE: &str = "schema = 2
name = 'tool'
version = '{{release}}'

[option.release.value]
'1.0' = { build = 'a' }
'1.1' = { build = 'a' }
'2.0' = { build = 'b' }

[option.flavour]
values = ['plain', 'spicy', 'sweet', 'sour']

[source.own]
path = 'builds/{{release.build}}'

[source.vendor]
wheels = ['thing==1.0']
vendor = true

[output.tool]
home = 'lib/tool'
files = { 'lib/tool/own' = 'own:.', 'lib/tool/vendor/' = ['vendor:lib/{packed,stored}'] }
";

/// A team that publishes a recipe with a vendor's wheel, and the index that has the wheel.
pub struct Project {
    team: Team,
    wheels: WheelIndex,
}

impl Project {
    fn new() -> Self {
        let team = Team::of(Workspace::new());
        team.write("recipe.toml", RECIPE);
        Self::of(team, ".")
    }

    /// Adds the files that [`RECIPE`] names to a team that has a recipe.
    fn of(mut team: Team, recipe: &str) -> Self {
        for (name, seed, size) in [
            ("builds/a/large", 1, OWN_BYTES),
            ("builds/b/large", 2, OWN_BYTES),
            ("thing-1.0.data/data/lib/packed", 3, VENDOR_BYTES - 5000),
            ("thing-1.0.data/data/lib/stored", 4, 5000),
            ("thing-1.0.data/data/lib/unused", 5, UNUSED_BYTES),
        ] {
            team.write(name, noise(seed, size));
        }
        team.write("thing-1.0.dist-info/LICENSE", "The vendor's terms.\n");
        team.shell(
            r#"cp thing-1.0.data/data/lib/stored builds/a/copy; mkdir wheels builds/a/empty owner
            cd builds/a; echo 'echo runs' >small; chmod +x small; ln -s small link; touch nothing; cd ../..
            python3 -c 'if True:
                import glob, zipfile
                with zipfile.ZipFile("wheels/thing-1.0-py3-none-any.whl", "w") as wheel:
                    for name in glob.glob("thing-1.0.*/**", recursive=True):
                        wheel.write(name, compress_type=0 if "stored" in name else 8)'"#,
        );
        let wheels = WheelIndex::of(team.path("wheels"));
        team.variables.push(("BUNDLE_PYTHON_INDEX", wheels.address.clone()));
        team.on("builder", &format!("lock {recipe}")).run().succeeds();
        Self { team, wheels }
    }

    fn publisher(&self, cache: &str, more: &str) -> Command {
        self.on(
            "builder",
            &format!("publish . --json --cache {cache} --sign keys/bundle.key {more}"),
        )
    }

    #[track_caller]
    fn publish(&self, cache: &str, release: &str) -> Value {
        let run = self.publisher(cache, &format!("--with release={release}")).run();
        self.wheels.take_count();
        run.succeeds().json()["published"][0].clone()
    }

    /// Someone who has no recipe and no programs. Their prefix has their name.
    fn owner(&self, machine: &str, cache: &str, more: &str) -> Command {
        let mut install = self.on(machine, &format!("install tool --prefix {machine} {more}"));
        let cache = if cache.contains("://") { cache.into() } else { self.path(cache) };
        install.arg("--cache").arg(cache).env("BUNDLE_TRUST", self.read("keys/bundle.pub"));
        install.current_dir(self.path("owner")).env("PATH", "/nowhere");
        install
    }

    fn install(&self, machine: &str, cache: &str, release: &str) -> Run {
        self.owner(machine, cache, &format!("--with release={release}")).run()
    }

    /// Compares every byte, mode and link, the manifest too, with those of a local build.
    #[track_caller]
    fn has_the_built_files(&self, machine: &str, release: &str) {
        let built = self.on("builder", &format!("build . --with release={release}")).run();
        self.shell("rm -rf built");
        self.unpack(built.succeeds().last_line().as_ref(), "built");
        let list = "find . -printf '%p %y %l\\n' -type f -perm -u+x -print | sort";
        self.shell(&format!(
            "diff -r {{built,owner/{machine}}}/lib/tool
            diff <(cd built/lib/tool; {list}) <(cd owner/{machine}/lib/tool; {list})"
        ));
    }
}

impl std::ops::Deref for Project {
    type Target = Team;

    fn deref(&self) -> &Team {
        &self.team
    }
}
