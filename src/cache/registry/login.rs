//! The login that `docker login` or `podman login` stored for a registry.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use docker_credential::CredentialRetrievalError::{HelperFailure, NoCredentialConfigured};
use docker_credential::{DockerCredential, get_credential_from_reader};
use serde_json::{Value, json};

use crate::variables;
use crate::{progress, text};

const DOCKER_HUB: &str = "index.docker.io";
/// Docker keeps that one registry's login under an address, and a helper knows it by no other.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// What every helper prints for a registry that it has no login for.
const NO_LOGIN: &str = "credentials not found in native keychain";

pub struct Login(pub DockerCredential);

impl Login {
    /// From the first file that has one.
    pub fn find(host: &str, repository: &str) -> io::Result<Option<Self>> {
        for file in files() {
            let Some(text) = text::read_settings(&file).filter(|text| !text.trim().is_empty())
            else {
                continue;
            };
            let found = serde_json::from_str(&text)
                .map_err(|error| error.to_string())
                .and_then(|settings| look_up(&settings, host, repository));
            let found = found.map_err(|cause| {
                let message =
                    format!("the login in {} is unusable ({cause}); log in again", file.display());
                io::Error::new(ErrorKind::PermissionDenied, message)
            })?;
            if found.is_some() {
                return Ok(found.map(Self));
            }
        }
        Ok(None)
    }
}

fn files() -> impl Iterator<Item = PathBuf> {
    let docker =
        variables::DOCKER_CONFIG.path().or_else(|| Some(std::env::home_dir()?.join(".docker")));
    let podman = variables::XDG_RUNTIME_DIR.path().map_or_else(
        || Path::new("/run/containers").join(rustix::process::getuid().as_raw().to_string()),
        |folder| folder.join("containers"),
    );
    [
        variables::REGISTRY_AUTH_FILE.path(),
        docker.map(|folder| folder.join("config.json")),
        Some(podman.join("auth.json")),
        dirs::config_dir().map(|folder| folder.join("containers/auth.json")),
    ]
    .into_iter()
    .flatten()
}

/// As for Docker, a helper comes before the file's own entries. The library has it the other way
/// round, so it is shown one or the other.
fn look_up(
    settings: &Value,
    host: &str,
    repository: &str,
) -> Result<Option<DockerCredential>, String> {
    let ask = |part: Value, key: &str| get_credential_from_reader(part.to_string().as_bytes(), key);
    let (key, name) = if host == DOCKER_HUB { (DOCKER_HUB_KEY, "docker.io") } else { (host, host) };
    let helpers =
        [&settings["credHelpers"][key], &settings["credHelpers"][name], &settings["credsStore"]];
    if let Some(helper) =
        helpers.into_iter().find_map(Value::as_str).filter(|name| !name.is_empty())
    {
        return Ok(match ask(json!({ "credsStore": helper }), key) {
            Ok(DockerCredential::UsernamePassword(_, secret)) if secret.is_empty() => None,
            Ok(login) => Some(login),
            Err(HelperFailure { stdout, .. }) if stdout.contains(NO_LOGIN) => None,
            Err(_) => {
                progress::warn(format_args!(
                    "docker-credential-{helper} failed or is not on PATH, so it gave no login for {host}"
                ));
                None
            }
        });
    }
    // Podman may keep a login for a part of a registry, and the longest name counts.
    let whole = format!("{name}/{repository}");
    for name in
        Path::new(&whole).ancestors().filter_map(Path::to_str).filter(|name| !name.is_empty())
    {
        match ask(json!({ "auths": settings["auths"] }), name) {
            Err(NoCredentialConfigured) => {}
            found => return found.map(Some).map_err(|error| error.to_string()),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn docker_hubs_login_is_found_under_dockers_key_and_podmans() {
        for key in [DOCKER_HUB_KEY, "docker.io", "docker.io/team"] {
            let settings = json!({ "credsStore": "", "auths": { key: { "auth": "bWU6b25l" } } });
            let login = DockerCredential::UsernamePassword("me".into(), "one".into());
            assert_eq!(look_up(&settings, DOCKER_HUB, "team/cache"), Ok(Some(login)));
            assert_eq!(look_up(&settings, "registry.example", "team/cache"), Ok(None));
        }
    }
}
