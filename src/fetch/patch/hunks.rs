//! Applies one file's hunks where GNU patch would. The library looks in another order, and so
//! picks another of two places that fit.

use diffy::{Hunk, Line};

use super::Direction;

pub enum Misfit {
    Refused(String),
    /// It fits, but may have been applied already.
    Ambiguous(String),
}

/// How the patch's lines may differ from the file's.
#[derive(Clone, Copy, PartialEq)]
enum Style {
    Exact,
    /// Git writes a diff with plain line ends even where it checks files out with Windows's.
    Windows,
    /// An editor has cut the blanks from their ends.
    Trimmed,
}

pub fn apply(
    original: &[u8],
    hunks: &[Hunk<'_, str>],
    direction: Direction,
) -> Result<Vec<u8>, Misfit> {
    let lines: Vec<&[u8]> = original.split_inclusive(|byte| *byte == b'\n').collect();
    match apply_with(&lines, hunks, direction, Style::Exact) {
        Err(refusal @ Misfit::Refused(_)) => {
            let is_windows =
                lines.iter().all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n"));
            let style = if is_windows { Style::Windows } else { Style::Trimmed };
            apply_with(&lines, hunks, direction, style).map_err(|_| refusal)
        }
        other => other,
    }
}

impl Style {
    fn written(self, line: &str) -> Vec<u8> {
        if self == Self::Windows { line.replace('\n', "\r\n").into() } else { line.into() }
    }

    fn is_same(self, found: &[u8], wanted: &[u8]) -> bool {
        let cut = || found.strip_suffix(b"\n")?.strip_prefix(wanted.strip_suffix(b"\n")?);
        found == wanted
            || self == Self::Trimmed
                && cut().is_some_and(|cut| cut.iter().all(|it| b" \t".contains(it)))
    }
}

fn apply_with(
    lines: &[&[u8]],
    hunks: &[Hunk<'_, str>],
    direction: Direction,
    style: Style,
) -> Result<Vec<u8>, Misfit> {
    let (mut patched, mut done, mut shift) = (Vec::<Vec<u8>>::new(), 0, 0_isize);
    for (index, hunk) in hunks.iter().enumerate() {
        let side = |is_old: bool| -> Vec<Vec<u8>> {
            let texts = hunk.lines().iter().filter_map(|line| match (line, is_old) {
                (Line::Context(text), _)
                | (Line::Delete(text), true)
                | (Line::Insert(text), false) => Some(text),
                _ => None,
            });
            texts.map(|text| style.written(text)).collect()
        };
        let (old, new) = (side(true), side(false));
        // An empty range names the line before it.
        let stated = hunk.old_range().start().saturating_sub(usize::from(!old.is_empty()));
        let is_at = |side: &[Vec<u8>], at: usize| {
            let found =
                lines.get(at..).and_then(|rest| rest.get(..side.len())).filter(|_| at >= done);
            found.is_some_and(|found| found.iter().zip(side).all(|(a, b)| style.is_same(a, b)))
        };
        let guess = stated.saturating_add_signed(shift).min(lines.len());
        let anchor = anchor(hunk, lines.len(), old.len());
        let said = |what: &str| format!("hunk #{} {what}", index + 1);
        let at = anchor.into_iter().chain(around(guess, lines.len())).find(|at| is_at(&old, *at));
        let at = at.ok_or_else(|| Misfit::Refused(said("matches no lines, byte for byte")))?;
        if direction == Direction::Forward && !new.is_empty() {
            // What is added at an end of the file leaves its context as it was.
            if anchor.is_some_and(|end| end != at)
                && new.len() > old.len()
                && (0..lines.len()).any(|at| is_at(&new, at))
            {
                return Err(Misfit::Refused(said("is there already")));
            }
            let reach = at.abs_diff(guess) + usize::from(old.is_empty());
            if reach > 0 && around(guess, reach - 1).any(|at| is_at(&new, at)) {
                return Err(Misfit::Ambiguous(said(
                    "may be there already, since its result is as near as its place",
                )));
            }
        }
        patched.extend(lines[done..at].iter().map(|line| line.to_vec()));
        (done, shift) = (at, at.wrapping_sub(stated).cast_signed());
        // Its last context may be the next hunk's first.
        for line in &hunk.lines()[..hunk.lines().len() - context(hunk.lines().iter().rev())] {
            match line {
                Line::Insert(text) => patched.push(style.written(text)),
                Line::Context(_) => patched.push(lines[done].to_vec()),
                Line::Delete(_) => {}
            }
            done += usize::from(!matches!(line, Line::Insert(_)));
        }
    }
    patched.extend(lines[done..].iter().map(|line| line.to_vec()));
    if patched.iter().rev().skip(1).any(|line| !line.ends_with(b"\n")) {
        return Err(Misfit::Refused("a line with no end would not be the last".to_owned()));
    }
    Ok(patched.concat())
}

fn context<'a>(lines: impl Iterator<Item = &'a Line<'a, str>>) -> usize {
    lines.take_while(|line| matches!(line, Line::Context(_))).count()
}

/// A hunk with less context on one side was made at that end of the file.
fn anchor(hunk: &Hunk<'_, str>, total: usize, length: usize) -> Option<usize> {
    let (before, after) = (context(hunk.lines().iter()), context(hunk.lines().iter().rev()));
    let at_start = (before < after && hunk.old_range().start() <= 1).then_some(0);
    at_start.or(total.checked_sub(length).filter(|_| after < before))
}

/// The nearest first.
fn around(guess: usize, reach: usize) -> impl Iterator<Item = usize> {
    (0..=reach).flat_map(move |offset| [Some(guess + offset), guess.checked_sub(offset)]).flatten()
}
