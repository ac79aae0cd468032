//! Releases that a recipe does not list, from their repository's tags and their own files.

use super::{Error, Lockfile, Pinned};
use crate::fetch::{self, Fetcher};
use crate::progress;
use crate::recipe::{self, Family, Name, Replacement, Unread};

/// An option, by default the first that admits unlisted releases, and all the releases that its
/// repository has, the newest first.
pub fn published(
    family: &Family,
    option: Option<&Name>,
    fetcher: &Fetcher<'_>,
) -> Result<(Name, Vec<Name>), Error> {
    let first = family.options.0.iter().find(|(_, option)| option.unlisted.is_some());
    let option = option.or(first.map(|(name, _)| &name.value)).ok_or_else(|| {
        recipe::Error::usage(
            "the recipe has no releases but those that it lists",
            "give one of its options an `unlisted` table",
        )
    })?;
    let tags = family.tags_of(option)?;
    let all = match fetcher.tags(&tags.url.0) {
        Err(fetch::Error::Offline { .. }) => {
            let message = format!("only the network tells which releases of {option} there are");
            return Err(recipe::Error::usage(
                message,
                format!("name one: --with {option}=VERSION"),
            )
            .into());
        }
        listed => listed?,
    };
    Ok((option.clone(), tags.releases(&all)))
}

/// Finds what `OPTION=latest` stands for. It is asked afresh each time.
pub fn find_latest(family: &mut Family, option: &Name, fetcher: &Fetcher<'_>) -> Result<(), Error> {
    let Some(newest) = published(family, Some(option), fetcher)?.1.into_iter().next() else {
        let message = format!("no tag of {} is a release of {option}", family.tags_of(option)?.url);
        return Err(family.options.refuse(option, message).into());
    };
    progress::say("Using", format_args!("{option} {newest}, the latest release"));
    family.options.0.get_mut(option).expect("it has releases").latest = Some(newest);
    Ok(())
}

/// Gives `family` the row of a release that it does not list, from that release's own files.
pub fn read_row(
    family: &mut Family,
    unread: Unread,
    replacements: &[Replacement],
    fetcher: &Fetcher<'_>,
) -> Result<(), Error> {
    let recipe = family.sources_of(&unread, replacements)?;
    let Unread { option, value, files, .. } = unread;
    let refuse = |cause: String| {
        let message = format!("{option} {value} cannot be built: {cause}");
        Error::from(family.options.refuse(&option, message))
    };
    let mut lockfile = Lockfile::of_recipe(&recipe)?;
    let names = files.values().map(|file| file.input.clone()).collect();
    match lockfile.pin_first_uses(&recipe, lockfile.first_uses(&recipe, &names), fetcher) {
        Err(Error::Fetch(
            absent @ (fetch::Error::NoSuchRevision { .. } | fetch::Error::NotFound { .. }),
        )) => return Err(refuse(absent.to_string())),
        other => other?,
    }
    let pinned = Pinned { recipe: &recipe, lockfile: &lockfile };
    let mut fields = Vec::new();
    for (field, file) in files {
        let tree = fetcher.sources(&pinned.sources(&[file.input.clone()].into())?)?[0];
        let text = fetcher.store.folder(tree)?.text(&file.path)?;
        let text = text.ok_or_else(|| refuse(format!("its source has no file {}", file.path)))?;
        let word: Name = (text.trim_start_matches('\u{feff}').parse())
            .map_err(|_| refuse(format!("its {} does not hold one word", file.path)))?;
        fields.push((field, word.to_string()));
    }
    family.add_row(&option, value, fields);
    Ok(())
}
