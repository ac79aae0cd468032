//! One repository of an OCI registry. Errors hold no address or secret.

mod login;
mod token;

use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Mutex;

use login::Login;
use oci_spec::distribution::Reference;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, LINK};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use url::{Host, Url};

use super::Blob;
use crate::http::{self, Payload, Request, Response};
use crate::progress;
use crate::store::Digest;
use crate::threads::locked;

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
pub const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
pub const TAR_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";
/// What registries accept for a manifest.
pub const MAX_JSON_BYTES: u64 = 4 << 20;
/// Room for some 600,000 of a cache's tags on one page.
const MAX_TAGS_BYTES: u64 = 64 << 20;
/// Quay's first token for a new repository makes it, and may not yet allow reading it.
const TOKENS_PER_REQUEST: usize = 2;

/// A push asks for its right from the first request on: Quay lets no one read a repository that
/// does not exist, and makes it when that right is asked for.
#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    Push,
}

pub struct Registry {
    /// Ends in `/v2/REPOSITORY/`.
    base: Url,
    scope: String,
    login: Option<Login>,
    authorization: Mutex<Option<String>>,
}

impl Registry {
    /// Sends nothing yet. The reference's tag plays no part.
    pub fn new(name: &Reference, access: Access) -> io::Result<Self> {
        let (host, repository) = (name.resolve_registry(), name.repository());
        let scheme = if is_loopback(host) { "http" } else { "https" };
        let actions = if matches!(access, Access::Push) { "pull,push" } else { "pull" };
        Ok(Self {
            base: format!("{scheme}://{host}/v2/{repository}/")
                .parse()
                .map_err(io::Error::other)?,
            scope: format!("repository:{repository}:{actions}"),
            login: Login::find(host, repository)?,
            authorization: Mutex::default(),
        })
    }

    /// The manifest's bytes as they are stored, or `None` if there is no such tag or digest.
    pub fn manifest(&self, name: &str, media_types: &[&str]) -> io::Result<Option<Vec<u8>>> {
        let request = self.request(Method::GET, "manifests", name)?;
        let request = request.with(ACCEPT, &media_types.join(", "))?;
        self.retry(|| {
            self.look(&request)?.map(|mut found| found.read_up_to(MAX_JSON_BYTES)).transpose()
        })
    }

    pub fn put_manifest(&self, tag: &str, manifest: &str) -> io::Result<()> {
        let open = || Ok(Box::new(Cursor::new(manifest.to_owned())) as _);
        let mut request = self.request(Method::PUT, "manifests", tag)?;
        request.payload = Some(Payload { size: manifest.len() as u64, open: &open });
        let request = request.with(CONTENT_TYPE, MANIFEST_TYPE)?;
        self.retry(|| accepted(self.send(&request)?).map(drop))
    }

    /// None if the repository is not there yet. A registry may give them a page at a time.
    pub fn tags(&self) -> io::Result<Vec<String>> {
        let (mut tags, mut request) = (Vec::new(), self.request(Method::GET, "tags", "list")?);
        while let Some(mut page) = self.retry(|| self.look(&request))? {
            let listed: Value = serde_json::from_slice(&page.read_up_to(MAX_TAGS_BYTES)?)?;
            let listed = listed["tags"].as_array().into_iter().flatten();
            tags.extend(listed.filter_map(Value::as_str).map(str::to_owned));
            let link = page.header(LINK).and_then(|link| link.split(['<', '>']).nth(1));
            match link.and_then(|link| page.url.join(link).ok()) {
                Some(next) if next != request.url => request.url = next,
                _ => break,
            }
        }
        Ok(tags)
    }

    pub fn has_blob(&self, digest: Digest) -> io::Result<bool> {
        let request = self.request(Method::HEAD, "blobs", &digest.to_string())?;
        Ok(self.retry(|| self.look(&request))?.is_some())
    }

    /// The caller must check what it reads against `digest`.
    pub fn open_blob(&self, digest: Digest) -> io::Result<Option<Box<dyn Read>>> {
        let request = self.request(Method::GET, "blobs", &digest.to_string())?;
        Ok(self.retry(|| self.look(&request))?.map(|body| Box::new(body) as _))
    }

