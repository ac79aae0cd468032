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
            let search = self.nested_among(&needed).map(|(input, _)| input).chain(env);
            let search = search.map(libraries).collect();
            let linked = self.sources_among(&needed).filter(|(_, source)| source.libraries);
            let linked: Vec<_> = linked.map(|(input, _)| libraries(input)).collect();
            let output = self.definition.output.get_mut(&name).expect("it is listed");
            if output.search.is_empty() {
                output.search = search;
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
