//! Every environment variable that `bundle` reads for itself. An empty one is unset.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub name: &'static str,
    /// Markdown, for the command reference.
    pub help: &'static str,
}

macro_rules! declare {
    ($($(#[doc = $help:literal])+ $name:ident;)+) => {
        $($(#[doc = $help])+
        pub const $name: Variable = Variable { name: stringify!($name), help: concat!($($help),+) };)+
        pub const ALL: &[Variable] = &[$($name),+];
    };
}

declare! {
    /// As `--store`
    BUNDLE_STORE;
    /// As `--jobs`
    BUNDLE_JOBS;
    /// As `--cache`
    BUNDLE_CACHE;
    /// As `--trust`
    BUNDLE_TRUST;
    /// As `--remote`
    BUNDLE_REMOTE;
    /// A bearer token for the farm; refused over `grpc://` except to loopback
    BUNDLE_REMOTE_TOKEN;
    /// More headers for the farm, such as an API key: `NAME=VALUE`, one a line; refused as the token is
    BUNDLE_REMOTE_HEADERS;
    /// The PEM file of a client certificate for the farm
    BUNDLE_REMOTE_CERT;
    /// The PEM file of that certificate's key
    BUNDLE_REMOTE_KEY;
    /// The PEM file of the farm's certificate authority, in place of the system's
    BUNDLE_REMOTE_CA;
    /// How long after an upgrade `setup --follow` waits for a published runner before it builds; by default `6h`
    BUNDLE_FOLLOW_WAIT;
    /// How long a server may send nothing, as in `30s`
    BUNDLE_HTTP_TIMEOUT;
    /// Other places for repositories and plain downloads: `PREFIX=REPLACEMENT`, parted by spaces
    BUNDLE_URL_MIRRORS;
    /// The address of conda-forge
    BUNDLE_CONDA_CHANNEL;
    /// The address of the Python package index
    BUNDLE_PYTHON_INDEX;
    /// The address of cargo's sparse index
    BUNDLE_CRATE_INDEX;
    /// The address of Debian's archive
    BUNDLE_DEBIAN_MIRROR;
    /// conda's server for channels
    CONDA_CHANNEL_ALIAS;
    /// conda's settings file
    CONDARC;
    /// mamba's settings file
    MAMBARC;
    /// pip's index
    PIP_INDEX_URL;
    /// pip's settings file
    PIP_CONFIG_FILE;
    /// A Python environment, whose `pip.conf` is read
    VIRTUAL_ENV;
    /// uv's index
    UV_DEFAULT_INDEX;
    /// uv's index, by its older name
    UV_INDEX_URL;
    /// uv's settings file
    UV_CONFIG_FILE;
    /// The file of logins for downloads, in place of `~/.netrc`
    NETRC;
    /// Podman's file of registry logins
    REGISTRY_AUTH_FILE;
    /// The folder of Docker's `config.json`, for registry logins
    DOCKER_CONFIG;
    /// The folder of settings, in place of `~/.config`
    XDG_CONFIG_HOME;
    /// The folder in which Podman keeps its logins
    XDG_RUNTIME_DIR;
    /// Set by systemd, for the stages of `setup --follow`
    RUNTIME_DIRECTORY;
    /// The caches of `setup --follow` whose addresses may hold a secret, as its unit passes them
    BUNDLE_FOLLOW_CACHES;
    /// Passed to `bundle shell`
    TERM;
}

/// What the libraries that we use read by themselves: names, and their meaning.
pub const OF_LIBRARIES: &[(&str, &str)] = &[
    ("`AWS_*`", "Credentials, region and endpoint for an `s3://` cache"),
    ("`HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY`, `NO_PROXY`", "Proxies for downloads and caches"),
    ("`SSL_CERT_FILE`, `SSL_CERT_DIR`", "Certificate authorities, in place of the system's"),
    ("`CARGO_HOME`", "The folder of cargo's settings, for the address of its index"),
    ("`HOME`, `XDG_CACHE_HOME`, `PATH`", "Where settings, the store and programs are found"),
    ("`NO_COLOR`, `CLICOLOR_FORCE`", "Turn colour off or on"),
];

impl Variable {
    /// CI systems set a variable that they have no value for to nothing.
    pub fn path(self) -> Option<PathBuf> {
        std::env::var_os(self.name).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// Without the spaces and line end that a pasted value brings.
    pub fn text(self) -> Option<String> {
        Some(self.path()?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// For `#[arg(env = …)]`, which would take an empty variable for a value.
    pub fn for_flag(self) -> Option<&'static str> {
        (std::env::var_os(self.name).is_none() || self.text().is_some()).then_some(self.name)
    }
}

/// The whole environment, for those who act as another program would.
pub fn inherited() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
