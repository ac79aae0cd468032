//! A step with many like parts: its script runs once for each, on that part's files alone.

use std::collections::BTreeSet;

use globset::{GlobSet, GlobSetBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::Documents;
use super::{Definition, Error, InputPath, Located, Name, Recipe, Step};
use crate::store::{Entry, Tree};

const MAX_PARTS: usize = 256;

/// One run of a step's script, whose output is the folder of that name in the step's.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Part {
    /// What `$PART` holds.
    pub name: Located<Name>,
    /// `INPUT:PATTERN`s. Only the first part that matches a file sees it; all see any other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Located<InputPath>>,
}

/// One run of a script: a whole step, or one of its parts.
#[derive(Clone)]
pub struct Run<'a> {
    pub recipe: &'a Recipe,
    /// `STEP`, or `STEP.PART`.
    pub name: Name,
    pub step_name: &'a Name,
    pub step: &'a Step,
    pub part: Option<&'a Part>,
}

impl Recipe {
    pub fn runs_of(&self, name: &Name) -> Vec<Run<'_>> {
        let (step_name, step) = self.definition.step.get_key_value(name).expect("it is a step");
        let run = |name, part| Run { recipe: self, name, step_name, step, part };
        if step.parts.is_empty() {
            return vec![run(name.clone(), None)];
        }
        let named = |part| run(full_name(name, part).expect("it was validated"), Some(part));
        step.parts.iter().map(named).collect()
    }

    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.definition.step.keys().flat_map(|step| self.runs_of(step))
    }
}

impl Run<'_> {
    /// Whether the parts divide this input's files among them.
    pub fn divides(&self, input: &Name) -> bool {
        self.step.parts.iter().flat_map(|part| &part.files).any(|files| files.input == *input)
    }

    /// The input's listing, less the files of other parts.
    pub fn share_of(&self, input: &Name, mut tree: Tree) -> Result<Tree, Error> {
        let (patterns, owners) = self.patterns(input)?;
        let own = self.part.map(|part| &part.name.value);
        tree.entries.retain(|path, entry| {
            let first = || patterns.matches(path.as_str()).into_iter().min();
            *entry == Entry::Directory || first().is_none_or(|first| Some(owners[first]) == own)
        });
        Ok(tree)
    }

    /// The input's patterns in order, and the part that each belongs to.
    fn patterns(&self, input: &Name) -> Result<(GlobSet, Vec<&Name>), Error> {
        let (mut patterns, mut owners) = (GlobSetBuilder::new(), Vec::new());
        for part in &self.step.parts {
            for files in part.files.iter().filter(|files| files.input == *input) {
                patterns.add(self.recipe.pattern(files.path.as_str(), &files.span)?);
                owners.push(&part.name.value);
            }
        }
        let built = patterns.build();
        Ok((
            built.map_err(|error| self.recipe.error(&self.step.env.span, error.to_string()))?,
            owners,
        ))
    }
}

fn full_name(step: &Name, part: &Part) -> Option<Name> {
    format!("{step}.{}", part.name).parse().ok()
}

pub(super) fn validate(definition: &Definition, documents: &Documents) -> Result<(), Error> {
    let mut taken: BTreeSet<Name> = definition.step.keys().map(|name| name.value.clone()).collect();
    for (name, step) in &definition.step {
        if let Some(extra) = step.parts.get(MAX_PARTS) {
            let message = format!("step `{name}` has more than {MAX_PARTS} parts");
            return Err(documents
                .error(&extra.name.span, message)
                .with_remedy("join some of them"));
        }
        for part in &step.parts {
            if !full_name(name, part).is_some_and(|full| taken.insert(full)) {
                let message = format!("`{name}.{}` is taken, or over 64 letters long", part.name);
                return Err(documents
                    .error(&part.name.span, message)
                    .with_remedy("rename the part"));
            }
            if let Some(files) = part.files.iter().find(|files| !step.inputs.contains(&files.input))
            {
                let message = format!("`{}` is not an input of step `{name}`", files.input);
                return Err(documents
                    .error(&files.span, message)
                    .with_remedy("add it to `inputs`"));
            }
        }
    }
    Ok(())
}