    pub fn put_file(&self, what: &str, blob: Blob, file: &Path) -> io::Result<()> {
        let open = || {
            let bar = progress::transfer(what, Some(blob.size));
            Ok(Box::new(bar.wrap_read(fs_err::File::open(file)?)) as _)
        };
        self.put_blob(blob.digest, Payload { size: blob.size, open: &open })
    }

    pub fn put_text(&self, text: &str) -> io::Result<()> {
        let open = || Ok(Box::new(Cursor::new(text.to_owned())) as _);
        self.put_blob(Digest::of(text), Payload { size: text.len() as u64, open: &open })
    }

    /// Registries disagree on the sizes of chunks, and all take a blob in one request. An upload
    /// that failed may have ended its session, so each attempt opens a new one.
    fn put_blob(&self, digest: Digest, content: Payload<'_>) -> io::Result<()> {
        let mut start = self.request(Method::POST, "blobs", "uploads/")?;
        start.payload = Some(Payload { size: 0, open: &|| Ok(Box::new(io::empty())) });
        self.retry(|| {
            let session = accepted(self.send(&start)?)?.location();
            let mut url =
                session.ok_or_else(|| io::Error::other("the registry began no upload"))?;
            url.query_pairs_mut().append_pair("digest", &digest.to_string());
            let mut request = Request::new(Method::PUT, url);
            request.payload = Some(content);
            accepted(self.send(&request.with(CONTENT_TYPE, "application/octet-stream")?)?).map(drop)
        })
    }

    fn request<'a>(&self, method: Method, kind: &str, name: &str) -> io::Result<Request<'a>> {
        Ok(Request::new(
            method,
            self.base.join(&format!("{kind}/{name}")).map_err(io::Error::other)?,
        ))
    }

    fn retry<T>(&self, attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        http::retry(self.base.authority(), attempt)
    }

    fn look(&self, request: &Request<'_>) -> io::Result<Option<Response>> {
        let response = self.send(request)?;
        (response.status != StatusCode::NOT_FOUND).then(|| accepted(response)).transpose()
    }

    /// Logs in when the registry asks. Storage on another host gets no token, and no answer.
    fn send(&self, request: &Request<'_>) -> io::Result<Response> {
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        let attempt = || {
            let known = locked(&self.authorization).clone();
            match known.filter(|_| is_registry(&request.url)) {
                Some(value) => request.clone().with(AUTHORIZATION, &value)?.send(),
                None => request.send(),
            }
        };
        let mut response = attempt()?;
        for _ in 0..TOKENS_PER_REQUEST {
            if response.status != StatusCode::UNAUTHORIZED || !is_registry(&response.url) {
                break;
            }
            let answer = token::answer(&response, self.login.as_ref(), &self.scope)?;
            *locked(&self.authorization) = Some(answer);
            response = attempt()?;
        }
        Ok(response)
    }
}

fn accepted(mut response: Response) -> io::Result<Response> {
    let status = response.status;
    if status.is_success() {
        return Ok(response);
    }
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return Err(refused());
    }
    let body: Value =
        serde_json::from_slice(&response.read_up_to(MAX_JSON_BYTES)?).unwrap_or_default();
    let said = ["message", "detail"].map(|field| body["errors"][0][field].as_str());
    let said: String = said.into_iter().flatten().flat_map(|text| [": ", text]).collect();
    let cause = format!("the registry answered {status}{said}");
    // Docker's registry says so of a blob whose record another push is writing at that moment.
    let is_race = ["DIGEST_INVALID", "MANIFEST_BLOB_UNKNOWN"]
        .iter()
        .any(|code| body["errors"][0]["code"] == *code);
    Err(if is_race { http::retryable(cause) } else { io::Error::other(cause) })
}

fn refused() -> io::Error {
    io::Error::new(
        ErrorKind::PermissionDenied,
        "the registry refused access; check the repository's name, and run `docker login` or `podman login`",
    )
}

/// Like Docker, this speaks plain HTTP to the machine itself and to no other.
fn is_loopback(registry: &str) -> bool {
    Url::parse(&format!("http://{registry}")).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    })
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_this_machine_is_reached_without_tls() {
        for registry in ["localhost", "localhost:5000", "127.0.0.1:5000", "[::1]:5000"] {
            assert!(is_loopback(registry), "{registry}");
        }
        for registry in ["registry.example", "localhost.example", "127.0.0.1.example:5000"] {
            assert!(!is_loopback(registry), "{registry}");
        }
    }
}
