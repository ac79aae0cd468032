//! Recipes: TOML files turned into validated types that remember where they were written.

mod address;
mod bases;
mod borrowed;
mod canonical;
mod cargo_lock;
mod check;
mod cut;
mod document;
mod error;
mod family;
mod implied;
mod model;
mod nested;
mod options;
mod order;
mod own_output;
mod parts;
mod patch;
mod place;
mod releases;
mod replacement;
mod request;
mod schema;
pub mod shipped;
mod show;
mod source;
mod source_keys;
mod spec;
pub mod standard;
mod validate;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

pub use address::{HashedUrl, SourceUrl, parse_hash};
pub use canonical::Canonical;
pub use cargo_lock::CARGO_HOME;
pub use check::{Check, DeviceSetup};
pub use error::{Error, list};
pub use family::Family;
use globset::{Glob, GlobBuilder, GlobMatcher};
pub use model::{Definition, Output, Step};
pub use nested::Nested;
pub use options::Choices;
pub use own_output::note_output;
pub use parts::Run;
pub use patch::Patch;
pub use place::{Place, RECIPE_FILE, RECIPES_FOLDER, read_text};
pub use releases::Unread;
pub use replacement::Replacement;
pub use request::{Kind, Request, Terms};
pub use schema::json_schema;
pub use show::render;
pub use source::{Source, SourceKind};
pub use spec::{CondaSpec, CrateSpec, Python, PythonSpec, Upstream};
pub use values::{InputPath, Located, Name, Variables};

use crate::store::Tree;
use document::Documents;

/// One variant of a recipe. Each file that it names is read once, so that an edit during a
/// build cannot put new bytes under the old key.
pub struct Recipe {
    pub place: Place,
    pub definition: Definition,
    pub choices: Choices,
    /// The sources that `--source` replaced.
    pub replaced: BTreeSet<Name>,
    /// What each `recipe` source names.
    pub nested: BTreeMap<Name, Nested>,
    /// The recipes that are built on this one, the outermost first.
    users: Vec<Place>,
    documents: Arc<Documents>,
    texts: BTreeMap<Place, String>,
    local_trees: BTreeMap<Name, (Place, OnceLock<Tree>)>,
    /// Every step, after those that it takes input from.
    step_order: Vec<Name>,
}

impl Recipe {
    fn new(
        family: &Family,
        mut definition: Definition,
        choices: Choices,
        replacements: &[Replacement],
    ) -> Result<Self, Error> {
        let documents = Arc::clone(&family.documents);
        let standard = standard::expand(&mut definition, &documents)?;
        validate::validate(&definition, &documents)?;
        parts::validate(&definition, &documents)?;
        let mut texts = BTreeMap::new();
        for (file, is_patch) in definition.text_files() {
            let place = documents.locate(&file);
            let text = if is_patch { place.read_patch() } else { place.read_text() };
            let text = text.map_err(|error| documents.blame(&file, error))?;
            texts.insert(place, text);
        }
        cargo_lock::read_crates(&mut definition, &documents, &texts)?;
        let local_trees = (definition.source.iter())
            .filter_map(|(name, source)| {
                Some((name.value.clone(), (documents.locate(source.path()?), OnceLock::new())))
            })
            .collect();
        let step_order = order::order_steps(&definition, &documents)?;
        let mut recipe = Self {
            place: family.place.clone(),
            definition,
            choices,
            replaced: replacements.iter().map(|replacement| replacement.name.clone()).collect(),
            nested: BTreeMap::new(),
            users: family.users.clone(),
            documents,
            texts,
            local_trees,
            step_order,
        };
        recipe.load_nested()?;
        recipe.fill_outputs(&standard);
        Ok(recipe)
    }

    /// The recipe whose lockfile pins this one.
    pub fn outermost(&self) -> &Place {
        self.users.first().unwrap_or(&self.place)
    }

    pub fn source_names(&self) -> BTreeSet<Name> {
        self.definition.source.keys().map(|name| name.value.clone()).collect()
    }

    /// The name of the output that `--output` asks for, or of the default one.
    pub fn choose_output(&self, wanted: Option<&str>) -> Result<Name, Error> {
        let Definition { name: recipe, output: outputs, default_output, bases, .. } =
            &self.definition;
        let is_meant = |name: &&Located<Name>| match wanted {
            Some(wanted) => name.as_str().eq_ignore_ascii_case(wanted.trim()),
            None => outputs.is_empty(),
        };
        if let Some(base) = bases.iter().filter(is_meant).max_by_key(|name| self.is_own(name)) {
            let remedy = format!("list them, or write another output with `extends = \"{base}\"`");
            let error = self.error(&base.span, format!("output `{base}` has no `files`"));
            return Err(error.with_remedy(remedy));
        }
        let usage = |message: String| {
            Error::usage(message, format!("pass --output with one of: {}", list(outputs.keys())))
        };
        let name = match (wanted, default_output) {
            (Some(wanted), _) => {
                (outputs.keys().find(|name| name.as_str().eq_ignore_ascii_case(wanted.trim())))
                    .ok_or_else(|| usage(format!("{recipe} has no output `{wanted}`")))?
            }
            (None, Some(default)) => default,
            (None, None) => (outputs.keys().next().filter(|_| outputs.len() == 1))
                .ok_or_else(|| usage(format!("{recipe} has no default output")))?,
        };
        if let Some(reason) = &outputs[name].invalid {
            let message = format!(
                "output `{name}` cannot be built with {}",
                options::describe(&self.choices)
            );
            return Err(Error::usage(message, reason.to_string()));
        }
        Ok(name.value.clone())
    }

