//! Installs an artifact in a prefix, rolls it back and removes it.

mod disk;
mod installation;
mod ownership;
mod placement;
mod receipt;
pub mod source;
pub mod stamp;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use installation::RECORDS;
use installation::{Installation, RECEIPT};
use placement::Placement;
use receipt::Receipt;
pub use receipt::Version;
use serde::Serialize;

use crate::artifact::{self, Artifact};
use crate::lock::PLATFORM;
use crate::recipe::{Name, list};
use crate::store::{Digest, RelativePath, Scratch, TreeWriter, remove_all};
use crate::system::library::Shortfall;
use crate::system::{Error, Fault, Owner, System, children, describe, file_name, unpack_verified};

/// The paths of an artifact that a prefix has elsewhere.
pub type Moves = BTreeMap<RelativePath, RelativePath>;
/// Judges the unpacked artifact, beyond what its manifest asks of any host.
pub type Condition<'a> = &'a (dyn Fn(&Artifact) -> Result<Moves, Error> + Sync);

/// What a command did to a prefix.
#[derive(Serialize)]
pub struct Change {
    pub name: Name,
    pub prefix: PathBuf,
    pub from: Option<Version>,
    pub to: Option<Version>,
    #[serde(skip)]
    pub home: RelativePath,
}

pub fn install(
    system: &System,
    artifact: &Artifact,
    prefix: &Path,
    condition: Condition<'_>,
) -> Result<Change, Error> {
    let manifest = &artifact.manifest;
    let name: Name = manifest.identity.name.parse().map_err(|error| {
        Fault::new(format!("the artifact has a bad name: {error}"), "build it again")
    })?;
    let shared =
        Owner::of(&[prefix.to_owned()]).map(|owner| share(artifact, &owner)).transpose()?;
    let artifact = shared.as_ref().map_or(artifact, |(copy, ..)| copy);
    change(prefix, &name, |installation| {
        installation.settle()?;
        installation.require_same_software(manifest)?;
        let root = system.inside(&Placement::root_in(
            &installation.prefix,
            manifest,
            &installation.records,
        )?);
        manifest.require_room(&root)?;
        manifest.warn_of(|finding| !finding.rewritten);
        let mut writer = TreeWriter::new(installation.scratch()?);
        let earlier = installation.receipt.versions.last().map(|last| installation.kept(last.id));
        let earlier = earlier.and_then(|folder| Artifact::open(&folder).ok());
        unpack_verified(artifact, earlier.as_ref(), &mut writer)?;
        let copy = artifact.rewrite_copy(&mut writer, &root)?;
        let unpacked = writer.folder();
        let placement = admit(system, installation, &copy, condition)?;

        let (id, _) = Digest::of_file(&unpacked.root.join(manifest.path()))?;
        let kept = installation.kept(id);
        disk::make_folders(kept.parent().unwrap_or(&kept))?;
        disk::switch(&unpacked.root, &kept)?;
        let history = &mut installation.receipt.versions;
        if history.last().is_none_or(|last| last.id != id) {
            let identity = manifest.identity.clone();
            history.push(Version { id, release: identity.version, options: identity.options });
        }
        installation.switch_to(id, &placement)?;
        Ok(())
    })
}

/// A copy that `owner` can read, and others cannot. It lasts as long as the rest of the result.
fn share(
    artifact: &Artifact,
    owner: &Owner,
) -> Result<(Artifact, TreeWriter, tempfile::TempDir), Error> {
    let folder = tempfile::tempdir()?;
    let mut writer = TreeWriter::new(Scratch::new_in(folder.path())?);
    unpack_verified(artifact, None, &mut writer)?;
    let root = writer.folder().root.clone();
    for place in root.ancestors().take_while(|place| place.starts_with(folder.path())) {
        std::os::unix::fs::chown(place, None, Some(owner.gid))?;
        fs_err::set_permissions(place, PermissionsExt::from_mode(0o750))?;
    }
    Ok((artifact.copy_in(&root), writer, folder))
}

pub fn roll_back(
    system: &System,
    prefix: &Path,
    name: Option<Name>,
    condition: Condition<'_>,
) -> Result<Change, Error> {
    let name = installed_name(prefix, name)?;
    change(prefix, &name, |installation| {
        installation.settle()?;
        let [.., earlier, _] = installation.receipt.versions.as_slice() else {
            let problem = format!("{} has no earlier version of {name}", prefix.display());
            return Err(Fault::new(problem, "`bundle uninstall` removes this one").into());
        };
        let (id, root) = (earlier.id, installation.kept(earlier.id));
        let artifact = Artifact::open(&root)?;
        let verdict = artifact::verify(&artifact)?;
        if !verdict.is_intact() {
            let problem = format!("the kept copy of {earlier} has {}", describe(&verdict));
            return Err(Fault::new(problem, "install that version from its artifact").into());
        }
        let placement = admit(system, installation, &artifact, condition)?;
        installation.switch_to(id, &placement)?;
        Ok(())
    })
}

/// `also` are files in the prefix that go with it, once nothing stands in the way.
pub fn uninstall(prefix: &Path, name: &Name, also: &[PathBuf]) -> Result<Change, Error> {
    change(prefix, name, |installation| {
        if !installation.receipt.versions.is_empty() {
            installation.require_ownership(&installation.receipt.home, std::iter::empty())?;
        }
        installation.clear()?;
        Ok(also.iter().try_for_each(|file| remove_all(file))?)
    })
}

