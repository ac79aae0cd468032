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
    let is_encoded =
        patch.to_ascii_lowercase().contains("content-transfer-encoding: quoted-printable\n");
    if is_encoded && ["=3D", "=20\n", "=09", "=\n"].iter().any(|escape| patch.contains(escape)) {
        let cause = "it is a mail in quoted-printable, which `git mailinfo` decodes";
        return Err(PatchError::Refused(cause.to_owned()));
    }
    let patch = unindented(patch);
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
        let mut text = lines[first..at].concat();
        if has_names(at) {
            let names = [lines[at], lines[at + 1]].map(with_tab);
            dated_absent = [&names[0], &names[1]].map(|names| has_first_date(names));
            text.extend(names);
            at += 2;
            while let Some(length) = copy_hunk(&lines[at..], &mut text) {
                at += length;
            }
        }
        sections.push(Section { text, is_git, follows_prose, dated_absent, is_link });
        follows_prose = false;
    }
    Ok(sections)
}

/// With an end to its last line. If all its diffs are indented, as in a mail, that goes.
fn unindented(patch: &str) -> String {
    let indent_of = |line: &'_ str| {
        let rest = line.trim_start_matches([' ', '\t']);
        (rest.starts_with("+++ ") || rest.starts_with("diff --git "))
            .then(|| line.len() - rest.len())
    };
    let headers = patch.lines().filter_map(|line| Some(&line[..indent_of(line)?]));
    let indent = headers.min_by_key(|indent| indent.len()).unwrap_or_default();
    let lines = patch.split_terminator('\n').map(|line| line.strip_prefix(indent).unwrap_or(line));
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// Puts back the tab between a file's name and its date, where it became spaces.
fn with_tab(names: &str) -> String {
    let is_date = |text: &str| {
        matches!(
            text.as_bytes(),
            [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b' ', _, _, b':', ..]
        )
    };
    let date = names.match_indices(' ').map(|(at, _)| at + 1).find(|at| is_date(&names[*at..]));
    match date.filter(|_| !names.contains('\t')) {
        Some(at) => format!("{}\t{}", names[..at].trim_end(), &names[at..]),
        None => names.to_owned(),
    }
}

/// The start of 1970, in any time zone.
fn has_first_date(names: &str) -> bool {
    names
        .split_once('\t')
        .is_some_and(|(_, date)| date.starts_with("1970-01-01") || date.starts_with("1969-12-31"))
}

/// Returns its length, by its counts, since a changed line may look like a header. A malformed one
/// ends early, for the library to refuse. As GNU patch does, it puts back what editors cut: the
/// space before an empty line or a tab, and up to three empty lines at the end.
fn copy_hunk(lines: &[&str], text: &mut String) -> Option<usize> {
    let (old, new) = lines.first()?.strip_prefix("@@ -")?.split_once(" @@")?.0.split_once(" +")?;
    let count = |range: &str| {
        range.split_once(',').map_or(Some(1), |(_, count)| count.parse::<usize>().ok())
    };
    let (mut old, mut new) = (count(old)?, count(new)?);
    text.push_str(lines[0]);
    let mut length = 1;
    for line in &lines[1..] {
        let (in_old, in_new, cut) = match line.as_bytes()[0] {
            b' ' => (1, 1, ""),
            b'\n' | b'\r' | b'\t' => (1, 1, " "),
            b'-' => (1, 0, ""),
            b'+' => (0, 1, ""),
            b'\\' => (0, 0, ""),
            _ => break,
        };
        if in_old > old || in_new > new {
            break;
        }
        (old, new, length) = (old - in_old, new - in_new, length + 1);
        text.extend([cut, line]);
    }
    if length == lines.len() && old == new && old <= 3 {
        text.push_str(&" \n".repeat(old));
    }
    Some(length)
}
