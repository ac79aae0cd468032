//! What an output takes from its inputs without saying so.

use std::collections::BTreeSet;

use super::{InputPath, Located, Name, Recipe};
use crate::store::RelativePath;

impl Recipe {
    /// An output that does not say otherwise takes its libraries from the recipes and the
    /// standard environments that it was built with, and runs on the glibc of the latter. Every
    /// output searches the `libraries` sources that it was built with.
    pub(super) fn fill_outputs(&mut self, standard: &BTreeSet<Name>) {
        let names: Vec<Located<Name>> = self.definition.output.keys().cloned().collect();
        for name in names {
            let needed = self.needed_by(&name);
            let at = |input: &Name| Located { value: input.clone(), span: name.span.clone() };
            let libraries = |input: &Name| Located {
                value: InputPath { input: input.clone(), path: RelativePath::fixed("lib") },
                span: name.span.clone(),
            };
            let env = needed.intersection(standard).next();
            let recipes: Vec<_> = self.nested_among(&needed).map(|(it, _)| libraries(it)).collect();
            let linked = self.sources_among(&needed).filter(|(_, source)| source.libraries);
            let mut linked: Vec<_> = linked.map(|(input, _)| libraries(input)).collect();
            let output = self.definition.output.get_mut(&name).expect("it is listed");
            match output.search.first() {
                None => output.search = recipes.into_iter().chain(env.map(libraries)).collect(),
                // What it has from a `shipped:` output knows nothing of these.
                Some(first) if self.documents.origin(&first.span).1 => linked.extend(recipes),
                Some(_) => {}
            }
            for folder in linked {
                if !output.search.contains(&folder) {
                    output.search.push(folder);
                }
            }
            output.host.from = output.host.from.take().or(env.map(at));
        }
    }
}
