//! Where each registry is: our own setting, else its usual client's, else a library's default.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use rattler_conda_types::{Channel, ChannelConfig};
use serde::Deserialize;
use tame_index::IndexUrl;
use url::Url;

use super::Error;
use crate::text;
use crate::variables::{self, Variable};

const CHANNEL: &str = "conda-forge";

pub fn conda_channel() -> Result<Url, Error> {
    base(CHANNEL, variables::BUNDLE_CONDA_CHANNEL, || {
        let default = || {
            Channel::from_name(CHANNEL, &ChannelConfig::default_with_root_dir(PathBuf::new()))
                .base_url
                .to_string()
        };
        Some(conda_setting().unwrap_or_else(default))
    })
}

pub fn python_index() -> Result<Url, Error> {
    base("the Python package index", variables::BUNDLE_PYTHON_INDEX, || {
        ([variables::PIP_INDEX_URL, variables::UV_DEFAULT_INDEX, variables::UV_INDEX_URL]
            .into_iter()
            .find_map(Variable::text))
        .or_else(pip_setting)
        .or_else(uv_setting)
        .or_else(default_python_index)
    })
}

pub fn crate_index() -> Result<Url, Error> {
    base("cargo's sparse index", variables::BUNDLE_CRATE_INDEX, || {
        // Naming a cargo version spares running cargo to learn that it speaks the sparse protocol.
        let configured = IndexUrl::crates_io(None, None, Some("1.95.0")).ok()?;
        let index = if matches!(configured, IndexUrl::CratesIoGit) {
            IndexUrl::CratesIoSparse
        } else {
            configured
        };
        index.as_str().strip_prefix("sparse+").map(str::to_owned)
    })
}

pub fn debian_mirror() -> Result<Url, Error> {
    base("Debian's archive", variables::BUNDLE_DEBIAN_MIRROR, || {
        let mut apt = Command::new("apt-get");
        apt.args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]);
        let listed = crate::process::announce(&mut apt).output().ok()?;
        String::from_utf8_lossy(&listed.stdout)
            .lines()
            .find(|uri| uri.starts_with("http") && uri.ends_with("/debian/"))
            .map(str::to_owned)
    })
}

/// `path` below a base address.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

fn base(
    registry: &'static str,
    setting: Variable,
    usual: impl FnOnce() -> Option<String>,
) -> Result<Url, Error> {
    let fault = |cause: String| Error::NoAddress { registry, setting: setting.name, cause };
    let text = setting
        .text()
        .or_else(usual)
        .ok_or_else(|| fault("its client is not set up with one".to_owned()))?;
    Url::parse(text.trim()).map_err(|error| fault(error.to_string()))
}

fn in_home(path: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(path))
}

fn in_config(path: &str) -> Option<PathBuf> {
    variables::XDG_CONFIG_HOME.path().or_else(|| in_home(".config")).map(|config| config.join(path))
}

/// The first answer from the files that exist, most specific first.
fn first_in<const N: usize>(
    files: [Option<PathBuf>; N],
    read: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    files.into_iter().flatten().find_map(|file| read(&text::read_settings(file)?))
}

fn conda_setting() -> Option<String> {
    #[derive(Deserialize)]
    struct Condarc {
        channel_alias: Option<String>,
        #[serde(default)]
        custom_channels: BTreeMap<String, String>,
        #[serde(default)]
        mirrored_channels: BTreeMap<String, Vec<String>>,
    }
    let channel_at = |server: String| format!("{}/{CHANNEL}", server.trim_end_matches('/'));
    let files = [
        variables::MAMBARC.path(),
        variables::CONDARC.path(),
        in_home(".mambarc"),
        in_home(".condarc"),
        in_home(".conda/.condarc"),
        in_config("conda/.condarc"),
        Some("/etc/conda/.condarc".into()),
        Some("/etc/conda/condarc".into()),
    ];
    variables::CONDA_CHANNEL_ALIAS.text().map(channel_at).or_else(|| {
        first_in(files, |text| {
            let mut settings: Condarc = yaml_serde::from_str(text).ok()?;
            let mirror = settings
                .mirrored_channels
                .remove(CHANNEL)
                .and_then(|mirrors| mirrors.into_iter().next());
            mirror.or_else(|| {
                settings.custom_channels.remove(CHANNEL).or(settings.channel_alias).map(channel_at)
            })
        })
    })
}

fn pip_setting() -> Option<String> {
    let files = [
        variables::PIP_CONFIG_FILE.path(),
        variables::VIRTUAL_ENV.path().map(|environment| environment.join("pip.conf")),
        in_config("pip/pip.conf"),
        in_home(".pip/pip.conf"),
        Some("/etc/pip.conf".into()),
        Some("/etc/xdg/pip/pip.conf".into()),
    ];
    first_in(files, |text| {
        let options = ini::ParseOption {
            enabled_indented_mutiline_value: true,
            enabled_escape: false,
            ..Default::default()
        };
        let settings = ini::Ini::load_from_str_opt(text, options).ok()?;
        let in_section = |section| {
            settings
                .get_from(Some(section), "index-url")
                .or(settings.get_from(Some(section), "index_url"))
        };
        in_section("install").or(in_section("global")).map(str::to_owned)
    })
}

fn uv_setting() -> Option<String> {
    let files =
        [variables::UV_CONFIG_FILE.path(), in_config("uv/uv.toml"), Some("/etc/uv/uv.toml".into())];
    first_in(files, |text| {
        let settings: toml::Table = text.parse().ok()?;
        let mut indexes =
            settings.get("index").and_then(toml::Value::as_array).into_iter().flatten();
        let default =
            indexes.find(|index| index.get("default").and_then(toml::Value::as_bool) == Some(true));
        default
            .and_then(|index| index.get("url"))
            .or(settings.get("index-url"))?
            .as_str()
            .map(str::to_owned)
    })
}

/// `rattler_lock` does not export its default index, but fills it in for a wheel that names none.
fn default_python_index() -> Option<String> {
    const WHEEL: &str = "https://example.invalid/any-1-py3-none-any.whl";
    let text = format!(
        "{{version: 7, platforms: [{{name: linux-64}}], packages: [{{pypi: '{WHEEL}', name: any, version: '1'}}], \
         environments: {{default: {{channels: [], packages: {{linux-64: [{{pypi: '{WHEEL}'}}]}}}}}}}}"
    );
    let lock = rattler_lock::LockFile::from_str_with_base_directory(&text, None).ok()?;
    let environment = lock.default_environment()?;
    let wheel = environment.packages(lock.platform("linux-64")?)?.next()?.as_pypi()?.as_wheel()?;
    wheel.index_url.as_ref().map(Url::to_string)
}
