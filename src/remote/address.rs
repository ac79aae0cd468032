//! Where a server is, and how it knows us.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use url::Url;

use super::protocol::{Platform, Property};
use super::{Error, Properties};
use crate::http::{root_cause, stall_limit};
use crate::text;
use crate::usage::Usage;
use crate::variables::{
    BUNDLE_REMOTE_CA as AUTHORITY, BUNDLE_REMOTE_CERT as CERTIFICATE,
    BUNDLE_REMOTE_HEADERS as HEADERS, BUNDLE_REMOTE_KEY as KEY, BUNDLE_REMOTE_TOKEN as TOKEN,
    Variable,
};

const FORMS: &str = "write unix:PATH, grpc://HOST:PORT or grpcs://HOST:PORT";
/// gRPC servers hang up on a client that pings more often.
const PING_INTERVAL: Duration = Duration::from_mins(6);

pub struct Address {
    /// Less the query, which is in `instance` and `properties`.
    url: Url,
    pub instance: String,
    properties: BTreeMap<String, String>,
}

fn misuse(problem: impl Into<String>, remedy: impl Into<String>) -> Error {
    Usage::new(format!("--remote: {}", problem.into()), remedy).into()
}

impl Address {
    /// No error repeats the text, since a secret may have been typed into it.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let mut url = Url::parse(text.trim()).map_err(|error| misuse(error.to_string(), FORMS))?;
        let is_valid = match url.scheme() {
            "unix" => !url.has_host() && !url.path().is_empty(),
            "grpc" | "grpcs" => url.has_host(),
            _ => false,
        };
        if !is_valid {
            return Err(misuse("that is no server's address", FORMS));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(misuse("the address holds a login", format!("put the token in {TOKEN}")));
        }
        let mut properties: BTreeMap<String, String> = url.query_pairs().into_owned().collect();
        let in_path = if url.has_host() { url.path().trim_matches('/') } else { "" };
        let instance = properties.remove("instance").unwrap_or_else(|| in_path.to_owned());
        url.set_query(None);
        Ok(Self { url, instance, properties })
    }

    pub fn platform(&self, defaults: Properties) -> Option<Platform> {
        let defaults =
            defaults.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned()));
        let all: BTreeMap<String, String> = defaults.chain(self.properties.clone()).collect();
        let properties: Vec<Property> =
            all.into_iter().map(|(name, value)| Property { name, value }).collect();
        (!properties.is_empty()).then_some(Platform { properties })
    }

    pub fn is_socket(&self) -> bool {
        self.url.scheme() == "unix"
    }

    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        let unusable = |error: tonic::transport::Error| {
            misuse(
                root_cause(&error),
                format!("check it, and the PEM files in {CERTIFICATE}, {KEY} and {AUTHORITY}"),
            )
        };
        let place = match self.url.scheme() {
            "unix" => format!(
                "unix:{}",
                percent_encoding::percent_decode_str(self.url.path()).decode_utf8_lossy()
            ),
            "grpc" => format!("http://{}", self.url.authority()),
            _ => format!("https://{}", self.url.authority()),
        };
        let stall_limit = stall_limit().map_err(|problem| misuse(problem, "correct it"))?;
        let endpoint = (Endpoint::from_shared(place).map_err(unusable)?)
            .connect_timeout(stall_limit)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(stall_limit);
        if self.url.scheme() != "grpcs" {
            return Ok(endpoint);
        }
        endpoint.tls_config(tls()?).map_err(unusable)
    }

    /// The headers that tell the server who we are.
    pub fn login(&self) -> Result<MetadataMap, Error> {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let (lines, mut login) = (HEADERS.text().unwrap_or_default(), MetadataMap::new());
        let token = TOKEN.text().map(|token| format!("authorization=Bearer {token}"));
        let token =
            token.as_deref().map(|line| (TOKEN, line, "set it to the token alone, on one line"));
        let others = lines.lines().filter(|line| !line.trim().is_empty());
        for (variable, line, form) in
            others.map(|line| (HEADERS, line, "write NAME=VALUE, one a line")).chain(token)
        {
            if self.url.scheme() == "grpc" && !is_local {
                return Err(misuse(
                    format!("{variable} would cross the network in the clear"),
                    "use grpcs://",
                ));
            }
            let (name, value) = header(line)
                .ok_or_else(|| misuse(format!("{variable} is no valid header"), form))?;
            login.append(name, value);
        }
        Ok(login)
    }
}

/// `NAME=VALUE` as Bazel takes it, or `NAME: VALUE` as curl does.
fn header(line: &str) -> Option<(AsciiMetadataKey, AsciiMetadataValue)> {
    let (name, value) = line.split_once(['=', ':'])?;
    let mut value: AsciiMetadataValue = value.trim().parse().ok()?;
    value.set_sensitive(true);
    Some((name.trim().parse().ok()?, value))
}

fn tls() -> Result<ClientTlsConfig, Error> {
    let pem = |name: Variable| {
        let read =
            name.path().map(|path| fs_err::read(path).map(|bytes| text::decode_lossy(&bytes)));
        read.transpose()
            .map_err(|error| misuse(error.to_string(), format!("set {name} to a PEM file")))
    };
    let config = match pem(AUTHORITY)? {
        Some(authority) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(authority)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    match (pem(CERTIFICATE)?, pem(KEY)?) {
        (Some(certificate), Some(key)) => Ok(config.identity(Identity::from_pem(certificate, key))),
        (None, None) => Ok(config),
        _ => Err(misuse(
            "a client certificate needs its key",
            format!("set both {CERTIFICATE} and {KEY}"),
        )),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn an_address_names_the_instance_and_the_workers_properties() {
        for text in [
            " GRPCS://farm:443/a/b/?pool=x&OSFamily=linux\n",
            "unix:/run/x?pool=x&instance=a/b&OSFamily=linux",
        ] {
            let address = Address::parse(text).unwrap();
            let properties = address.platform(&[]).unwrap().properties;
            let names: Vec<&str> = properties.iter().map(|property| &*property.name).collect();
            assert_eq!((&*address.instance, names), ("a/b", vec!["OSFamily", "pool"]));
        }
    }
}
