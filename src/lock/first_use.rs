//! Pins that no lockfile holds. Each is made in the store when it is first used, so that a tag
//! that moves later changes nothing.

use std::collections::BTreeSet;

use super::{Error, Locked, Lockfile, Pinned, Resolver};
use crate::fetch::{self, Fetcher};
use crate::recipe::{Family, Name, Recipe, Replacement, Request, Unread};
use crate::store::{Area, Digest};

impl Lockfile {
    /// What the sources among `names` ask for that must be pinned on first use.
    pub fn first_uses(&self, recipe: &Recipe, names: &BTreeSet<Name>) -> BTreeSet<Request> {
        let sources = recipe.definition.source.iter().filter_map(|(name, source)| {
            let request = source.request()?;
            // The recipe that an artifact carries has all its pins beside it.
            let is_open = !source.is_locked() && !self.inputs.contains_key(&request);
            (recipe.replaced.contains(name) || is_open && names.contains(name)).then_some(request)
        });
        let nested = (recipe.nested_among(names))
            .flat_map(|(_, nested)| self.first_uses(&nested.recipe, &nested.needed()));
        sources.chain(nested).collect()
    }

    pub fn pin_first_uses(
        &mut self,
        requests: BTreeSet<Request>,
        fetcher: &Fetcher<'_>,
    ) -> Result<(), Error> {
        for request in requests {
            let key = Digest::of_value("replacement 1", &request);
            let record = fetcher.store.path(Area::Pins, key);
            let _lock = fetcher.store.lock(key)?;
            if !record.is_file() {
                let pins = Resolver::new(fetcher).resolve(&request, &[])?;
                let first_use =
                    Self { inputs: [(request, Locked { used_by: BTreeSet::new(), pins })].into() };
                fetcher.store.write_record(&record, first_use.render().as_bytes())?;
            }
            self.inputs.extend(Self::read(&record)?.inputs);
        }
        Ok(())
    }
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
    match lockfile.pin_first_uses(lockfile.first_uses(&recipe, &names), fetcher) {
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
