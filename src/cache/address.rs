//! What `--cache` names. An address may hold a secret, so it is never shown whole.

use std::path::PathBuf;
use std::{fmt, io};

use oci_spec::distribution::Reference;
use url::Url;

use super::backend::{Backend, DeniedReads};
use super::registry::{Access, Registry};
use super::{Error, folder, oci, s3, web};
use crate::http::redact_base;
use crate::store::Digest;

#[derive(Clone, PartialEq)]
pub enum Address {
    Folder(PathBuf),
    Web(Url),
    S3 { bucket: String, prefix: String },
    Oci(Reference),
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let refused = |cause: &str| {
            Error::usage(
                format!("--cache names no cache: {cause}"),
                "write a folder, https://HOST/PATH, s3://BUCKET/PREFIX or oci://REGISTRY/REPOSITORY",
            )
        };
        if text.trim().is_empty() {
            return Err(refused("it is empty"));
        }
        let Some((scheme, rest)) = text.trim().split_once("://") else {
            return Ok(Self::Folder(text.into()));
        };
        let url = || Url::parse(text.trim()).map_err(|error| refused(&error.to_string()));
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let path = path.trim_matches('/');
        match scheme.to_ascii_lowercase().as_str() {
            "file" => (url()?.to_file_path().map(Self::Folder))
                .map_err(|()| refused("a file URL has three slashes, as in file:///srv/cache")),
            "http" | "https" => url().map(Self::Web),
            "s3" | "oci" if rest.contains(['@', '?']) => Err(refused(
                "credentials and settings come from the AWS variables or `docker login`, not from the address",
            )),
            "s3" if host.is_empty() || host.contains(':') => {
                Err(refused("s3:// is followed by the bucket; AWS_ENDPOINT_URL names the server"))
            }
            "s3" => Ok(Self::S3 { bucket: host.to_owned(), prefix: path.to_owned() }),
            "oci" if path.is_empty() || path.contains(':') => {
                Err(refused("oci:// is followed by a registry and a repository, with no tag"))
            }
            "oci" => {
                // Owners' names may have capitals, and repositories may not.
                let path = path.to_ascii_lowercase();
                format!("{host}/{path}")
                    .parse::<Reference>()
                    .map_err(|error| refused(&error.to_string()))?;
                Ok(Self::Oci(Reference::with_tag(host.to_owned(), path, "latest".to_owned())))
            }
            _ => Err(refused("its scheme is unknown")),
        }
    }

    /// The same with any login, and in any working folder.
    pub(super) fn digest(&self) -> Digest {
        let place = match self {
            Self::Folder(root) => {
                fs_err::canonicalize(root).unwrap_or(root.clone()).display().to_string()
            }
            Self::Web(base) => {
                base.origin().ascii_serialization() + base.path().trim_end_matches('/')
            }
            _ => self.to_string(),
        };
        Digest::of_value("address 1", &place)
    }

    pub(super) fn is_writable(&self) -> bool {
        !matches!(self, Self::Web(_))
    }

    pub(super) fn connect(&self, access: Access) -> io::Result<Box<dyn Backend>> {
        let denied = DeniedReads::new(self.to_string());
        Ok(match self {
            Self::Folder(root) => Box::new(folder::Folder(root.clone())),
            Self::Web(base) => Box::new(web::Web { base: base.clone(), denied }),
            Self::S3 { bucket, prefix } => Box::new(s3::Bucket::new(bucket, prefix, denied)?),
            Self::Oci(repository) => Box::new(oci::Repository(Registry::new(repository, access)?)),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(root) => root.display().fmt(f),
            Self::Web(base) if base.path() == "/" => base.origin().ascii_serialization().fmt(f),
            Self::Web(base) => redact_base(base).fmt(f),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Oci(name) => write!(f, "oci://{}/{}", name.registry(), name.repository()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_are_shown_clean_and_without_secrets() {
        for (written, shown) in [
            ("some folder", "some folder"),
            ("file:///srv/a%20b", "/srv/a b"),
            (" S3://bucket/a/b/\r\n", "s3://bucket/a/b"),
            ("oci://registry.example:5000/Team/cache/", "oci://registry.example:5000/team/cache"),
            ("https://me:secret@cache.example", "https://cache.example"),
            ("https://cache.example/t/secret/arc?token=secret", "https://cache.example/…/"),
        ] {
            assert_eq!(Address::parse(written).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_repeated() {
        for written in [
            "",
            "ftp://me:secret@cache.example",
            "s3://id:secret@bucket",
            "s3://",
            "s3://localhost:9000/secret",
            "oci://registry.example",
            "oci://registry.example/cache:secret",
            "https://me:secret@",
            "file://secret/cache",
        ] {
            let error = Address::parse(written).err().expect(written).to_string();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