    /// The sources and steps that an output is made from, directly or not.
    pub fn needed_by(&self, output: &Name) -> BTreeSet<Name> {
        self.reach(self.definition.output[output].inputs().into_iter().map(|input| input.value))
    }

    /// What building and checking `output` take; everything, if the recipe has no such output.
    pub fn used_for(&self, output: Option<&str>) -> BTreeSet<Name> {
        let Ok(output) = self.choose_output(output) else { return self.source_names() };
        let checks = self.definition.check.values().filter(|check| check.is_for(&output));
        let of_devices = self.definition.device.values().flat_map(|setup| &setup.inputs);
        let checked = checks.flat_map(|check| &check.inputs).chain(of_devices);
        let checked = checked.map(|input| input.value.clone());
        self.reach(self.needed_by(&output).into_iter().chain(checked))
    }

    /// `names`, and every source and step that they are made from.
    pub fn reach(&self, names: impl IntoIterator<Item = Name>) -> BTreeSet<Name> {
        let mut reached: BTreeSet<Name> = names.into_iter().collect();
        for name in self.step_order.iter().rev() {
            if reached.contains(name) {
                reached.extend(
                    self.definition.step[name].all_inputs().map(|input| input.value.clone()),
                );
            }
        }
        reached
    }

    /// The steps among `names`, in an order in which they can run.
    pub fn steps_among<'a>(
        &'a self,
        names: &BTreeSet<Name>,
    ) -> impl Iterator<Item = (&'a Name, &'a Step)> {
        self.step_order
            .iter()
            .filter(|name| names.contains(*name))
            .map(|name| (name, &self.definition.step[name]))
    }

    pub fn sources_among<'a>(
        &'a self,
        names: &'a BTreeSet<Name>,
    ) -> impl Iterator<Item = (&'a Located<Name>, &'a Source)> {
        self.definition.source.iter().filter(|(name, _)| names.contains(name))
    }

    /// The variables of `inputs`' sources, with `own` on top.
    pub fn variables<'a>(
        &self,
        inputs: impl Iterator<Item = &'a Located<Name>>,
        own: &Variables,
    ) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        let mut add = |vars: &Variables| {
            variables.extend(vars.iter().map(|(name, value)| (name.to_string(), value.clone())));
        };
        let sources = inputs.filter_map(|name| self.definition.source.get_key_value(name));
        sources.for_each(|(name, source)| add(&source.variables(name)));
        add(own);
        variables
    }

    /// The text of a script, a patch or another file that a source names.
    pub fn text(&self, file: &Located<String>) -> &str {
        &self.texts[&self.documents.locate(file)]
    }

    /// The folder of a `path` source, and what it held when first looked at, less what the source
    /// leaves out. A `sha256` may be that of either.
    pub fn local_tree(&self, name: &Name) -> Result<(&Place, &Tree), Error> {
        let (place, scanned) = &self.local_trees[name];
        if let Some(tree) = scanned.get() {
            return Ok((place, tree));
        }
        let (name, source) =
            self.definition.source.get_key_value(name).expect("a path source is a source");
        let whole = self.scan(place).map_err(|error| {
            self.error(&name.span, format!("source `{name}`: {error}"))
                .with_remedy(format!("correct `path`, or pass --source {name}=FOLDER"))
        })?;
        let tree = self.cut(source)?.apply(&whole);
        if let SourceKind::Path { sha256: Some(expected), .. } = source.kind
            && expected != tree.digest()
            && expected != whole.digest()
        {
            return Err(self.error(
                &name.span,
                format!("{place} hashes to {}, and the recipe says {expected}", tree.digest()),
            ));
        }
        Ok((place, scanned.get_or_init(|| tree)))
    }

    /// Compiles a pattern in which `*` stays within one folder and `**` does not.
    pub fn glob(&self, pattern: &str, span: &Range<usize>) -> Result<GlobMatcher, Error> {
        Ok(self.pattern(pattern, span)?.compile_matcher())
    }

    fn pattern(&self, pattern: &str, span: &Range<usize>) -> Result<Glob, Error> {
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        glob.map_err(|error| self.error(span, error.to_string()))
    }

    /// An error that underlines a value of this recipe.
    pub fn error(&self, span: &Range<usize>, message: impl Into<String>) -> Error {
        self.documents.error(span, message)
    }
}
