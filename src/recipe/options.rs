//! A recipe's options: their values, the data that a value carries, and settings that choose one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{InputPath, Located, Name};
use super::{Error, list};
use crate::closure::Version;

/// Stands for the newest release of an option that admits unlisted ones.
const LATEST: &str = "latest";

/// The value of every option.
pub type Choices = BTreeMap<Name, Name>;
/// What `{{…}}` and `when` can name: each `OPTION`, and each `OPTION.FIELD` of its value's row.
pub type Facts = BTreeMap<String, String>;
pub type Row = BTreeMap<Name, String>;

/// A choice made with `--with NAME=VALUE`. `{{NAME}}` in any text stands for the value, and
/// `{{NAME.FIELD}}` for a field of its row.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecipeOption {
    /// The first is the default, unless `default` names another.
    #[serde(default)]
    pub values: Vec<Name>,
    /// One of the values, or "newest" for the one with the highest version number.
    #[serde(skip_serializing)]
    pub default: Option<Located<Name>>,
    /// Values that carry data, a row each. They follow `values`, in the order written.
    #[serde(default, skip_serializing)]
    pub value: BTreeMap<Located<Name>, Row>,
    /// Admits releases that have no row.
    #[serde(skip_serializing)]
    pub unlisted: Option<Unlisted>,
    pub help: Option<String>,
    /// What `latest` stands for, once the repository has been asked.
    #[serde(skip)]
    pub latest: Option<Name>,
}

/// Where the row of a release that is not listed comes from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unlisted {
    /// The oldest release that is admitted.
    pub minimum: Version,
    /// The fields that all such releases share.
    #[serde(default)]
    pub row: Row,
    /// Each further field, and the `SOURCE:PATH` of the file that holds its one word.
    #[serde(default)]
    pub read: BTreeMap<Name, Located<InputPath>>,
}

impl RecipeOption {
    /// The listed value that `text` means, or else the unlisted release.
    fn parse(&self, text: &str) -> Option<Name> {
        let listed = |text: &str| self.values.iter().find(|known| same(known.as_str(), text));
        if let Some(value) = listed(text) {
            return Some(value.clone());
        }
        if same(LATEST, text) {
            return self.latest.clone();
        }
        let minimum = &self.unlisted.as_ref()?.minimum;
        let text = text.trim().to_ascii_lowercase();
        let release = text.strip_prefix('v').unwrap_or(&text);
        let number: Version = release.split(['-', '+']).next()?.parse().ok()?;
        listed(release).cloned().or_else(|| release.parse().ok().filter(|_| number >= *minimum))
    }

    /// Moves the default to the front. `Err` has one that names no value.
    pub(super) fn put_default_first(&mut self) -> Result<(), &Located<Name>> {
        let Some(default) = &self.default else { return Ok(()) };
        let numbered = (self.values.iter().enumerate()).filter_map(|(index, value)| {
            Some((value.as_str().trim_start_matches('v').parse::<Version>().ok()?, index))
        });
        let newest =
            numbered.max().filter(|_| default.as_str() == "newest").map(|(_, index)| index);
        let index =
            self.values.iter().position(|value| *value == **default).or(newest).ok_or(default)?;
        self.values[..=index].rotate_right(1);
        Ok(())
    }

    fn row(&self, value: &Name) -> Option<&Row> {
        let unlisted = self.unlisted.as_ref().filter(|_| !self.values.contains(value));
        self.value.get(value).or(unlisted.map(|unlisted| &unlisted.row))
    }
}

#[derive(Default, Deserialize)]
pub struct Options(pub BTreeMap<Located<Name>, RecipeOption>);

impl Options {
    /// Lists the values that have a row among the others.
    pub(super) fn list_rows(&mut self) {
        for option in self.0.values_mut() {
            let mut rows: Vec<&Located<Name>> = option.value.keys().collect();
            rows.retain(|value| !option.values.contains(value));
            rows.sort_by_key(|value| value.span.start);
            option.values.extend(rows.into_iter().map(|value| value.value.clone()));
        }
    }

    pub fn defaults(&self) -> Choices {
        self.0.iter().map(|(name, option)| (name.value.clone(), option.values[0].clone())).collect()
    }

