//! Makes a pkg-config file name its prefix from its own folder, so that it survives a move.

use std::io::{self, Read};
use std::path::Path;

use super::Staged;
use crate::closure::{Node, Origin};
use crate::store::Digest;

/// A larger file is left for the audit to report.
const MAX_BYTES: u64 = 1 << 20;

impl Staged<'_> {
    pub(super) fn relocate_pkg_config_files(&mut self) -> io::Result<()> {
        for (path, node) in &mut self.layout {
            let Node::File(placed) = node else { continue };
            let Some(Origin { input, path: inside }) = &placed.origin else { continue };
            let place = Path::new(path.as_str());
            // The way up to the prefix holds only if the file lies in it as it did.
            let is_fixable = !placed.vendor
                && place.extension().is_some_and(|extension| extension == "pc")
                && place.ends_with(inside);
            let Some(roots) =
                self.audit.inputs.get(input).filter(|_| is_fixable).map(|it| &it.roots)
            else {
                continue;
            };
            let mut bytes = Vec::new();
            fs_err::File::open(&placed.source)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
            let text = String::from_utf8(bytes).ok().filter(|it| (it.len() as u64) < MAX_BYTES);
            let Some(text) = text else { continue };
            let prefix =
                format!("${{pcfiledir}}{}", "/..".repeat(inside.parent().components().count()));
            let fixed = roots.iter().fold(text.clone(), |text, root| replace(&text, root, &prefix));
            if fixed != text {
                placed.source = self.scratch.join(Digest::of(&fixed).hex());
                fs_err::write(&placed.source, fixed)?;
                self.edited.insert(path.clone());
            }
        }
        Ok(())
    }
}

/// Replaces `root` where it starts a variable's value, or a folder of `-I`, `-L` or `-Wl,`.
fn replace(text: &str, root: &str, prefix: &str) -> String {
    let (mut fixed, mut done) = (String::new(), 0);
    for (start, _) in text.match_indices(root) {
        let end = start + root.len();
        let starts_path = ["=", ",", "-I", "-L"].iter().any(|lead| text[..start].ends_with(lead));
        let ends_name = text[end..].chars().next().is_none_or(|it| it == '/' || it.is_whitespace());
        if starts_path && ends_name {
            fixed.extend([&text[done..start], prefix]);
            done = end;
        }
    }
    fixed + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::replace;

    #[test]
    fn only_whole_leading_folders_are_replaced() {
        let text = "prefix=/out\nx=/output\ny=/usr/out\nLibs: -L/out/lib\nz=/out";
        assert_eq!(
            replace(text, "/out", "P"),
            "prefix=P\nx=/output\ny=/usr/out\nLibs: -LP/lib\nz=P"
        );
    }
}
