//! Pages, and downloads that resume and are hashed as they arrive.

use std::io::{self, Read, Write};
use std::path::Path;

use reqwest::header::{self, CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE};
use url::Url;

use super::Error;
use crate::http::{Attempts, Request, Response, redact, retryable};
use crate::progress;
use crate::store::{BUFFER_SIZE, Digest, Hashing};
use crate::threads::Halt;

/// For an index, which is held in memory.
pub const MAX_PAGE_BYTES: u64 = 256 << 20;

pub struct Http {
    pub offline: bool,
    /// Ends a download, which keeps its part.
    pub halt: Halt,
}

pub struct Page {
    pub bytes: Vec<u8>,
    /// The address that answered, after redirects.
    url: Url,
    /// Its `ETag`, or else its `Last-Modified`.
    pub stamp: Option<String>,
}

pub struct Arrived {
    pub digest: Digest,
    pub size: u64,
    /// False if the server gave no way to tell its end from a cut.
    pub is_whole: bool,
}

/// What a server says of a file. Parts that differ in it are not of one file.
#[derive(Clone, Default, PartialEq)]
struct Edition {
    size: Option<u64>,
    stamp: Option<String>,
}

struct Body {
    reader: Box<dyn Read>,
    /// The address that answered, after redirects.
    url: Url,
    /// Where in the file it starts.
    offset: u64,
    edition: Edition,
    shows_cuts: bool,
}

enum Failure {
    Transfer(io::Error),
    Final(Error),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Final(error.into())
    }
}

impl Http {
    pub fn new(offline: bool) -> Self {
        Self { offline, halt: Halt::default() }
    }

    pub fn require_network(&self, what: &str) -> Result<(), Error> {
        if self.offline { Err(Error::Offline { what: what.to_owned() }) } else { Ok(()) }
    }

    /// A whole page, and the address that it came from in the end.
    pub fn get(&self, what: &str, url: &Url) -> Result<(Vec<u8>, Url), Error> {
        let page = self.get_unless(what, url, MAX_PAGE_BYTES, None)?.expect("it has no stamp");
        Ok((page.bytes, page.url))
    }

