//! Answers a registry's challenge: with the login itself, or with a token got for it.

use std::io::{self, Cursor};

use docker_credential::DockerCredential::{IdentityToken, UsernamePassword};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{Login, MAX_JSON_BYTES, refused};
use crate::http::{Payload, Request, Response, basic_login};

/// The `Authorization` header to try next.
pub fn answer(refusal: &Response, login: Option<&Login>, scope: &str) -> io::Result<String> {
    let headers = refusal.headers.get_all(WWW_AUTHENTICATE).iter();
    let mut challenges =
        headers.filter_map(|value| value.to_str().ok()).flat_map(ChallengeParser::new).flatten();
    match (challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer")), login) {
        (Some(challenge), _) => bearer(&challenge, &refusal.url, login, scope),
        (None, Some(Login(UsernamePassword(user, password)))) => Ok(basic_login(user, password)),
        (None, _) => Err(refused()),
    }
}

fn bearer(
    challenge: &ChallengeRef<'_>,
    registry: &Url,
    login: Option<&Login>,
    scope: &str,
) -> io::Result<String> {
    let parameter = |wanted: &str| {
        let found = challenge.params.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.to_unescaped())
    };
    let mut realm = (parameter("realm").and_then(|realm| Url::parse(&realm).ok()))
        .filter(|realm| ["https", registry.scheme()].contains(&realm.scheme()))
        .ok_or_else(|| io::Error::other("the registry names no https:// address to log in at"))?;
    let service = parameter("service");
    let fields =
        service.iter().map(|service| ("service", service.as_str())).chain([("scope", scope)]);

    let mut response = if let Some(Login(IdentityToken(token))) = login {
        let grant =
            [("grant_type", "refresh_token"), ("client_id", "bundle"), ("refresh_token", token)];
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(fields.chain(grant))
            .finish();
        let open = || Ok(Box::new(Cursor::new(form.clone())) as _);
        let mut request = Request::new(Method::POST, realm);
        request.payload = Some(Payload { size: form.len() as u64, open: &open });
        request.with(CONTENT_TYPE, "application/x-www-form-urlencoded")?.send()?
    } else {
        realm.query_pairs_mut().extend_pairs(fields);
        let mut request = Request::new(Method::GET, realm);
        if let Some(Login(UsernamePassword(user, password))) = login {
            request = request.with(AUTHORIZATION, &basic_login(user, password))?;
        }
        request.send()?
    };
    let granted: Value =
        serde_json::from_slice(&response.read_up_to(MAX_JSON_BYTES)?).unwrap_or_default();
    let token = granted["token"].as_str().or(granted["access_token"].as_str());
    token.map(|token| format!("Bearer {token}")).ok_or_else(refused)
}
