//! A recipe's TOML files, merged into one table that still knows where each value was written.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use serde::de::{DeserializeOwned, IgnoredAny, IntoDeserializer};
use toml::Spanned;
use toml::de::{DeArray, DeTable, DeValue};

use super::place::{SHIPPED, read_text, shipped_path};
use super::values::Located;
use super::{Error, Place, list, shipped};

/// Each format only adds keys to the one before.
const SCHEMAS: RangeInclusive<u32> = 1..=3;
const MAX_DEPTH: usize = 8;
const MAX_FILES: usize = 64;
/// Of all the files together, since each combination of options parses them again.
const MAX_BYTES: u64 = 1 << 20;

pub type RawValue<'a> = Spanned<DeValue<'a>>;

#[derive(Debug)]
struct Document {
    place: Place,
    text: String,
    start: usize,
    /// The key of the `when` table that uses this file, if one does.
    condition: Option<Located<String>>,
    /// It was reached by way of `shipped:`, and so is not the recipe's own.
    is_borrowed: bool,
}

/// The keys that decide how the rest of a file is read.
#[derive(serde::Deserialize)]
struct Preamble {
    schema: Option<Located<u32>>,
    #[serde(default, rename = "use")]
    uses: Vec<Located<String>>,
    #[serde(default)]
    when: BTreeMap<Located<String>, Overlay>,
    option: Option<IgnoredAny>,
}

#[derive(serde::Deserialize)]
#[serde(expecting = "a table")]
struct Overlay {
    #[serde(default, rename = "use")]
    uses: Vec<Located<String>>,
}

/// The files share one range of offsets, so a span also says which file it is in.
#[derive(Debug, Default)]
pub struct Documents {
    files: Vec<Document>,
    /// Indexes into `files`: each file comes after those that it uses.
    merge_order: Vec<usize>,
    /// Those of them that have options.
    with_options: Vec<usize>,
}

impl Documents {
    pub fn read(place: &Place) -> Result<Self, Error> {
        let mut documents = Self::default();
        documents.add(place, None, false, 0)?;
        Ok(documents)
    }

    fn add(
        &mut self,
        place: &Place,
        condition: Option<&Located<String>>,
        is_borrowed: bool,
        depth: usize,
    ) -> Result<(), Error> {
        let index = self.files.len();
        let start = self.files.last().map_or(0, |last| last.start + last.text.len() + 1);
        let text = read_text(place, MAX_BYTES)?;
        if (start + text.len()) as u64 > MAX_BYTES {
            let file = format!("{}, with the files that it uses,", self.files[0].place);
            return Err(Error::TooLarge { file, limit: MAX_BYTES });
        }
        self.files.push(Document {
            place: place.clone(),
            text,
            start,
            condition: condition.cloned(),
            is_borrowed,
        });
        let preamble: Preamble =
            self.parse(Spanned::new(start..start, DeValue::Table(self.table(index)?)))?;
        if let Some(schema) = preamble.schema.filter(|schema| !SCHEMAS.contains(schema)) {
            let message = format!("this release reads recipes up to schema {}", SCHEMAS.end());
            let error = self.error(&schema.span, message);
            return Err(error.with_remedy("upgrade bundle"));
        }
        if let Some(inner) = preamble.when.keys().next().filter(|_| condition.is_some()) {
            let error = self.error(&inner.span, "a file that a `when` uses can have no `when`");
            return Err(
                error.with_remedy("write both conditions in the first file, as in \"a=x,b=y\"")
            );
        }
        let conditional = (preamble.when.iter()).flat_map(|(condition, overlay)| {
            overlay.uses.iter().map(move |used| (used, Some(condition)))
        });
        for (used, condition) in
            preamble.uses.iter().map(|used| (used, condition)).chain(conditional)
        {
            if depth == MAX_DEPTH || self.files.len() == MAX_FILES {
                let message =
                    format!("`use` is over the limit of {MAX_DEPTH} levels or {MAX_FILES} files");
                return Err(self
                    .error(&used.span, message)
                    .with_remedy("look for files that use each other"));
            }
            self.add(&self.locate_used(used)?, condition, self.is_borrowed(used), depth + 1)
                .map_err(|error| self.blame(used, error))?;
        }
        self.merge_order.push(index);
        self.with_options.extend(preamble.option.map(|_| index));
        Ok(())
    }

    /// `shipped:NAME` is the shipped file `NAME.toml`.
    fn locate_used(&self, used: &Located<String>) -> Result<Place, Error> {
        let Some(wanted) = shipped_path(used) else { return Ok(self.locate(used)) };
        let names = || shipped::paths().filter_map(|path| path.to_str()?.strip_suffix(".toml"));
        let wanted = wanted.trim_end_matches(".toml");
        let found = names().find(|name| name.eq_ignore_ascii_case(wanted)).ok_or_else(|| {
            let offered = names().filter(|name| !name.contains('/'));
            let offered = list(offered.map(|name| format!("{SHIPPED}{name}")));
            (self.error(&used.span, format!("there is no `{used}`")))
                .with_remedy(format!("`use` takes: {offered}"))
        })?;
        Ok(Place::Shipped(format!("{found}.toml").into()))
    }

