//! Keys and signatures in minisign's formats, and the same keys as cosign takes them.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use minisign::{KeyPair, PublicKey, SignatureBox};
use ring::signature::Ed25519KeyPair;

use super::Error;
use crate::store::create_file;
use crate::text;

const MAX_FILE_BYTES: u64 = 16 << 10;
/// Every key's bytes start with the name of its algorithm, which in base64 starts so.
const KEY_START: &str = "RW";
const PUBLIC_KEY_BYTES: usize = 42;
const SECRET_KEY_BYTES: usize = 158;
/// Where those bytes hold the Ed25519 key itself, and a secret one's seed.
const PUBLIC_PART: std::ops::Range<usize> = 10..42;
const SEED_PART: std::ops::Range<usize> = 62..94;
/// What precedes an Ed25519 key in X.509's `SubjectPublicKeyInfo` (RFC 8410).
const KEY_INFO_START: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

#[derive(Clone)]
pub struct TrustedKey(PublicKey);

impl TrustedKey {
    /// From a key's file, or from the key itself.
    pub fn load(argument: &str) -> Result<Self, Error> {
        let refused = |message: String| {
            Error::usage(
                message,
                "pass the `bundle.pub` that `bundle keygen` wrote, or its last line",
            )
        };
        let bytes = match decode(argument.as_bytes()) {
            Some(bytes) => Some(bytes),
            None => decode(&read_key_file("--trust", argument).map_err(refused)?),
        };
        match bytes {
            Some(bytes) if bytes.len() == PUBLIC_KEY_BYTES => {
                Ok(Self(PublicKey::from_bytes(&bytes)?))
            }
            Some(_) => Err(refused("--trust was given a secret key".to_owned())),
            None => Err(refused(format!("{argument} is not a minisign public key"))),
        }
    }

    /// As minisign prints it.
    pub(super) fn id(&self) -> String {
        hex::encode_upper(self.0.keynum().iter().rev().copied().collect::<Vec<_>>())
    }

    /// As `--trust` takes it.
    pub fn text(&self) -> String {
        self.0.to_base64()
    }

    /// As `cosign verify --key` takes it.
    pub fn pem(&self) -> String {
        let info =
            BASE64_STANDARD.encode([KEY_INFO_START, &self.0.to_bytes()[PUBLIC_PART]].concat());
        format!("-----BEGIN PUBLIC KEY-----\n{info}\n-----END PUBLIC KEY-----\n")
    }

    pub fn has_signed_file(&self, content: impl Read + Seek, signature: &[u8]) -> bool {
        SignatureBox::from_string(&String::from_utf8_lossy(signature)).is_ok_and(|signature| {
            minisign::verify(&self.0, &signature, content, true, false, false).is_ok()
        })
    }
}

pub struct SecretKey {
    secret: minisign::SecretKey,
    pub public: TrustedKey,
}

impl SecretKey {
    pub fn load(file: &str) -> Result<Self, Error> {
        let refused = |message: String| {
            Error::usage(message, "pass the path of the `bundle.key` that `bundle keygen` wrote")
        };
        let bytes = decode(&read_key_file("--sign", file).map_err(refused)?);
        let Some(bytes) = bytes.filter(|bytes| bytes.len() == SECRET_KEY_BYTES) else {
            return Err(refused(format!("{file} is not a minisign secret key")));
        };
        let secret = minisign::SecretKey::from_bytes(&bytes)?;
        if secret.is_encrypted() {
            return Err(Error::usage(
                format!("{file} is protected by a password, and a build asks no questions"),
                "make a key with `bundle keygen`, or with `minisign -G -W`",
            ));
        }
        let key = Self { public: TrustedKey(PublicKey::from_secret_key(&secret)?), secret };
        // minisign writes no checksum into a key that has no password, so a trial must tell.
        key.sign(io::empty(), "trial").map_err(|_| refused(format!("{file} is damaged")))?;
        Ok(key)
    }

    /// The text of a `.minisig` file.
    pub fn sign(&self, content: impl Read, comment: &str) -> Result<String, Error> {
        let public = Some(&self.public.0);
        Ok(minisign::sign(public, &self.secret, content, Some(comment), Some("signed by bundle"))?
            .into())
    }

    /// A plain Ed25519 signature, in base64. minisign signs only hashes, so neither passes for the other.
    pub fn sign_bare(&self, message: &[u8]) -> String {
        let pair = Ed25519KeyPair::from_seed_unchecked(&self.secret.to_bytes()[SEED_PART]);
        BASE64_STANDARD.encode(pair.expect("a seed has 32 bytes").sign(message))
    }
}

/// The error never repeats an argument that may be a key's own text.
fn read_key_file(flag: &str, path: &str) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read =
        fs_err::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    match read {
        Ok(_) => Ok(bytes),
        Err(_) if path.split_whitespace().any(|word| word.starts_with(KEY_START)) => Err(format!(
            "{flag} names no file, and looks like the text of a key that it cannot take"
        )),
        Err(error) => Err(format!("{flag}: {error}")),
    }
}

/// The key in a text, whatever comment or spacing surrounds it.
fn decode(bytes: &[u8]) -> Option<Vec<u8>> {
    (text::decode_lossy(bytes).split_whitespace().rev().filter(|word| word.starts_with(KEY_START)))
        .filter_map(|word| BASE64_STANDARD.decode(word).ok())
        .find(|bytes| [PUBLIC_KEY_BYTES, SECRET_KEY_BYTES].contains(&bytes.len()))
}

#[derive(serde::Serialize)]
pub struct KeyFiles {
    pub secret_file: PathBuf,
    pub public_file: PathBuf,
    /// The public key again, for cosign.
    pub pem_file: PathBuf,
    pub public_key: String,
}

pub fn generate_keys(folder: &Path) -> Result<KeyFiles, Error> {
    let [secret_file, public_file, pem_file] =
        ["key", "pub", "pem"].map(|it| folder.join(format!("bundle.{it}")));
    if let Some(taken) = [&public_file, &pem_file].into_iter().find(|file| file.exists()) {
        return Err(Error::KeyExists(taken.clone()));
    }
    let KeyPair { pk, sk } = KeyPair::generate_unencrypted_keypair()?;
    for (path, text, mode) in [
        (&secret_file, sk.to_box(Some("bundle secret key"))?.into_string(), 0o600),
        (&public_file, pk.to_box()?.into_string(), 0o644),
        (&pem_file, TrustedKey(pk.clone()).pem(), 0o644),
    ] {
        if !create_file(path, mode, |file| file.write_all(text.as_bytes()))? {
            return Err(Error::KeyExists(path.clone()));
        }
    }
    Ok(KeyFiles { secret_file, public_file, pem_file, public_key: pk.to_base64() })
}
