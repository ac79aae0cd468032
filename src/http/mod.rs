//! The one HTTP client, and its policy for redirects, logins and stalls. No error holds an
//! address, since an address may hold a token.

mod netrc;
mod response;
mod retry;
mod upload;

use std::io::{self, Read};
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use reqwest::blocking::{Client, ClientBuilder};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
pub use response::Response;
pub use retry::{Attempts, retry, retryable, unavailable};
use url::Url;

use crate::progress;
use crate::variables::BUNDLE_HTTP_TIMEOUT;

const DEFAULT_STALL_LIMIT: Duration = Duration::from_mins(2);
const MAX_REDIRECTS: usize = 10;
/// Any other header may hold a secret, and stays with the server that it was meant for.
const PUBLIC_HEADERS: [&str; 5] =
    ["accept", "content-type", "if-modified-since", "if-none-match", "range"];

/// Built on first use, because reading the system's certificates takes time.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    client_builder()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(stall_limit()?)
        .build()
        .map_err(|error| root_cause(&error))
});

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but compiles in seconds")]
fn client_builder() -> ClientBuilder {
    // It fails only if it is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().user_agent(concat!("bundle/", env!("CARGO_PKG_VERSION")))
}

/// For a server that this process started on loopback, which needs no proxy, login or retry.
pub fn loopback_client(time_limit: Duration) -> io::Result<Client> {
    let builder = client_builder().no_proxy().tls_certs_only([]);
    builder.timeout(time_limit).build().map_err(io::Error::other)
}

/// How long a server may send nothing: `BUNDLE_HTTP_TIMEOUT`, as in `30s` or `30`.
pub fn stall_limit() -> Result<Duration, String> {
    let Some(text) = BUNDLE_HTTP_TIMEOUT.text() else { return Ok(DEFAULT_STALL_LIMIT) };
    (text.parse().map(Duration::from_secs))
        .or_else(|_| humantime::parse_duration(&text))
        .map_err(|_| format!("{BUNDLE_HTTP_TIMEOUT} is `{text}`, which is not a time such as 30s"))
}

/// Host and file name only: a mirror's address may carry a token anywhere else.
pub fn redact(url: &Url) -> String {
    let name = url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    if url.has_host() {
        format!("{}/…/{name}", url.origin().ascii_serialization())
    } else {
        url[..url::Position::AfterPath].to_owned()
    }
}

/// For a registry or a cache, whose token may well be the last name of its address.
pub fn redact_base(url: &Url) -> String {
    redact(&url.join("/").ok().filter(Url::has_host).unwrap_or_else(|| url.clone()))
}

/// The innermost cause alone: the outer ones quote addresses.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}

pub fn basic_login(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// What to upload. It is opened again for each attempt.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub size: u64,
    pub open: &'a dyn Fn() -> io::Result<Box<dyn Read + Send>>,
}

#[derive(Clone)]
pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub payload: Option<Payload<'a>>,
    uses_netrc: bool,
}

impl Request<'_> {
    /// For a service that has logins of its own.
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: HeaderMap::new(), payload: None, uses_netrc: false }
    }

    /// For a file, with the login in its address, or else its host's in `.netrc`.
    pub fn file(url: Url) -> Self {
        Self { uses_netrc: true, ..Self::new(Method::GET, url) }
    }

    pub fn with(mut self, name: HeaderName, value: &str) -> io::Result<Self> {
        let value = HeaderValue::from_str(value);
        let value =
            value.map_err(|_| io::Error::other(format!("its {name} is no valid header")))?;
        self.headers.insert(name, value);
        Ok(self)
    }

    /// One attempt, with its redirects. A busy server is a retryable error.
    pub fn send(&self) -> io::Result<Response> {
        let mut request = self.clone();
        for _ in 0..=MAX_REDIRECTS {
            let response = request.exchange()?;
            let (method, status) = (&request.method, response.status);
            progress::detail("Asked", format_args!("{method} {}: {status}", redact(&request.url)));
            let is_read = matches!(request.method, Method::GET | Method::HEAD);
            let moves = match response.status.as_u16() {
                301..=303 => is_read,
                status => matches!(status, 307 | 308),
            };
            let Some(next) = response.location().filter(|_| moves) else {
                return retry::unless_busy(response.status, &response.headers).map(|()| response);
            };
            if next.origin() != request.url.origin() {
                let public = request
                    .headers
                    .iter()
                    .filter(|(name, _)| PUBLIC_HEADERS.contains(&name.as_str()));
                request.headers =
                    public.map(|(name, value)| (name.clone(), value.clone())).collect();
                request.uses_netrc &= next.scheme() == "https" || request.url.scheme() == "http";
            }
            request.url = next;
        }
        Err(io::Error::other(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    fn exchange(&self) -> io::Result<Response> {
        let client = CLIENT.as_ref().map_err(|cause| io::Error::other(cause.clone()))?;
        // The library takes a login from the address.
        let mut builder = client.request(self.method.clone(), self.url.clone());
        if self.uses_netrc
            && self.url.username().is_empty()
            && let Some((user, password)) = self.url.host_str().and_then(netrc::login)
        {
            builder = builder.basic_auth(user, Some(password));
        }
        builder = builder.headers(self.headers.clone());
        match self.payload {
            Some(payload) => upload::send(builder, &self.url, payload),
            None => Response::to(builder, self.url.clone()),
        }
    }
}