    /// `None` if the page still has that `stamp`.
    pub fn get_unless(
        &self,
        what: &str,
        url: &Url,
        limit: u64,
        stamp: Option<&str>,
    ) -> Result<Option<Page>, Error> {
        let known = Edition { size: None, stamp: stamp.map(str::to_owned) };
        retry(url, |_| {
            let body = self.open(what, url, 0, Some(&known))?;
            if stamp.is_some() && body.edition.stamp == known.stamp {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            let bar = progress::transfer(what, body.edition.size);
            bar.wrap_read(body.reader)
                .take(limit + 1)
                .read_to_end(&mut bytes)
                .map_err(Failure::Transfer)?;
            if bytes.len() as u64 > limit {
                let cause = format!("the index is over the limit of {} MiB", limit >> 20);
                return Err(Error::Network { address: redact(url), cause }.into());
            }
            require_all(bytes.len() as u64, body.edition.size)?;
            Ok(Some(Page { bytes, url: body.url, stamp: body.edition.stamp }))
        })
    }

    /// Completes the file at `partial`. Stops early once it is longer than `limit`.
    pub fn download(
        &self,
        what: &str,
        url: &Url,
        partial: &Path,
        size: Option<u64>,
        limit: u64,
    ) -> Result<Arrived, Error> {
        let file = fs_err::OpenOptions::new().read(true).append(true).create(true).open(partial)?;
        let mut kept = Hashing::new(io::sink());
        kept.copy_from(&file)?;
        let mut hashing = kept.redirect(&file);
        let bar = progress::transfer(what, size);
        let (mut buffer, mut edition, mut furthest) = (vec![0; BUFFER_SIZE], None, 0);
        let is_whole = retry(url, |attempts| {
            if hashing.size() > 0 && size.is_some_and(|size| hashing.size() >= size) {
                return Ok(true);
            }
            let earlier = edition.as_ref().filter(|_| hashing.size() > 0);
            let mut body = self.open(what, url, hashing.size(), earlier)?;
            edition = Some(body.edition.clone());
            if body.offset == 0 {
                file.set_len(0)?;
                hashing = Hashing::new(&file);
            }
            bar.set_length(size.or(body.edition.size).unwrap_or_default());
            while hashing.size() <= limit {
                self.halt.check()?;
                let count = body.reader.read(&mut buffer).map_err(Failure::Transfer)?;
                if count == 0 {
                    let expected = body.edition.size.or(size.filter(|_| !body.shows_cuts));
                    require_all(hashing.size(), expected)?;
                    return Ok(body.shows_cuts || expected.is_some());
                }
                hashing.write_all(&buffer[..count])?;
                bar.set_position(hashing.size());
                if hashing.size() > furthest {
                    furthest = hashing.size();
                    attempts.got_further();
                }
            }
            Ok(false)
        })?;
        let (digest, size) = hashing.finish();
        Ok(Arrived { digest, size, is_whole })
    }

    /// From `offset` if the server can go on with the `earlier` edition, else from the start.
    /// At offset 0, the body may be empty if the file is still that edition.
    fn open(
        &self,
        what: &str,
        url: &Url,
        offset: u64,
        earlier: Option<&Edition>,
    ) -> Result<Body, Failure> {
        if url.scheme() == "file" {
            let path = url.to_file_path().unwrap_or_default();
            if !path.try_exists().unwrap_or(true) {
                return Err(Error::NotFound { what: what.to_owned(), address: redact(url) }.into());
            }
            let reader = Box::new(fs_err::File::open(path)?);
            let (url, edition) = (url.clone(), Edition::default());
            return Ok(Body { reader, url, offset: 0, edition, shows_cuts: true });
        }
        self.require_network(what)?;
        let mut request = Request::file(url.clone());
        let known = earlier.and_then(|edition| edition.stamp.as_deref()).filter(|_| offset == 0);
        if offset > 0 {
            request = request.with(RANGE, &format!("bytes={offset}-"))?;
        } else if let Some(stamp) = known {
            let is_date = httpdate::parse_http_date(stamp).is_ok();
            let name = if is_date { header::IF_MODIFIED_SINCE } else { header::IF_NONE_MATCH };
            request = request.with(name, stamp)?;
        }
        let response = request.send().map_err(Failure::Transfer)?;
        let (status, address) = (response.status, redact(url));
        let (start, size) = match (status.as_u16(), extent(&response)) {
            (200 | 203, _) => {
                (0, response.header(CONTENT_LENGTH).and_then(|size| size.parse().ok()))
            }
            (304, _) if known.is_some() => (0, None),
            (206, Some((start, size))) if start == offset => (start, Some(size)),
            (206 | 416, _) if offset > 0 => return self.open(what, url, 0, None),
            (404 | 410, _) => return Err(Error::NotFound { what: what.to_owned(), address }.into()),
            (401 | 403, _) => return Err(Error::Refused { address, status }.into()),
            _ => {
                return Err(Error::Network {
                    address,
                    cause: format!("the server answered {status}"),
                }
                .into());
            }
        };
        let stamp = response.header(ETAG).or(response.header(LAST_MODIFIED));
        let stamp = if status == 304 { known } else { stamp }.map(str::to_owned);
        let edition = Edition { size, stamp };
        let differs = |earlier: &Edition| {
            earlier.stamp != edition.stamp || earlier.size.is_some_and(|was| Some(was) != size)
        };
        if start > 0 && earlier.is_some_and(differs) {
            return self.open(what, url, 0, None);
        }
        let (url, shows_cuts) = (response.url.clone(), response.shows_cuts);
        Ok(Body { reader: Box::new(response), url, offset: start, edition, shows_cuts })
    }
}

/// Where a part starts, and the size of the whole file.
fn extent(response: &Response) -> Option<(u64, u64)> {
    let (part, size) = response.header(CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?;
    Some((part.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

/// A server may send less of a range than was asked for.
fn require_all(found: u64, expected: Option<u64>) -> Result<(), Failure> {
    match expected.filter(|expected| found < *expected) {
        Some(expected) => {
            Err(Failure::Transfer(retryable(format!("it ended after {found} of {expected} bytes"))))
        }
        None => Ok(()),
    }
}

fn retry<T>(
    url: &Url,
    mut attempt: impl FnMut(&mut Attempts) -> Result<T, Failure>,
) -> Result<T, Error> {
    let mut attempts = Attempts::for_download();
    loop {
        match attempt(&mut attempts) {
            Ok(value) => return Ok(value),
            Err(Failure::Final(error)) => return Err(error),
            Err(Failure::Transfer(error)) => {
                (attempts.failed(redact(url), error)).map_err(|error| Error::Network {
                    address: redact(url),
                    cause: error.to_string(),
                })?;
            }
        }
    }
}
