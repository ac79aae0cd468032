//! What conda does with a set of packages: their order, and the place of `noarch: python` ones.

use std::collections::BTreeMap;

use rattler_conda_types::package::{EntryPoint, LinkJson, NoArchLinks};
use serde_json::Value;

use super::archive::malformed;
use super::{CONDA_PREFIX, Error, Fetcher, Package, Pin};
use crate::recipe::{CondaSpec, Kind};
use crate::store::{self, Digest, Folder, RelativePath, TreeWriter};

impl Fetcher<'_> {
    pub(super) fn place_for_python<'a>(
        &self,
        packages: Vec<Package<'a>>,
    ) -> Result<Vec<Package<'a>>, Error> {
        let mut packages = in_install_order(packages)?;
        let python = packages.iter().find_map(|package| {
            Some((
                package.pin.filter(|pin| pin.kind == Kind::Conda && pin.name == "python")?,
                package,
            ))
        });
        let Some((pin, python)) = python else { return Ok(packages) };
        let site = site_packages(pin, &python.folder)?;
        for package in &mut packages {
            let Some(pin) = package.pin else { continue };
            let failed = |cause| Error::unpacking(pin.file.to_string(), cause);
            if index(&package.folder).map_err(failed)?["noarch"] == "python" {
                let key = Digest::of_work("noarch python", &(pin.package_key(), &site));
                let tree = self.store.memoize(key, || {
                    let mut writer = self.store.writer()?;
                    lay_out(&package.folder, &site, &mut writer).map_err(failed)?;
                    Ok::<_, Error>(writer)
                })?;
                package.folder = self.store.folder(tree)?;
            }
        }
        Ok(packages)
    }
}

/// Each after those that it depends on, so that its file wins where two have one name.
fn in_install_order(packages: Vec<Package<'_>>) -> Result<Vec<Package<'_>>, store::Error> {
    type Waiting<'a> = BTreeMap<&'a str, Package<'a>>;
    fn add<'a>(
        name: &str,
        waiting: &mut Waiting<'a>,
        order: &mut Vec<Package<'a>>,
    ) -> Result<(), store::Error> {
        let Some(package) = waiting.remove(name) else { return Ok(()) };
        let index = index(&package.folder)?;
        for spec in index["depends"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            add(&CondaSpec::package_of(spec), waiting, order)?;
        }
        order.push(package);
        Ok(())
    }
    let pins: Vec<&Pin> = packages.iter().filter_map(|package| package.pin).collect();
    if pins.iter().all(|pin| pin.kind != Kind::Conda) {
        return Ok(packages);
    }
    let mut waiting: Waiting<'_> = pins.iter().map(|pin| pin.name.as_str()).zip(packages).collect();
    let mut order = Vec::new();
    pins.iter().try_for_each(|pin| add(&pin.name, &mut waiting, &mut order))?;
    Ok(order)
}

fn index(package: &Folder) -> Result<Value, store::Error> {
    let text = package.text(&RelativePath::fixed("info/index.json"))?;
    text.map_or(Ok(Value::Null), |text| serde_json::from_str(&text).map_err(malformed))
}

/// A free-threaded Python names its own.
fn site_packages(python: &Pin, files: &Folder) -> Result<RelativePath, store::Error> {
    let release: Vec<&str> = python.version.split('.').take(2).collect();
    let usual = format!("lib/python{}/site-packages", release.join("."));
    Ok(index(files)?["python_site_packages_path"].as_str().unwrap_or(&usual).parse()?)
}

fn lay_out(
    package: &Folder,
    site: &RelativePath,
    writer: &mut TreeWriter,
) -> Result<(), store::Error> {
    let programs = RelativePath::fixed("bin");
    let folders = [("site-packages", site), ("python-scripts", &programs)];
    for (path, entry) in &package.tree.entries {
        let moved = folders
            .iter()
            .find_map(|(from, to)| Some(to.join(&path.strip_prefix(&RelativePath::fixed(from))?)));
        writer.add_stored(moved.as_ref().unwrap_or(path), &package.root.join(path), entry)?;
    }
    let Some(links) = package.text(&RelativePath::fixed("info/link.json"))? else { return Ok(()) };
    let LinkJson { noarch, .. } = serde_json::from_str(&links).map_err(malformed)?;
    let NoArchLinks::Python(python) = noarch else { return Ok(()) };
    for EntryPoint { command, module, function } in python.entry_points {
        let name = function.split('.').next().unwrap_or_default();
        let script = format!(
            "#!{CONDA_PREFIX}/bin/python\nimport sys\nfrom {module} import {name}\n\n\
             if __name__ == '__main__':\n    sys.exit({function}())\n"
        );
        writer.add_bytes(&programs.join(&command.parse()?), script.as_bytes(), true)?;
    }
    Ok(())
}
