//! The S3 client's settings, from the AWS variables and the shared profile files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::text;

/// A program and its arguments, which print credentials as a `credential_process` does.
pub type Program = Vec<String>;

/// By the lower-case name of the variable.
pub type Settings = BTreeMap<String, String>;

const KEY_ID: &str = "aws_access_key_id";
const SECRET: &str = "aws_secret_access_key";
/// Each set is enough for the library to find credentials without the instance metadata service.
const CREDENTIAL_SOURCES: [&[&str]; 5] = [
    &[KEY_ID],
    &[SECRET],
    &["aws_web_identity_token_file", "aws_role_arn"],
    &["aws_container_credentials_relative_uri"],
    &["aws_container_credentials_full_uri", "aws_container_authorization_token_file"],
];

/// A profile with one of these has a login that only AWS's own program can turn into keys.
const DELEGATED: [&str; 4] = ["login_session", "role_arn", "sso_session", "sso_start_url"];

pub fn from_environment() -> (Settings, Option<Program>) {
    let variables = (crate::variables::inherited().into_iter())
        .map(|(name, value)| (name.to_ascii_lowercase(), value.trim().to_owned()));
    // CI systems set a secret that does not exist to the empty text.
    let variables: Settings =
        variables.filter(|(name, value)| name.starts_with("aws_") && !value.is_empty()).collect();
    let read = |variable: &str, usual: &str| {
        let file = (variables.get(variable).map(PathBuf::from))
            .or_else(|| Some(std::env::home_dir()?.join(usual)));
        file.and_then(text::read_settings).unwrap_or_default()
    };
    let credentials = read("aws_shared_credentials_file", ".aws/credentials");
    let config = read("aws_config_file", ".aws/config");
    combine(variables, &credentials, &config)
}

/// Variables come before the profile, and credentials are never put together from both.
fn combine(mut settings: Settings, credentials: &str, config: &str) -> (Settings, Option<Program>) {
    let name = settings.get("aws_profile").map_or("default", String::as_str).to_owned();
    let mut profile = section(config, &name);
    profile.extend(section(config, &format!("profile {name}")));
    profile.extend(section(credentials, &name));
    for (from, to) in [("region", "aws_default_region"), ("endpoint_url", "aws_endpoint_url")] {
        if let Some(value) = profile.remove(from) {
            settings.entry(to.to_owned()).or_insert(value);
        }
    }
    if !has_credentials(&settings) {
        let login = [KEY_ID, SECRET, "aws_session_token"];
        settings.extend(login.into_iter().filter_map(|name| profile.remove_entry(name)));
    }
    let program = if has_credentials(&settings) { None } else { program_of(&profile, &name) };
    let asks_instance = (settings.get("aws_ec2_metadata_disabled"))
        .is_some_and(|value| value.eq_ignore_ascii_case("false"));
    if !has_credentials(&settings) && program.is_none() && !asks_instance {
        // With a key, even one that is never sent, the library looks for no other.
        let unsigned = [("aws_skip_signature", "true"), (KEY_ID, "none"), (SECRET, "none")];
        settings.extend(unsigned.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }
    (settings, program)
}

fn program_of(profile: &Settings, name: &str) -> Option<Program> {
    let words = if DELEGATED.iter().any(|key| profile.contains_key(*key)) {
        vec!["aws", "configure", "export-credentials", "--format", "process", "--profile", name]
    } else {
        vec!["sh", "-c", profile.get("credential_process")?]
    };
    Some(words.into_iter().map(str::to_owned).collect())
}

fn has_credentials(settings: &Settings) -> bool {
    CREDENTIAL_SOURCES.iter().any(|names| names.iter().all(|name| settings.contains_key(*name)))
}

fn section(file: &str, name: &str) -> Settings {
    // Quotes stay, since a `credential_process` is a command line.
    let options =
        ini::ParseOption { enabled_quote: false, enabled_escape: false, ..Default::default() };
    let file = ini::Ini::load_from_str_opt(file, options).unwrap_or_default();
    let pairs = file.section(Some(name)).into_iter().flat_map(ini::Properties::iter);
    pairs.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CREDENTIALS: &str =
        "[ci]\r\naws_access_key_id = file\r\naws_secret_access_key=s\r\naws_session_token=t\r\n";

    fn with(variables: &[(&str, &str)]) -> Settings {
        let variables = variables.iter().map(|(name, value)| ((*name).into(), (*value).into()));
        combine(variables.collect(), CREDENTIALS, "[profile ci]\nregion = north\n").0
    }

    #[test]
    fn the_instance_is_asked_for_credentials_only_on_request() {
        for unusable in [&[][..], &[("aws_role_arn", "alone")], &[("aws_profile", "absent")]] {
            let settings = with(unusable);
            assert!(settings["aws_skip_signature"] == "true" && has_credentials(&settings));
        }
        assert!(!has_credentials(&with(&[("aws_ec2_metadata_disabled", "False")])));
    }

    #[test]
    fn a_profile_fills_in_what_the_variables_leave_out() {
        let settings = with(&[("aws_profile", "ci")]);
        assert_eq!([&settings[KEY_ID], &settings["aws_default_region"]], ["file", "north"]);
        assert!(!settings.contains_key("aws_skip_signature"));

        let settings = with(&[("aws_profile", "ci"), (KEY_ID, "variable"), (SECRET, "v")]);
        assert_eq!(settings[KEY_ID], "variable");
        assert!(!settings.contains_key("aws_session_token"));
    }
}
