//! Text as people's editors save it: line ends and a byte order mark make no difference.

use std::path::Path;

/// `Err` has the text with U+FFFD for each stretch of bytes that is none.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n");
    if malformed { Err(text) } else { Ok(text) }
}

/// A diff's line ends are those of the files that it is about, so they stay. Only if its own
/// header has Windows's was the whole converted, which is then undone.
pub fn decode_patch(bytes: &[u8]) -> Result<String, String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    let header =
        text.split('\n').find(|line| line.starts_with("+++ ") || line.starts_with("diff "));
    if header.is_none_or(|line| line.ends_with('\r')) {
        decode(bytes)
    } else if malformed {
        Err(text.into_owned())
    } else {
        Ok(text.into_owned())
    }
}

pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|text| text)
}

/// Another program's settings, if the file is there.
pub fn read_settings(file: impl AsRef<Path>) -> Option<String> {
    fs_err::read(file).ok().map(|bytes| decode_lossy(&bytes))
}

/// A name in a URL's path that is known for a token: by how its issuer starts one, or by coming
/// after conda's `/t/`.
pub fn token_in_path(path: &str) -> Option<&str> {
    const STARTS: [&str; 7] = ["ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "hf_", "pypi-"];
    let of_conda = path.strip_prefix("/t/").and_then(|rest| Some(rest.split_once('/')?.0));
    let is_issued =
        |name: &&str| !name.contains('.') && STARTS.iter().any(|it| name.starts_with(it));
    of_conda.into_iter().chain(path.split('/').filter(is_issued)).find(|name| name.len() >= 24)
}

/// Puts stars for the login, the query and a known token of each URL, one a character, so that columns stay.
pub fn mask_secrets(text: &str) -> String {
    let stars = |secret: &str| "*".repeat(secret.chars().count());
    let (mut masked, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("://") {
        let end = after.find(|it: char| it.is_whitespace() || "\"'`".contains(it));
        let (word, after) = after.split_at(end.unwrap_or(after.len()));
        masked.extend([before, "://"]);
        // A password may hold a slash that nobody escaped. SSH's user is no secret.
        let is_login = |login: &str| match login.split_once(':') {
            Some((user, password)) => {
                let is_port =
                    password.split_once('/').is_some_and(|it| it.0.parse::<u16>().is_ok());
                !user.contains('/') && !is_port
            }
            None => !login.contains('/') && !before.ends_with("ssh"),
        };
        let login = word.rmatch_indices('@').map(|(at, _)| at).find(|at| is_login(&word[..*at]));
        let (login, place) = word.split_at(login.unwrap_or(0));
        let (place, query) = place.split_at(
            place
                .find(['?', '#'])
                .filter(|at| !place[*at..].starts_with("#sha256="))
                .map_or(place.len(), |at| at + 1),
        );
        let token = place.find('/').and_then(|at| token_in_path(&place[at..]));
        let place = token.map_or(place.to_owned(), |token| place.replace(token, &stars(token)));
        masked.extend([stars(login), place, stars(query)]);
        rest = after;
    }
    masked + rest
}

#[cfg(test)]
mod tests {
    #[test]
    fn logins_and_queries_are_masked_and_nothing_else() {
        for (text, expected) in [
            ("'https://me:p/w@a.test/b?t=é' or", "'https://******@a.test/b?***' or"),
            ("http://tok@a.test file:///b?c", "http://***@a.test file:///b?*"),
            (
                "ssh://git@a.test/b http://a.test:80/b@v1",
                "ssh://git@a.test/b http://a.test:80/b@v1",
            ),
        ] {
            assert_eq!(super::mask_secrets(text), expected);
        }
    }
}
