//! How a container is started, as the command line asks.

use std::fmt;
use std::num::NonZeroU16;
use std::str::FromStr;

use super::files::Files;
use crate::artifact::Manifest;
use crate::progress::some_of;
use crate::store::{Entry, RelativePath};
use crate::system::Fault;

/// Where an image of a program holds the artifact.
pub const PREFIX: &str = "opt/app";

pub struct Start {
    pub variables: Vec<(String, String)>,
    pub user: Option<String>,
    pub ports: Vec<Port>,
    pub labels: Vec<(String, String)>,
}

#[derive(Clone)]
pub struct Port {
    number: NonZeroU16,
    protocol: &'static str,
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (number, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        let protocol =
            ["tcp", "udp"].into_iter().find(|it| it.eq_ignore_ascii_case(protocol.trim()));
        (number.trim().parse().ok().zip(protocol))
            .map(|(number, protocol)| Self { number, protocol })
            .ok_or("give a number from 1 to 65535, with /udp after it if need be")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

impl Start {
    pub(super) fn is_root(&self) -> bool {
        self.user.as_ref().is_none_or(|user| matches!(user.split(':').next(), Some("0" | "root")))
    }

    /// Our own base knows only root, and an engine refuses to start as a name that it cannot find.
    pub(super) fn require_numeric_user(&self) -> Result<(), Fault> {
        let mut names = self.user.iter().flat_map(|user| user.split(':'));
        match names.find(|name| *name != "root" && name.parse::<u32>().is_err()) {
            Some(name) => Err(Fault::new(
                format!("the image has no user or group `{name}`"),
                "give a number, as in --user 1000, or a --base that has that name",
            )),
            None => Ok(()),
        }
    }
}

/// The entry point's path in the image. It is sought in the artifact, then from the image's root.
pub fn locate(wanted: &str, artifact: &Manifest, base: &Files) -> Result<String, Fault> {
    let tree = artifact.tree();
    let is_program = |entry: &Entry| matches!(entry, Entry::File { executable: true, .. });
    if let Ok(path) = wanted.trim().trim_start_matches('/').parse::<RelativePath>() {
        let inside =
            path.strip_prefix(&RelativePath::fixed(PREFIX)).unwrap_or_else(|| path.clone());
        if tree.resolve(&inside).and_then(|real| tree.get(&real)).is_some_and(is_program) {
            return Ok(format!("/{PREFIX}/{inside}"));
        }
        if wanted.starts_with('/') && base.real_file(&path).is_some() {
            return Ok(format!("/{path}"));
        }
    }
    let programs = tree
        .entries
        .iter()
        .filter(|(path, entry)| is_program(entry) && !path.file_name().contains(".so"));
    let programs: Vec<_> = programs.map(|(path, _)| path).collect();
    let remedy = if programs.is_empty() {
        "it has no executable file at all".to_owned()
    } else {
        format!("its programs are: {}", some_of(&programs))
    };
    Err(Fault::new(format!("the artifact has no program `{wanted}`"), remedy))
}