    fn table(&self, index: usize) -> Result<DeTable<'_>, Error> {
        let Document { place, text, start, .. } = &self.files[index];
        let parsed = DeTable::parse(text).map_err(|error| Error::in_toml(place, text, &error))?;
        Ok(shift_table(parsed.into_inner(), *start))
    }

    /// All the files as one table, each file's values on top of those that it uses.
    pub fn merged(&self) -> Result<DeTable<'_>, Error> {
        self.merge_files(&self.merge_order)
    }

    pub fn options(&self) -> Result<Option<RawValue<'_>>, Error> {
        Ok(self.merge_files(&self.with_options)?.remove("option"))
    }

    fn merge_files(&self, indexes: &[usize]) -> Result<DeTable<'_>, Error> {
        let mut merged = DeTable::new();
        for index in indexes {
            let mut table = self.table(*index)?;
            if let Some(Located { value: condition, span }) = &self.files[*index].condition {
                for key in [condition, "when"] {
                    let inner = Spanned::new(span.clone(), DeValue::Table(table));
                    table = DeTable::from_iter([(Spanned::new(span.clone(), key.into()), inner)]);
                }
            }
            merge(&mut merged, table);
        }
        merged.remove("use");
        Ok(merged)
    }

    pub fn parse<T: DeserializeOwned>(&self, mut value: RawValue<'_>) -> Result<T, Error> {
        finish_appends(value.get_mut());
        let whole = value.span();
        T::deserialize(value.into_deserializer())
            .map_err(|error| self.error(&error.span().unwrap_or(whole), error.message()))
    }

    pub fn error(&self, span: &Range<usize>, message: impl Into<String>) -> Error {
        let document = self.holding(span);
        let span = span.start - document.start..span.end - document.start;
        Error::at(&document.place, &document.text, span, message.into())
    }

    /// Turns the failure to read a file into an error at the value that names it.
    pub fn blame(&self, path: &Located<String>, error: Error) -> Error {
        match error {
            Error::Store(cause) => self
                .error(&path.span, cause.to_string())
                .with_remedy("a path is relative to the file that names it"),
            other => other,
        }
    }

    /// The place that a path written in one of the files means.
    pub fn locate(&self, path: &Located<String>) -> Place {
        self.holding(&path.span).place.beside(path)
    }

    /// Whether a path leads into this program by way of `shipped:`.
    pub fn is_borrowed(&self, path: &Located<String>) -> bool {
        shipped_path(path).is_some() || self.holding(&path.span).is_borrowed
    }

    /// The file in which something is written, and whether that is borrowed.
    pub fn origin(&self, span: &Range<usize>) -> (&Place, bool) {
        let document = self.holding(span);
        (&document.place, document.is_borrowed)
    }

    pub fn own_places(&self) -> impl Iterator<Item = &Place> {
        self.files.iter().filter(|document| !document.is_borrowed).map(|document| &document.place)
    }

    fn holding(&self, span: &Range<usize>) -> &Document {
        &self.files[self.files.partition_point(|document| document.start <= span.start) - 1]
    }
}

/// Tables merge, `KEY.append` extends an array, and any other value replaces the one below it.
pub fn merge<'a>(base: &mut DeTable<'a>, overlay: DeTable<'a>) {
    for (key, mut value) in overlay {
        if let Some(more) = appended(key.get_ref(), value.get_mut())
            && let Some(items) = base.get_mut(&key).and_then(|below| match below.get_mut() {
                DeValue::Array(items) => Some(items),
                other => appended(key.get_ref(), other),
            })
        {
            more.iter().for_each(|item| items.push(item.clone()));
            continue;
        }
        let span = value.span();
        match (base.get_mut(&key).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(below)), DeValue::Table(above)) => merge(below, above),
            (_, value) => {
                base.remove(&key);
                base.insert(key, Spanned::new(span, value));
            }
        }
    }
}

/// The items of `KEY.append`. The keys of these tables are the user's own names.
fn appended<'v, 'a>(key: &str, value: &'v mut DeValue<'a>) -> Option<&'v mut DeArray<'a>> {
    let DeValue::Table(table) = value else { return None };
    let is_alone = table.len() == 1 && !["files", "dlopen", "reads"].contains(&key);
    match table.get_mut("append")?.get_mut() {
        DeValue::Array(items) if is_alone => Some(items),
        _ => None,
    }
}

/// What had nothing below it is the whole array.
fn finish_appends(value: &mut DeValue<'_>) {
    let DeValue::Table(table) = value else { return };
    for (key, inner) in table.iter_mut() {
        match appended(key.get_ref(), inner.get_mut()) {
            Some(items) => *inner.get_mut() = DeValue::Array(items.clone()),
            None => finish_appends(inner.get_mut()),
        }
    }
}

fn shift_table(table: DeTable<'_>, by: usize) -> DeTable<'_> {
    table.into_iter().map(|(key, value)| (shift(key, by), shift_value(value, by))).collect()
}

fn shift_value(mut value: RawValue<'_>, by: usize) -> RawValue<'_> {
    match value.get_mut() {
        DeValue::Table(table) => *table = shift_table(std::mem::take(table), by),
        DeValue::Array(items) => {
            *items = std::mem::replace(items, DeArray::new())
                .into_iter()
                .map(|item| shift_value(item, by))
                .collect();
        }
        _ => {}
    }
    shift(value, by)
}

fn shift<T>(value: Spanned<T>, by: usize) -> Spanned<T> {
    Spanned::new(value.span().start + by..value.span().end + by, value.into_inner())
}
