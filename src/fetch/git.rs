//! Git commits, fetched by the user's own git so that their credentials and proxies apply.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use url::Url;

use super::{Error, redact};
use crate::store::{Digest, Hashing, Store, TarWriter};

/// Overrides the repository's attributes, so the files are the commit's bytes on every machine.
const RAW_FILES: &str =
    "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n";

/// Writes the commit's files to `target` as a canonical tar, which is what a git pin hashes.
/// Returns the commit, and the tar's digest and size.
pub fn export(
    store: &Store,
    url: &Url,
    rev: &str,
    target: &Path,
) -> Result<(String, Digest, u64), Error> {
    let repository = store.scratch()?;
    let git = |arguments: &[&str]| -> Result<String, Error> {
        let failed = |cause: String| {
            let (url, rev) = (redact(url), rev.to_owned());
            if cause.contains("couldn't find remote ref") {
                Error::NoSuchRevision { url, rev }
            } else {
                Error::Git { url, rev, cause }
            }
        };
        let mut command = Command::new("git");
        command
            .current_dir(repository.path())
            .arg("--git-dir=.")
            .args(arguments)
            .stdin(Stdio::null());
        let output = command
            .env_remove("GIT_WORK_TREE")
            .env("LC_ALL", "C")
            .output()
            .map_err(|error| failed(error.to_string()))?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(failed(text(&output.stderr)))
        }
    };
    git(&["init", "--quiet", "--bare", "--template="])?;
    fs_err::create_dir_all(repository.path().join("info"))?;
    fs_err::write(repository.path().join("info/attributes"), RAW_FILES)?;
    git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--", url.as_str(), rev])?;
    let commit = git(&["rev-parse", "FETCH_HEAD^{commit}"])?;
    git(&["-c", "tar.umask=022", "archive", "--format=tar", "--output=files.tar", &commit])?;

    let mut files = store.writer()?;
    files
        .unpack_tar(io::BufReader::new(fs_err::File::open(repository.path().join("files.tar"))?))?;
    let mut tar = TarWriter::new(Hashing::new(BufWriter::new(fs_err::File::create(target)?)));
    tar.append_folder(files.folder())?;
    let mut written = tar.finish()?;
    written.flush()?;
    let (digest, size) = written.finish();
    Ok((commit, digest, size))
}
