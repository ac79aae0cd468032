//! Tries bubblewrap, and explains a machine that does not let it run.

use std::path::Path;
use std::process::Stdio;

use super::sandbox::{Bubblewrap, Sandbox};
use crate::build::Error;
use crate::process::announce;

/// The root is empty, so reaching the point where the program is missing is success.
pub fn probe(program: Bubblewrap) -> Result<Bubblewrap, Error> {
    const ABSENT: &str = "/nothing-is-here";
    let mut command = Sandbox::new().command(&program, "/", &[ABSENT]);
    let cause = match announce(&mut command).stdin(Stdio::null()).output() {
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => format!("{}: {error}", program.start[0].display()),
    };
    if cause.contains(ABSENT) {
        return Ok(program);
    }
    let setting = |name: &str| {
        fs_err::read_to_string(Path::new("/proc/sys").join(name))
            .ok()
            .map(|value| value.trim().to_owned())
    };
    Err(Error::Sandbox { remedy: remedy(&cause, setting).to_owned(), cause })
}

fn remedy(cause: &str, setting: impl Fn(&str) -> Option<String>) -> &'static str {
    let is = |name: &str, value: &str| setting(name).as_deref() == Some(value);
    if cause.contains("Unknown option") {
        "this bubblewrap is too old: install 0.5 or later, or take it off PATH so that the pinned one is used"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor refuses user namespaces to programs without a profile. Give bwrap one, or run\n\
         sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "user namespaces are turned off for ordinary users. Run\nsudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "user namespaces are turned off. Run\nsudo sysctl user.max_user_namespaces=15000"
    } else {
        "the sandbox needs user namespaces, which containers refuse by default. Start the container with\n\
         --security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    }
}

#[cfg(test)]
mod tests {
    use super::remedy;

    #[test]
    fn the_remedy_names_the_setting_that_refuses_namespaces() {
        for (name, value, expected) in [
            (
                "kernel/apparmor_restrict_unprivileged_userns",
                "1",
                "apparmor_restrict_unprivileged_userns=0",
            ),
            ("kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"),
            ("user/max_user_namespaces", "0", "max_user_namespaces="),
            ("user/max_user_namespaces", "100", "seccomp=unconfined"),
        ] {
            let advice = remedy("bwrap: Permission denied", |asked| {
                (asked == name).then(|| value.to_owned())
            });
            assert!(advice.contains(expected), "{name}={value}: {advice}");
        }
    }
}
