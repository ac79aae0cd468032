//! The rules that types alone cannot express: chiefly, that names exist.

use std::collections::BTreeSet;

use super::document::Documents;
use super::model::Definition;
use super::source::{Source, SourceKind};
use super::values::{Located, Name};
use super::{Error, list};

pub fn validate(definition: &Definition, documents: &Documents) -> Result<(), Error> {
    let rules = Validator { definition, documents };
    for (name, source) in &definition.source {
        rules.source(name, source)?;
    }
    for (name, step) in &definition.step {
        if definition.source.contains_key(name) {
            return Err(
                documents.error(&name.span, format!("`{name}` is both a source and a step"))
            );
        }
        rules.conda_source(&step.env)?;
        step.inputs.iter().try_for_each(|input| rules.input(input))?;
    }
    for output in definition.output.values().filter(|output| output.invalid.is_none()) {
        output.inputs().iter().try_for_each(|input| rules.input(input))?;
        output.host.from.iter().try_for_each(|source| rules.conda_source(source))?;
    }
    for check in definition.check.values() {
        check.inputs.iter().try_for_each(|input| rules.input(input))?;
        check.outputs.iter().try_for_each(|output| rules.output(output))?;
        if check.run.is_empty() {
            return Err(documents.error(&check.run.span, "`run` needs a program"));
        }
    }
    let mut of_devices = definition.device.values().flat_map(|setup| &setup.inputs);
    of_devices.try_for_each(|input| rules.input(input))?;
    definition.default_output.iter().try_for_each(|output| rules.output(output))
}

struct Validator<'a> {
    definition: &'a Definition,
    documents: &'a Documents,
}

impl Validator<'_> {
    fn source(&self, name: &Located<Name>, source: &Source) -> Result<(), Error> {
        if source.request().is_some_and(|request| request.terms.written().is_empty()) {
            return Err(self
                .documents
                .error(&name.span, format!("source `{name}` lists no package")));
        }
        let mut file_names = BTreeSet::new();
        match source
            .patch_files()
            .find(|patch| !file_names.insert(patch.rsplit('/').next().map(str::to_owned)))
        {
            Some(patch) => Err(self
                .documents
                .error(&patch.span, "two patches of one source have the same file name")),
            None => Ok(()),
        }
    }

    fn input(&self, name: &Located<Name>) -> Result<(), Error> {
        let Definition { source, step, .. } = self.definition;
        if source.contains_key(name) || step.contains_key(name) {
            return Ok(());
        }
        Err(self.unknown("source or step", name, source.keys().chain(step.keys())))
    }

    fn output(&self, name: &Located<Name>) -> Result<(), Error> {
        if self.definition.output.contains_key(name) {
            return Ok(());
        }
        Err(self.unknown("output", name, self.definition.output.keys()))
    }

    fn conda_source(&self, name: &Located<Name>) -> Result<(), Error> {
        self.input(name)?;
        match self.definition.source.get(name).map(|source| &source.kind) {
            Some(SourceKind::Conda { .. }) => Ok(()),
            _ => Err(self.documents.error(&name.span, format!("`{name}` must be a conda source"))),
        }
    }

    fn unknown<'a>(
        &self,
        what: &str,
        name: &Located<Name>,
        known: impl Iterator<Item = &'a Located<Name>>,
    ) -> Error {
        let known: Vec<&str> = known.map(|known| known.as_str()).collect();
        let close = known
            .iter()
            .find(|known| strsim::damerau_levenshtein(known, &name.as_str().to_lowercase()) <= 2);
        let remedy = close.map_or_else(
            || format!("the recipe has: {}", list(&known)),
            |close| format!("did you mean `{close}`?"),
        );
        self.documents.error(&name.span, format!("there is no {what} `{name}`")).with_remedy(remedy)
    }
}
