//! Git commits, fetched by the user's own git so that their credentials and proxies apply.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use url::Url;

use super::{Error, redact};
use crate::http::stall_limit;
use crate::process::capture;
use crate::store::{Digest, Folder, Hashing, RelativePath, Store, TarWriter};

/// Overrides the repository's attributes, so the files are the commit's bytes on every machine.
const RAW_FILES: &str =
    "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n";

const LFS_POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid ";
/// From one with no extension to the largest that Git LFS reads.
const LFS_POINTER_BYTES: std::ops::Range<u64> = 120..1024;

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
        command.current_dir(repository.path()).arg("--git-dir=.").args(arguments);
        command.env_remove("GIT_WORK_TREE").env("LC_ALL", "C");
        // Only a fetch waits on a server.
        let limit = stall_limit().map_err(failed)?;
        let limit = if arguments.contains(&"fetch") { limit } else { Duration::MAX };
        run(&mut command, limit).map_err(|cause| failed(cause.replace(url.as_str(), &redact(url))))
    };
    git(&["init", "--quiet", "--bare", "--template="])?;
    fs_err::create_dir_all(repository.path().join("info"))?;
    fs_err::write(repository.path().join("info/attributes"), RAW_FILES)?;
    // Kept as a pack, even a few objects show their progress.
    git(&["fetch", "--progress", "--keep", "--depth=1", "--no-tags", "--", url.as_str(), rev])?;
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

/// Returns its output, or what it complained of. It is stopped once it is silent for `limit`.
fn run(command: &mut Command, limit: Duration) -> Result<String, String> {
    // Git's HTTP helper would outlive it, so it gets a limit of its own.
    let seconds = limit.as_secs().saturating_add(2).min(i32::MAX as u64).to_string();
    command.env("GIT_HTTP_LOW_SPEED_LIMIT", "1").env("GIT_HTTP_LOW_SPEED_TIME", seconds);
    let Some(output) = capture(command, limit).map_err(|error| error.to_string())? else {
        let limit = humantime::format_duration(limit);
        return Err(format!("the server stalled for {limit}, the limit of BUNDLE_HTTP_TIMEOUT"));
    };
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    // Progress rewrites its line.
    let lines = said.lines().filter_map(|line| line.trim_end().rsplit('\r').next());
    Err(lines.collect::<Vec<_>>().join("\n"))
}

/// The files that stand for content which Git LFS keeps outside the repository.
pub fn lfs_pointers(folder: &Folder) -> io::Result<Vec<&RelativePath>> {
    let mut pointers = Vec::new();
    for (path, entry) in &folder.tree.entries {
        if LFS_POINTER_BYTES.contains(&entry.size())
            && fs_err::read(folder.root.join(path))?.starts_with(LFS_POINTER.as_bytes())
        {
            pointers.push(path);
        }
    }
    Ok(pointers)
}