    /// Reads settings of the form `OPTION=VALUE`.
    pub fn parse(&self, settings: &[impl AsRef<str>]) -> Result<Choices, Error> {
        let mut choices = Choices::new();
        for setting in settings.iter().map(AsRef::as_ref) {
            let (wanted, text) = setting.split_once('=').unwrap_or((setting, ""));
            let (name, option) = self.named(wanted).ok_or_else(|| {
                Error::usage(
                    format!("there is no option `{wanted}`"),
                    format!("the options are: {}", list(self.0.keys())),
                )
            })?;
            let value = option.parse(text).ok_or_else(|| {
                self.refuse(name, format!("`{text}` is not a value of option `{name}`"))
            })?;
            if let Some(other) =
                choices.insert(name.clone(), value.clone()).filter(|other| *other != value)
            {
                let message = format!("option `{name}` is set to both `{other}` and `{value}`");
                return Err(Error::usage(message, "give it one value"));
            }
        }
        Ok(choices)
    }

    /// The first option that `settings` set to `latest`, while that is not known.
    pub fn awaiting_latest(&self, settings: &[String]) -> Option<Name> {
        settings.iter().find_map(|setting| {
            let (name, text) = setting.split_once('=').filter(|(_, text)| same(LATEST, text))?;
            let (name, option) = self.named(name)?;
            (option.unlisted.is_some() && option.parse(text).is_none()).then(|| name.clone())
        })
    }

    /// An error that lists the values that do work.
    pub fn refuse(&self, name: &Name, message: String) -> Error {
        let option = &self.0[name];
        let others = option.unlisted.as_ref().map_or_else(String::new, |unlisted| {
            format!(
                "; or any other release from {} that has been published, or {LATEST}",
                unlisted.minimum
            )
        });
        let remedy = format!("write {name}=VALUE with one of: {}{others}", list(&option.values));
        Error::usage(message, remedy)
    }

    pub(super) fn facts(&self, choices: &Choices) -> Facts {
        let fields = choices.iter().flat_map(|(name, value)| {
            let row = self.0[name].row(value).into_iter().flatten();
            row.map(move |(field, text)| (format!("{name}.{field}"), text.clone()))
        });
        fields.chain(plain_facts(choices)).collect()
    }

    /// The facts that a `when` key asks for, as in `a=x,b.field=y`.
    pub(super) fn parse_condition(&self, condition: &str) -> Result<Facts, Error> {
        let (mut on_values, mut wanted) = (Vec::new(), Facts::new());
        for term in condition.split(',') {
            let (subject, text) = term.split_once('=').unwrap_or((term, ""));
            let on_field = subject.rsplit_once('.').filter(|_| self.named(subject).is_none());
            match on_field.and_then(|(name, field)| Some((self.named(name)?, field))) {
                Some(((name, option), field)) => {
                    wanted.extend([known_field(name, option, field, text)?]);
                }
                None => on_values.push(term),
            }
        }
        wanted.extend(plain_facts(&self.parse(&on_values)?));
        Ok(wanted)
    }

    fn named(&self, wanted: &str) -> Option<(&Name, &RecipeOption)> {
        let mut options = self.0.iter().map(|(name, option)| (&name.value, option));
        options.find(|(name, _)| same(name.as_str(), wanted))
    }
}

/// A condition that no row could meet is a slip of the pen, unless a file supplies the field.
fn known_field(
    name: &Name,
    option: &RecipeOption,
    field: &str,
    text: &str,
) -> Result<(String, String), Error> {
    let read = option.unlisted.iter().flat_map(|unlisted| unlisted.read.keys());
    let rows = option.value.values().chain(option.unlisted.iter().map(|unlisted| &unlisted.row));
    let written = rows.flatten().filter(|(_, known)| same(known, text));
    let mut known = (written.map(|(field, text)| (field, text.as_str())))
        .chain(read.map(|field| (field, text.trim())));
    let (field, text) = known.find(|(known, _)| same(known.as_str(), field)).ok_or_else(|| {
        Error::usage(
            format!("no row of option `{name}` has `{field}` set to `{text}`"),
            format!("the rows are in [option.{name}.value]"),
        )
    })?;
    Ok((format!("{name}.{field}"), text.to_owned()))
}

fn plain_facts(choices: &Choices) -> impl Iterator<Item = (String, String)> {
    choices.iter().map(|(name, value)| (name.to_string(), value.to_string()))
}

fn same(known: &str, text: &str) -> bool {
    known.eq_ignore_ascii_case(text.trim())
}

pub fn describe(choices: &Choices) -> String {
    list(choices.iter().map(|(name, value)| format!("{name}={value}")))
}