/// An empty one for what is not installed.
pub fn receipt(prefix: &Path, name: &str) -> Result<Receipt, Error> {
    Receipt::read(&record(prefix, name))
}

/// The file of that receipt.
pub fn record(prefix: &Path, name: &str) -> PathBuf {
    prefix.join(RECORDS).join(name).join(RECEIPT)
}

/// The newest version that the prefix has a receipt for, and the folder of its kept copy.
pub fn recorded(prefix: &Path, name: &str) -> Option<(Version, PathBuf)> {
    let version = receipt(prefix, name).ok()?.versions.pop()?;
    let kept = record(prefix, name).with_file_name("versions").join(version.id.hex());
    Some((version, kept))
}

/// Runs `work` with the rights of the prefix's owner, and tidies up whether or not it fails.
fn change(
    prefix: &Path,
    name: &Name,
    work: impl FnOnce(&mut Installation) -> Result<(), Error> + Send,
) -> Result<Change, Error> {
    Owner::act(Owner::of(&[prefix.to_owned()]).as_ref(), || change_here(prefix, name, work))
}

fn change_here(
    prefix: &Path,
    name: &Name,
    work: impl FnOnce(&mut Installation) -> Result<(), Error>,
) -> Result<Change, Error> {
    let mut installation = Installation::open(prefix, name)?;
    let in_use = |at: &Installation| at.live().map(|live| at.receipt.versions[live].clone());
    let (from, history) = (in_use(&installation), installation.receipt.versions.clone());
    let outcome = work(&mut installation);
    let to = in_use(&installation);
    if outcome.is_err() && to == from {
        installation.receipt.versions = history;
        // The first error is the one to report, and the next command settles again.
        let _ = installation.settle();
    }
    let (prefix, home) = (installation.prefix.clone(), installation.receipt.home.clone());
    let closed = installation.close();
    outcome?;
    closed?;
    Ok(Change { name: name.clone(), prefix, from, to, home })
}

/// Decides whether the unpacked artifact may go in the prefix, and where.
fn admit(
    system: &System,
    installation: &Installation,
    artifact: &Artifact,
    condition: Condition<'_>,
) -> Result<Placement, Error> {
    let manifest = &artifact.manifest;
    let Installation { prefix, records, receipt, .. } = installation;
    if manifest.platform != PLATFORM {
        let problem = format!("the artifact is for {}, not {PLATFORM}", manifest.platform);
        return Err(Fault::new(problem, "build it on this machine").into());
    }
    if let Some(level) =
        manifest.host.processor.filter(|it| !it.is_met_here() && !system.is_mounted())
    {
        let problem = format!("the artifact needs a processor of {level}, and this one is older");
        return Err(Fault::new(problem, "ask for a build with an older -march").into());
    }
    let moves = condition(artifact)?;
    // A conda prefix has its own libstdc++, which its programs find first.
    if let Some(shortfall) = Shortfall::of(manifest, &system.search(vec![prefix.join("lib")])) {
        return Err(shortfall.on_host().into());
    }
    let mut placement = Placement::of(manifest, records);
    placement.home = moves.get(&placement.home).cloned().unwrap_or(placement.home);
    for path in manifest.host.provided.iter().map(|path| moves.get(path).unwrap_or(path)) {
        let problem = if receipt.files.contains(path) {
            format!("the artifact needs {path}, which would go with the version that it replaces")
        } else if !prefix.join(path).exists() {
            format!("the artifact needs {path}, which {} lacks", prefix.display())
        } else {
            continue;
        };
        let remedy = "install the output that brings that file";
        return Err(Fault::new(problem, remedy).into());
    }
    if records.strip_prefix(&placement.home).is_some() {
        let problem = format!("the artifact owns {}, where receipts are kept", placement.home);
        return Err(Fault::new(problem, "give it another `home`, or unpack it with tar").into());
    }
    if !receipt.versions.is_empty() && receipt.home != placement.home {
        let problem =
            format!("the installed version lies in {}, and this one would not", receipt.home);
        return Err(Fault::new(problem, "run `bundle uninstall` first").into());
    }
    installation.require_ownership(&placement.home, placement.beside.keys())?;
    Ok(placement)
}

/// `wanted`, or else the only artifact that the prefix has records of.
pub fn installed_name(prefix: &Path, wanted: Option<Name>) -> Result<Name, Fault> {
    let records = children(&prefix.join(RECORDS));
    // Only a kill leaves our folder without a receipt, and then it holds no file.
    let is_ours = |folder: &&PathBuf| {
        folder.join(RECEIPT).is_file()
            || (folder.is_dir() && children(folder).iter().all(|child| child.ends_with("staging")))
    };
    let mut names: Vec<Name> =
        records.iter().filter(is_ours).filter_map(|at| file_name(at).parse().ok()).collect();
    names.retain(|name| wanted.as_ref().is_none_or(|wanted| wanted == name));
    match names.as_slice() {
        [name] => Ok(name.clone()),
        [] => Err(Fault::new(
            format!(
                "{} has no receipt{}",
                prefix.display(),
                wanted.map(|name| format!(" for {name}")).unwrap_or_default()
            ),
            "give the --prefix that `bundle install` was given",
        )),
        _ => Err(Fault::new(
            format!("{} has several artifacts", prefix.display()),
            format!("name one of: {}", list(&names)),
        )),
    }
}
