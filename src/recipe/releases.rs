//! Releases that a recipe does not list: where their tags are, and where their rows come from.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{
    Choices, Definition, Error, Family, InputPath, Located, Name, Recipe, Replacement, SourceUrl,
};
use crate::closure::Version;

/// A release that no recipe lists, to find in a `rev`.
const PROBE: &str = "999999999";

/// A release that has no row, and the files that hold its fields.
pub struct Unread {
    pub option: Name,
    pub value: Name,
    pub files: BTreeMap<Name, Located<InputPath>>,
    choices: Choices,
}

/// The repository whose tags are an option's releases.
pub struct Tags {
    pub url: SourceUrl,
    before: String,
    after: String,
    minimum: Version,
}

impl Tags {
    /// The newest first. Only dotted numbers count, which leaves out pre-releases.
    pub fn releases(&self, tags: &[String]) -> Vec<Name> {
        let numbered = tags.iter().filter_map(|tag| {
            let release = tag.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
            Some((release.parse::<Version>().ok()?, release.parse().ok()?))
        });
        let admitted: BTreeMap<_, Name> =
            numbered.filter(|(number, _)| *number >= self.minimum).collect();
        admitted.into_values().rev().collect()
    }
}

impl Family {
    /// Of the `git` source whose `rev` holds an unlisted release; one that is `read` comes first.
    pub fn tags_of(&self, option: &Name) -> Result<Tags, Error> {
        let lacking = || {
            let message = format!(
                "no `git` source has option `{option}` in its `rev`, so its releases are unknown"
            );
            self.options.refuse(option, message)
        };
        let unlisted = self.options.0[option].unlisted.as_ref().ok_or_else(lacking)?;
        let mut choices = self.options.defaults();
        choices.insert(option.clone(), PROBE.parse().expect("it is a name"));
        let mut facts = self.options.facts(&choices);
        facts.extend(
            unlisted.read.keys().map(|field| (format!("{option}.{field}"), "unread".into())),
        );
        let mut table = self.documents.merged()?;
        self.apply_overlays(&mut table, &facts)?;
        keep_keys(&mut table, |key| ["version", "source"].contains(&key));
        let whole: toml::Table = self.documents.parse(self.complete(table, &facts)?)?;
        let sources = whole.get("source").and_then(toml::Value::as_table).into_iter().flatten();
        let tagged = sources.filter_map(|(name, source)| {
            let (before, after) = source.get("rev")?.as_str()?.split_once(PROBE)?;
            let url = source.get("git")?.as_str()?.parse().ok()?;
            let is_read = unlisted.read.values().any(|file| file.input.as_str() == name);
            let minimum = unlisted.minimum.clone();
            Some((!is_read, Tags { url, before: before.into(), after: after.into(), minimum }))
        });
        Ok(tagged.min_by_key(|(is_other, _)| *is_other).ok_or_else(lacking)?.1)
    }

    /// The first release among `settings` whose row must be read before it can be selected.
    pub fn unread(&self, settings: &[String]) -> Result<Option<Unread>, Error> {
        let choices = self.choose(settings)?;
        Ok(choices.iter().find_map(|(name, value)| {
            let option = &self.options.0[name];
            let unlisted = option.unlisted.as_ref().filter(|_| !option.values.contains(value))?;
            let (option, value, files) = (name.clone(), value.clone(), unlisted.read.clone());
            Some(Unread { option, value, files, choices: choices.clone() })
        }))
    }

    /// A recipe of only the sources that hold those files, since the rest may need their fields.
    pub fn sources_of(
        &self,
        unread: &Unread,
        replacements: &[Replacement],
    ) -> Result<Recipe, Error> {
        let facts = self.options.facts(&unread.choices);
        let mut table = self.documents.merged()?;
        self.apply_overlays(&mut table, &facts)?;
        let is_read = |name: &str| unread.files.values().any(|file| file.input.as_str() == name);
        keep_keys(&mut table, |key| ["schema", "name", "source"].contains(&key));
        if let Some(DeValue::Table(sources)) = table.get_mut("source").map(Spanned::get_mut) {
            keep_keys(sources, is_read);
        }
        let version = DeValue::String(unread.value.to_string().into());
        table.insert(Spanned::new(0..0, "version".into()), Spanned::new(0..0, version));
        let mut definition: Definition = self.documents.parse(self.complete(table, &facts)?)?;
        if let Some(file) =
            unread.files.values().find(|file| !definition.source.contains_key(&file.input))
        {
            return Err(self
                .documents
                .error(&file.span, format!("there is no source `{}`", file.input)));
        }
        let mut replacements = replacements.to_vec();
        replacements.retain(|replacement| is_read(replacement.name.as_str()));
        replacements.iter().try_for_each(|replacement| replacement.apply(&mut definition))?;
        Recipe::new(self, definition, unread.choices.clone(), &replacements)
    }

    /// Lists a release, with the fields that were read for it.
    pub fn add_row(&mut self, option: &Name, value: Name, fields: Vec<(Name, String)>) {
        let option = self.options.0.get_mut(option).expect("an unread value has an option");
        let shared = option.unlisted.iter().flat_map(|unlisted| unlisted.row.clone());
        option.value.insert(value.clone().into(), shared.chain(fields).collect());
        option.values.push(value);
    }
}

fn keep_keys(table: &mut DeTable<'_>, is_kept: impl Fn(&str) -> bool) {
    *table = std::mem::take(table).into_iter().filter(|(key, _)| is_kept(key.get_ref())).collect();
}
