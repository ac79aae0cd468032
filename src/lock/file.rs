//! `lockfile.toml`: the pins that answer each request, one line a pin.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Error;
use crate::fetch::Pin;
use crate::recipe::{
    self, Kind, Place, RECIPES_FOLDER, Recipe, Request, Terms, read_text, shipped, standard,
};
use crate::store::Digest;

pub const LOCKFILE: &str = "lockfile.toml";
/// The one platform that is built for, by conda's name for it.
pub const PLATFORM: &str = "linux-64";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;
const RESTORE: &str = "restore the lockfile, or delete it and run `bundle lock`";
const SHIPPED_LOCKFILE: &str = "the shipped lockfile";
const INPUT_HEADING: &str = "\n[[input]]\n";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Lockfile {
    pub inputs: BTreeMap<Request, Locked>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Locked {
    /// The recipes that ask for this, by path from the lockfile.
    pub used_by: BTreeSet<String>,
    pub pins: Vec<Pin>,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
    platform: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(rename = "platform")]
    _platform: String,
    #[serde(default)]
    input: Vec<WrittenInput>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct WrittenInput {
    kind: Kind,
    request: toml::Spanned<Vec<String>>,
    at: Option<String>,
    #[serde(default)]
    depends: bool,
    sha256: Option<Digest>,
    #[serde(default)]
    used_by: BTreeSet<String>,
    pins: Vec<Pin>,
}

impl Lockfile {
    /// The nearest lockfile in or above the folder of a recipe file.
    pub fn find(recipe_file: &Path) -> Result<Option<PathBuf>, Error> {
        let recipe_file = fs_err::canonicalize(recipe_file)?;
        Ok(recipe_file
            .ancestors()
            .skip(1)
            .map(|folder| folder.join(LOCKFILE))
            .find(|path| path.is_file()))
    }

    /// The lockfile that a recipe uses; an empty one if there is none yet.
    pub fn of_recipe(recipe: &Recipe) -> Result<Self, Error> {
        let mut lockfile = match &recipe.place {
            Place::Shipped(file) => {
                return Self::shipped(&file.parent().unwrap_or(file).to_string_lossy());
            }
            Place::Disk(file) => {
                Self::find(file)?.map_or_else(|| Ok(Self::default()), |path| Self::read(&path))?
            }
        };
        // What this program brings needs no `bundle lock`.
        let mut lacking = shipped_requests([recipe]);
        lacking.retain(|request| !lockfile.inputs.contains_key(request));
        if !lacking.is_empty() {
            let mut shipped = Self::all_shipped()?.inputs;
            shipped.retain(|request, _| lacking.contains(request));
            lockfile.inputs.extend(shipped);
        }
        Ok(lockfile)
    }

    pub(super) fn all_shipped() -> Result<Self, Error> {
        Self::parse(SHIPPED_LOCKFILE, shipped::lockfile())
    }

    /// The pins of the longest of its requests that `request` only adds packages to, or changes.
    pub(super) fn nearest(&self, request: &Request) -> &[Pin] {
        let wanted = request.terms.packages();
        let within = self.inputs.iter().filter(|(other, _)| {
            let packages = other.terms.packages();
            other.terms.kind() == request.terms.kind()
                && !packages.is_empty()
                && packages.is_subset(&wanted)
        });
        let longest = within.max_by_key(|(other, _)| other.terms.packages().len());
        longest.map_or(&[], |(_, locked)| &locked.pins)
    }

    /// One shipped recipe's pins. Parsing them all would be a quarter of a build with nothing to do.
    pub fn shipped(recipe: &str) -> Result<Self, Error> {
        let labels =
            shipped::KINDS.map(|kind| inline(&format!("{RECIPES_FOLDER}/{kind}/{recipe}")));
        let is_used = |input: &&str| labels.iter().any(|label| input.contains(label));
        let mut sections = shipped::lockfile().split(INPUT_HEADING);
        let header = sections.next();
        let kept: Vec<&str> = header.into_iter().chain(sections.filter(is_used)).collect();
        Self::parse(SHIPPED_LOCKFILE, &kept.join(INPUT_HEADING))
    }

    pub fn read_or_empty(path: &Path) -> Result<Self, Error> {
        if path.exists() { Self::read(path) } else { Ok(Self::default()) }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(
            &path.display().to_string(),
            &read_text(&Place::Disk(path.to_owned()), MAX_BYTES)?,
        )
    }

    fn parse(name: &str, text: &str) -> Result<Self, Error> {
        let damaged = |error: toml::de::Error| {
            recipe::Error::in_toml(name, text, &error).with_remedy(RESTORE)
        };
        // The header is judged first, since a later format may have keys that this one lacks.
        let table = toml::de::DeTable::parse(text).map_err(damaged)?;
        let header = table.get_ref().iter().filter(|(key, _)| key.get_ref() != "input");
        let header = header.map(|(key, value)| (key.clone(), value.clone())).collect();
        let header = toml::Deserializer::from(toml::Spanned::new(table.span(), header));
        let Header { version, platform } = Header::deserialize(header).map_err(damaged)?;
        if version != VERSION || platform != PLATFORM {
            return Err(Error::Unsupported { file: name.to_owned(), version, platform });
        }
        let written = Written::deserialize(toml::Deserializer::from(table)).map_err(damaged)?;
        let mut inputs = BTreeMap::new();
        for WrittenInput { kind, request, at, depends, sha256, used_by, mut pins } in written.input
        {
            pins.sort();
            let terms = Terms::parse(kind, request.get_ref()).map_err(|invalid| {
                recipe::Error::at(name, text, request.span(), invalid.0).with_remedy(RESTORE)
            })?;
            let request = Request { terms, at, depends, sha256 };
            if inputs.get(&request).is_some_and(|other: &Locked| other.pins != pins) {
                return Err(Error::PinnedTwice {
                    file: name.to_owned(),
                    request: request.terms.to_string(),
                });
            }
            inputs.insert(request, Locked { used_by, pins });
        }
        Ok(Self { inputs })
    }

    /// With no comment, as an artifact carries it.
    pub fn render(&self) -> String {
        let mut text = format!("version = {VERSION}\nplatform = {}\n", inline(&PLATFORM));
        for (request, locked) in &self.inputs {
            let fields = [
                ("kind", Some(inline(&request.terms.kind()))),
                ("request", Some(one_a_line(&request.terms.written()))),
                ("at", request.at.as_ref().map(inline)),
                ("depends", request.depends.then(|| inline(&true))),
                ("sha256", request.sha256.as_ref().map(inline)),
                ("used-by", (!locked.used_by.is_empty()).then(|| inline(&locked.used_by))),
                ("pins", Some(one_a_line(&locked.pins))),
            ];
            text.push_str(INPUT_HEADING);
            for (key, value) in fields.into_iter().filter_map(|(key, value)| Some((key, value?))) {
                let _ = writeln!(text, "{key} = {value}");
            }
        }
        text
    }

    pub fn write(&self, path: &Path) -> Result<(), Error> {
        let text = format!(
            "# Written by `bundle lock`. To change a pin, edit the recipe or run `bundle update`.\n{}",
            self.render()
        );
        crate::store::replace_file(path, |file| {
            Ok(std::io::Write::write_all(file, text.as_bytes())?)
        })
    }
}

/// What the sources ask for that began in this program's own files, even if they were added to.
pub(super) fn shipped_requests<'a>(
    recipes: impl IntoIterator<Item = &'a Recipe>,
) -> BTreeSet<Request> {
    let standard = standard::request().terms.packages();
    let all = recipes.into_iter().flat_map(|recipe| recipe.with_nested(&recipe.source_names()));
    let mut requests = BTreeSet::new();
    for (recipe, names) in all {
        for (name, source) in recipe.sources_among(&names) {
            let is_ours = |it: &Request| {
                recipe.is_shipped(name) || it.terms.packages().is_superset(&standard)
            };
            requests.extend(source.request().filter(is_ours));
        }
    }
    requests
}

fn inline(value: &impl Serialize) -> String {
    let mut text = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut text)).expect("a pin is plain data");
    text
}

fn one_a_line(items: &[impl Serialize]) -> String {
    items.iter().fold("[\n".to_owned(), |text, item| text + "  " + &inline(item) + ",\n") + "]"
}
