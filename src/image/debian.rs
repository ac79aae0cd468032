//! A layer of Debian packages. No package's script is run: what they would do is done here.

use super::files::Files;
use super::system::LIBRARIES;
use crate::artifact;
use crate::fetch::{self, Fetcher, Package};
use crate::store::{self, Entry, RelativePath};
use crate::system::{Error, Fault};

/// These are links into `/usr`, and a folder in a layer would replace the link.
const MERGED_FOLDERS: [&str; 4] = ["bin", "sbin", "lib", "lib64"];
const LEFT_OUT: [&str; 5] =
    ["usr/include", "usr/share/info", "usr/share/lintian", "usr/share/locale", "usr/share/man"];
/// Some vendors' packages install here, where the loader looks only after `ldconfig`.
const LOCAL_LIBRARIES: &str = "usr/local/lib";
/// Vulnerability scanners read these, as they do in other images that have no dpkg.
const RECORDS: &str = "var/lib/dpkg/status.d";

/// A package, and what its control file says.
pub struct Deb<'a> {
    pub package: Package<'a>,
    control: fetch::debian::Control,
}

impl<'a> Deb<'a> {
    pub fn read(fetcher: &Fetcher<'_>, package: Package<'a>) -> Result<Self, Error> {
        let control = fetcher.control(package.pin.expect("a Debian package has a pin"))?;
        Ok(Self { package, control })
    }

    pub fn version(&self) -> &str {
        &self.control.version
    }
}

/// The files of the `tools`, each a program with its library, are left out.
pub fn merge(debs: &[Deb<'_>], tools: &[&str]) -> Result<Files, Error> {
    let mut files = Files::default();
    for Deb { package, control } in debs {
        for (path, entry) in package.installed().filter(|(path, _)| is_wanted(path, tools)) {
            let source = package.folder.root.join(&path);
            let top = path.components().next().unwrap_or_default();
            let is_the_link = path.as_str() == top && *entry != Entry::Directory;
            let path = if MERGED_FOLDERS.contains(&top) && !is_the_link {
                RelativePath::fixed("usr").join(&path)
            } else {
                path
            };
            if files.tree.get(&path).is_some_and(|other| other != entry) {
                let label = package.pin.map(|pin| pin.file.file_name()).unwrap_or_default();
                return Err(Fault::new(
                    format!("{label} and another package hold different files at /{path}"),
                    "give each package once, and take them from one release",
                )
                .into());
            }
            files.add(path, entry.clone(), source);
        }
        files.packages.extend(package.pin.map(|pin| artifact::Package {
            name: control.name.clone(),
            version: control.version.clone(),
            ..artifact::Package::pinned(pin)
        }));
        let record = format!("{RECORDS}/{}", control.name).parse().map_err(store::Error::from)?;
        files.add_bytes(record, format!("{}\nStatus: install ok installed\n", control.text.trim()));
    }
    Ok(files)
}

fn is_wanted(path: &RelativePath, tools: &[&str]) -> bool {
    let name = path.file_name();
    !LEFT_OUT.iter().any(|folder| path.strip_prefix(&RelativePath::fixed(folder)).is_some())
        && !name.starts_with("changelog")
        && !tools.iter().any(|tool| name.trim_start_matches("lib").starts_with(tool))
}

/// Does the work of `ldconfig`: each library gets its soname in the folder that is `searched`.
pub fn link_by_soname(files: &mut Files, searched: &RelativePath) {
    let is_installed =
        |path: &&RelativePath| [LOCAL_LIBRARIES, LIBRARIES].contains(&path.parent().as_str());
    let libraries = files.tree.entries.iter().filter(|(_, entry)| entry.is_file());
    let links: Vec<(RelativePath, RelativePath)> = (libraries.map(|(path, _)| path))
        .filter(is_installed)
        .filter_map(|path| {
            Some((searched.join(&files.library_at(path)?.soname()?.parse().ok()?), path.clone()))
        })
        .collect();
    for (link, library) in links {
        if files.tree.get(&link).is_none() {
            files.add_link(link, library.relative_to(searched));
        }
    }
}
