//! What `install` is given: a file, a URL or a recipe, and the proof that each needs.

use std::path::{Path, PathBuf};

use url::Url;

use crate::artifact::Artifact;
use crate::cache::TrustedKey;
use crate::fetch::{Fetcher, Pin, redact};
use crate::recipe::{HashedUrl, Kind, Place};
use crate::selection::StoreAccess;
use crate::store::{Area, Digest, RelativePath};
use crate::system::{Error, Fault};
use crate::usage::Usage;

const SIGNATURE: &str = "minisig";
const HOW_TO_SIGN: &str =
    "`bundle build --out DIR --sign bundle.key` writes it beside the artifact";

pub enum Source {
    Built(Archive),
    Recipe(String),
}

pub enum Archive {
    File(PathBuf),
    Url(Url, Option<Digest>),
}

impl Archive {
    /// The file, once it has the proof that it needs.
    pub fn verified(self, access: &StoreAccess, trust: &Trust) -> miette::Result<PathBuf> {
        let file = match self {
            Self::Url(url, digest) => return download(access, &url, digest, &trust.keys),
            Self::File(file) => file,
        };
        let real = fs_err::canonicalize(&file).map_err(Error::from)?;
        // Not its downloads, where a file lies that has failed this very check.
        let is_own = || {
            let store = access.open().ok()?;
            let trees = store.path(Area::Trees, Digest::of(""));
            Some(real.starts_with(fs_err::canonicalize(trees.parent()?).ok()?))
        };
        if !(trust.keys.is_empty() || trust.is_standing && is_own() == Some(true)) {
            verify_beside(&file, &trust.keys)?;
        }
        Ok(real)
    }
}

pub struct Trust {
    pub keys: Vec<TrustedKey>,
    /// They are the environment's and not this command's, and so must not shut out the user's own builds.
    pub is_standing: bool,
}

impl Source {
    pub fn of(argument: PathBuf) -> Result<Self, Usage> {
        let Some(text) = argument.to_str() else { return Ok(Self::Built(Archive::File(argument))) };
        if text.contains("://") && !argument.exists() {
            return Self::url(text);
        }
        let is_recipe = Place::of_recipe(text).is_ok() && Artifact::open(&argument).is_err();
        Ok(if is_recipe {
            Self::Recipe(text.to_owned())
        } else {
            Self::Built(Archive::File(argument))
        })
    }

    /// The address is never repeated, since it may hold a password.
    fn url(text: &str) -> Result<Self, Usage> {
        let refused = |cause: String| {
            Usage::new(
                format!("the artifact's URL: {cause}"),
                "write https://HOST/FILE, or add #sha256=HASH",
            )
        };
        let HashedUrl { url, sha256 } = text.parse::<HashedUrl>().map_err(|it| refused(it.0))?;
        if !["http", "https", "file"].contains(&url.scheme()) {
            return Err(refused(format!("it starts with {}://", url.scheme())));
        }
        Ok(Self::Built(Archive::Url(url, sha256)))
    }
}

fn download(
    access: &StoreAccess,
    url: &Url,
    digest: Option<Digest>,
    keys: &[TrustedKey],
) -> miette::Result<PathBuf> {
    if digest.is_none() && keys.is_empty() {
        let remedy = "add #sha256=HASH to it, or pass its builder's public key with --trust";
        return Err(Usage::new("nothing vouches for the file at that URL", remedy).into());
    }
    let store = access.open()?;
    let fetcher = Fetcher::new(&store, access.offline);
    let mut beside = url.clone();
    beside.set_path(&format!("{}.{SIGNATURE}", url.path()));
    let signature = (!keys.is_empty()).then(|| fetcher.http.get("the signature", &beside));
    let signature =
        signature.transpose().map_err(|error| Fault::new(error.to_string(), HOW_TO_SIGN))?;
    let draft = Pin {
        kind: Kind::Url,
        name: redact(url),
        version: String::new(),
        file: RelativePath::fixed("artifact.tar.zst"),
        url: Some(url.clone()),
        license: None,
        size: 0,
        digest: Digest::of(""),
    };
    let pin = fetcher.pin(draft, url, digest).map_err(|error| match error {
        crate::fetch::Error::WrongHash { .. } => {
            Fault::new(error.to_string(), "nothing was installed; ask its builder for the hash")
                .into()
        }
        other => miette::Report::from(other),
    })?;
    let file = fetcher.download(&pin)?;
    if let Some((signature, _)) = signature {
        require_signed(&file, &redact(url), &signature, keys)?;
    }
    Ok(file)
}

fn verify_beside(file: &Path, keys: &[TrustedKey]) -> miette::Result<()> {
    if file.is_dir() {
        return Err(Usage::new(
            "a folder has no signature",
            "give the archive, or leave out --trust",
        )
        .into());
    }
    let signature = fs_err::read(file.with_added_extension(SIGNATURE))
        .map_err(|error| Fault::new(format!("there is no signature: {error}"), HOW_TO_SIGN))?;
    require_signed(file, &file.display().to_string(), &signature, keys)
}

fn require_signed(
    file: &Path,
    name: &str,
    signature: &[u8],
    keys: &[TrustedKey],
) -> miette::Result<()> {
    for key in keys {
        if key.has_signed_file(fs_err::File::open(file).map_err(Error::from)?, signature) {
            return Ok(());
        }
    }
    let problem = format!("no trusted key has signed {name}");
    Err(Fault::new(problem, "nothing was installed; check --trust, or download it again").into())
}
