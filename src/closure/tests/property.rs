//! On generated graphs, the model and the real loader agree.

use std::path::Path;
use std::process::Command;

use super::fixture::run;
use super::graph::Generator;
use super::{Random, setting};
use crate::closure::loader::Loader;
use crate::closure::stage::Staged;
use crate::closure::walk::{Callers, load};
use crate::closure::{Error, Layout, Rules};

/// The files of the tree in the order that they load, or the file name that was not found.
type Outcome = Result<Vec<String>, String>;

fn real(tree: &Path, rules: &Rules) -> Outcome {
    let tree = fs_err::canonicalize(tree).unwrap();
    let mut command = Command::new(tree.join("bin/app"));
    command.envs(rules.library_path.first().map(|folder| ("LD_LIBRARY_PATH", tree.join(folder))));
    for (caller, names) in &rules.dlopen {
        command.arg(tree.join(caller)).arg(names[0].as_str());
    }
    let output = run(&mut command);
    if output.status.success() {
        let prefix = format!("{}/", tree.display());
        let paths = str::from_utf8(&output.stdout).unwrap().lines();
        return Ok(paths.filter_map(|path| path.strip_prefix(&prefix)).map(String::from).collect());
    }
    let message = String::from_utf8(output.stderr).unwrap();
    let failure = message.rsplit("shared libraries: ").next().unwrap();
    Err(file_name(failure.split(':').next().unwrap()))
}

fn modelled(layout: &Layout, rules: &Rules) -> Outcome {
    let mut stage = Staged::new(layout, &rules.provided).unwrap();
    let root = stage.objects.iter().position(|object| object.path.as_str() == "bin/app").unwrap();
    let mut callers = Callers::new(&stage, rules).unwrap();
    let mut loader = Loader {
        stage: &mut stage,
        rules,
        on_missing: &mut |stage, asked| Err(asked.not_in_tree(stage)),
    };
    match load(root, &mut loader, &mut callers) {
        Ok(process) => {
            let objects = process.loaded.iter().filter_map(|loaded| loaded.object(&stage));
            Ok(objects.map(|object| object.path.to_string()).collect())
        }
        Err(Error::Missing { name, .. }) => Err(file_name(&name)),
        Err(error) => panic!("{error}"),
    }
}

fn file_name(path: &str) -> String {
    path.rsplit('/').next().unwrap().to_owned()
}

#[test]
fn the_same_files_load_in_the_same_order() {
    let (generator, cases) = (Generator::new(true), setting("BUNDLE_TEST_GRAPHS", 200));
    let mut loaded = 0;
    for seed in 0..cases {
        let fixture = generator.generate(&mut Random(seed));
        let expected = real(&fixture.path("tree"), &fixture.rules);
        assert_eq!(modelled(&fixture.layout_of("tree"), &fixture.rules), expected, "seed {seed}");
        loaded += u64::from(expected.is_ok());
    }
    println!("{cases} graphs: {loaded} load, {} lack the same library", cases - loaded);
    assert!(loaded > cases / 5 && loaded < cases * 4 / 5, "{loaded} of {cases} load");
}

#[test]
fn every_graph_loads_once_it_is_collected() {
    let (generator, cases) = (Generator::new(false), setting("BUNDLE_TEST_GRAPHS", 100));
    let mut fixed = 0;
    for seed in 0..cases {
        let fixture = generator.generate(&mut Random(seed));
        let packed = fixture.pack().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let outcome = real(&packed.path(""), &fixture.rules);
        assert!(outcome.is_ok(), "seed {seed}: {outcome:?}");
        assert_eq!(modelled(&packed.layout, &fixture.rules), outcome, "seed {seed}");
        fixed += u64::from(real(&fixture.path("tree"), &fixture.rules).is_err());
    }
    println!("{cases} graphs load once collected; {fixed} did not before");
    assert!(fixed > cases / 5, "{fixed} of {cases} needed a fix");
}
