//! A recipe before its options are chosen, and how a choice turns it into one variant.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::bases::{check_heirs_of_bases, parents_of_outputs};
use super::document::{Documents, RawValue, merge};
use super::model::Definition;
use super::options::{Choices, Facts, Options, describe};
use super::values::{Located, Name};
use super::{Error, Place, Recipe, Replacement, list};
use crate::usage::Usage;

const MAX_VARIANTS: usize = 1024;
pub(super) const MAX_EXTENDS: usize = 8;

pub struct Family {
    pub place: Place,
    pub options: Options,
    pub(super) documents: Arc<Documents>,
    /// The recipes that are built on this one, the outermost first.
    pub(super) users: Vec<Place>,
}

impl Family {
    pub fn open(place: Place) -> Result<Self, Error> {
        let documents = Documents::read(&place)?;
        let declared = documents.options()?;
        let mut options: Options =
            declared.map(|table| documents.parse(table)).transpose()?.unwrap_or_default();
        options.list_rows();
        let mut variants = 1;
        for (name, option) in &mut options.0 {
            variants *= option.values.len();
            if variants == 0 {
                return Err(documents.error(&name.span, format!("option `{name}` has no values")));
            }
            option.put_default_first().map_err(|default| {
                let error =
                    documents.error(&default.span, format!("option `{name}` has no such value"));
                error.with_remedy(
                    "write one of its values, or \"newest\" if they are version numbers",
                )
            })?;
            if variants > MAX_VARIANTS {
                let message =
                    format!("the options are over the limit of {MAX_VARIANTS} combinations");
                let error = documents.error(&name.span, message);
                return Err(error.with_remedy("split the recipe into several that `use` one file"));
            }
        }
        Ok(Self { place, options, documents: Arc::new(documents), users: Vec::new() })
    }

    /// All its files as one table, with no option chosen.
    pub fn as_written(&self) -> Result<toml::Table, Error> {
        self.documents.parse(Spanned::new(0..0, DeValue::Table(self.documents.merged()?)))
    }

    pub(super) fn used_by(self, users: Vec<Place>) -> Self {
        Self { users, ..self }
    }

    /// The variant that `--with` settings (`OPTION=VALUE`) and `--source` replacements select.
    pub fn select(
        &self,
        settings: &[String],
        replacements: &[Replacement],
    ) -> Result<Recipe, Error> {
        let choices = self.choose(settings)?;
        let mut definition = self.define(&choices)?;
        if let Some(reason) = &definition.invalid {
            let message =
                format!("{} cannot be built with {}", definition.name, describe(&choices));
            return Err(Error::usage(message, reason.to_string()));
        }
        let mut replaced = BTreeSet::new();
        for replacement in replacements {
            if !replaced.insert(&replacement.name) {
                let message = format!("source `{}` is replaced twice", replacement.name);
                return Err(Error::usage(message, "give it one --source"));
            }
            replacement.apply(&mut definition)?;
        }
        Recipe::new(self, definition, choices, replacements)
    }

    /// Every valid variant that agrees with `settings`, the default first.
    pub fn variants(&self, settings: &[String]) -> Result<Vec<Recipe>, Error> {
        let fixed = self.options.parse(settings)?;
        let mut combinations = vec![fixed.clone()];
        for (name, option) in self.options.0.iter().filter(|(name, _)| !fixed.contains_key(name)) {
            let with_value = |choices: &Choices, value: &Name| {
                let mut choices = choices.clone();
                choices.insert(name.value.clone(), value.clone());
                choices
            };
            combinations = combinations
                .iter()
                .flat_map(|choices| option.values.iter().map(|value| with_value(choices, value)))
                .collect();
        }
        let mut variants = Vec::new();
        for choices in combinations {
            let definition = self.define(&choices)?;
            if definition.invalid.is_none() {
                variants.push(Recipe::new(self, definition, choices, &[])?);
            }
        }
        Ok(variants)
    }

    pub(super) fn choose(&self, settings: &[String]) -> Result<Choices, Error> {
        Ok(self.options.defaults().into_iter().chain(self.options.parse(settings)?).collect())
    }

    fn define(&self, choices: &Choices) -> Result<Definition, Error> {
        let mut merged = self.merged(choices)?;
        let bases = self.documents.take_bases(&mut merged)?;
        Ok(Definition { bases, ..self.documents.parse(merged)? })
    }

