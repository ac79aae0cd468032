//! Applies one file's hunks where GNU patch would. The library looks in another order, and so
//! picks another of two places that fit.

use diffy::{Hunk, Line};

pub fn apply(original: &[u8], hunks: &[Hunk<'_, str>]) -> Result<Vec<u8>, String> {
    apply_with(original, hunks, "\n").or_else(|refusal| {
        // Git writes a diff with plain line ends even where it checks files out with Windows's.
        let is_windows =
            lines_of(original).all(|line| line.ends_with(b"\r\n") || !line.ends_with(b"\n"));
        let retried = is_windows.then(|| apply_with(original, hunks, "\r\n").ok());
        retried.flatten().ok_or(refusal)
    })
}

fn lines_of(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn apply_with(original: &[u8], hunks: &[Hunk<'_, str>], end: &str) -> Result<Vec<u8>, String> {
    let lines: Vec<&[u8]> = lines_of(original).collect();
    let (mut patched, mut done, mut shift) = (Vec::<Vec<u8>>::new(), 0, 0_isize);
    for (index, hunk) in hunks.iter().enumerate() {
        let side = |is_old: bool| -> Vec<Vec<u8>> {
            let texts = hunk.lines().iter().filter_map(|line| match (line, is_old) {
                (Line::Context(text), _)
                | (Line::Delete(text), true)
                | (Line::Insert(text), false) => Some(text),
                _ => None,
            });
            texts.map(|text| text.replace('\n', end).into_bytes()).collect()
        };
        let (old, new) = (side(true), side(false));
        // An empty range names the line before it.
        let stated = hunk.old_range().start().saturating_sub(usize::from(!old.is_empty()));
        let fits = |at: &usize| {
            *at >= done
                && lines
                    .get(*at..)
                    .and_then(|rest| rest.get(..old.len()))
                    .is_some_and(|found| found == old)
        };
        let guess = stated.saturating_add_signed(shift).min(lines.len());
        let at = places(hunk, guess, lines.len(), old.len()).find(fits);
        let at =
            at.ok_or_else(|| format!("hunk #{} matches no lines, byte for byte", index + 1))?;
        patched.extend(lines[done..at].iter().map(|line| line.to_vec()));
        // Its last context may be the next hunk's first.
        let shared = context(hunk.lines().iter().rev());
        patched.extend_from_slice(&new[..new.len() - shared]);
        (done, shift) = (at + old.len() - shared, at.wrapping_sub(stated).cast_signed());
    }
    patched.extend(lines[done..].iter().map(|line| line.to_vec()));
    if patched.iter().rev().skip(1).any(|line| !line.ends_with(b"\n")) {
        return Err("a line with no end would not be the last".to_owned());
    }
    Ok(patched.concat())
}

fn context<'a>(lines: impl Iterator<Item = &'a Line<'a, str>>) -> usize {
    lines.take_while(|line| matches!(line, Line::Context(_))).count()
}

/// Best first. A hunk with less context on one side was made at that end of the file.
fn places(
    hunk: &Hunk<'_, str>,
    guess: usize,
    total: usize,
    length: usize,
) -> impl Iterator<Item = usize> {
    let (before, after) = (context(hunk.lines().iter()), context(hunk.lines().iter().rev()));
    let at_start = (before < after && hunk.old_range().start() <= 1).then_some(0);
    let at_end = total.checked_sub(length).filter(|_| after < before);
    let around =
        (0..=total).flat_map(move |offset| [Some(guess + offset), guess.checked_sub(offset)]);
    [at_start, at_end].into_iter().chain(around).flatten()
}
