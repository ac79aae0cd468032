//! Logins from `.netrc`. Its `default` entry is never used, since any server could ask for it.

use crate::text;
use crate::variables::NETRC;

pub fn login(host: &str) -> Option<(String, String)> {
    let file = NETRC.path().or_else(|| Some(std::env::home_dir()?.join(".netrc")));
    find_login(&text::read_settings(file?)?, host)
}

/// The login and password that a `.netrc` gives for exactly this host.
fn find_login(netrc: &str, host: &str) -> Option<(String, String)> {
    let lines = netrc.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words = lines.flat_map(str::split_whitespace);
    let (mut is_ours, mut login, mut password) = (false, "", None);
    while let Some(word) = words.next() {
        match word {
            "machine" | "default" if is_ours => break,
            "machine" => is_ours = words.next()?.eq_ignore_ascii_case(host),
            "login" | "password" | "account" => match (is_ours, word, words.next()?) {
                (true, "login", value) => login = value,
                (true, "password", value) => password = Some(value),
                _ => {}
            },
            _ => {}
        }
    }
    Some((login.trim_matches('"').to_owned(), password?.trim_matches('"').to_owned()))
}

#[cfg(test)]
mod tests {
    use super::find_login;

    #[test]
    fn a_login_goes_only_to_its_own_host() {
        let netrc = "# machine c.example password no\r\nmachine a.example login ann password machine\r\n\
                     machine B.example\r\n  password \"two\"\r\n  login bo\r\ndefault login any password all\r\n";
        assert_eq!(find_login(netrc, "a.example"), Some(("ann".into(), "machine".into())));
        assert_eq!(find_login(netrc, "b.example"), Some(("bo".into(), "two".into())));
        assert_eq!(find_login(netrc, "c.example"), None);
    }
}
