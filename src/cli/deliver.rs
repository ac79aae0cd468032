//! `bundle build --out`: copies of an artifact and of the files that go with it.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use crate::artifact;
use crate::build::{Built, is_checksum, is_statement};
use crate::cache::{self, SecretKey};
use crate::store::{BUFFER_SIZE, Checked, Digest, remove_all, replace_file, require_replaceable};

/// Far more than any file that goes with an artifact.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// Copies the files to `folder`, and points `built` at the copies. Each is hashed as it is copied,
/// and again as it is signed.
pub fn deliver(
    built: &mut Built,
    folder: &Path,
    signer: Option<&SecretKey>,
) -> Result<(), cache::Error> {
    let absolute = std::path::absolute(folder)?;
    let [archive, checksum, statement] = [&built.path, &built.checksum, &built.provenance]
        .map(|stored| absolute.join(stored.file_name().unwrap_or_default()));
    let to_sign = [(&archive, built.digest), (&statement, built.provenance_digest)];
    let has = |path: &Path, digest| Digest::of_file(path).is_ok_and(|(found, _)| found == digest);

    require_replaceable(&archive, |old| has(old, built.digest) || artifact::is_intact(old))?;
    require_replaceable(&checksum, |old| is_checksum(&text_of(old)))?;
    require_replaceable(&statement, |old| is_statement(&text_of(old)))?;
    let mut outdated = Vec::new();
    for (path, digest) in to_sign {
        let signature = path.with_added_extension("minisig");
        let is_ours =
            |old: &Path| text_of(old).starts_with("untrusted comment: signed by bundle\n");
        if signer.is_some() {
            require_replaceable(&signature, is_ours)?;
        } else if signature.is_file() && is_ours(&signature) && !has(path, digest) {
            outdated.push(signature);
        }
    }

    // First, so that the syncs of the copies cover it.
    outdated.iter().try_for_each(|signature| remove_all(signature))?;
    for (stored, copy, digest) in [
        (&built.path, &archive, built.digest),
        (&built.checksum, &checksum, built.checksum_digest),
        (&built.provenance, &statement, built.provenance_digest),
    ] {
        // A copy, never a link: the user may edit it.
        let mut content = BufReader::with_capacity(BUFFER_SIZE, Checked::open(stored, digest)?);
        replace_file(copy, |file| io::copy(&mut content, file).map(drop))?;
    }
    if let Some(signer) = signer {
        for (path, digest) in to_sign {
            let comment = format!("file:{}", path.file_name().unwrap_or_default().display());
            let signature = signer.sign(Checked::open(path, digest)?, &comment)?;
            replace_file(&path.with_added_extension("minisig"), |file| {
                file.write_all(signature.as_bytes())
            })?;
        }
    }
    (built.path, built.checksum, built.provenance) = (archive, checksum, statement);
    Ok(())
}

/// Empty for what cannot be read as text.
fn text_of(path: &Path) -> String {
    let text =
        fs_err::File::open(path).and_then(|file| io::read_to_string(file.take(MAX_TEXT_BYTES)));
    text.unwrap_or_default()
}
