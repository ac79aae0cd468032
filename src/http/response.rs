//! A server's answer, whose body fails with errors that the retries understand.

use std::io::{self, Cursor, Read};

use reqwest::blocking::RequestBuilder;
use reqwest::header::{self, HeaderMap};
use reqwest::{StatusCode, Version};
use url::Url;

use super::{retry, retryable, root_cause};

pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The address that answered, after redirects.
    pub url: Url,
    /// Whether a body that is cut is an error. If not, it merely ends.
    pub shows_cuts: bool,
    body: Box<dyn Read + Send>,
}

impl Response {
    pub(super) fn to(builder: RequestBuilder, url: Url) -> io::Result<Self> {
        let answer = builder.send().map_err(explain)?;
        let headers = answer.headers().clone();
        let shows_cuts = url.scheme() == "https"
            || answer.version() > Version::HTTP_11
            || [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
                .iter()
                .any(|name| headers.contains_key(name));
        Ok(Self { status: answer.status(), headers, url, shows_cuts, body: Box::new(answer) })
    }

    /// Reads the body now, so that no later read can wait on the server.
    pub(super) fn buffered(mut self, limit: u64) -> io::Result<Self> {
        self.body = Box::new(Cursor::new(self.read_up_to(limit)?));
        Ok(self)
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// On the same server, it keeps the login of this address.
    pub fn location(&self) -> Option<Url> {
        let mut next = self.url.join(self.header(header::LOCATION)?).ok()?;
        if next.origin() == self.url.origin() && next.username().is_empty() {
            next.set_username(self.url.username()).ok()?;
            next.set_password(self.url.password()).ok()?;
        }
        matches!(next.scheme(), "http" | "https").then_some(next)
    }

    pub fn read_up_to(&mut self, limit: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer).map_err(|error| match error.downcast::<reqwest::Error>() {
            Ok(error) => explain(error),
            Err(error) => retryable(root_cause(&error)),
        })
    }
}

fn explain(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    if error.is_timeout() {
        retry::stalled()
    } else if error.is_builder() {
        io::Error::other(root_cause(&error))
    } else {
        retryable(root_cause(&error))
    }
}
