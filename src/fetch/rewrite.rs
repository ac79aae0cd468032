//! `BUNDLE_URL_MIRRORS`: other places for repositories and plain downloads. A pin keeps the
//! address that its recipe gives, so a mirror changes no key.

use url::{Position, Url};

use super::Error;
use crate::variables::BUNDLE_URL_MIRRORS;

/// Where `url` is fetched from.
pub fn mirrored(url: &Url) -> Result<Url, Error> {
    // The setting may hold a password, so no message repeats it.
    apply(&BUNDLE_URL_MIRRORS.text().unwrap_or_default(), url).map_err(Error::BadMirrors)
}

/// The longest prefix wins.
fn apply(setting: &str, url: &Url) -> Result<Url, String> {
    let mut best: Option<(&str, Url)> = None;
    for (index, entry) in setting.split_whitespace().enumerate() {
        let fault = |cause: &str| format!("entry {} of {BUNDLE_URL_MIRRORS} {cause}", index + 1);
        let parse =
            |text: &str| Url::parse(text).map_err(|error| fault(&format!("is bad: {error}")));
        let (prefix, mirror) = entry.split_once('=').ok_or_else(|| fault("has no `=`"))?;
        let (prefix, mirror) = (parse(prefix)?, parse(mirror)?);
        // Whole folders only, so that `…/llama` does not stand for `…/llama.cpp`.
        let rest = (url.as_str().strip_prefix(prefix.as_str().trim_end_matches('/')))
            .filter(|rest| rest.is_empty() || rest.starts_with(['/', '?']));
        if let Some(rest) = rest
            && best.as_ref().is_none_or(|(longest, _)| rest.len() < longest.len())
        {
            let base = mirror[..Position::AfterPath].trim_end_matches('/');
            let mut mirrored = parse(&format!("{base}{rest}"))?;
            // A token that the server wants in the query goes in the mirror's.
            let queries: Vec<&str> = mirrored.query().into_iter().chain(mirror.query()).collect();
            let query = queries.join("&");
            mirrored.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
            best = Some((rest, mirrored));
        }
    }
    Ok(best.map_or_else(|| url.clone(), |(_, mirrored)| mirrored))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_of_whole_folders_is_replaced() {
        let setting = "HTTPS://Forge.test/a/b=file:///b\r\n https://forge.test=http://near.test/forge/ https://t.test=https://t.test?token=t";
        for (url, expected) in [
            ("https://forge.test/a/b", "file:///b"),
            ("https://forge.test/a/b/c.tar?x=1", "file:///b/c.tar?x=1"),
            ("https://t.test/a?x=1", "https://t.test/a?x=1&token=t"),
            ("https://forge.test/a/b.cpp", "http://near.test/forge/a/b.cpp"),
            ("https://forge.test.other.test/a/b", "https://forge.test.other.test/a/b"),
        ] {
            assert_eq!(apply(setting, &url.parse().unwrap()).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_bad_entry_is_named_by_its_place_and_not_repeated() {
        let url = "https://forge.test/a".parse().unwrap();
        for setting in
            ["https://a.test=https://b.test secret", "https://a.test=https://b.test a=secret"]
        {
            let error = apply(setting, &url).unwrap_err();
            assert!(error.starts_with("entry 2 of") && !error.contains("secret"), "{error}");
        }
    }
}
