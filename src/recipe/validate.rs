//! The rules that types alone cannot express: names that exist, and keys that belong together.

use std::collections::BTreeSet;

use super::document::Documents;
use super::model::Definition;
use super::request::Kind;
use super::source::Source;
use super::values::{Located, Name};
use super::{Error, list};

pub fn validate(definition: &Definition, documents: &Documents) -> Result<(), Error> {
    let rules = Rules { definition, documents };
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

struct Rules<'a> {
    definition: &'a Definition,
    documents: &'a Documents,
}

impl Rules<'_> {
    fn source(&self, name: &Located<Name>, source: &Source) -> Result<(), Error> {
        let fault =
            |problem: &str| self.documents.error(&name.span, format!("source `{name}` {problem}"));
        if source.requests().count() + source.path.iter().chain(&source.recipe).count() != 1 {
            return Err(fault("must have exactly one kind").with_remedy(
                "give one of: conda, wheels, debs, sdist, crate, url, git, path, recipe",
            ));
        }
        let is_altered = source.subdir.is_some()
            || !(source.exclude.is_empty() && source.patches.is_empty())
            || !(source.license.is_none() && source.license_files.is_empty())
            || !(source.may_redistribute() && source.is_locked());
        let rules = [
            (
                source.recipe.is_none() && (source.output.is_some() || !source.with.is_empty()),
                "has `output` or `with`, which go with `recipe` only",
            ),
            (
                source.recipe.is_some() && is_altered,
                "is another recipe's output, so it takes only `output`, `with`, `vars`, `version` and `vendor`",
            ),
            (source.git.is_some() != source.rev.is_some(), "must have `git` and `rev` together"),
            (
                source.debs.is_some() != source.suite.is_some(),
                "must have `debs` and `suite` together",
            ),
            (source.depends && source.debs.is_none(), "has `depends`, which goes with `debs` only"),
            (source.embed && source.path.is_none(), "has `embed`, which goes with `path` only"),
            (
                source.embed && !source.may_redistribute(),
                "has `embed`, but may not be redistributed",
            ),
            (
                source.sha256.is_some() && source.url.is_none() && source.path.is_none(),
                "has `sha256`, which goes with `url` or `path` only",
            ),
            (
                source.sha256_from.is_some() && (source.url.is_none() || source.sha256.is_some()),
                "has `sha256-from`, which goes with `url`, in place of `sha256`",
            ),
            (!source.is_locked() && source.path.is_some(), "has `lock`, but a folder has no pin"),
            (
                source.request().is_some_and(|request| request.terms.written().is_empty()),
                "lists no package",
            ),
        ];
        if let Some((_, problem)) = rules.iter().find(|(broken, _)| *broken) {
            return Err(fault(problem));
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
        match self.definition.source.get(name).and_then(Source::request) {
            Some(request) if request.terms.kind() == Kind::Conda => Ok(()),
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
