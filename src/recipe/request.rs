//! What a source asks for, and the lockfile answers.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};

use super::address::SourceUrl;
use super::cargo_lock::LockedCrate;
use super::spec::{CondaSpec, CrateSpec, PythonSpec};
use super::values::{InvalidValue, Name};
use crate::store::Digest;

/// Sources that ask for the same thing share their pins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Request {
    #[serde(flatten)]
    pub terms: Terms,
    /// The git revision, the Debian suite, the wheels' Python, or the list of hashes that vouches for a URL.
    pub at: Option<String>,
    pub depends: bool,
    pub sha256: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Conda,
    Wheel,
    Deb,
    Sdist,
    Crate,
    Url,
    Git,
}

impl Kind {
    /// Whether packages of this kind are installed side by side, as opposed to being one tree.
    pub fn is_package_set(self) -> bool {
        matches!(self, Self::Conda | Self::Wheel | Self::Deb)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Terms {
    Conda(BTreeSet<CondaSpec>),
    Wheels(BTreeSet<PythonSpec>),
    Debs(BTreeSet<Name>),
    Sdist(PythonSpec),
    Crate(CrateSpec),
    /// Those of a `Cargo.lock`.
    Crates(BTreeSet<LockedCrate>),
    Url(SourceUrl),
    Git(SourceUrl),
}

impl Terms {
    /// The reverse of [`Self::kind`] and [`Self::written`].
    pub fn parse(kind: Kind, written: &[String]) -> Result<Self, InvalidValue> {
        fn each<T: FromStr + Ord>(written: &[String]) -> Result<BTreeSet<T>, T::Err> {
            written.iter().map(|term| term.parse()).collect()
        }
        let only = || match written {
            [term] => Ok(term),
            _ => Err(InvalidValue(format!("a {kind} request has exactly one line"))),
        };
        Ok(match kind {
            Kind::Conda => Self::Conda(each(written)?),
            Kind::Wheel => Self::Wheels(each(written)?),
            Kind::Deb => Self::Debs(each(written)?),
            Kind::Sdist => Self::Sdist(only()?.parse()?),
            Kind::Crate if written.iter().any(|term| term.contains(" sha256:")) => {
                Self::Crates(each(written)?)
            }
            Kind::Crate => Self::Crate(only()?.parse()?),
            Kind::Url => Self::Url(only()?.parse()?),
            Kind::Git => Self::Git(only()?.parse()?),
        })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Conda(_) => Kind::Conda,
            Self::Wheels(_) => Kind::Wheel,
            Self::Debs(_) => Kind::Deb,
            Self::Sdist(_) => Kind::Sdist,
            Self::Crate(_) | Self::Crates(_) => Kind::Crate,
            Self::Url(_) => Kind::Url,
            Self::Git(_) => Kind::Git,
        }
    }

    /// As the lockfile has them: sorted as text.
    pub fn written(&self) -> Vec<String> {
        let mut written: Vec<String> = match self {
            Self::Conda(specs) => specs.iter().map(ToString::to_string).collect(),
            Self::Wheels(specs) => specs.iter().map(ToString::to_string).collect(),
            Self::Debs(names) => names.iter().map(ToString::to_string).collect(),
            Self::Sdist(spec) => vec![spec.to_string()],
            Self::Crate(spec) => vec![spec.to_string()],
            Self::Crates(crates) => crates.iter().map(ToString::to_string).collect(),
            Self::Url(address) | Self::Git(address) => vec![address.to_string()],
        };
        written.sort();
        written
    }

    /// The conda packages or wheels that it names, in any version.
    pub fn packages(&self) -> BTreeSet<String> {
        match self {
            Self::Conda(specs) => specs.iter().map(CondaSpec::package).collect(),
            Self::Wheels(specs) => specs.iter().map(|spec| spec.name.to_string()).collect(),
            _ => BTreeSet::new(),
        }
    }
}

/// By text, since this is the order of a lockfile, which an artifact carries.
impl Ord for Terms {
    fn cmp(&self, other: &Self) -> Ordering {
        self.kind().cmp(&other.kind()).then_with(|| self.written().cmp(&other.written()))
    }
}

impl PartialOrd for Terms {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Terms {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(2))?;
        map.serialize_entry("kind", &self.kind())?;
        map.serialize_entry("terms", &self.written())?;
        map.end()
    }
}

impl fmt::Display for Terms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Crates(crates) => write!(f, "sources of a Cargo.lock ({})", crates.len()),
            _ => f.write_str(&self.written().join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Kind, Request, Terms};

    /// Released stores name a pin of first use by the hash of this text.
    #[test]
    fn a_request_is_hashed_as_released_stores_hashed_it() {
        let terms = Terms::parse(Kind::Wheel, &["a==1".to_owned(), "a-b==2".to_owned()]).unwrap();
        let request = Request { terms, at: None, depends: false, sha256: None };
        assert_eq!(
            serde_json::to_string(&request).unwrap(),
            r#"{"kind":"wheel","terms":["a-b==2","a==1"],"at":null,"depends":false,"sha256":null}"#
        );
    }

    #[test]
    fn terms_that_do_not_fit_their_kind_are_refused() {
        let refusal = |kind, written: &[&str]| {
            let written: Vec<String> = written.iter().map(ToString::to_string).collect();
            Terms::parse(kind, &written).unwrap_err().to_string()
        };
        assert!(refusal(Kind::Crate, &["a@1", "b@1"]).contains("exactly one"));
        assert!(refusal(Kind::Wheel, &["a@1"]).contains("NAME==VERSION"));
    }
}
