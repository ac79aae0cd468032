//! Cuts a patch into one section a file. The library reads each; given the whole, it would drop
//! the dates, and skip whatever is not in the one style that it was told of.

use super::PatchError;

const GIT_HEADERS: [&str; 11] = [
    "old mode ",
    "new mode ",
    "deleted file mode ",
    "new file mode ",
    "copy from ",
    "copy to ",
    "rename from ",
    "rename to ",
    "similarity index ",
    "dissimilarity index ",
    "index ",
];
/// How lines start and end that must not be skipped as if they were prose.
const UNREADABLE: [(&str, &str, &str); 5] = [
    ("Binary files ", " differ\n", "a binary file"),
    ("GIT binary patch", "", "a binary diff"),
    ("@@ -", "", "a hunk that follows neither file names nor another hunk"),
    ("@@@ ", "", "the combined diff of a merge"),
    ("***************\n", "", "a context diff, which `diff -u` would write as a unified one"),
];

pub struct Section {
    pub text: String,
    pub is_git: bool,
    /// Prose came before it, as between the commits of a series.
    pub follows_prose: bool,
    /// Whether the old side, and the new one, has the date that `diff -N` gives an absent file.
    pub dated_absent: [bool; 2],
    pub is_link: bool,
}

pub fn split(patch: &str) -> Result<Vec<Section>, PatchError> {
    let lines: Vec<&str> = patch.split_inclusive('\n').collect();
    let starts = |at: usize, start: &str| lines.get(at).is_some_and(|line| line.starts_with(start));
    let has_names = |at| starts(at, "--- ") && starts(at + 1, "+++ ");
    let (mut sections, mut at, mut follows_prose) = (Vec::new(), 0, false);
    while at < lines.len() {
        let (first, is_git) = (at, starts(at, "diff --git "));
        if !is_git && !has_names(at) {
            if let Some((.., what)) = UNREADABLE
                .iter()
                .find(|(start, end, _)| starts(at, start) && lines[at].ends_with(end))
            {
                return Err(PatchError::Refused(format!(
                    "line {} is {what}: {}",
                    at + 1,
                    lines[at].trim()
                )));
            }
            (at, follows_prose) = (at + 1, true);
            continue;
        }
        if is_git {
            at += 1;
            while GIT_HEADERS.iter().any(|header| starts(at, header)) {
                at += 1;
            }
        }
        let is_link = lines[first..at].iter().skip(1).any(|line| line.ends_with(" 120000\n"));
        let mut dated_absent = [false; 2];
        if has_names(at) {
            dated_absent = [lines[at], lines[at + 1]].map(has_first_date);
            at += 2;
            while let Some(length) = hunk_length(&lines[at..]) {
                at += length;
            }
        }
        let text = lines[first..at].concat();
        sections.push(Section { text, is_git, follows_prose, dated_absent, is_link });
        follows_prose = false;
    }
    Ok(sections)
}

/// The start of 1970, in any time zone.
fn has_first_date(names: &str) -> bool {
    names
        .split_once('\t')
        .is_some_and(|(_, date)| date.starts_with("1970-01-01") || date.starts_with("1969-12-31"))
}

/// By its counts, since a changed line may look like a header. A malformed one ends early, for
/// the library to refuse.
fn hunk_length(lines: &[&str]) -> Option<usize> {
    let (old, new) = lines.first()?.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let count = |range: &str| {
        range.split_once(',').map_or(Some(1), |(_, count)| count.parse::<usize>().ok())
    };
    let (mut old, mut new) = (count(old)?, count(new)?);
    let body = lines[1..].iter().take_while(|line| {
        let (in_old, in_new) = match line.as_bytes()[0] {
            b' ' | b'\n' => (1, 1),
            b'-' => (1, 0),
            b'+' => (0, 1),
            b'\\' => (0, 0),
            _ => return false,
        };
        let fits = in_old <= old && in_new <= new;
        (old, new) = (old.saturating_sub(in_old), new.saturating_sub(in_new));
        fits
    });
    Some(1 + body.count())
}