    /// All that holds with `choices`, as one table.
    pub(super) fn merged(&self, choices: &Choices) -> Result<RawValue<'_>, Error> {
        let facts = self.options.facts(choices);
        let mut table = self.documents.merged()?;
        self.apply_overlays(&mut table, &facts)?;
        if table.contains_key("invalid") {
            // Nothing is built, so they may be half written.
            table.remove("source");
        }
        let parents = parents_of_outputs(&table);
        for kind in ["output", "check"] {
            if let Some(DeValue::Table(all)) = table.get_mut(kind).map(Spanned::get_mut) {
                let inherit =
                    |(name, one)| Ok((Spanned::clone(name), self.inherit(kind, all, one, 0)?));
                *all = all.iter().map(inherit).collect::<Result<_, Error>>()?;
            }
        }
        check_heirs_of_bases(&mut table, &parents);
        self.complete(table, &facts)
    }

    pub(super) fn complete<'a>(
        &self,
        table: DeTable<'a>,
        facts: &Facts,
    ) -> Result<RawValue<'a>, Error> {
        let mut facts = facts.clone();
        // An option of that name comes first.
        if let Some(mut version) = table.get("version").cloned() {
            self.substitute(&mut version, &facts)?;
            let version: Name = self.documents.parse(version)?;
            facts.entry("version".to_owned()).or_insert_with(|| version.to_string());
        }
        let mut whole = Spanned::new(0..0, DeValue::Table(table));
        self.substitute(&mut whole, &facts)?;
        Ok(whole)
    }

    /// Merges each `[when."a=x,b=y"]` that holds. The one with more conditions wins.
    pub(super) fn apply_overlays(
        &self,
        table: &mut DeTable<'_>,
        facts: &Facts,
    ) -> Result<(), Error> {
        let Some(overlays) = table.remove("when") else { return Ok(()) };
        let mut holding = Vec::new();
        for (condition, overlay) in self.expect_table(overlays)? {
            let wanted =
                self.options.parse_condition(condition.get_ref()).map_err(|error| match error {
                    Error::Usage(Usage { message, remedy }) => {
                        self.documents.error(&condition.span(), message).with_remedy(remedy)
                    }
                    other => other,
                })?;
            if wanted.iter().all(|(name, value)| facts.get(name) == Some(value)) {
                let mut overlay = self.expect_table(overlay)?;
                overlay.remove("use");
                holding.push((wanted, overlay));
            }
        }
        holding.sort_by_cached_key(|(wanted, _)| (wanted.len(), wanted.clone()));
        for (_, overlay) in holding {
            merge(table, overlay);
        }
        Ok(())
    }

    /// An output or a check, merged on top of the one that it `extends`.
    fn inherit<'a>(
        &self,
        kind: &str,
        all: &DeTable<'a>,
        one: &RawValue<'a>,
        depth: usize,
    ) -> Result<RawValue<'a>, Error> {
        let mut own = self.expect_table(one.clone())?;
        let Some(parent) = own.remove("extends") else { return Ok(one.clone()) };
        let parent: Located<Name> = self.documents.parse(parent)?;
        let Some(base) = all.get(parent.as_str()) else {
            return Err(self
                .documents
                .error(&parent.span, format!("there is no {kind} `{parent}`")));
        };
        if depth == MAX_EXTENDS {
            let error = self.documents.error(
                &parent.span,
                format!("`extends` is over the limit of {MAX_EXTENDS} levels"),
            );
            return Err(error.with_remedy(format!("look for {kind}s that extend each other")));
        }
        let mut merged = self.expect_table(self.inherit(kind, all, base, depth + 1)?)?;
        merge(&mut merged, own);
        Ok(Spanned::new(one.span(), DeValue::Table(merged)))
    }

    fn substitute(&self, value: &mut RawValue<'_>, facts: &Facts) -> Result<(), Error> {
        let fill_in = |text: &mut DeString<'_>, span: &Range<usize>| {
            if text.contains("{{") {
                *text = DeString::Owned(fill(text, facts).map_err(|unknown| {
                    let error =
                        self.documents.error(span, format!("there is no option `{unknown}`"));
                    error.with_remedy(format!("{{{{…}}}} can name: {}", list(facts.keys())))
                })?);
            }
            Ok(())
        };
        let span = value.span();
        match value.get_mut() {
            DeValue::Table(table) => {
                for (mut key, mut inner) in std::mem::take(table) {
                    let span = key.span();
                    fill_in(key.get_mut(), &span)?;
                    self.substitute(&mut inner, facts)?;
                    if table.insert(key, inner).is_some() {
                        return Err(self
                            .documents
                            .error(&span, "with these options, two keys are the same"));
                    }
                }
                Ok(())
            }
            DeValue::Array(items) => {
                items.iter_mut().try_for_each(|inner| self.substitute(inner, facts))
            }
            DeValue::String(text) => fill_in(text, &span),
            _ => Ok(()),
        }
    }

    fn expect_table<'a>(&self, value: RawValue<'a>) -> Result<DeTable<'a>, Error> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(table),
            other => Err(self
                .documents
                .error(&span, format!("expected a table, found {}", other.type_str()))),
        }
    }
}

/// Replaces each `{{option}}`, or returns the first name that is no option.
fn fill(text: &str, facts: &Facts) -> Result<String, String> {
    let mut filled = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("{{")
        && let Some((name, after)) = after.split_once("}}")
    {
        let value = facts.get(name.trim()).ok_or(name)?;
        filled.extend([before, value.as_str()]);
        rest = after;
    }
    Ok(filled + rest)
}
