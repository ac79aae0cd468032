//! Sources that are another recipe's output.

use std::collections::{BTreeMap, BTreeSet};

use super::place::shipped_path;
use super::{
    Choices, Error, Family, Located, Name, Place, RECIPE_FILE, Recipe, Source, SourceKind, Step,
    list,
};
use crate::usage::Usage;

/// Each use counts, so that recipes which share others cannot multiply without end.
const MAX_RECIPES: usize = 64;
const MAX_DEPTH: usize = 16;
/// Each variable that tools search, and the folders of an output that belong on it.
const SEARCH_PATHS: [(&str, &[&str]); 6] = [
    ("CMAKE_PREFIX_PATH", &[""]),
    ("CPATH", &["/include"]),
    ("LD_LIBRARY_PATH", &["/lib"]),
    ("LIBRARY_PATH", &["/lib"]),
    ("PATH", &["/bin"]),
    ("PKG_CONFIG_PATH", &["/lib/pkgconfig", "/share/pkgconfig"]),
];

/// The variant and the output that a `recipe` source names.
pub struct Nested {
    pub recipe: Recipe,
    pub output: Name,
}

impl Nested {
    pub fn needed(&self) -> BTreeSet<Name> {
        self.recipe.needed_by(&self.output)
    }
}

impl Recipe {
    pub(super) fn load_nested(&mut self) -> Result<(), Error> {
        let mut count = 1;
        for (name, source) in &self.definition.source {
            let SourceKind::Recipe { recipe: path, output, with } = &source.kind else { continue };
            let nested = self.open_nested(path, output.as_ref(), with)?;
            count += nested.recipe.count();
            if count > MAX_RECIPES {
                let message = format!("`recipe` is over the limit of {MAX_RECIPES} recipes in all");
                return Err((self.error(&path.span, message))
                    .with_remedy("build some of them as steps of one recipe"));
            }
            self.nested.insert(name.value.clone(), nested);
        }
        Ok(())
    }

    fn count(&self) -> usize {
        1 + self.nested.values().map(|nested| nested.recipe.count()).sum::<usize>()
    }

    fn open_nested(
        &self,
        path: &Located<String>,
        output: Option<&Name>,
        with: &Choices,
    ) -> Result<Nested, Error> {
        let place = self.locate_nested(path)?;
        let users: Vec<Place> = self.users.iter().chain([&self.place]).cloned().collect();
        if let Some(first) = users.iter().position(|user| user.real() == place.real()) {
            let ring = users[first..].iter().chain([&users[first]]);
            let ring: Vec<String> = ring.map(|place| place.real().to_string()).collect();
            let message = format!("these recipes are built on each other: {}", ring.join(" -> "));
            return Err((self.error(&path.span, message))
                .with_remedy("move what they share into a recipe of its own"));
        }
        if users.len() > MAX_DEPTH {
            let message = format!("`recipe` is over the limit of {MAX_DEPTH} levels");
            return Err((self.error(&path.span, message))
                .with_remedy("build some of them as steps of one recipe"));
        }
        let settings = with.iter().map(|(option, value)| format!("{option}={value}"));
        let settings: Vec<String> = settings.collect();
        let open = || {
            let recipe = Family::open(place)?.used_by(users).select(&settings, &[])?;
            let output = recipe.choose_output(output.map(Name::as_str))?;
            Ok(Nested { recipe, output })
        };
        open().map_err(|error| match error {
            Error::Usage(Usage { message, remedy }) => (self.error(&path.span, message))
                .with_remedy(remedy.replace("pass --output with", "set `output` to")),
            other => self.documents.blame(path, other),
        })
    }

    fn locate_nested(&self, path: &Located<String>) -> Result<Place, Error> {
        if let Some(wanted) = shipped_path(path) {
            let name = Place::shipped_names().find(|name| name.eq_ignore_ascii_case(wanted));
            return name.map(Place::shipped).ok_or_else(|| {
                (self.error(&path.span, format!("no recipe `{wanted}` is shipped"))).with_remedy(
                    format!("the shipped recipes are: {}", list(Place::shipped_names())),
                )
            });
        }
        let mut file = path.clone();
        if !path.to_ascii_lowercase().ends_with(".toml") {
            file.value = format!("{}/{RECIPE_FILE}", path.trim_end_matches('/'));
        }
        Ok(self.documents.locate(&file))
    }

    pub fn nested_among<'a>(
        &'a self,
        names: &BTreeSet<Name>,
    ) -> impl Iterator<Item = (&'a Name, &'a Nested)> {
        self.nested.iter().filter(|(name, _)| names.contains(*name))
    }

    /// This recipe with `names`, then each recipe that those are built on, with what it needs.
    pub fn with_nested(&self, names: &BTreeSet<Name>) -> Vec<(&Self, BTreeSet<Name>)> {
        let below = (self.nested_among(names))
            .flat_map(|(_, nested)| nested.recipe.with_nested(&nested.needed()));
        std::iter::once((self, names.clone())).chain(below).collect()
    }

    /// Its sources, and those that the recipes among them need.
    pub fn every_source(&self) -> Vec<(&Located<Name>, &Source)> {
        let sources =
            self.with_nested(&self.source_names()).into_iter().flat_map(|(recipe, names)| {
                recipe.definition.source.iter().filter(move |(name, _)| names.contains(name))
            });
        sources.collect()
    }

    /// A step's variables, with which its tools find what its `recipe` and `libraries` inputs hold.
    pub fn step_variables(&self, step: &Step, usual_path: &str) -> BTreeMap<String, String> {
        let mut variables = self.variables(step.all_inputs(), &step.vars);
        let is_searched = |source: &Source| source.libraries || source.recipe().is_some();
        let sources = &self.definition.source;
        for input in step.inputs.iter().filter(|it| sources.get(*it).is_some_and(is_searched)).rev()
        {
            variables.entry("PATH".to_owned()).or_insert_with(|| usual_path.to_owned());
            for (variable, folders) in SEARCH_PATHS {
                let ours = folders.iter().map(|folder| format!("/in/{input}{folder}"));
                let whole: Vec<String> = ours.chain(variables.remove(variable)).collect();
                variables.insert(variable.to_owned(), whole.join(":"));
            }
        }
        variables
    }
}
