//! The receipt: what `install` has put in a prefix. Each claim is saved before it is acted on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::store::{Digest, RelativePath};
use crate::system::{Error, Fault};

pub const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub format: u32,
    /// The folder that is switched as a whole.
    pub home: RelativePath,
    /// Oldest first. Which one is in use is read from `home`, so the two cannot disagree.
    pub versions: Vec<Version>,
    /// Our files outside `home`.
    pub files: BTreeSet<RelativePath>,
    /// The folders that had to be made: relative to the prefix, or absolute if outside it.
    pub folders: BTreeSet<PathBuf>,
    /// The file that release 0.1 wrote for a service.
    pub drop_in: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// The digest of its manifest.
    pub id: Digest,
    pub release: Option<String>,
    pub options: BTreeMap<String, String>,
}

impl Receipt {
    /// An empty receipt if there is none.
    pub fn read(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let mut text = Vec::new();
        match fs_err::File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Self { format: FORMAT, ..Self::default() });
            }
            file => file?.take(MAX_BYTES).read_to_end(&mut text)?,
        };
        let damaged = |error: serde_json::Error| {
            Fault::new(
                format!("the receipt {} is damaged: {error}", path.display()),
                "nothing was changed; remove its folder and the installed files, then install again",
            )
        };
        let Header { format } = serde_json::from_slice(&text).map_err(damaged)?;
        if format != FORMAT {
            let problem = format!("{} is a receipt of format {format}", path.display());
            return Err(Fault::new(problem, "this release reads format 1; upgrade bundle").into());
        }
        Ok(serde_json::from_slice(&text).map_err(damaged)?)
    }

    /// The last place in the history of the version with this manifest.
    pub fn position(&self, id: Digest) -> Option<usize> {
        self.versions.iter().rposition(|version| version.id == id)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(release) = &self.release {
            write!(f, "{release} ")?;
        }
        f.write_str("(")?;
        self.options.iter().try_for_each(|(name, value)| write!(f, "{name}={value}, "))?;
        write!(f, "{})", self.id.short())
    }
}
