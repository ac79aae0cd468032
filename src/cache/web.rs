//! A cache's folder behind a static file server, to be read only.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use reqwest::StatusCode;
use url::Url;

use super::Blob;
use super::backend::{Backend, DeniedReads, Record, blob_path, read_record};
use crate::fetch::address;
use crate::http::{Request, Response};
use crate::store::{Digest, IfPresent};

const LOGINS: &str = "a login goes in ~/.netrc or in the URL";

pub struct Web {
    pub base: Url,
    pub denied: DeniedReads,
}

impl Web {
    fn get(&self, path: &str) -> io::Result<Option<Response>> {
        let response = Request::file(address::below(&self.base, path)).send()?;
        let answer = format!("the server answered {}", response.status);
        match response.status {
            StatusCode::OK => Ok(Some(response)),
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            StatusCode::FORBIDDEN => Ok(self.denied.missing(LOGINS)),
            StatusCode::UNAUTHORIZED => {
                Err(io::Error::new(ErrorKind::PermissionDenied, format!("{answer}; {LOGINS}")))
            }
            _ => Err(io::Error::other(answer)),
        }
    }
}

impl Backend for Web {
    fn read(&self, record: Record<'_>) -> io::Result<Option<Vec<u8>>> {
        read_record(self.get(&record.path())?)
    }

    fn open(&self, blob: Digest) -> io::Result<Option<Box<dyn Read>>> {
        Ok(self.get(&blob_path(blob))?.map(|body| Box::new(body) as _))
    }

    fn has(&self, _: Blob) -> io::Result<bool> {
        Err(ErrorKind::Unsupported.into())
    }

    fn upload(&self, _: Blob, _: &Path) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }

    fn list_rows(&self) -> io::Result<Vec<String>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn write(&self, _: Record<'_>, _: &str, _: &[Blob], _: IfPresent) -> io::Result<()> {
        Err(ErrorKind::Unsupported.into())
    }
}
