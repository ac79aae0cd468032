//! The root that checks run in.

use std::collections::BTreeSet;
use std::path::Path;

use crate::build::exec::{ETC_FILES, Sandbox, write_etc};
use crate::build::pack::Inputs;
use crate::build::{Error, Target};
use crate::closure::glibc_libraries;
use crate::store::{Entry, Folder};

/// What the sandbox mounts for itself.
const OWN_MOUNTS: [&str; 4] = ["dev", "etc", "proc", "tmp"];
const TOOLS: &str = "/tools";
/// Before 2.34, glibc opens this to read `/etc/passwd`.
const USER_LOOKUP: &str = "libnss_files.so.2";

pub enum CheckRoot {
    /// Only glibc, the output's `host.libraries`, and a shell if `host.from` has one.
    Bare,
    /// Those of these parts that this machine has. Folders are read-only.
    Host {
        folders: &'static [&'static str],
        devices: &'static [&'static str],
    },
    Tree(Folder),
}

impl CheckRoot {
    /// `etc` is an empty folder that lasts as long as the sandbox.
    pub(super) fn sandbox(
        &self,
        inputs: &Inputs<'_>,
        target: &Target<'_>,
        etc: &Path,
    ) -> Result<Sandbox, Error> {
        let mut sandbox = Sandbox::new();
        write_etc(etc, "/tmp")?;
        let mut own = &ETC_FILES[..];
        match self {
            Self::Bare => {
                add_host_list(&mut sandbox, inputs, target)?;
                add_shell(&mut sandbox, inputs);
            }
            Self::Host { folders, devices } => {
                folders.iter().fold(&mut sandbox, |sandbox, folder| sandbox.host_folder(folder));
                devices.iter().fold(&mut sandbox, |sandbox, device| sandbox.host_devices(device));
                // The host names itself, and its `/etc` has no room for a file that it lacks.
                own = &["passwd", "group"];
            }
            // Mounted part by part, since a read-only root would have no room for the artifact.
            Self::Tree(folder) => {
                for (path, entry) in &folder.tree.entries {
                    let is_mounted = match path.parent().as_str() {
                        "" => !OWN_MOUNTS.contains(&path.as_str()),
                        "etc" => !own.contains(&path.file_name()),
                        _ => false,
                    };
                    match entry {
                        _ if !is_mounted => continue,
                        Entry::Link { target } => sandbox.link(&format!("/{path}"), target),
                        _ => sandbox.read_only(&folder.root.join(path), &format!("/{path}")),
                    };
                }
            }
        }
        for file in own {
            sandbox.read_only(&etc.join(file), &format!("/etc/{file}"));
        }
        Ok(sandbox)
    }
}

/// The programs of `host.from`, if bash is among them. They are not at `/env`, where a file that
/// still names its old place would find it.
fn add_shell(sandbox: &mut Sandbox, inputs: &Inputs<'_>) {
    let host = inputs.output.host.from.as_ref().map(|name| &inputs.folders[name].root);
    if let Some(host) = host.filter(|host| host.join("bin/bash").exists()) {
        sandbox.read_only(host, TOOLS).link_shell(TOOLS).set("PATH", format!("{TOOLS}/bin:/bin"));
    }
}

fn add_host_list(
    sandbox: &mut Sandbox,
    inputs: &Inputs<'_>,
    target: &Target<'_>,
) -> Result<(), Error> {
    let Some(from) = &inputs.output.host.from else {
        let outputs = &inputs.recipe.definition.output;
        let (name, _) = outputs.get_key_value(&target.output).expect("the output exists");
        let error = inputs.recipe.error(&name.span, "checks need a host to run on");
        return Err(error
            .with_remedy("set `host.from` to a conda source that holds `sysroot_linux-64`")
            .into());
    };
    let folders = inputs.host_folders();
    for library in glibc_libraries()
        .chain(USER_LOOKUP.parse())
        .chain(inputs.output.host.libraries.iter().cloned())
        .collect::<BTreeSet<_>>()
    {
        match folders.iter().map(|folder| folder.join(library.as_str())).find(|file| file.is_file())
        {
            Some(file) => drop(sandbox.read_only(&file, &format!("/lib64/{library}"))),
            None if inputs.output.host.libraries.contains(&library) => {
                return Err(inputs
                    .recipe
                    .error(&from.span, format!("`{from}` has no copy of the host's {library}"))
                    .into());
            }
            None => {}
        }
    }
    Ok(())
}
