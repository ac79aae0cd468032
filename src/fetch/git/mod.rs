//! Git repositories: a commit's files, and what their branches and tags name.

mod command;

use std::io::{self, BufWriter, Write};
use std::path::Path;

pub use command::Git;
use command::{REPOSITORY, STALLED};
use url::Url;

use super::{Error, Fetcher, Pin};
use crate::store::{Digest, Hashing, TarWriter, remove_all};

/// Overrides the repository's attributes, so the files are the commit's bytes on every machine.
const RAW_FILES: &str =
    "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n";

impl Fetcher<'_> {
    /// A repository that has `pin.version`, and the commit which that names.
    pub(super) fn fetch_revision(&self, url: &Url, pin: &Pin) -> Result<(Git, String), Error> {
        let rev = pin.version.as_str();
        let git = Git::new(self, url, rev, pin.file.file_name())?;
        // Kept as a pack, even a few objects show their progress.
        let shallow =
            ["fetch", "--progress", "--keep", "--depth=1", "--no-tags", "--no-recurse-submodules"];
        let found = match git.remote(&shallow, rev) {
            Ok(_) => "FETCH_HEAD",
            Err(Error::Git { cause, .. })
                if cause.contains("couldn't find remote ref") && !may_be_commit(rev) =>
            {
                return Err(git.no_such_revision());
            }
            // Not every server gives one commit alone, and only a clone adopts its kind of hash.
            Err(Error::Git { cause, .. }) if !cause.starts_with(STALLED) => {
                remove_all(&git.path(REPOSITORY))?;
                git.remote(&["clone", "--bare", "--progress", "--template="], REPOSITORY)?;
                rev
            }
            Err(error) => return Err(error),
        };
        let commit = git.local(&["rev-parse", "--verify", &format!("{found}^{{commit}}")]);
        let commit = commit.map_err(|_| git.no_such_revision())?;
        Ok((git, commit))
    }

    /// Writes the commit's files to `target` as a canonical tar, which is what a git pin hashes.
    /// A submodule's lie in its folder. Returns the commit, and the tar's digest and size.
    pub(super) fn export(
        &self,
        url: &Url,
        pin: &Pin,
        target: &Path,
    ) -> Result<(String, Digest, u64), Error> {
        let (git, commit) = self.fetch_revision(url, pin)?;
        fs_err::create_dir_all(git.path(REPOSITORY).join("info"))?;
        fs_err::write(git.path(REPOSITORY).join("info/attributes"), RAW_FILES)?;
        let prefix = format!("--prefix={}/", pin.file.parent());
        git.local(&[
            "-c",
            "tar.umask=022",
            "archive",
            "--format=tar",
            &prefix,
            "--output=files.tar",
            &commit,
        ])?;

        let mut files = self.store.writer()?;
        files.unpack_tar(io::BufReader::new(fs_err::File::open(git.path("files.tar"))?))?;
        let mut tar = TarWriter::new(Hashing::new(BufWriter::new(fs_err::File::create(target)?)));
        tar.append_folder(files.folder())?;
        let mut written = tar.finish()?;
        written.flush()?;
        let (digest, size) = written.finish();
        Ok((commit, digest, size))
    }

    pub fn tags(&self, url: &Url) -> Result<Vec<String>, Error> {
        let git = Git::new(self, url, "refs/tags/*", "a list of tags")?;
        let listed = git.remote(&["ls-remote", "--tags", "--refs"], "*")?;
        Ok(listed
            .lines()
            .filter_map(|line| Some(line.split_once("\trefs/tags/")?.1.to_owned()))
            .collect())
    }

    /// The commit that `rev` names now, unless it is a tag or a commit, which are meant to stay.
    pub fn branch_tip(&self, url: &Url, rev: &str) -> Result<Option<String>, Error> {
        if may_be_commit(rev) && rev.len() >= 40 {
            return Ok(None);
        }
        let git = Git::new(self, url, rev, &format!("what `{rev}` names now"))?;
        let listed = git.remote(&["ls-remote"], rev)?;
        let refs: Vec<_> = listed.lines().filter_map(|line| line.split_once('\t')).collect();
        // In git's own order.
        let names = ["", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/"]
            .map(|it| format!("{it}{rev}"));
        match names.iter().find_map(|wanted| refs.iter().find(|(_, name)| name == wanted)) {
            Some((commit, name)) => {
                Ok((!name.starts_with("refs/tags/")).then(|| (*commit).to_owned()))
            }
            None if may_be_commit(rev) => Ok(None),
            None => Err(git.no_such_revision()),
        }
    }
}

fn may_be_commit(rev: &str) -> bool {
    rev.len() >= 7 && rev.bytes().all(|byte| byte.is_ascii_hexdigit())
}
