//! Single files of a pinned wheel: fetched by HTTP ranges, or else read from the whole wheel.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use bytesize::ByteSize;
use reqwest::StatusCode;
use reqwest::header::{CONTENT_RANGE, RANGE};
use serde::{Deserialize, Serialize};
use url::Url;
use zip::CompressionMethod;

use super::archive::{malformed, open_zip};
use super::{Error, Fetcher, Pin, python};
use crate::http::{Attempts, Request, Response, redact, retryable};
use crate::progress;
use crate::store::{self, Area, BUFFER_SIZE, Digest};

/// Where a file's bytes lie in a wheel. The pin fixes that, so no reader needs the zip's directory.
#[derive(Clone, Serialize, Deserialize)]
pub struct WheelMember {
    pub name: String,
    start: u64,
    pub length: u64,
    deflated: bool,
}

impl WheelMember {
    fn decode<'a>(&self, packed: impl Read + 'a) -> Box<dyn Read + 'a> {
        let packed = BufReader::with_capacity(BUFFER_SIZE, packed.take(self.length));
        if self.deflated {
            Box::new(flate2::bufread::DeflateDecoder::new(packed))
        } else {
            Box::new(packed)
        }
    }

    fn open_in(&self, wheel: &Path) -> io::Result<Box<dyn Read>> {
        let mut file = fs_err::File::open(wheel)?;
        file.seek(SeekFrom::Start(self.start))?;
        Ok(self.decode(file))
    }
}

impl Fetcher<'_> {
    /// The members that have the bytes of one of the `wanted` files, which are given by their sizes.
    pub fn find_members(
        &self,
        wheel: &Pin,
        wanted: &BTreeMap<Digest, u64>,
    ) -> Result<BTreeMap<Digest, WheelMember>, Error> {
        let (file, sizes) = (self.download(wheel)?, wanted.values().collect::<BTreeSet<_>>());
        let (mut zip, mut found) = (open_zip(&file)?, BTreeMap::new());
        for index in 0..zip.len() {
            let listed = zip.by_index_raw(index).map_err(malformed)?;
            let Some(start) = listed.data_start().filter(|_| sizes.contains(&listed.size())) else {
                continue;
            };
            let member = WheelMember {
                name: listed.name().map_err(malformed)?.into_owned(),
                start,
                length: listed.compressed_size(),
                deflated: listed.compression() != CompressionMethod::Stored,
            };
            let (digest, _) = Digest::of_reader(member.open_in(&file)?)?;
            if wanted.contains_key(&digest) {
                found.entry(digest).or_insert(member);
            }
        }
        Ok(found)
    }

    /// Passes each member's content to `keep`, which must fail unless those are the right bytes.
    pub fn fetch_members<T, E: From<Error> + std::fmt::Display>(
        &self,
        wheel: &Pin,
        members: &[(&WheelMember, T)],
        keep: impl Fn(&T, &mut dyn Read) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut left = members;
        if let Some(url) = self.address_for_ranges(wheel)? {
            let bytes = members.iter().map(|(member, _)| member.length).sum();
            let (label, bar) = (wheel.label(), progress::transfer(&wheel.label(), Some(bytes)));
            while let [(member, file), rest @ ..] = left {
                let range = bar.wrap_read(Range::of(member, &url));
                if let Err(cause) = keep(file, &mut member.decode(range)) {
                    let note = format!("all of {label}, since a range of it failed: {cause}");
                    progress::say("Fetching", note);
                    break;
                }
                left = rest;
            }
            if left.is_empty() {
                let (files, size) = (progress::count(members.len(), "file"), ByteSize(bytes));
                progress::say("Fetched", format!("{files} of {label} ({})", size.display().si()));
                return Ok(());
            }
        }
        let whole = self.download(wheel)?;
        left.iter().try_for_each(|(member, file)| {
            let content = member.open_in(&whole).map_err(store::Error::from);
            keep(file, &mut content.map_err(Error::from)?)
        })
    }

    /// `None` if the whole wheel is at hand, or is all that can be had.
    fn address_for_ranges(&self, wheel: &Pin) -> Result<Option<Url>, Error> {
        if self.http.offline || self.store.path(Area::Downloads, wheel.download_key()).is_file() {
            return Ok(None);
        }
        match python::locate(&self.http, wheel) {
            Ok(url) => Ok((url.scheme() != "file").then_some(url)),
            // A cache may keep a wheel that its index has dropped.
            Err(_) if self.mirror.is_some() => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// A part of a file on a server, which goes on where a connection broke off.
struct Range<'a> {
    url: &'a Url,
    left: std::ops::Range<u64>,
    body: Option<Response>,
    attempts: Attempts,
}

impl<'a> Range<'a> {
    fn of(member: &WheelMember, url: &'a Url) -> Self {
        let left = member.start..member.start.saturating_add(member.length);
        Self { url, left, body: None, attempts: Attempts::new() }
    }

    /// Both ends are given, since some indexes refuse a range that counts from the file's end.
    fn ask(&self) -> io::Result<Response> {
        let (first, last) = (self.left.start, self.left.end - 1);
        let request = Request::file(self.url.clone());
        let response = request.with(RANGE, &format!("bytes={first}-{last}"))?.send()?;
        let sent = response.header(CONTENT_RANGE).unwrap_or_default();
        match response.status {
            StatusCode::PARTIAL_CONTENT if sent.starts_with(&format!("bytes {first}-")) => {
                Ok(response)
            }
            StatusCode::PARTIAL_CONTENT => Err(io::Error::other("the server sent another range")),
            status => Err(io::Error::other(format!("the server answered {status}"))),
        }
    }

    fn attempt(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut body = self.body.take().map_or_else(|| self.ask(), Ok)?;
        let count = (&mut body).take(self.left.end - self.left.start).read(buffer)?;
        if count == 0 {
            return Err(retryable("the range ended early"));
        }
        self.left.start += count as u64;
        self.body = Some(body);
        self.attempts.got_further();
        Ok(count)
    }
}

impl Read for Range<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.left.is_empty() && !buffer.is_empty() {
            match self.attempt(buffer) {
                Err(error) => self.attempts.failed(redact(self.url), error)?,
                count => return count,
            }
        }
        Ok(0)
    }
}
